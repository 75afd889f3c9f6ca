"""Checking a data set's rows. One cause gives one message, with a few examples and the cure."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from ..errors import InputError, counted, one_cause, some
from .cells import folded, near_duplicates, without_decimals
from .folders import IMAGE_SUFFIXES, UNREAD_IMAGE_SUFFIXES
from .groups import Grouping
from .locating import FileIndex
from .manifests import Rows
from .names import GROUP, PERSON, is_part
from .source import Remarks, Source
from .tables import TABLE_SUFFIXES

_TO_SKIP = "Fill it in, or leave such images out with data.skip_blank = true (for init: --skip-blank)"


def report_faults(about: pd.DataFrame, is_faulty: pd.Series, cause: str, remarks: Remarks) -> None:
    rows = about[is_faulty]
    pairs = zip(rows["where"], rows["path"], strict=True)
    remarks.problems += one_cause(
        [where if path in ("", where) else f"{where} ({path})" for where, path in pairs], cause
    )


def sound_rows(
    images: pd.DataFrame, groupings: list[Grouping], conflicts: pd.DataFrame, source: Source, remarks: Remarks
) -> pd.Series:
    """Tell which rows can be used, and add a problem for each kind of fault in the others."""
    is_sound = pd.Series(True, images.index)
    for blank, rows in () if source.for_audit else _blanks(images, groupings, source):
        is_sound &= ~rows
        if not (source.skip_blank or source.is_settled):
            report_faults(images, rows, f"{blank}. {_TO_SKIP}", remarks)
        elif rows.any():
            remarks.notes.append(f"Left out {counted(int(rows.sum()), 'image')} for which {blank}.")
    if groupings and not source.for_audit and (unknown := int((_is_in_none(groupings) & is_sound).sum())):
        remarks.cautions.append(
            f"The patient of {counted(unknown, 'image')} is unknown, so patient leakage is unchecked for those."
        )
    for fault, rows in _faults(images, groupings, conflicts.loc[images.index], source):
        report_faults(images, rows & is_sound, fault, remarks)
        is_sound &= ~rows
    remarks.problems += near_duplicates("labels", images["label"].unique())
    remarks.problems += near_duplicates("folds", set(map(without_decimals, images["fold"].unique())))
    for grouping in groupings:
        remarks.problems += near_duplicates("groups", grouping.values.unique())
    return is_sound


def _blanks(images: pd.DataFrame, groupings: list[Grouping], source: Source) -> Iterator[tuple[str, pd.Series]]:
    yield f"the label is blank in {some(map(repr, source.label_column or ()), 2)}", images["label"] == ""
    if (widest := _widest(groupings)) and not widest[0].may_have_gaps:
        yield f"there is no patient or slide in {widest[0].title}", _is_in_none(widest) & ~images["is_test"]


def _widest(groupings: list[Grouping]) -> list[Grouping]:
    """A lesion or slide may be missing where the patient is known."""
    return [grouping for grouping in groupings if grouping.kind in (PERSON, GROUP)] or groupings


def _is_in_none(groupings: list[Grouping]) -> pd.Series:
    return pd.concat([grouping.values == "" for grouping in groupings], axis=1).all(axis=1)


def _faults(
    images: pd.DataFrame, groupings: list[Grouping], conflicts: pd.DataFrame, source: Source
) -> Iterator[tuple[str, pd.Series]]:
    has_several_labels = conflicts[list(source.label_column or ())].any(axis=1)
    yield "the image is listed again with another label. Keep one row, or pick rows with data.rows", has_several_labels
    for grouping in groupings:
        if grouping.is_column:
            yield f"the image is listed again with another value of {grouping.title}", conflicts[grouping.entry]
    if (has_fold := images["fold"] != "").any():
        yield "the fold is blank", ~has_fold & ~images["is_test"]
        if (is_number := images["fold"].str.fullmatch(r"-?[0-9]+(\.0+)?")).any():
            yield "the fold is not a whole number, as others are", has_fold & ~is_number


def check_row_filter(rows: Rows, source: Source) -> None:
    for name, values in source.rows.items():
        kept = set(map(folded, rows.cells[rows.column("data.rows", name)].unique()))
        if missing := [value for value in values if folded(value) not in kept]:
            raise InputError(f"data.rows: no row that is left has {missing[0]!r} in the {name!r} column.")


def account_for_the_folder(rows: Rows, source: Source, remarks: Remarks) -> None:
    """Say what lies in the folder and is not used. Images that a table merely forgets are a problem."""
    if rows.files.root != source.images or source.rows:
        return
    listed = set(rows.about["path"].tolist())
    if masks := sorted(rows.files.masks - listed):
        remarks.notes.append(f"Left out {counted(len(masks), 'mask')}: {some(masks, 2)}.")
    if not rows.tables:
        _account_for_other_files(rows.files, source, remarks)
    elif (rows.about["fault"] == "").mean() > 0.5:  # or else the paths are the cause
        _account_for_unlisted(rows, listed, source, remarks)


def _account_for_other_files(files: FileIndex, source: Source, remarks: Remarks) -> None:
    others = [
        path for path in files.found.other_files if "/" in path and not path.lower().endswith(tuple(TABLE_SUFFIXES))
    ]
    if others:
        remarks.notes.append(f"Left out {counted(len(others), 'file')} of a type that is not read: {some(others, 3)}.")
    with_images = {folder for path in files.images for folder in _folders(path)}
    pictures = [path for path in others if path.lower().endswith(UNREAD_IMAGE_SUFFIXES + IMAGE_SUFFIXES)]
    lost = [path for path in pictures if _folders(path)[-1] not in {*with_images, *source.exclude}]
    if lost and set(_folders(lost[0])).isdisjoint(source.exclude):
        remarks.doubt(
            source,
            f"The folder {_folders(lost[0])[-1]} has only images of a type that is not read, such as "
            f"{Path(lost[0]).suffix}. Save them as PNG or TIFF, or name the folder in data.exclude.",
        )


def _account_for_unlisted(rows: Rows, listed: set[str], source: Source, remarks: Remarks) -> None:
    unlisted = [path for path in rows.files.images if "/" in path and path not in listed]
    if not (unlisted := [path for path in unlisted if set(_folders(path)).isdisjoint(source.exclude)]):
        return
    covered = {folder for path in listed for folder in _folders(path)}
    tables, left_out = some(dict.fromkeys(table.file.name for table in rows.tables)), counted(len(unlisted), "image")
    if all(any(is_part(name) and name not in covered for name in _folders(path)) for path in unlisted):
        remarks.notes.append(f"Left out {left_out} of a part that {tables} doesn't list: {some(unlisted, 2)}.")
    else:
        remarks.problems.append(
            f"{tables} leaves out {left_out} of the folder: {some(unlisted, 3)}. Add them, point data.images at the "
            "table to use only its rows, or set data.find_manifest = false to ignore it."
        )


def _folders(path: str) -> list[str]:
    return path.split("/")[:-1]
