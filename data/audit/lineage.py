"""Lineage in a table: rows made from one parent, and overlapping windows of one series."""

from typing import Any

import numpy as np
import pandas as pd

from ..errors import InputError, refuse, some
from ..reading.cells import as_identifier, column_key, find_column, per_value, without_decimals
from ..reading.groups import by_column, default_groupings
from ..reading.names import identifier_kind, may_be_identifier
from ..reading.source import Remarks, UnclearError
from ..splitting.units import blank_is_alone, join

WINDOW = ("series", "start", "end")
PARENT = ("parent", "parent_id")


def lineage_units(table: pd.DataFrame, groups: Any = None) -> np.ndarray:
    """Return a unit number for each row, to use as scikit-learn's `groups`.

    Rows are in one unit, directly or through others, if they have the same `parent`, if one's `id` is the other's
    `parent`, if their windows (`series`, `start`, `end`) overlap, or if they agree in `groups` or in any column that
    names a patient or a specimen. A window includes its start but not its end. Blanks join nothing.
    """
    cells = as_cells(table)
    given = [] if groups is None else [by_column(_text(pd.Series(np.asarray(groups))).to_frame("groups"), "groups")]
    doubts: list[str] = []
    groupings = given + default_groupings(without_lineage(cells), [], doubts.append, Remarks())
    if doubts and not given:
        raise UnclearError(
            *(f"{doubt} Here, leave a column out of the table, or pass it as `groups`." for doubt in doubts)
        )
    if not groupings and not has_lineage(cells):
        raise InputError("The table has no parent column, no series, start and end columns, and no group column.")
    keys = [pd.Series(families(cells)), *(blank_is_alone(grouping.values) for grouping in groupings)]
    return np.unique(join(keys), return_inverse=True)[1]


def as_cells(table: pd.DataFrame) -> pd.DataFrame:
    """Return the columns that can bear on lineage as text, by position. There may be thousands of others."""
    names = [
        name
        for name in table.columns
        if _is_of_lineage(str(name)) or identifier_kind(str(name)) or may_be_identifier(str(name))
    ]
    return pd.DataFrame(
        {str(name): _text(table[name]) for name in names}, index=pd.RangeIndex(len(table)), dtype=object
    )


def without_lineage(cells: pd.DataFrame) -> pd.DataFrame:
    """A series with windows is no group, since its windows may be split where they don't overlap."""
    has_windows = all(find_column(cells.columns, name) for name in WINDOW)
    own = [name for name in cells.columns if _is_of_lineage(name) and (has_windows or column_key(name) not in WINDOW)]
    return cells.drop(columns=own)


def has_lineage(table: pd.DataFrame) -> bool:
    return column(table, *PARENT) is not None or all(column(table, name) is not None for name in WINDOW)


def families(table: pd.DataFrame) -> np.ndarray:
    """Return, for each row, the position of the first that it shares a parent or a stretch of signal with."""
    rows, keys = len(table), [pd.Series(np.arange(len(table)))]
    if (parents := column(table, *PARENT)) is not None:
        ids = column(table, "id")
        # Each row appears twice, under its parent's name and under its own, and the two are one.
        names = per_value(pd.concat([parents, parents if ids is None else ids], ignore_index=True), as_identifier)
        keys.append(pd.Series(join([blank_is_alone(names), pd.Series(np.tile(np.arange(rows), 2))])[:rows]))
    if (spans := windows(table)) is not None:
        ordered = spans.sort_values(["series", "start"])
        reach = ordered.groupby("series")["end"].cummax().groupby(ordered["series"]).shift()
        keys.append((~(ordered["start"] < reach)).cumsum().sort_index())
    return join(keys)


def unknown_parents(table: pd.DataFrame) -> list[str]:
    """Return the parents that are no row's id, if the table has ids."""
    parents, ids = column(table, *PARENT), column(table, "id")
    if parents is None or ids is None:
        return []
    return sorted(set(map(as_identifier, parents)) - set(map(as_identifier, ids)) - {""})


def windows(table: pd.DataFrame) -> pd.DataFrame | None:
    series, start, end = (column(table, name) for name in WINDOW)
    if series is None or start is None or end is None:
        return None
    times = _times(pd.concat([start, end], ignore_index=True)).to_numpy()
    spans = pd.DataFrame(
        {"series": per_value(series, without_decimals), "start": times[: len(table)], "end": times[len(table) :]}
    )
    faults = {
        "The series is blank": series == "",
        "start or end is neither a number nor an ISO date": spans[["start", "end"]].isna().any(axis=1),
        "end is not after start": spans["end"] <= spans["start"],
    }
    refuse(f"{fault} in row {some(table.index[rows.to_numpy()], 20)}." for fault, rows in faults.items() if rows.any())
    return spans


def column(table: pd.DataFrame, *names: str) -> pd.Series | None:
    """Return the first of these columns as text, by position, whatever the case and spacing of its name."""
    by_text = {str(name): name for name in table.columns}
    found = find_column(by_text, *names)
    return None if found is None else _text(table[by_text[found]])


def _text(values: pd.Series) -> pd.Series:
    return values.reset_index(drop=True).astype("string").fillna("").str.strip().astype(object)


def _is_of_lineage(name: str) -> bool:
    return bool(find_column([name], "id", *PARENT, *WINDOW))


def _times(text: pd.Series) -> pd.Series:
    if (has_comma := text.str.contains(",")).any():
        if text[has_comma].str.fullmatch(r"-?[1-9]\d{0,2}(,\d{3})+(\.\d+)?").all():
            raise InputError(f"{text[has_comma].iloc[0]!r} in start or end is ambiguous. Write numbers without commas.")
        text = text.str.replace(",", ".")
    numbers = pd.to_numeric(text, errors="coerce")
    if numbers.notna().any():
        return numbers
    return pd.to_datetime(text, format="ISO8601", errors="coerce", utc=True).dt.tz_localize(None)
