"""Lineage in a table: rows made from one parent, and overlapping windows of one series."""

import numpy as np
import pandas as pd

from ..errors import InputError, refuse, some
from ..reading.listing import GROUP_COLUMNS
from ..reading.tables import column_key
from ..splitting.units import join

WINDOW = ("series", "start", "end")


def lineage_units(table: pd.DataFrame) -> np.ndarray:
    """Return a unit number for each row, to use as scikit-learn's `groups`.

    Rows are in one unit, directly or through others, if they have the same `parent`, if one's `id` is the other's
    `parent`, if their windows (`series`, `start`, `end`) overlap, or if they have the same `group` or `patient`.
    A window includes its start but not its end. Blank parents join nothing.
    """
    groups = [text for name in GROUP_COLUMNS if (text := column(table, name)) is not None][:1]
    if not groups and not has_lineage(table):
        raise InputError("The table has no parent column, no series, start and end columns, and no group column.")
    return np.unique(join([pd.Series(families(table)), *map(_blank_is_alone, groups)]), return_inverse=True)[1]


def has_lineage(table: pd.DataFrame) -> bool:
    return column(table, "parent") is not None or all(column(table, name) is not None for name in WINDOW)


def families(table: pd.DataFrame) -> np.ndarray:
    """Return, for each row, the position of the first that it shares a parent or a stretch of signal with."""
    rows, keys = len(table), [pd.Series(np.arange(len(table)))]
    if (parents := column(table, "parent")) is not None:
        ids = column(table, "id")
        # Each row appears twice, under its parent's name and under its own, and the two are one.
        names = pd.concat([parents, parents if ids is None else ids], ignore_index=True)
        keys.append(pd.Series(join([_blank_is_alone(names), pd.Series(np.tile(np.arange(rows), 2))])[:rows]))
    if (spans := windows(table)) is not None:
        ordered = spans.sort_values(["series", "start"])
        reach = ordered.groupby("series")["end"].cummax().groupby(ordered["series"]).shift()
        keys.append((~(ordered["start"] < reach)).cumsum().sort_index())
    return join(keys)


def windows(table: pd.DataFrame) -> pd.DataFrame | None:
    series, start, end = (column(table, name) for name in WINDOW)
    if series is None or start is None or end is None:
        return None
    times = _times(pd.concat([start, end], ignore_index=True)).to_numpy()
    spans = pd.DataFrame({"series": series, "start": times[: len(table)], "end": times[len(table) :]})
    faults = {
        "The series is blank": series == "",
        "start or end is neither a number nor an ISO date": spans[["start", "end"]].isna().any(axis=1),
        "end is not after start": spans["end"] <= spans["start"],
    }
    refuse(f"{fault} in row {some(table.index[rows.to_numpy()], 20)}." for fault, rows in faults.items() if rows.any())
    return spans


def column(table: pd.DataFrame, name: str) -> pd.Series | None:
    """Return the column as text, by position, whatever the case and spacing of its name."""
    for found in table.columns:
        if column_key(str(found)) == column_key(name):
            values = table[found].reset_index(drop=True)
            # Blanks turn a column of whole numbers into floats, and parent 7.0 is id 7.
            values = values.convert_dtypes() if pd.api.types.is_float_dtype(values) else values
            return values.astype("string").fillna("").str.strip().astype(object)
    return None


def _blank_is_alone(names: pd.Series) -> pd.Series:
    return pd.Series(np.where(names == "", -1 - np.arange(len(names)), pd.factorize(names)[0]))


def _times(text: pd.Series) -> pd.Series:
    if (has_comma := text.str.contains(",")).any():
        if text[has_comma].str.fullmatch(r"-?[1-9]\d{0,2}(,\d{3})+(\.\d+)?").all():
            raise InputError(f"{text[has_comma].iloc[0]!r} in start or end is ambiguous. Write numbers without commas.")
        text = text.str.replace(",", ".")
    numbers = pd.to_numeric(text, errors="coerce")
    if numbers.notna().any():
        return numbers
    return pd.to_datetime(text, format="ISO8601", errors="coerce", utc=True).dt.tz_localize(None)
