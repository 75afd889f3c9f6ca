"""Writing CSV files in which users' text stays text."""

from pathlib import Path

import pandas as pd

from .files import replacing

# What a spreadsheet would run as a formula. A plain number, or a lone sign, is harmless.
_FORMULA = r"^(?=[=@\t\r]|[+-](?!$|\d*\.?\d+$))"


def write_csv(table: pd.DataFrame, file: Path) -> None:
    """Write the table. A cell that would be a formula gets a leading apostrophe."""
    text = [name for name in table if not pd.api.types.is_numeric_dtype(table[name])]
    safe = table.assign(**{str(name): table[name].astype(object).replace(_FORMULA, "'", regex=True) for name in text})
    with replacing(file, durable=False) as scratch:
        safe.to_csv(scratch, index=False, compression=None)
