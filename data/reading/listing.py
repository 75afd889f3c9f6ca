"""What a data set says about its images: their paths, labels, groups and parts."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import pandas as pd

from ..errors import InputError, counted, nearest, refuse, some
from .cells import find_column, folded, per_value, without_decimals
from .groups import Grouping, find_groupings
from .labels import find_labels
from .manifests import Rows, gather_rows
from .names import is_test_part
from .parts import FOLD, Partition, official_test_part, partitions_of
from .row_checks import account_for_the_folder, check_row_filter, report_faults, sound_rows
from .sites import find_sites
from .source import Remarks, Source, UnclearError


@dataclass(frozen=True)
class Listing:
    """Its tables and groupings have the same rows, sorted by path. Rows at fault are left out."""

    root: Path
    images: pd.DataFrame  # path, where (its row), label, is_test, fold (text; blank when not given), and any site
    cells: pd.DataFrame  # the tables' own columns
    groupings: list[Grouping]
    partitions: list[Partition]
    found: Source  # with all that was worked out spelt out

    def only(self, wanted: pd.Series) -> Self:
        """Keep these rows, in the order of their paths."""
        order = self.images["path"][wanted].sort_values(kind="stable").index

        def picked(rows: Any) -> Any:
            return rows.loc[order].reset_index(drop=True)

        return replace(
            self,
            images=picked(self.images),
            cells=picked(self.cells),
            groupings=[replace(grouping, values=picked(grouping.values)) for grouping in self.groupings],
            partitions=[replace(partition, values=picked(partition.values)) for partition in self.partitions],
        )

    @property
    def split(self) -> Partition | None:
        """The published split into parts, if there is one."""
        return next((partition for partition in self.partitions if not partition.is_folds), None)


def list_images(source: Source, scratch: Path, remarks: Remarks) -> Listing:
    """Read the data set's tables and folders. Images that are packed in a file are unpacked into `scratch`."""
    if not source.images.exists():
        raise InputError(f"{source.images} does not exist.")
    rows, found, unused = gather_rows(source, scratch, remarks)
    check_row_filter(rows, source)
    account_for_the_folder(rows, source, remarks)
    rows = _with_files(rows, remarks)
    partitions = partitions_of(rows, source)
    rows, partitions, conflicts = _one_row_for_each_image(rows, partitions, source, remarks)

    labels, found = find_labels(rows, found, remarks)
    is_wanted = _has_class_or_needs_none(rows, labels, found, remarks) & ~_is_excluded(rows, labels, source, remarks)
    rows, labels = _picked(rows, is_wanted), labels[is_wanted]
    partitions = [replace(partition, values=partition.values[is_wanted]) for partition in partitions]
    sites, site_entry = find_sites(rows, found, remarks)
    found = replace(found, site=site_entry)
    groupings = find_groupings(rows, labels.nunique(), found, unused, remarks)

    images = rows.about[["path", "where"]].assign(label=labels)
    if sites is not None:
        images["site"] = sites
    images["is_test"] = _is_in_test_part(partitions, images.index, source)
    images["fold"] = _given_folds(rows, conflicts, source, remarks)
    if source.test_part:
        images["fold"] = images["fold"].where(~images["is_test"], "")
    found = replace(found, group=tuple(grouping.entry for grouping in groupings) or source.group)
    listing = Listing(rows.files.root, images, rows.cells, groupings, partitions, found)
    return listing.only(sound_rows(images, groupings, conflicts, found, remarks))


def _picked(rows: Rows, wanted: pd.Series) -> Rows:
    return replace(rows, about=rows.about[wanted], cells=rows.cells[wanted])


def _with_files(rows: Rows, remarks: Remarks) -> Rows:
    faults = rows.about["fault"]
    for fault in sorted(set(faults.unique()) - {""}):
        report_faults(rows.about, faults == fault, fault, remarks)
    if not (faults == "").any():
        refuse(remarks.problems)
    return _picked(rows, faults == "")


def _one_row_for_each_image(
    rows: Rows, partitions: list[Partition], source: Source, remarks: Remarks
) -> tuple[Rows, list[Partition], pd.DataFrame]:
    """Merge the rows of each image. Also returns, for each cell, whether they gave it different values."""
    paths = rows.about["path"]
    if paths.duplicated().any():
        partitions = [replace(each, values=_filled_in(each.values, paths)) for each in partitions]
    # For an audit, an image that is listed in two parts is a leak to find.
    keys = [paths, *(each.values for each in partitions if source.for_audit and not each.is_folds)]
    key = pd.concat(keys, axis=1, ignore_index=True)
    is_first, is_repeated = ~key.duplicated(), key.duplicated(keep=False)
    conflicts = pd.DataFrame(False, rows.cells.index, rows.cells.columns)
    if not is_repeated.any():
        return rows, partitions, conflicts
    by = [column[is_repeated] for column in keys]
    given = rows.cells[is_repeated].replace("", None)
    cells = rows.cells.copy()
    cells.loc[is_repeated] = given.groupby(by).transform("first").fillna("")
    conflicts.loc[is_repeated] = given.map(without_decimals, na_action="ignore").groupby(by).transform("nunique") > 1
    if len(again := paths[rows.about.duplicated(["path", "table"])]):
        remarks.notes.append(
            f"{counted(again.nunique(), 'image')} listed more than once, such as {again.iloc[0]}, will be used once."
        )
    merged = []
    for partition in partitions:
        # An image that is also listed in another part is not the test part's.
        values = partition.values
        if partition.is_folds or not source.for_audit:
            test_last = values[values.map(is_test_part).sort_values(kind="stable").index]
            values = test_last.groupby(paths).transform("first").sort_index()
        merged.append(replace(partition, values=values[is_first]))
    return _picked(replace(rows, cells=cells), is_first), merged, conflicts[is_first]


def _filled_in(parts: pd.Series, paths: pd.Series) -> pd.Series:
    """Give a row with no part that of another row of its image."""
    given = parts.replace("", None)
    return given.fillna(given.groupby(paths).transform("first")).fillna("")


def _has_class_or_needs_none(rows: Rows, labels: pd.Series, source: Source, remarks: Remarks) -> pd.Series:
    """Leave out the images outside the class folders, and those of a table that has no labels at all."""
    is_blank = labels == ""
    is_unlabelled = is_blank if source.label_pattern else is_blank.groupby(rows.about["table"]).transform("all")
    if source.for_audit or not is_unlabelled.any():
        return pd.Series(True, labels.index)
    paths = rows.about["path"][is_unlabelled]
    if is_unlabelled.all():
        origin = source.label_pattern or some(source.label_column or ())
        raise UnclearError(f"No image has a label in {origin}. The first is {paths.iloc[0]}.")
    remarks.notes.append(f"Left out {counted(len(paths), 'image')} with no class: {some(paths, 2)}.")
    return ~is_unlabelled


def _is_excluded(rows: Rows, labels: pd.Series, source: Source, remarks: Remarks) -> pd.Series:
    if not source.exclude:
        return pd.Series(False, labels.index)
    classes = sorted(set(labels) - {""})
    folders = {folder for path in rows.about["path"] for folder in path.split("/")[:-1]}
    remarks.problems += [
        f"data.exclude: there is no class {name!r}, only {some(classes, 12)}.{nearest(name, classes)}"
        for name in source.exclude
        # A class that a manifest already leaves out is no mistake, but a misspelt one is.
        if name not in classes and (name in folders or nearest(name, classes)) and not source.is_borrowed
    ]
    return labels.isin(source.exclude)


def _is_in_test_part(partitions: list[Partition], index: pd.Index, source: Source) -> pd.Series:
    split = next((each for each in partitions if not each.is_folds), Partition(pd.Series("", index)))
    values = split.values
    if source.finds_test_part:
        return values == official_test_part(split)
    if not source.test_part:
        return pd.Series(False, index)
    if not (is_test := per_value(values, folded) == folded(source.test_part)).any() or is_test.all():
        parts = some(sorted(set(values) - {""})) or "none"
        raise InputError(
            f"data.test_part: {source.test_part!r} must be one of several parts with labels, but there are: {parts}."
        )
    return is_test


def _given_folds(rows: Rows, conflicts: pd.DataFrame, source: Source, remarks: Remarks) -> pd.Series:
    none = pd.Series("", rows.about.index, object)
    has_column = source.fold_column or find_column(rows.cells.columns, FOLD)
    if source.for_audit or source.fold_column == "" or not has_column:
        return none
    column = rows.column("data.fold_column", source.fold_column or FOLD)
    if conflicts[column].any():
        remarks.notes.append(f"The {column!r} column lists each image under several folds, so new folds are made.")
        return none
    return rows.cells[column]
