"""`augsweep predict`."""

from pathlib import Path

import pandas as pd

from ...data.errors import InputError, counted
from ...data.reading.folders import find_files
from ...data.spreadsheets import write_csv
from ...training.kept_model import KeptModel
from ..console.terminal import Terminal
from ..store.study import StudyPath


def predict(
    model: StudyPath,
    images: StudyPath,
    out: StudyPath | None = None,
    *,
    tta: bool = False,
    gpus: int | None = None,
    skip_unreadable: bool = False,
    quiet: bool = False,
) -> pd.DataFrame:
    """Label an image, or all those below a folder: path, predicted, and each class's probability and logit."""
    terminal, kept, source = Terminal(quiet=quiet), KeptModel.load(Path(model).expanduser()), Path(images).expanduser()
    if not source.exists():
        raise InputError(f"{images} does not exist.")
    root, paths = (source, find_files(source).images) if source.is_dir() else (source.parent, [source.name])
    if not paths:
        raise InputError(f"{images} holds no images.")
    if file := Path(out).expanduser() if out else None:
        if file.is_dir() or (file.exists() and not file.read_bytes().startswith(b"path,predicted,")):
            raise InputError(f"{out} exists, and is not an earlier file of predictions. Choose another name.")
        file.parent.mkdir(parents=True, exist_ok=True)
    skipped: list[str] = []
    table = kept.label(
        [root / path for path in paths],
        tta=tta,
        gpus=gpus,
        skipped=skipped if skip_unreadable else None,
        track=terminal.track,
    )
    table.insert(0, "path", [paths[position] for position in table.index])
    for problem in skipped:
        terminal.warn(f"Skipped {problem}")
    if file:
        write_csv(table, file)
    tally = ", ".join(f"{count:,} {name}" for name, count in table["predicted"].value_counts().items())
    terminal.say(f"Labelled {counted(len(table), 'image')}{f' in {out}' if out else ''}: {tally}.")
    return table.reset_index(drop=True)
