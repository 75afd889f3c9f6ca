"""Reading a table as people save it: CSV, TSV, Parquet or a spreadsheet. Every cell stays text."""

import csv
import io
import itertools
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import charset_normalizer

from ..errors import InputError

SPREADSHEET_SUFFIXES = {".xlsx", ".xlsm", ".xls", ".ods"}
TABLE_SUFFIXES = {".csv", ".tsv", ".parquet"} | SPREADSHEET_SUFFIXES
MAX_TABLE_BYTES = 1 << 30
MAX_ROWS_ABOVE_HEADER = 30


@dataclass(frozen=True)
class TextTable:
    name: str
    header: list[str]
    rows: list[list[str]]
    row_numbers: list[int]  # as a spreadsheet shows them

    def find(self, *names: str) -> str | None:
        """Return the first of `names` that is a column, whatever its case and spacing."""
        columns = {column_key(column): column for column in self.header if column}
        return next((columns[key] for name in names if (key := column_key(name)) in columns), None)

    def column(self, name: str) -> list[str]:
        positions = [index for index, column in enumerate(self.header) if column_key(column) == column_key(name)]
        if len(positions) > 1:
            raise InputError(f"{self.name} has {len(positions)} columns named {name!r}. Keep one.")
        return [row[positions[0]] if positions[0] < len(row) else "" for row in self.rows]


class NoHeaderError(InputError):
    """The file is a table, but not the kind that was looked for."""


def column_key(name: str) -> str:
    return re.sub(r"[\s_-]+", "", name).casefold()


def read_text(path: Path) -> str:
    """Return the text of a file saved as UTF-8, UTF-16 or Windows' Western code page."""
    match = charset_normalizer.from_path(path, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1.0).best()
    if match is None:
        raise InputError(f"{path} is not a text file. Save it as UTF-8.")
    return str(match)


def read_table(path: Path, is_header: Callable[[set[str]], bool], wanted: str) -> TextTable:
    """Return the table under the first row whose column keys satisfy `is_header`; `wanted` says that in words."""
    if path.stat().st_size > MAX_TABLE_BYTES:
        raise InputError(f"{path.name} is larger than the limit of {MAX_TABLE_BYTES >> 30} GiB for a table.")
    first_row: list[str] = []
    try:
        for grid in _grids(path):
            numbered = ((number, [_text(cell) for cell in row]) for number, row in enumerate(grid, 1))
            filled = ((number, row) for number, row in numbered if any(row))
            for _, header in itertools.islice(filled, MAX_ROWS_ABOVE_HEADER):
                first_row = first_row or header
                if is_header({column_key(cell) for cell in header}):
                    body = [(number, row) for number, row in filled if row != header]
                    return TextTable(path.name, header, [row for _, row in body], [number for number, _ in body])
    except InputError:
        raise
    except Exception as error:  # each format's reader has errors of its own
        raise InputError(f"{path.name} can't be read as a table: {error}") from error
    found = f"Its first row is: {', '.join(first_row)[:200]}" if first_row else "It is empty."
    raise NoHeaderError(f"{path.name} has no header row with {wanted}. {found}")


def _grids(path: Path) -> Iterator[Iterable[Sequence[object]]]:
    """Yield each way to see the file as rows: one per sheet, or per delimiter."""
    suffix = path.suffix.lower()
    if suffix == ".parquet":
        import pyarrow.parquet

        table = pyarrow.parquet.read_table(path)
        yield [table.column_names, *zip(*(column.to_pylist() for column in table.columns), strict=True)]
    elif suffix in SPREADSHEET_SUFFIXES:
        from python_calamine import CalamineWorkbook

        with CalamineWorkbook.from_path(path) as workbook:
            for name in workbook.sheet_names:
                yield workbook.get_sheet_by_name(name, load_merged_cells=False).to_python(skip_empty_area=False)
    else:
        text = read_text(path)
        for delimiter in ",;\t|":
            yield csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)


def _text(cell: object) -> str:
    if cell is None or cell != cell:
        return ""
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))  # spreadsheets hold patient 7 as 7.0
    return unicodedata.normalize("NFC", str(cell)).strip()
