"""Writing CSV files in which users' text stays text, and reading it back as it was."""

import re
from pathlib import Path

import pandas as pd

from .files import replacing

# What a spreadsheet would run as a formula. A plain number, or a lone sign, is harmless.
_FORMULA = r"(?:[=@\t\r]|[+-](?!$|(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?$))"
# Text that only looks escaped is escaped too, so that reading can undo it.
_TO_ESCAPE = re.compile(rf"^(?='*{_FORMULA})")
_ESCAPED = re.compile(rf"^'(?='*{_FORMULA})")


def write_csv(table: pd.DataFrame, file: Path) -> None:
    with replacing(file, durable=False) as scratch:
        scratch.write_text(csv_text(table), encoding="utf-8", newline="")


def csv_text(table: pd.DataFrame) -> str:
    """Return the table as CSV. A cell that would be a formula gets a leading apostrophe."""
    safe = table.copy()
    for name in table:
        if not pd.api.types.is_numeric_dtype(table[name]):
            safe[name] = table[name].astype(object).replace(_TO_ESCAPE.pattern, "'", regex=True)
    header = [_TO_ESCAPE.sub("'", str(name)) for name in table]
    return safe.to_csv(index=False, header=header)


def unescaped(cell: str) -> str:
    return _ESCAPED.sub("", cell) if cell.startswith("'") else cell
