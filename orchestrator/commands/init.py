"""`augsweep init`."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ...data.controls import CONTROLS
from ...data.errors import InputError, collecting
from ...data.reading.listing import list_images
from ...data.reading.source import Remarks, Source, with_options
from ..config.presets import DEFAULT_PRESET, preset_tables
from ..config.settings_file import settings_text
from ..console.displays import show_remarks
from ..console.init_display import show_reading
from ..console.terminal import Terminal
from ..planning.proposal import data_settings, given_folds, obstacle_to_site_folds, proposed_source
from ..store.study import Study, StudyPath
from ..tracking.location import VARIABLES, is_usable, redact, tracking_from_environment


def init(
    study: StudyPath,
    images: StudyPath,
    *,
    preset: str = DEFAULT_PRESET,
    group: str | Sequence[str] = (),
    label: str | None = None,
    site: str | None = None,
    path: str | None = None,
    rows: Iterable[str] | Mapping[str, Any] = (),
    skip_blank: bool = False,
    quiet: bool = False,
) -> Path:
    """Work out how the data lies, write that and the preset's settings to STUDY/study.toml, and return its path.

    `preset` is "paper", "quick" or "modern".
    `label` and `site` are each a column or a pattern on the path,
    `path` a column or a template, and `rows` like `["stain=HE"]` or
    `{"stain": "HE"}`. An existing study.toml is never replaced.
    """
    root, typed = Path(study).expanduser().resolve(), Path(images).expanduser()
    opened, found = Study(root), typed.resolve()
    if not found.exists():
        raise InputError(f"--images: {images} does not exist.")
    if opened.settings_file.exists():
        raise InputError(f"{opened.settings_file} already exists. Edit it, or choose another folder.")
    if root == found:
        raise InputError("The study can't be the image folder itself. Give it a folder of its own.")
    chosen = preset_tables(preset)
    source = with_options(
        Source(found, site=site, skip_blank=skip_blank), group=group, label=label, path=path, rows=rows
    )

    terminal, remarks = Terminal(quiet=quiet), Remarks()
    with collecting(remarks.problems):  # the file is written all the same: its settings may be the cure
        listing = list_images(replace(source, finds_test_part=True, finds_site=True), opened.cache, remarks)
        proposed = proposed_source(listing, remarks.notes)
        show_reading(terminal, listing, proposed)
        # An open question about the groups must stay open.
        source = replace(proposed, group=source.group) if remarks.problems else proposed
        if (folds := given_folds(listing, source)) > 1:
            chosen.setdefault("matrix", {})["folds"] = folds
        if obstacle := obstacle_to_site_folds(listing):
            remarks.notes.append(f"No test on unseen sites is planned, since {obstacle}.")
        elif source.site:
            chosen.setdefault("matrix", {})["controls"] = [c.name for c in CONTROLS.values() if c.splits_by_site]
    is_absolute = typed.is_absolute() and not found.is_relative_to(root)
    chosen["data"] = {"images": str(typed) if is_absolute else os.path.relpath(found, root)} | data_settings(source)
    chosen["tracking"] = _tracking_to_follow(remarks.notes)
    root.mkdir(parents=True, exist_ok=True)
    opened.settings_file.write_text(settings_text(chosen), encoding="utf-8")
    show_remarks(terminal, remarks.notes, [*remarks.cautions, *remarks.problems])
    step = "Settle that in it" if remarks.problems else "Look it over"
    terminal.say(f"Wrote {opened.settings_file}. {step}, then: augsweep plan {study}")
    return opened.settings_file


def _tracking_to_follow(notes: list[str]) -> dict[str, str]:
    given = tracking_from_environment()
    if "uri" in given and not is_usable(given["uri"]):
        notes.append(f"{VARIABLES['uri']} is neither a server nor a database, so the runs stay in the study.")
        del given["uri"]
    notes += [f"tracking.{key} is {redact(value, value)}, from {VARIABLES[key]}." for key, value in given.items()]
    if "uri" in given:
        notes.append("The runs go there with their images' paths and patients. Remove it to keep them in the study.")
    return given
