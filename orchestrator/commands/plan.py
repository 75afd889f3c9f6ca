"""`augsweep plan`."""

import math
import shutil
from dataclasses import dataclass

import pandas as pd

from ...data.errors import InputError, counted
from ...data.splitting.leaks import leak_of
from ...data.strategies import furthest_leak
from ...training.cards import check_cards, visible_cards
from ..console.displays import ARM, arm_name
from ..console.terminal import Terminal, duration, plain, size, table
from ..execution.jobs import load_of, make_jobs
from ..execution.resources import Slots, choose_slots
from ..planning.contact_sheet import write_contact_sheet
from ..planning.estimates import disk_bytes, planned_seconds
from ..planning.planner import Plan, make_plan
from ..store.matrix import Matrix
from ..store.shelving import describe_change, displaced, returning
from ..store.study import Study, StudyPath
from ..store.trials import Record, Trial, read_record


@dataclass(frozen=True)
class Preview:
    trials: list[Trial]
    to_run: list[Trial]
    runs: int
    splits: pd.DataFrame  # a row for each trial of one model: its parts' sizes, what they share, and `leak`
    seconds: tuple[float, float]  # if every trial stops as early as it can, and if none stops early
    disk_bytes: tuple[float, float]
    warnings: list[str]


def plan(
    study: StudyPath, *, gpus: int | None = None, trials_per_gpu: int | None = None, quiet: bool = False
) -> Preview:
    """Check the study and say what `run` would do. Fetches weights and fills the pixel cache, but trains nothing."""
    terminal, opened = Terminal(quiet=quiet), Study.open(study)
    made = make_plan(opened, terminal.track)
    matrix, warnings = made.matrix, list(made.warnings)
    _show_data(terminal, made)
    splits = _proved_splits(made)
    _show_splits(terminal, splits)
    terminal.say(f"What each augmentation set does: {write_contact_sheet(made)}")

    leaving = displaced(opened, matrix)
    records = _records_after_shelving(made, leaving)
    to_run = [trial for trial in matrix.trials if records[trial].state != "finished"]
    jobs, runs = make_jobs(to_run, made.part_sizes), sum(len(trial.test_sets) for trial in matrix.trials)
    models = (
        f"{m.name} ({m.image_size} px, {'pretrained' if m.weights else 'random weights'})"
        for m in matrix.models.values()
    )
    terminal.say(f"\nModels: {', '.join(models)}")
    terminal.say(
        f"{counted(len(matrix.trials), 'trial')}, {counted(runs, 'run')}. "
        f"To do: {counted(len(to_run), 'trial')}, in {counted(len(jobs), 'job')} since twins train once."
    )
    seconds = disk = (0.0, 0.0)
    if jobs:
        asked = made.settings.resources.overridden(gpus=gpus, trials_per_gpu=trials_per_gpu)
        slots, seconds = Slots(asked.gpus or 1), (math.nan, math.nan)
        try:
            with terminal.status("Timing the models"):
                load = load_of(jobs, made)
                slots = choose_slots(asked, load, check_cards([] if asked.gpus == 0 else visible_cards()))
                unusable = [card for card in slots.cards if not card.has_room_for(min(load.needs))]
                warnings += [f"GPU {card.id} {card.hindrance}" for card in unusable]
                seconds = planned_seconds(made, jobs, records, slots.without(len(unusable)))
        except InputError as error:  # as on a cluster's login node
            warnings.append(f"{error} So the time that `run` would take on this machine is not estimated.")
        else:
            least, most = map(duration, seconds)
            span = f"about {most}" if least == most else f"{least} if all stop early, up to {most} if none does"
            terminal.say(f"Time on {slots.without(len(unusable))}: {span}.")
        disk = disk_bytes(made, jobs, slots)
        free, cached = shutil.disk_usage(opened.root).free, sum(f.stat().st_size for f in opened.cache.glob("*.u8"))
        terminal.say(
            f"Disk: {size(disk[0])} to {size(disk[1])} more, of {size(free)} free. The cache has {size(cached)}."
        )
        if free < disk[1]:
            warnings.append("The disk may fill up before the sweep ends.")
    if change := describe_change(Matrix.load(opened), matrix, leaving):
        warnings.append(f"{change} `run` will need --yes.")
    for warning in warnings:
        terminal.warn(warning)
    return Preview(matrix.trials, to_run, runs, splits, seconds, disk, warnings)


def _records_after_shelving(made: Plan, leaving: list[Record]) -> dict[Trial, Record]:
    coming, vacated = returning(made.study, made.matrix, leaving), {record.folder for record in leaving}
    records = made.matrix.records(made.study)
    for trial, record in records.items():
        if trial.folder_name in coming:
            records[trial] = read_record(coming[trial.folder_name], made.matrix.max_epochs)
        elif record.folder in vacated:
            records[trial] = Record(record.folder, "pending", {})
    return records


def _proved_splits(made: Plan) -> pd.DataFrame:
    rows = []
    for trial, rule in made.rules.items():
        if trial.model == made.settings.matrix.models[0]:
            _, counts = rule.proved(made.dataset)
            rows.append(trial.axes | {"leak": leak_of(counts)} | counts)
    return pd.DataFrame(rows).drop(columns="model")


def _show_data(terminal: Terminal, made: Plan) -> None:
    about = made.matrix.dataset
    terminal.say(f"{counted(about['images'], 'image')} in {counted(about['units'], 'unit')}", "bold")
    grid = table("class", "images", "units")
    for label, images in made.dataset.images.groupby("label"):
        grid.add_row(plain(str(label)), f"{len(images):,}", f"{images['unit'].nunique():,}")
    terminal.show(grid)
    for note in made.notes:
        terminal.say(note)


def _show_splits(terminal: Terminal, splits: pd.DataFrame) -> None:
    terminal.say("\nSamples in a fold, and the images/units that training shares with each other part (means)", "bold")
    grid = table("strategy", "leak", "train", "validation", "test", "shared: validation", "shared: test", left=2)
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
