"""Turning images, or a table without any, into an audit."""

from pathlib import Path

import numpy as np
import pandas as pd

from ..errors import InputError, nearest, refuse, some
from ..families import family_of
from ..parallel import Track
from ..reading.contents import read_contents, without_unreadable
from ..reading.folders import IMAGE_SUFFIXES
from ..reading.listing import (
    GROUP_COLUMNS,
    LABEL_COLUMNS,
    PATH_COLUMNS,
    SPLIT_COLUMNS,
    Source,
    list_images,
    near_duplicates,
)
from ..reading.tables import column_key, read_table
from . import lineage
from .crossings import Audit


def audit_images(source: Source, scratch: Path, notes: list[str], track: Track) -> tuple[Audit, Path, int]:
    """Return the audit, the folder that its paths are relative to, and the images' bit depth."""
    from .search import find_families

    listing = list_images(source, notes)
    contents = read_contents(listing.root, listing.images["path"].tolist(), scratch / "images.json", track)
    if not source.skip_unreadable:  # before the search, which takes minutes
        without_unreadable(listing.images, contents.unreadable, False, listing.problems, notes)
    search = find_families(contents.files(listing.root), contents.bits, scratch, track)
    unreadable = contents.unreadable_with(search.unreadable)
    images = without_unreadable(listing.images, unreadable, source.skip_unreadable, listing.problems, notes)
    family = family_of(images["path"].map(contents.by_path), search.family)
    rows = images[["path", "label", "split", "fold", *listing.group_columns]]
    rows.insert(1, "family", pd.factorize(family)[0] + 1)
    return Audit(rows, listing.group_columns, "image"), listing.root, contents.bits


def read_lineage_table(source: Source) -> pd.DataFrame | None:
    """Return the table, indexed by row number, if it has lineage and no images."""
    if not source.images.is_file() or source.path_column:
        return None
    paths = {column_key(name) for name in PATH_COLUMNS}

    def is_header(cells: set[str]) -> bool:
        return len(cells) > 1 and ("parent" in cells or set(lineage.WINDOW) <= cells or bool(paths & cells))

    table = read_table(source.images, is_header, "a path column, a parent column, or series, start and end columns")
    frame = pd.DataFrame({name: table.column(name) for name in table.header if name}, index=pd.Index(table.row_numbers))
    if not lineage.has_lineage(frame) or _lists_images(table.find(*PATH_COLUMNS), frame):
        return None
    if frame.empty:
        raise InputError(f"{table.name} has no rows.")
    return frame


def audit_rows(table: pd.DataFrame, source: Source) -> Audit:
    def first(*names: str) -> pd.Series | str:
        return next((found for name in names if (found := lineage.column(table, name)) is not None), "")

    named = [*(source.group or ()), *filter(None, [source.label_column])]
    refuse(
        f"There is no {name!r} column.{nearest(name, table.columns)}" for name in named if isinstance(first(name), str)
    )
    rows = pd.DataFrame({"row": table.index, "id": first("id"), "family": pd.factorize(lineage.families(table))[0] + 1})
    rows = rows.assign(
        label=first(*filter(None, [source.label_column]), *LABEL_COLUMNS),
        split=first(*SPLIT_COLUMNS),
        fold=first("fold"),
    )
    wanted = source.group or [name for name in GROUP_COLUMNS if not isinstance(first(name), str)][:1]
    groups, problems = {f"the {name!r} column": first(name) for name in wanted}, []
    for name, values in groups.items():
        rows[name] = values
        if len(blank := table.index[np.asarray(values == "")]):
            problems.append(f"Row {some(blank, 20)}: {name} gives no group.")
    for kind, name in (("labels", "label"), ("parts", "split"), *(("groups", name) for name in groups)):
        problems += near_duplicates(kind, rows[name].unique())
    for name in ("parent", "series"):
        problems += near_duplicates(f"{name} values", pd.Series(first(name)).unique())
    refuse(problems)
    return Audit(rows, list(groups), "row")


def _lists_images(column: str | None, frame: pd.DataFrame) -> bool:
    return column is not None and bool(frame[column].str.lower().str.endswith(IMAGE_SUFFIXES).any())
