"""Finding each image's class: in a column, in one-hot columns, or in its folder."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import replace

import pandas as pd

from ..errors import InputError, counted, some
from .cells import FALSE, TRUE, as_flag, find_column, folded, per_value, without_decimals
from .folders import IMAGE_SUFFIXES
from .layout import Layout, captured, level_of, level_pattern
from .manifests import Rows
from .names import LABEL_COLUMNS, identifier_kind, is_plain_wrapper, may_be_label, part_in, words
from .parts import SPLIT
from .source import Remarks, Source, UnclearError

_MOST_CLASSES = 1000
_SEVERAL = "augsweep trains on one label for each image."


def find_labels(rows: Rows, source: Source, remarks: Remarks) -> tuple[pd.Series, Source]:
    """Return each row's label, which is blank if it has none, and the source with their origin spelt out."""
    found = _spelt_out(rows, Layout(rows.about["path"].tolist()), source, remarks)
    if found.label_pattern:
        labels = _from_paths(found.label_pattern, rows.about["path"])
    elif not (columns := list(found.label_column or ())):
        labels = pd.Series("", rows.about.index, object)
    elif len(columns) > 1:
        labels = _from_one_hot(rows.cells[columns], rows.about["where"])
    else:
        labels = _from_column(rows.cells[columns[0]], is_refused=not source.for_audit)
    names = {folded(old): new for old, new in source.label_names.items()}
    known = {folded(label) for label in labels.unique()}
    if not source.is_borrowed and (unknown := [old for old in source.label_names if folded(old) not in known]):
        remarks.problems.append(
            f"data.label_names: there is no label {unknown[0]!r}, only {some(sorted(set(labels) - {''}), 12)}."
        )
    return per_value(labels, lambda label: names.get(folded(label), label)), found


def names_for_truth_values(column: str, labels: Iterable[str]) -> dict[str, str]:
    """Name the labels True and False after their column, if that says what is true."""
    by_word = {label.casefold(): label for label in labels}
    name = re.sub(r"^(is|has)[ _]", "", column, flags=re.IGNORECASE)
    for true, false in (("true", "false"), ("yes", "no")):
        if by_word.keys() == {true, false} and not find_column([column], *LABEL_COLUMNS):
            return {by_word[true]: name, by_word[false]: f"not {name}"}
    return {}


def _spelt_out(rows: Rows, layout: Layout, source: Source, remarks: Remarks) -> Source:
    cells, named = rows.cells, source.label_column
    if source.label_pattern:
        return replace(source, label_column=None)
    if named and (not source.is_borrowed or all(find_column(cells.columns, name) for name in named)):
        return replace(source, label_column=tuple(rows.column("data.label_column", name) for name in named))
    usual = [column for name in LABEL_COLUMNS if (column := find_column(cells.columns, name))]
    hinted = [column for column in map(str, cells.columns) if column not in usual and may_be_label(column)]
    likely = [column for column in hinted if 1 < cells[column].nunique() <= _MOST_CLASSES]
    likely.sort(key=lambda column: ((cells[column] == "").mean() > 0.5, {"label", "labels"}.isdisjoint(words(column))))
    one_hot = [] if usual else _one_hot_columns(cells)
    pattern = None if usual else _folder_pattern(rows, layout, source, remarks)
    if source.is_settled and not (usual or likely or one_hot or pattern) and layout.names_at(layout.top_level):
        remarks.cautions.append("The classes are folders that are named like patients or packaging.")
        pattern = level_pattern(layout.top_level)
    if pattern and _folders_win(rows, pattern, [one_hot] if one_hot else [[each] for each in likely], source):
        if not source.for_audit:
            layout.check_parts_stand_alone()
        return replace(source, label_column=None, label_pattern=pattern)
    if not (usual or likely or one_hot):
        if source.for_audit:
            return replace(source, label_column=None)
        raise _no_labels(rows, layout)
    chosen, *others = [None, *likely] if one_hot else [*usual, *likely]
    if others := [column for column in others if column not in one_hot]:
        remarks.notes.append(
            f"The labels could also be in {some(map(repr, others))}. data.label_column (for init: --label) chooses."
        )
    return replace(source, label_column=(rows.column("data.label_column", chosen),) if chosen else tuple(one_hot))


def _folder_pattern(rows: Rows, layout: Layout, source: Source, remarks: Remarks) -> str | None:
    """Return the pattern for the folders that may be the classes."""
    pattern = None if layout.class_level is None else level_pattern(layout.class_level)
    top, names = level_pattern(layout.top_level), layout.names_at(layout.top_level)
    if layout.has_unclear_top and not (source.for_audit or rows.tables):
        remarks.doubt(
            source,
            f"The folders {some(names, 3)} could be classes or patients. If they are the classes, set "
            f"data.label_pattern = '{top}'; if those inside them are, set data.label_pattern = '{pattern}'.",
        )
        return top
    return pattern


def _folders_win(rows: Rows, pattern: str, rivals: list[list[str]], source: Source) -> bool:
    """Tell whether the folders are the classes, given columns whose names only suggest that they might be."""
    by_folder = _from_paths(pattern, rows.about["path"])
    if by_folder.nunique() < 2:
        return not rows.tables
    if not rivals or source.is_settled:
        return True
    for columns in rivals:
        pairs = rows.cells[columns].assign(**{"": by_folder}).drop_duplicates()
        if len(pairs) == by_folder.nunique() == len(pairs[columns].drop_duplicates()):
            return True  # they agree, and folders have the better names
    if source.for_audit:
        return False
    raise UnclearError(
        f"The classes could be the folders ({some(sorted(set(by_folder)), 3)}) or {some(map(repr, rivals[0]), 3)} in "
        f"the table. Set data.label_column (for init: --label), or for the folders data.label_pattern = '{pattern}'."
    )


def _from_paths(pattern: str, paths: pd.Series) -> pd.Series:
    found = pd.Series(captured(pattern, paths, "data.label_pattern"), paths.index, object)
    wrappers = list(filter(is_plain_wrapper, found.unique()))
    if wrappers and (level := level_of(pattern)) is not None:
        # val/images/ is no class beside train/cat/, but raw/ is one beside cooked/.
        parents = paths.map(lambda path: "/".join(str(path).split("/")[:level]))
        found = found.where((~found.isin(["", *wrappers])).groupby(parents).transform("any"), "")
    return per_value(found, lambda name: unicodedata.normalize("NFC", name).strip())


def _from_column(labels: pd.Series, *, is_refused: bool) -> pd.Series:
    distinct = set(labels.unique())
    several = sorted(
        label
        for label in distinct
        if len(pieces := re.split(r"\s*[|;]\s*", label)) > 1 and distinct.intersection(pieces)
    )
    if several and is_refused:
        raise UnclearError(
            f"Some images have several labels in {labels.name!r}, such as {several[0]!r}, but {_SEVERAL} "
            "Pick the rows that have one with data.rows, or name another column in data.label_column."
        )
    # 1.0 stays as it is written, unless 1 is there too.
    return per_value(labels, lambda label: whole if (whole := without_decimals(label)) in distinct else label)


def _marks(cells: pd.DataFrame) -> pd.DataFrame:
    return cells.apply(lambda column: per_value(column, as_flag).isin(TRUE))


def _one_hot_columns(cells: pd.DataFrame) -> list[str]:
    flags = _flag_columns(cells, TRUE | FALSE)
    if len(flags) < 2:
        return []
    labelled = cells.loc[(cells[flags] != "").any(axis=1), flags]
    return flags if (_marks(labelled).sum(axis=1) == 1).mean() > 0.9 else []


def _flag_columns(cells: pd.DataFrame, allowed: set[str]) -> list[str]:
    few = {str(name): distinct for name in cells.columns if len(distinct := cells[name].unique()) <= 2 * len(allowed)}
    values = {name: set(map(as_flag, distinct)) - {""} for name, distinct in few.items()}
    flags = [name for name in few if values[name] and values[name] <= allowed]
    return [name for name in flags if not (part_in(name) or SPLIT in words(name) or identifier_kind(name))]


def _from_one_hot(cells: pd.DataFrame, where: pd.Series) -> pd.Series:
    marks = _marks(cells)
    if (has_several := marks.sum(axis=1) > 1).any():
        raise UnclearError(
            f"{counted(int(has_several.sum()), 'image')} ({some(where[has_several], 2)}) have several labels, but "
            f"{_SEVERAL} Name one of the columns in data.label_column (for init: --label) to tell it from the rest."
        )
    return marks.idxmax(axis=1).where(marks.any(axis=1), "").astype(object)


def _no_labels(rows: Rows, layout: Layout) -> InputError:
    if rows.tables:
        few = [str(column) for column in rows.cells.columns if 1 < rows.cells[column].nunique() <= 20]
        flags = _flag_columns(rows.cells, TRUE | FALSE | {"-1"})
        several = f" Its images seem to have several labels each, but {_SEVERAL}" if len(flags) > 1 else ""
        return UnclearError(
            f"It is unclear which column of {rows.tables[0].name} holds the label.{several} Name one in "
            f"data.label_column (for init: --label); these have few values: {some(few, 15) or 'none'}."
        )
    if not rows.files.images:
        return InputError(
            f"{rows.files.root} has no images ({', '.join(IMAGE_SUFFIXES)}), and no file with images inside."
        )
    no_table = f"no table in {rows.files.root} lists the images. Add a table of file names and labels"
    if folders := layout.names_at(layout.top_level):
        return UnclearError(
            f"The folders {some(folders, 3)} seem to be patients, parts or packaging, not classes, and {no_table}. "
            f"If they are the classes, set data.label_pattern = '{level_pattern(layout.top_level)}'."
        )
    return UnclearError(
        f"There are no class folders, and {no_table}, or say where the class is in a file's name with "
        "data.label_pattern (for init: --label)."
    )
