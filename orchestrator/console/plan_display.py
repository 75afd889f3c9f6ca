"""What `plan` shows of the data, the splits and the trials."""

import pandas as pd

from ...analysis.stats.power import detectable_difference
from ...analysis.text.wording import SCORE_NAMES
from ...data.errors import counted
from ...data.strategies import PARTS, furthest_leak
from ..execution.jobs import Job
from ..planning.planner import Plan
from ..store.matrix import Matrix
from .displays import ARM
from .score_display import arm_name
from .terminal import Terminal, plain, table

_MOST_FOLDS_SHOWN = 20


def show_data(terminal: Terminal, made: Plan) -> None:
    about = made.matrix.dataset
    terminal.say(f"{counted(about.images, 'image')} of {about.counted_units}", "bold")
    grid = table("class", "images", about.nouns)
    for label, images in made.inputs.dataset.images.groupby("label"):
        grid.add_row(plain(str(label)), f"{len(images):,}", f"{images['unit'].nunique():,}")
    terminal.show(grid)
    for note in made.notes:
        terminal.say(note)


def show_folds(terminal: Terminal, sizes: pd.DataFrame) -> None:
    terminal.say(
        "\nImages in each fold, before augmentation (and the patients, slides or pictures they come from)", "bold"
    )
    grid = table("fold", *PARTS)
    for fold, row in sizes.head(_MOST_FOLDS_SHOWN).iterrows():
        grid.add_row(str(fold), *(f"{row[f'{part}_images']:,} ({row[f'{part}_units']:,})" for part in PARTS))
    terminal.show(grid)
    if len(sizes) > _MOST_FOLDS_SHOWN:
        terminal.say(
            f"Of all {len(sizes)} folds, the smallest training part has {sizes['train_images'].min():,} images."
        )


def show_splits(terminal: Terminal, splits: pd.DataFrame) -> None:
    terminal.say(
        "\nImages with their copies in a fold, and the images/patients that training shares with the others (means)",
        "bold",
    )
    grid = table(
        "strategy", "leak", "train", "validation", "test", "shared with validation", "shared with test", left=2
    )
    for _, folds in splits.groupby(ARM, sort=False):
        mean = folds.mean(numeric_only=True)
        leak = furthest_leak(folds["leak"])
        grid.add_row(
            plain(arm_name(*folds[ARM].iloc[0])),
            leak,
            *(f"{mean[f'{part}_samples']:,.0f}" for part in ("train", "validation", "test")),
            *(
                f"{mean[f'shared_train_{part}_images']:,.0f}/{mean[f'shared_train_{part}_units']:,.0f}"
                for part in ("validation", "test")
            ),
            style="" if leak == "none" else "yellow",
        )
    terminal.show(grid)


def show_power(terminal: Terminal, made: Plan) -> None:
    chosen, dataset, metric = made.settings.matrix, made.inputs.dataset, made.matrix.scoring.metric
    units = dataset.sites if chosen.split_by == "site" else dataset.units
    least = detectable_difference(dataset.labels, units, made.inputs.folds, len(chosen.models) * chosen.repeats, metric)
    terminal.say(
        f"The study is judged by {SCORE_NAMES[metric]}. It can detect a gain from augmenting of roughly "
        f"{min(100, 100 * least):.0f} points or more; more {made.matrix.dataset.nouns} or repeats lower that."
    )


def show_trials(terminal: Terminal, matrix: Matrix, jobs: list[Job]) -> None:
    frozen = ", frozen" if matrix.recipe.is_frozen else ""
    models = (
        f"{spec.name} ({spec.image_size} px, {'pretrained' if spec.weights else 'random weights'}{frozen})"
        for spec in matrix.models.values()
    )
    runs = sum(len(trial.test_sets) for trial in matrix.trials)
    to_do = sum(len(job.twins) for job in jobs)
    terminal.say(f"\nModels: {', '.join(models)}")
    terminal.say(
        f"{counted(len(matrix.trials), 'trial')}, {counted(runs, 'run')}. To do: {counted(to_do, 'trial')}, in "
        f"{counted(len(jobs), 'job')}, since trials with the same training images train together."
    )
