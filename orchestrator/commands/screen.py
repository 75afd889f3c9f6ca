"""`augsweep screen`."""

import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ...analysis.report.document import write_document
from ...analysis.report.screen_page import compose, shown_table
from ...analysis.stats.label_keeping import judge, predictions
from ...analysis.text.wording import percent
from ...data.files import write_json
from ...data.strategies import VIEWS
from ...training.features import PIXEL_SIDE
from ..config.settings import Settings
from ..config.settings_file import read_settings, set_text
from ..console.terminal import Terminal, plain, table
from ..planning.inputs import checked_inputs
from ..screening.extraction import features_of, network_for, working_size
from ..screening.sampling import draw_rounds, pool_of, suggested_set
from ..store.study import Study, StudyPath

_BAR_CELLS = 24
_STYLES = {"helps": "green", "harms": "red"}


@dataclass(frozen=True)
class Screened:
    table: pd.DataFrame  # as in screen/screen.csv
    suggested: dict[str, Any]  # the set to paste
    page: Path


def screen(
    study: StudyPath,
    *,
    features: str | None = None,
    train_images: int | None = None,
    gpus: int | None = None,
    quiet: bool = False,
) -> Screened:
    """Tell, with a quick linear model, which transforms keep the label. `features` is "pixels" or a model's name."""
    terminal, opened = Terminal(quiet=quiet), Study.open(study)
    settings = read_settings(opened.settings_file)
    gpus = settings.resources.overridden(gpus=gpus).gpus
    spec = network_for(opened, settings, features)
    size = working_size(settings, spec)
    inputs = checked_inputs(opened, [], terminal.track, only_size=size)
    dataset, seed = inputs.dataset, settings.matrix.seed
    pool = pool_of(dataset, next(iter(inputs.deals.values())), seed)
    rounds = draw_rounds(dataset, pool, train_images, seed)
    trained = np.unique(np.concatenate([train for train, _ in rounds]))
    originals, copies = features_of(opened, inputs, spec, pool, trained, gpus, terminal.track)
    labels, train_size = dataset.labels[pool], round(np.mean([len(train) for train, _ in rounds]))
    predicted = predictions(originals, copies, labels, rounds, terminal.track)
    rows = judge(predicted, labels, dataset.units[pool], dataset.classes, train_size / len(pool))

    kind = f"frozen features of {spec.name} at {size} px" if spec else f"pixels at {min(size, PIXEL_SIDE)} px"
    method = [
        f"This is a quick linear model on {kind}, not your CNN, which may learn what it can't.",
        f"{len(rounds)} times, it trained on {train_size:,} of {len(pool):,} images, with one changed copy of each, "
        "and was tested on the unchanged images of the other units.",
    ]
    cautions = [
        "It saw the test images of every fold but the first, and no external set. A set chosen here may score a "
        "little too high on those folds; the report will say so."
    ]
    if not dataset.has_groups:
        cautions.append("No groups are given, so patient leakage is unchecked.")
    if rows["accuracy"].iloc[0] < np.bincount(labels).max() / len(labels) + 0.05:
        cautions.append("The linear model hardly beats naming the commonest class, so its verdicts mean little.")
    suggested, name = suggested_set(rows), _free_name(settings)
    to_paste = set_text(name, {"copies": VIEWS - 1} | suggested) if suggested else "# No transform seems safe."
    document = compose(opened.root.name, rows, method, cautions, to_paste)
    write_json(opened.screened_file, {"features": kind})  # first: what has been seen can't be unseen
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=opened.root) as scratch:
        write_document(document, fresh := Path(scratch) / "screen")
        shutil.copytree(fresh, opened.root / "screen", copy_function=shutil.move, dirs_exist_ok=True)

    page = opened.root / "screen" / "index.html"
    terminal.say(f"\n{document.headline}", "bold")
    terminal.say(" ".join(method))
    _show(terminal, rows)
    for caution in cautions:
        terminal.warn(caution)
    terminal.say(f"The chart: {page}\nTo run what seems safe, paste this at the end of study.toml:\n\n{to_paste}")
    return Screened(rows, suggested, page)


def _free_name(settings: Settings) -> str:
    taken = {name.lower() for name in settings.augmentations}
    return next(
        name for name in ("screened", *(f"screened_{n}" for n in range(2, len(taken) + 2))) if name not in taken
    )


def _show(terminal: Terminal, rows: pd.DataFrame) -> None:
    shown = shown_table(rows).drop(columns=["Accuracy", "Confuses"])[1:]
    grid = table(*(heading.lower() for heading in shown.columns), left=2)
    for cells in shown.to_numpy():
        grid.add_row(*map(plain, cells), style=_STYLES.get(cells[1], ""))
    terminal.say(f"\nWith no copies, accuracy is {percent(rows['accuracy'].iloc[0])} %. Changes in points (95 % CI):")
    terminal.show(grid)
    terminal.say("")
    scale, width = _BAR_CELLS / (rows["change"].abs().max() or 1), rows["transform"].str.len().max()
    for row in rows[1:].sort_values("change", ascending=False).to_dict("records"):
        length = round(scale * row["change"])
        bar = f"{row['transform']:<{width}} {'#' * -length:>{_BAR_CELLS}}|{'#' * length}"
        terminal.say(bar, _STYLES.get(row["verdict"], ""))
    terminal.say("")
    for name, pairs in zip(rows["transform"], rows["confuses"], strict=True):
        if pairs:
            terminal.say(f"{name} confuses {pairs}.")
