"""Finding which images belong together: the columns and folders that name a patient, a lesion or a specimen."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import pandas as pd

from ..errors import counted, nearest
from ..splitting.units import blank_is_alone, join
from .cells import as_identifier, find_column, per_value
from .layout import Layout, captured, level_of, level_pattern
from .locating import template_columns
from .manifests import Rows
from .names import GROUP, MAY_BE_COHORTS, PATIENT_IN_PATH, PERSON, identifier_kind, may_be_identifier, words
from .source import Remarks, Source, UnclearError
from .tables import TextTable

# repaired.csv marks its `group` column so when no patients were known.
GROUP_MEANING, COPIES_ONLY = "group_holds", "copies only"
_ENOUGH_UNITS = 10
_FEWEST_TO_ASK_ABOUT = 5
_EVEN_IF_UNIQUE = {"patient", "participant", "subject", "donor", "case", "slide", "wsi", "lesion", GROUP}


@dataclass(frozen=True, eq=False)
class Grouping:
    entry: str  # as data.group names it
    kind: str | None  # as `identifier_kind` tells it; None if unknown
    values: pd.Series  # blank where it is missing
    is_column: bool = True
    names_patients: bool = True

    @property
    def title(self) -> str:
        if self.is_column:
            return f"the {self.entry!r} column"
        if (level := level_of(self.entry)) is not None:
            return f"the folders at level {level + 1}"
        return "the patient names in the paths" if self.entry == PATIENT_IN_PATH else f"the pattern {self.entry}"

    @property
    def may_have_gaps(self) -> bool:
        """Whether it is one of our own patterns, which need not fit every path."""
        return self.entry == PATIENT_IN_PATH or level_of(self.entry) is not None

    @cached_property
    def size(self) -> int:
        return len(set(self.values.unique()) - {""})


def by_column(cells: pd.DataFrame, column: str) -> Grouping:
    is_only_copies = (
        identifier_kind(column) == GROUP and GROUP_MEANING in cells and (cells[GROUP_MEANING] == COPIES_ONLY).all()
    )
    return Grouping(
        column, identifier_kind(column), per_value(cells[column], as_identifier), names_patients=not is_only_copies
    )


def by_pattern(paths: pd.Series, pattern: str) -> Grouping:
    values = pd.Series(captured(pattern, paths, "data.group"), paths.index, object)
    return Grouping(pattern, PERSON if pattern == PATIENT_IN_PATH else None, values, is_column=False)


def units_of(groupings: Iterable[Grouping], rows: int) -> np.ndarray:
    """Return, for each row, the position of the first that the groupings join it to."""
    return join([pd.Series(np.arange(rows)), *(blank_is_alone(grouping.values) for grouping in groupings)])


def identifiers(cells: pd.DataFrame) -> list[Grouping]:
    """Return the columns that name a person or a specimen: people first, and of each sort the finest first."""
    found = []
    for column in filter(identifier_kind, map(str, cells.columns)):
        grouping = by_column(cells, column)
        is_flag = {value.casefold() for value in grouping.values.unique()} <= {"true", "false", "yes", "no", ""}
        is_row_number = grouping.size == len(cells) and _EVEN_IF_UNIQUE.isdisjoint(words(column))
        is_constant = grouping.size == 1 and grouping.kind not in (PERSON, GROUP)
        if not (is_flag or is_row_number or is_constant):
            found.append(grouping)
    order = {PERSON: 0, GROUP: 1}
    return sorted(found, key=lambda grouping: (order.get(grouping.kind or "", 2), -grouping.size))


def default_groupings(
    cells: pd.DataFrame, further: list[Grouping], doubt: Callable[[str], None], remarks: Remarks
) -> list[Grouping]:
    """Keep every column that names a person or specimen. `doubt` hears of those that are unclear or join too much."""
    kept: list[Grouping] = []
    for grouping in [*further, *identifiers(cells)]:
        before, after = (_count(each, len(cells)) for each in (kept, [*kept, grouping]))
        has_people = any(each.kind in (PERSON, GROUP) for each in kept)
        is_wider = after >= grouping.size > 2  # each of its groups holds whole units
        may_be_wider = grouping.kind in (PERSON, GROUP) or (not has_people and after >= _ENOUGH_UNITS)
        if not kept and grouping.kind in MAY_BE_COHORTS and grouping.size < _FEWEST_TO_ASK_ABOUT:
            doubt(
                f"There are only {grouping.size} values in {grouping.title}. If they name specimens, set "
                f"{_setting([grouping])}; if they name cohorts or stages, set {_setting([])}."
            )
        elif not kept or 2 * after > before or (is_wider and may_be_wider):
            kept.append(grouping)
        elif grouping.kind == GROUP:
            remarks.notes.append(
                f"Images that share a value of {grouping.title} are not kept together: it seems to be a batch or an "
                f"arm, and would join the {before:,} patients into {after:,}. data.group can add it."
            )
        else:
            doubt(
                f"Keeping {grouping.title} together as well as {_titles(kept)} would join {before:,} patients or "
                f"slides into {after:,}. If its numbers start again for each patient, or it names cohorts, set "
                f"{_setting(kept)}. If it must be kept together, set {_setting([*kept, grouping])}."
            )
    units = units_of(kept, len(cells))
    for column in map(str, cells.columns):
        if identifier_kind(column) or not may_be_identifier(column):
            continue
        grouping = by_column(cells, column)
        if grouping.size >= _FEWEST_TO_ASK_ABOUT and _crossing(grouping, units):
            doubt(
                f"Several images share a value of {grouping.title}. If it names patients or specimens, set "
                f"{_setting([*kept, grouping])}; if not, set {_setting(kept)}."
            )
    return sorted(kept, key=lambda grouping: grouping.kind != GROUP)  # the first gives the units their names


def find_groupings(
    rows: Rows, classes: int, source: Source, unused: list[TextTable], remarks: Remarks
) -> list[Grouping]:
    """Return what data.group names, or else all that the tables and paths tell of patients and specimens."""
    paths = rows.about["path"]
    in_path = (rows.column("data.path", name) for name in template_columns(source.path))
    spoken_for = [*(source.label_column or ()), *(column for column in in_path if not identifier_kind(column))]
    if source.site and find_column(rows.cells.columns, source.site):
        spoken_for.append(rows.column("data.site", source.site))
    cells = rows.cells.drop(columns=spoken_for)
    named = [found for entry in dict.fromkeys(source.group or ()) if (found := _named(entry, rows, source))]
    if source.group is not None and (not source.is_borrowed or not source.group):
        _warn_of_the_rest(named, cells, remarks)
        return named
    doubt = partial(remarks.doubt, source)
    layout, further = Layout(paths.tolist()), named
    are_people_known = bool(named) or any(each.kind in (PERSON, GROUP) for each in identifiers(cells))
    if not are_people_known and (pattern := layout.named_patients()):
        further = [by_pattern(paths, pattern)]
    kept = default_groupings(cells, further, doubt, remarks)
    if kept:
        return list({grouping.entry: grouping for grouping in kept}.values())
    return _from_folders(paths, layout.subfolder_levels(classes, source.label_pattern), unused, doubt)


def _named(entry: str, rows: Rows, source: Source) -> Grouping | None:
    """Return the grouping that an entry of data.group names, or None if it is another data set's and doesn't fit."""
    if find_column(rows.cells.columns, entry):
        return by_column(rows.cells, rows.column("data.group", entry))
    if not re.fullmatch(r"[\w -]+", entry):  # plain words would put every image in one group
        grouping = by_pattern(rows.about["path"], entry)
        is_by_depth = level_of(entry) is not None  # which says nothing about another layout
        return None if source.is_borrowed and (is_by_depth or not grouping.size) else grouping
    if source.is_borrowed:
        return None
    hint = nearest(entry, rows.cells.columns)
    raise UnclearError(f"data.group: {entry!r} is not a column of a manifest, nor a pattern like '(P\\d+)'.{hint}")


def _from_folders(
    paths: pd.Series, levels: tuple[int | None, int | None], unused: list[TextTable], doubt: Callable[[str], None]
) -> list[Grouping]:
    level, unclear = levels
    if level is not None:
        return [by_pattern(paths, level_pattern(level))]
    if unclear is not None:
        doubt(
            "The images lie in subfolders. If each holds one patient or slide, set "
            f"data.group = '{level_pattern(unclear)}'. If they are the classes, give that pattern to "
            "data.label_pattern. Otherwise set data.group = []."
        )
    for table in unused:
        if people := [each for each in identifiers(table.cells) if each.kind != GROUP]:
            doubt(
                f"{table.name} has {people[0].title}, but none that names the image files, so it is unknown which "
                "images belong together. Set data.path to a template, or data.group to a pattern on the path; "
                "data.group = [] goes on without patients."
            )
            break
    return []


def _warn_of_the_rest(kept: list[Grouping], cells: pd.DataFrame, remarks: Remarks) -> None:
    units, has_people = units_of(kept, len(cells)), any(each.kind == PERSON for each in kept)
    for grouping in identifiers(cells):
        if grouping.names_patients and (crossing := _crossing(grouping, units)):
            is_leak = grouping.kind == PERSON or not has_people
            (remarks.cautions if is_leak else remarks.notes).append(
                f"data.group leaves out {grouping.title}, so {counted(crossing, 'value')} of it can be in both "
                "training and test images. If it names patients or specimens, scores will be too high."
            )


def _count(groupings: list[Grouping], rows: int) -> int:
    return len(np.unique(units_of(groupings, rows)))


def _crossing(grouping: Grouping, units: np.ndarray) -> int:
    """Count the groups that lie in several units."""
    spread = pd.Series(units).groupby(grouping.values.to_numpy()).nunique()
    return int((spread.drop("", errors="ignore") > 1).sum())


def _titles(groupings: list[Grouping]) -> str:
    return " and ".join(grouping.title for grouping in groupings)


def _setting(groupings: list[Grouping]) -> str:
    return "data.group = [" + ", ".join(f"'{grouping.entry}'" for grouping in groupings) + "]"
