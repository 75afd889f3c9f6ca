"""Finding a data set's tables, and joining them into rows that each name one file."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from ..errors import InputError, nearest, refuse, some
from .cells import column_key, find_column, folded, per_value
from .folders import COMMON_SUFFIXES, IMAGE_SUFFIXES
from .locating import FileIndex, filled, guess_template, relative_path
from .names import PATH_COLUMNS, identifier_kind, may_be_label, may_name_files, part_in, words
from .packed import is_packed, unpack
from .source import Remarks, Source, UnclearError
from .tables import RECORD_SUFFIXES, TABLE_SUFFIXES, NoHeaderError, TextTable, read_tables, rivals_of

SHEET = "sheet"  # the column that tells a workbook's sheets apart
_SAMPLE = 40
_MOST_TABLES = 40  # beyond this, those in subfolders are taken to be each image's annotations
_NOT_DATA = re.compile("submission|prediction", re.IGNORECASE)


@dataclass(frozen=True)
class Rows:
    """A row for each line of the tables, or without a table for each image."""

    about: pd.DataFrame  # path, part (as its table's name gives it), fault, where, and table (its position)
    cells: pd.DataFrame  # the tables' own columns, blank where a table lacks one
    tables: list[TextTable]
    files: FileIndex

    def column(self, setting: str, name: str) -> str:
        """Return the column as the table spells it, or refuse a setting that names none."""
        if not (found := find_column(self.cells.columns, name)):
            known = f"only {some(self.cells.columns, 12)}" if self.tables else "since no table lists the images"
            raise UnclearError(f"{setting}: there is no {name!r} column, {known}.{nearest(name, self.cells.columns)}")
        if rivals := rivals_of(found, self.cells.columns):
            raise InputError(f"{self.tables[0].name} has {len(rivals) + 1} different columns named {name!r}. Keep one.")
        return found


@dataclass(frozen=True)
class _Located:
    table: TextTable
    about: pd.DataFrame
    column: str | None
    template: str | None


def gather_rows(source: Source, scratch: Path, remarks: Remarks) -> tuple[Rows, Source, list[TextTable]]:
    """Return the rows, the source with the tables and their path column spelt out, and the tables left unused."""
    given = source.images
    suffixes = COMMON_SUFFIXES if source.is_settled else IMAGE_SUFFIXES
    files = FileIndex(given if given.is_dir() else given.parent, suffixes)
    candidates, are_meant = _candidate_files(source, files)
    if (packed := [file for file in candidates if is_packed(file)]) and (are_meant or not files.images):
        remarks.notes.append(f"The images are inside {some(file.name for file in packed)}.")
        manifest = unpack(packed, scratch)
        rows, _, _ = gather_rows(replace(source, images=manifest, manifest=None, path_column=None), scratch, Remarks())
        return rows, _with_manifest(source, packed), []

    used, unused, passed_over = [], [], []
    for file in candidates:
        found = [] if file in packed else _read(file, source, is_meant=are_meant)
        located = [(table, _locate(table, source, files)) for table in found]
        if are_meant and not any(each for _, each in located):
            raise _names_no_images(found[0], source)
        kept = [each for _, each in located if each and (are_meant or _is_worth_using(each, source, files))]
        used += kept
        unused += [table for table, each in located if not each]
        passed_over += [] if kept else [os.path.relpath(file, files.root)]
    if passed_over:
        remarks.notes.append(f"These tables were not used: {some(passed_over)}. To use one, name it in data.manifest.")
    if not used:
        about = pd.DataFrame({"path": files.images, "part": "", "fault": "", "where": files.images, "table": -1})
        return Rows(about, pd.DataFrame(index=about.index), [], files), source, unused
    return _filtered_alike(_joined(used, files), source), _spelt_out(source, used), unused


def _candidate_files(source: Source, files: FileIndex) -> tuple[list[Path], bool]:
    """Return the files that may be the data set's tables, and whether they are known to be."""
    if not source.images.is_dir():
        return [source.images], True
    if source.manifest is not None:
        named = [files.root / name.replace("\\", "/") for name in source.manifest]
        refuse(f"data.manifest: {file} does not exist." for file in named if not file.is_file())
        return named, True
    if not source.find_manifest:
        return [], False
    suffixes = (*TABLE_SUFFIXES, ".npz")
    found = [path for path in files.found.other_files if path.lower().endswith(suffixes) and not _NOT_DATA.search(path)]
    if named := [path for path in found if path.lower().rpartition(".")[0] == "manifest"]:
        if len(named) > 1:
            raise UnclearError(f"{files.root} holds several manifests: {some(named)}. Point data.images at one.")
        return [files.root / named[0]], True
    if len(found) > _MOST_TABLES:
        found = [path for path in found if "/" not in path or re.search(r"/metadata\.|\.parquet$", path)]
    return [files.root / path for path in found], False


def _read(file: Path, source: Source, *, is_meant: bool) -> list[TextTable]:
    names = (source.path_column, *PATH_COLUMNS) if source.path_column else PATH_COLUMNS

    def has_known_path(header: list[str]) -> bool:
        return len(header) > 1 and bool(find_column(header, *names))

    def has_telling_name(header: list[str]) -> bool:
        names = [name for name in header if len(words(name)) <= 4 and "." not in name]  # not a title, nor a file
        return len(header) > 1 and any(may_name_files(n) or may_be_label(n) or identifier_kind(n) for n in names)

    try:
        tables = read_tables(file, [has_known_path, has_telling_name, lambda header: len(header) > 1], "two columns")
    except InputError as error:
        is_damaged = not isinstance(error, NoHeaderError)
        if is_meant or (is_damaged and (file.parent == source.images or file.stem == "metadata")):
            raise
        return []
    return [
        replace(table, cells=table.cells.assign(**{SHEET: table.sheet})) if table.sheet else table for table in tables
    ]


def _locate(table: TextTable, source: Source, files: FileIndex) -> _Located | None:
    """Find each row's file, or return None if the table doesn't name the images."""
    folder = os.path.relpath(table.file.parent, files.root) + "/"
    folder = "" if folder == "./" else folder
    part = part_in(table.sheet or table.file.stem) or part_in(table.file.parent.name if folder else "")
    cells = _wanted_rows(table.cells, source)
    column, template = None, source.path
    if not template:
        column = _path_column(table.cells, source, lambda cell: files.locate(cell, folder, part))
        may_guess = not column and (source.is_borrowed or not source.path_column)
        template = guess_template(table.cells, files) if may_guess else None
    if not (column or template):
        return None
    written = (filled(template, cells) if template else cells[column]).tolist()
    find = files.match if template else files.locate
    found = [find(cell, folder, part) for cell in written]
    about = pd.DataFrame(
        {
            "path": [paths[0] if len(paths) == 1 else cell for paths, cell in zip(found, written, strict=True)],
            "part": part,
            "fault": [_fault(cell, paths, files) for paths, cell in zip(found, written, strict=True)],
            "where": f"{folder}{table.name}, row " + cells.index.astype(str),
        },
        index=cells.index,
    )
    return _Located(replace(table, cells=cells), about, column, template)


def _fault(cell: str, paths: list[str], files: FileIndex) -> str:
    if len(paths) == 1:
        return ""
    if paths:
        return "several files have that name. Give more of the path, in the table or with data.path"
    if not cell:
        return "the path is blank. Fill it in, or remove the row"
    return f"there is no such file in or below {files.root}. Put the images there, or pick the rows with data.rows"


def _wanted_rows(cells: pd.DataFrame, source: Source) -> pd.DataFrame:
    for name, values in source.rows.items():
        if column := find_column(cells.columns, name):
            cells = cells[per_value(cells[column], folded).isin([folded(value) for value in values])]
    return cells


def _path_column(cells: pd.DataFrame, source: Source, locate: Callable[[str], list[str]]) -> str | None:
    if source.path_column and ((named := find_column(cells.columns, source.path_column)) or not source.is_borrowed):
        return named
    sample = cells.iloc[:: max(1, len(cells) // _SAMPLE)]

    def files_named(column: str) -> int:
        return len({tuple(paths) for paths in map(locate, sample[column].tolist()) if paths})

    usual = [column for name in PATH_COLUMNS if (column := find_column(cells.columns, name))]
    if found := next((column for column in usual if files_named(column)), None):
        return found
    # Ages and counts would name the files 1.png to 99.png just as well.
    others = [name for name in cells if may_name_files(str(name)) or not sample[name].str.fullmatch(r"[\d.]*").all()]
    counts = {str(column): files_named(str(column)) for column in others}
    best = max(counts, key=lambda column: (counts[column], may_name_files(column)), default=None)
    if best and counts[best]:
        is_named_for_files = may_name_files(best) and not identifier_kind(best)
        if is_named_for_files or 2 * counts[best] >= len(sample):
            return best
    has_paths = usual and (cells.empty or sample[usual[0]].str.contains(r"[./\\]").any())
    return usual[0] if has_paths else None


def _is_worth_using(located: _Located, source: Source, files: FileIndex) -> bool:
    """Tell whether to use a table that merely lies among the images."""
    table, about = located.table, located.about
    if any(identifier_kind(name) for name in table.cells.columns if name != located.column):
        return True  # ignoring it would leak its patients
    is_on_top = table.file.parent == files.root and table.file.suffix.lower() not in RECORD_SUFFIXES
    if is_on_top and located.column and located.column == table.find(source.path_column or "", *PATH_COLUMNS):
        written = table.cells[located.column].iloc[:_SAMPLE]
        if any(relative_path(files.root, cell) == path for cell, path in zip(written, about["path"], strict=False)):
            return True
    is_filtered_out = about.empty and bool(source.rows)
    return is_filtered_out or (not source.is_settled and bool((about["fault"] == "").any()))


def _joined(used: list[_Located], files: FileIndex) -> Rows:
    spellings: dict[str, str] = {}
    frames = [
        each.table.cells.rename(columns=lambda name: spellings.setdefault(column_key(name), name)) for each in used
    ]
    about = pd.concat([each.about.assign(table=number) for number, each in enumerate(used)], ignore_index=True)
    cells = pd.concat(frames, ignore_index=True).fillna("")
    return Rows(about, cells, [each.table for each in used], files)


def _filtered_alike(rows: Rows, source: Source) -> Rows:
    """Where only some tables have a column that data.rows picks by, pick the same images from the others."""
    about = rows.about
    for name in source.rows:
        if having := [number for number, table in enumerate(rows.tables) if table.find(name)]:
            about = about[about["path"].isin(about["path"][about["table"].isin(having)])]
    return replace(rows, about=about, cells=rows.cells.loc[about.index])


def _spelt_out(source: Source, used: list[_Located]) -> Source:
    columns, templates = {each.column for each in used}, {each.template for each in used}
    found = replace(
        source,
        path_column=columns.pop() if len(columns) == 1 else None,
        path=templates.pop() if len(templates) == 1 else None,
    )
    return _with_manifest(found, [each.table.file for each in used])


def _with_manifest(source: Source, files: list[Path]) -> Source:
    if not source.images.is_dir():
        return source
    return replace(source, manifest=tuple(dict.fromkeys(os.path.relpath(file, source.images) for file in files)))


def _names_no_images(table: TextTable, source: Source) -> InputError:
    columns = table.cells.columns
    if table.cells.empty:
        return InputError(f"{table.name} lists no images.")
    if source.path_column:
        hint = nearest(source.path_column, columns)
        return UnclearError(
            f"data.path_column: {table.name} has no {source.path_column!r} column, only {some(columns, 12)}.{hint}"
        )
    return UnclearError(
        f"No column of {table.name} names the image files; it has {some(columns, 12)}. Name one in data.path_column, "
        'or build the path from several, like data.path = "tiles/{slide}_{x}_{y}.png" (for init: --path).'
    )
