"""Reading a table as people save it: CSV, TSV, JSON Lines, Parquet or a spreadsheet. Every cell stays text."""

import csv
import io
import itertools
import json
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pandas as pd

from ..errors import InputError, first_line
from ..files import read_text
from ..spreadsheets import unescaped
from .cells import column_key, find_column

SPREADSHEET_SUFFIXES = {".xlsx", ".xlsm", ".xls", ".ods"}
RECORD_SUFFIXES = {".jsonl", ".ndjson"}
TABLE_SUFFIXES = {".csv", ".tsv", ".parquet"} | RECORD_SUFFIXES | SPREADSHEET_SUFFIXES
MAX_TABLE_BYTES = 1 << 30
MAX_ROWS_ABOVE_HEADER = 30
_DELIMITERS = ",;\t|"

Grid = Iterable[Sequence[object]]


@dataclass(frozen=True)
class TextTable:
    file: Path
    sheet: str  # blank unless a workbook has several
    cells: pd.DataFrame  # indexed by the rows' numbers, as a spreadsheet shows them

    @property
    def name(self) -> str:
        return f"{self.file.name}, sheet {self.sheet}" if self.sheet else self.file.name

    def find(self, *names: str) -> str | None:
        return find_column(self.cells.columns, *names)


class NoHeaderError(InputError):
    """The file is a table, but not the kind that was looked for."""


def read_tables(path: Path, header_tests: Sequence[Callable[[list[str]], bool]], wanted: str) -> list[TextTable]:
    """Return the file's table, or one for each visible sheet. `wanted` says in words what its header should have.

    The header is the first row that passes the first of the `header_tests` that any row passes.
    """
    if path.stat().st_size > MAX_TABLE_BYTES:
        raise InputError(f"{path.name} is larger than the limit of {MAX_TABLE_BYTES >> 30} GiB for a table.")
    try:
        sheets = _sheets(path)
        for is_header in header_tests:
            found = {name: cells for name, ways in sheets.items() if (cells := _first(ways, is_header)) is not None}
            if found:
                return [TextTable(path, name if len(found) > 1 else "", cells) for name, cells in found.items()]
        first_row = next((row for ways in sheets.values() for _, row in _filled(ways[0]())), [])
    except InputError as error:
        raise InputError(f"{path.name}: {error}") from None
    except Exception as error:  # each format's reader has errors of its own
        raise InputError(f"{path.name} can't be read as a table: {first_line(error)}.") from error
    seen = f"Its first row is: {', '.join(first_row)[:200]}" if first_row else "It is empty."
    raise NoHeaderError(f"{path.name} has no header row with {wanted}. {seen}")


def frame_of(header: list[str], rows: list[list[str]], numbers: Iterable[int]) -> pd.DataFrame:
    """Keep the columns that have a name. One that is there twice must agree with itself."""
    columns: dict[str, list[str]] = {}
    for position, name in enumerate(header):
        values = [row[position] if position < len(row) else "" for row in rows]
        earlier = find_column(columns, name)
        if name and earlier is None:
            columns[name] = values
        elif name and earlier and columns[earlier] != values:
            columns[f"{name} ({position + 1})"] = values
    return pd.DataFrame(columns, index=pd.Index(list(numbers), dtype=int), dtype=object)


def rivals_of(column: str, columns: Iterable[str]) -> list[str]:
    """Return the further columns that had the same name, and other values."""
    return [
        other
        for other in columns
        if column_key(re.sub(r" \(\d+\)$", "", other)) == column_key(column) and other != column
    ]


def as_text(cell: object) -> str:
    if isinstance(cell, str):
        return (cell if cell.isascii() else unicodedata.normalize("NFC", cell)).strip()
    if cell is None or cell != cell:
        return ""
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))  # spreadsheets hold patient 7 as 7.0
    return "|".join(map(as_text, cell)) if isinstance(cell, list) else str(cell)


def _first(ways: list[Callable[[], Grid]], is_header: Callable[[list[str]], bool]) -> pd.DataFrame | None:
    for way in ways:
        filled = _filled(way())
        for _, header in itertools.islice(filled, MAX_ROWS_ABOVE_HEADER):
            if is_header([cell for cell in header if cell]):
                body = {number: row for number, row in filled if row != header}
                return frame_of(header, list(body.values()), body)
    return None


def _filled(grid: Grid) -> Iterator[tuple[int, list[str]]]:
    numbered = ((number, list(map(as_text, row))) for number, row in enumerate(grid, 1))
    return ((number, row) for number, row in numbered if any(row))


def _sheets(path: Path) -> dict[str, list[Callable[[], Grid]]]:
    """Return, for each sheet, the ways to see it as rows. A text file has one for each delimiter."""
    suffix = path.suffix.lower()
    if suffix == ".parquet":
        import pyarrow.parquet

        table = pyarrow.parquet.read_table(path)
        grids = {"": [table.column_names, *zip(*(column.to_pylist() for column in table.columns), strict=True)]}
    elif suffix in SPREADSHEET_SUFFIXES:
        grids = _visible_sheets(path)
    elif suffix in RECORD_SUFFIXES:
        grids = {"": _records(read_text(path))}
    else:
        text = read_text(path)
        return {"": [partial(_delimited, text, delimiter) for delimiter in _DELIMITERS]}
    return {name: [partial(iter, grid)] for name, grid in grids.items()}


def _visible_sheets(path: Path) -> dict[str, Grid]:
    from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    with CalamineWorkbook.from_path(path) as workbook:
        return {
            sheet.name: workbook.get_sheet_by_name(sheet.name, load_merged_cells=False).to_python(skip_empty_area=False)
            for sheet in workbook.sheets_metadata
            if sheet.visible == SheetVisibleEnum.Visible and sheet.typ == SheetTypeEnum.WorkSheet
        }


def _records(text: str) -> Grid:
    records = []
    for number, line in enumerate(io.StringIO(text, newline=None), 1):
        try:
            records.append(dict(json.loads(line)) if line.strip() else {})
        except (ValueError, TypeError):
            raise InputError(f"line {number} is not a JSON object. Mend or remove it.") from None
    header = list(dict.fromkeys(key for record in records for key in record))
    return [header, *([record.get(key) for key in header] for record in records)]


def _delimited(text: str, delimiter: str) -> Iterator[list[str]]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    has_marks = "'" in text
    line = 1  # on which the next row begins
    try:
        for row in reader:
            if reader.line_num > line and _swallows_rows(row, delimiter):
                raise csv.Error
            line = reader.line_num + 1
            yield [unescaped(cell) for cell in row] if has_marks else row
    except csv.Error:  # that, or a cell that has grown past the library's limit
        raise InputError(
            f"a quotation mark in line {line:,} is never closed, and would swallow the rows after it. "
            'Remove it, or write it as "" inside quotes.'
        ) from None


def _swallows_rows(row: list[str], delimiter: str) -> bool:
    """Tell a cell that holds further rows from a note of several lines: a row begins as its neighbour does."""

    def shape(cell: str) -> str:
        return re.sub(r"[^\W_]+", "a", cell.strip())

    lines = (line.split(delimiter) for cell in row for line in cell.splitlines()[1:])
    return any(len(line) >= max(2, len(row)) and shape(line[0]) == shape(row[0]) for line in lines)
