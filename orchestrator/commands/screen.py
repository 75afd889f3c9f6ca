"""`augsweep screen`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from ...analysis.report.document import write_document
from ...analysis.report.screen_page import compose
from ...data.files import publishing, write_json
from ...data.strategies import VIEWS
from ..config.settings import Settings
from ..config.settings_file import read_settings, set_text
from ..console.screen_display import show_verdicts
from ..console.terminal import Terminal
from ..planning.inputs import checked_inputs
from ..screening.extraction import network_for, working_size
from ..screening.sampling import suggested_set
from ..screening.verdicts import try_transforms
from ..store.study import Study, StudyPath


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
    inputs = checked_inputs(opened, settings, [], [], terminal.track, only_size=working_size(settings, spec))
    found = try_transforms(inputs, spec, train_images, gpus, terminal.track)
    suggested = suggested_set(found.rows) if found.has_learnt else {}
    to_paste = set_text(_free_name(settings), {"copies": VIEWS - 1} | suggested)
    document = compose(
        opened.root.name, found.rows, found.method, found.cautions, suggested if found.has_learnt else None, to_paste
    )
    write_json(opened.screened_file, {"features": found.features})  # first: what has been seen can't be unseen
    with publishing(opened.root / "screen") as fresh:
        write_document(document, fresh)

    page = opened.root / "screen" / "index.html"
    terminal.say(f"\n{document.headline}", "bold")
    terminal.say(" ".join([*document.opening, *found.method]))
    show_verdicts(terminal, found.rows)
    for caution in found.cautions:
        terminal.warn(caution)
    terminal.say(f"The chart: {page}")
    if suggested:
        terminal.say(f"To run what seems safe, paste this at the end of study.toml:\n\n{to_paste}")
    return Screened(found.rows, suggested, page)


def _free_name(settings: Settings) -> str:
    taken = {name.lower() for name in settings.augmentations}
    names = ["screened", *(f"screened_{number}" for number in range(2, len(taken) + 2))]
    return next(name for name in names if name not in taken)
