"""Finding the split that a data set was published with."""

import re
from dataclasses import dataclass

import pandas as pd

from .cells import FALSE, TRUE, find_column, per_value, spelt_alike
from .layout import captured
from .manifests import Rows
from .names import SPLIT_COLUMNS, is_fold, is_fold_column, is_part, is_test_part, part_in, words
from .source import Source

SPLIT, FOLD = "split", "fold"
_MOST_PARTS = 200


@dataclass(frozen=True)
class Partition:
    """One way in which the rows are divided. It is blank for a row that it says nothing about."""

    values: pd.Series
    column: str | None = None  # the table's, if it comes from one
    is_folds: bool = False

    @property
    def parts(self) -> list[str]:
        return sorted(set(self.values.unique()) - {""})


def find_partitions(cells: pd.DataFrame, chosen: str | None = None) -> list[Partition]:
    """Return the columns that split the rows: the `chosen` one, or else all that are named or filled like one."""
    if chosen:
        return [Partition(spelt_alike(cells[chosen]), chosen, is_fold_column(chosen))]
    found = []
    for column in map(str, cells.columns):
        distinct = {value.casefold() for value in cells[column].unique()} - {""}
        if len(distinct) > 1 and (len(distinct) <= _MOST_PARTS or is_fold_column(column)):
            is_named = find_column([column], *SPLIT_COLUMNS) or SPLIT in words(column) or is_fold_column(column)
            is_flag = part_in(column) and len(words(column)) <= 3 and distinct <= TRUE | FALSE
            if is_named or is_flag or 2 * sum(map(is_part, distinct)) > len(distinct):
                found.append(Partition(spelt_alike(cells[column]), column, is_fold_column(column)))
    return found


def partitions_of(rows: Rows, source: Source) -> list[Partition]:
    """Return the splits in the tables' columns, and failing those the one in the names of the tables or folders."""
    paths, chosen = rows.about["path"], source.split_column
    if chosen and not find_column(rows.cells.columns, chosen) and not re.fullmatch(r"[\w -]+", chosen):
        return [Partition(pd.Series(captured(chosen, paths, "--split"), paths.index, object))]
    found = find_partitions(
        rows.cells, chosen and rows.column("--split" if source.for_audit else "data.split_column", chosen)
    )
    if chosen or any(not partition.is_folds for partition in found):
        return _per_fold(found, paths)
    folders = paths.str.rpartition("/")[0] if len(paths) else paths
    by_table = rows.about["part"].astype(object)
    by_folder = per_value(folders, lambda folder: next(filter(is_part, folder.split("/")), ""))
    # train.csv may list the folders train/ and val/, and val.csv a part of the folder train/.
    named = by_table.where(by_table != "", by_folder) if by_table.nunique() > 1 else by_folder
    in_folds = per_value(folders, lambda folder: next(filter(is_fold, folder.split("/")), ""))
    further = [Partition(named), Partition(in_folds, is_folds=True)]
    return _per_fold([*found, *(partition for partition in further if len(partition.parts) > 1)], paths)


def official_test_part(partition: Partition) -> str | None:
    """Return the value that marks the official test part, if just one does and there are other parts."""
    distinct = partition.parts
    tests = list(filter(is_test_part, distinct))
    if is_test_part(part_in(partition.column or "")):
        tests = tests or [value for value in distinct if value.casefold() in TRUE]
    return tests[0] if len(tests) == 1 and len(distinct) > 1 else None


def _per_fold(partitions: list[Partition], paths: pd.Series) -> list[Partition]:
    """Where each image is listed once for each fold, make a split of each fold."""
    folds = next((partition for partition in partitions if partition.is_folds), None)
    parts = next((partition for partition in partitions if not partition.is_folds), None)
    if not (folds and parts and paths.duplicated().any()):
        return partitions
    if pd.concat([paths, folds.values], axis=1).duplicated().any():
        return partitions
    return [
        Partition(paths.map(dict(zip(paths[within], parts.values[within], strict=True))).fillna(""), is_folds=True)
        for within in (folds.values == fold for fold in sorted(folds.values.unique()))
    ]
