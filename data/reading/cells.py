"""Comparing a table's cells, which are all text, as the people who typed them would."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress

import pandas as pd

from ..errors import some

_WHOLE_NUMBER = re.compile(r"(-?\d+)[.,]0{1,2}")
_MISSING = {"", "na", "n/a", "n.a.", "#n/a", "#na", "<na>", "nan", "null", "none", "unknown", "missing", "?", "-", "-1"}
TRUE, FALSE = {"1", "true", "yes"}, {"0", "false", "no"}


def per_value(values: pd.Series, change: Callable[[str], str]) -> pd.Series:
    """Apply `change` once to each distinct value."""
    return values.map({value: change(value) for value in values.unique()}).astype(object)


def without_decimals(cell: str) -> str:
    """Turn 8863.0 into 8863. A blank makes pandas and spreadsheets save a whole column of numbers that way."""
    return whole[1] if (whole := _WHOLE_NUMBER.fullmatch(cell)) else cell


def as_identifier(cell: str) -> str:
    """Return the identifier in its usual spelling, or nothing if the cell only says that it is missing."""
    cell = without_decimals(cell)
    return "" if cell.casefold() in _MISSING else cell


def folded(cell: str) -> str:
    """Drop what only differs in how it was typed: case, spacing, invisible characters and a number's decimals."""
    visible = (
        c for c in unicodedata.normalize("NFKC", without_decimals(cell)) if unicodedata.category(c)[0] not in "CZ"
    )
    return "".join(visible).casefold().rstrip(".")


def as_flag(cell: str) -> str:
    """Spell a cell as TRUE and FALSE do, if it is one of them. NumPy saves 1 as 1.000e+00."""
    with suppress(ValueError):
        return f"{float(cell):g}"
    return folded(cell)


def spelt_alike(values: pd.Series) -> pd.Series:
    """Give values that differ only in how they were typed their commonest spelling."""
    commonest = {folded(str(value)): str(value) for value in values.value_counts(ascending=True).index}
    return per_value(values, lambda value: without_decimals(commonest[folded(value)]))


def near_duplicates(kind: str, values: Iterable[str]) -> list[str]:
    """Return a problem if some of the values are one thing in several spellings."""
    spellings = defaultdict(list)
    for value in sorted(values):
        spellings[folded(value)].append(repr(value))
    if alike := [" and ".join(spelt) for spelt in spellings.values() if len(spelt) > 1]:
        return [f"The {kind} {some(alike, 3)} differ only in case, spacing or the like. Spell them alike."]
    return []


def column_key(name: str) -> str:
    return re.sub(r"[\s_-]+", "", name).casefold()


def find_column(columns: Iterable[str], *names: str) -> str | None:
    """Return the first of `names` that is a column, whatever its case and spacing."""
    by_key = {column_key(column): column for column in columns}
    return next((by_key[key] for name in names if (key := column_key(name)) in by_key), None)
