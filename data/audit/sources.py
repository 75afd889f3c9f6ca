"""Turning images, or a table without any, into an audit."""

import tempfile
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pandas as pd

from ..errors import InputError, counted, nearest, refuse, some
from ..families import family_of
from ..parallel import Track
from ..reading.cells import as_identifier, find_column, near_duplicates, without_decimals
from ..reading.contents import read_contents, without_unreadable
from ..reading.folders import IMAGE_SUFFIXES
from ..reading.groups import Grouping, by_column, default_groupings
from ..reading.listing import list_images
from ..reading.manifests import SHEET
from ..reading.names import LABEL_COLUMNS, PATH_COLUMNS
from ..reading.packed import is_packed
from ..reading.parts import FOLD, SPLIT, Partition, find_partitions
from ..reading.source import Remarks, Source
from ..reading.tables import NoHeaderError, read_tables
from . import lineage
from .crossings import Audit


@dataclass(frozen=True)
class Audited:
    audit: Audit
    table: pd.DataFrame  # the user's own columns, for repaired.csv
    partitions: dict[str, Partition]  # by their names in the audit
    root: Path | None = None  # that the images' paths are relative to; None for a table without images
    bits: int = 8
    sites: pd.Series | None = None


def audit_images(source: Source, folder: Path, remarks: Remarks, track: Track) -> Audited:
    """Search the images for copies. Any that are packed in a file are unpacked into `folder`."""
    from .search import find_families

    listing = list_images(source, folder, remarks)
    with tempfile.TemporaryDirectory() as scratch:
        contents = read_contents(
            listing.root, listing.images["path"].unique().tolist(), Path(scratch, "memo.json"), track
        )
        if not source.skip_unreadable:  # before the search, which takes minutes
            without_unreadable(listing, contents.unreadable, remarks)
        search = find_families(contents.files(listing.root), contents.bits, Path(scratch), track)
    listing = without_unreadable(listing, contents.unreadable_with(search.unreadable), remarks)
    content = listing.images["path"].map(contents.by_path)
    rows = listing.images[["path"]].assign(
        family=pd.factorize(family_of(content, search.family))[0] + 1,
        picture=pd.factorize(family_of(content, search.picture))[0] + 1,
        label=listing.images["label"],
    )
    audit, partitions = _audit_of(rows, listing.groupings, listing.partitions, "image")
    taken = [
        listing.found.path_column,
        *(listing.found.label_column or ()),
        *(each.column for each in listing.partitions),
    ]
    return Audited(
        audit,
        listing.cells.drop(columns=list(filter(None, taken)), errors="ignore"),
        partitions,
        listing.root,
        contents.bits,
        listing.images.get("site"),
    )


def read_lineage_table(source: Source) -> pd.DataFrame | None:
    """Return the table, indexed by row number, if it has lineage and no images."""
    if not source.images.is_file() or source.path_column or source.path or is_packed(source.images):
        return None

    def is_header(header: list[str]) -> bool:
        has_windows = all(find_column(header, name) for name in lineage.WINDOW)
        return len(header) > 1 and (has_windows or bool(find_column(header, *lineage.PARENT, *PATH_COLUMNS)))

    try:
        tables = read_tables(source.images, [is_header], "lineage")
    except NoHeaderError:
        return None
    frame = pd.concat(table.cells.assign(**{SHEET: table.sheet} if table.sheet else {}) for table in tables).fillna("")
    if not lineage.has_lineage(frame) or _lists_images(tables[0].find(*PATH_COLUMNS), frame):
        return None
    if frame.empty:
        raise InputError(f"{source.images.name} has no rows.")
    return frame


def audit_rows(table: pd.DataFrame, source: Source, remarks: Remarks) -> Audited:
    cells = table.reset_index(drop=True)
    named = [*(source.group or ()), *(source.label_column or ()), *filter(None, [source.split_column])]
    columns = {name: find_column(cells.columns, name) or "" for name in named}
    refuse(f"There is no {name!r} column.{nearest(name, cells.columns)}" for name in named if not columns[name])
    ids, labels = lineage.column(cells, "id"), lineage.column(cells, *(source.label_column or LABEL_COLUMNS))
    family = pd.factorize(lineage.families(table))[0] + 1
    rows = pd.DataFrame({"row": table.index, "id": "" if ids is None else ids, "family": family, "picture": family})
    rows["label"] = "" if labels is None else labels
    if source.group is None:
        groupings = default_groupings(lineage.without_lineage(cells), [], partial(remarks.doubt, source), remarks)
    else:
        groupings = [by_column(cells, columns[name]) for name in source.group]
    if unknown := lineage.unknown_parents(cells):
        remarks.cautions.append(
            f"No row has the id of {counted(len(unknown), 'parent')}: {some(unknown)}. Their children are kept "
            "together, but if such a parent is there under another spelling, a leak is missed."
        )
    remarks.problems += near_duplicates("labels", set(map(without_decimals, rows["label"].unique())))
    for grouping in groupings:
        remarks.problems += near_duplicates("groups", grouping.values.unique())
    for name in (*lineage.PARENT, "series"):
        if (values := lineage.column(cells, name)) is not None:
            remarks.problems += near_duplicates(f"{name} values", set(map(as_identifier, values.unique())))
    refuse(remarks.problems)
    audit, partitions = _audit_of(
        rows, groupings, find_partitions(cells, columns.get(source.split_column or "")), "row"
    )
    return Audited(audit, cells, partitions)


def _audit_of(
    rows: pd.DataFrame, groupings: list[Grouping], partitions: list[Partition], noun: str
) -> tuple[Audit, dict[str, Partition]]:
    named: dict[str, Partition] = {}
    for partition in partitions:
        kind = FOLD if partition.is_folds else SPLIT
        earlier = sum(other.is_folds == partition.is_folds for other in named.values())
        named[f"{kind}_{earlier + 1}" if earlier else kind] = partition
    rows = rows.assign(**{name: partition.values for name, partition in named.items()})
    rows = rows.assign(**{grouping.title: grouping.values for grouping in groupings})
    knows_patients = any(grouping.names_patients for grouping in groupings)
    return Audit(rows, [grouping.title for grouping in groupings], list(named), noun, knows_patients), named


def _lists_images(column: str | None, frame: pd.DataFrame) -> bool:
    return column is not None and bool(frame[column].str.lower().str.endswith(IMAGE_SUFFIXES).any())
