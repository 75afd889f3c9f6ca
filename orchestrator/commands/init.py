"""`augsweep init`."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ...data.errors import InputError, collecting, counted, some
from ...data.reading.listing import Source, list_images
from ..config.settings_file import settings_text
from ..console.terminal import Terminal
from ..store.study import Study, StudyPath


def init(study: StudyPath, images: StudyPath, *, group: str | Sequence[str] = (), quiet: bool = False) -> Path:
    """Write STUDY/study.toml with the paper's settings, and return its path. An existing one is never replaced."""
    root, typed = Path(study).expanduser().resolve(), Path(images).expanduser()
    file, found = Study(root).settings_file, typed.resolve()
    if not found.exists():
        raise InputError(f"--images: {images} does not exist.")
    if file.exists():
        raise InputError(f"{file} already exists. Edit it, or choose another folder.")
    if root == found:
        raise InputError("The study can't be the image folder itself. Give it a folder of its own.")
    is_absolute = typed.is_absolute() and not found.is_relative_to(root)
    chosen: dict[str, Any] = {"data": {"images": str(typed) if is_absolute else os.path.relpath(found, root)}}
    if groups := (group,) if isinstance(group, str) else tuple(group):
        chosen["data"]["group"] = groups

    terminal, notes, problems = Terminal(quiet=quiet), [], []
    with collecting(problems):  # the file is written all the same: its settings may be the cure
        listing = list_images(Source(found, groups or None), notes)
        problems += listing.problems
        classes = sorted(set(listing.images["label"]))
        terminal.say(f"Found {counted(len(listing.images), 'image')} of {some(classes, 10) or 'no class'}.")
        if (folds := listing.images["fold"].nunique()) > 1:
            chosen["matrix"] = {"folds": folds}
    root.mkdir(parents=True, exist_ok=True)
    file.write_text(settings_text(chosen), encoding="utf-8")
    for note in notes:
        terminal.say(note)
    if problems:
        terminal.warn(f"{problems[0]} `augsweep plan` lists every problem.")
    terminal.say(f"Wrote {file}. Look it over, then: augsweep plan {study}")
    return file
