"""What the user says about their images: paths, labels, groups and folds, from class folders or a manifest."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from ..errors import InputError, counted, nearest, some
from .folders import find_files, is_litter, part_folder, place_by_folder
from .tables import TABLE_SUFFIXES, NoHeaderError, TextTable, column_key, read_table

PATH_COLUMNS = ("path", "file_path", "image_path", "img_path", "file_name", "file", "image", "image_name")
LABEL_COLUMNS = ("label", "class", "class_name", "category", "diagnosis", "target")
# Without a `group` column, the widest of these that the manifest has keeps its images together.
GROUP_COLUMNS = ("group", "patient", "patient_id", "subject", "subject_id", "case", "case_id", "slide", "slide_id")
_COLUMNS = ["path", "label", "split", "fold", "where"]
SPLIT_COLUMNS = ("split", "set", "subset", "part", "partition")


@dataclass(frozen=True)
class Source:
    """Where the images are and how to read them; study.toml's [data] table documents each field."""

    images: Path
    group: tuple[str, ...] | None = None
    exclude: tuple[str, ...] = ()
    find_manifest: bool = True
    path_column: str | None = None
    label_column: str | None = None
    fold_column: str | None = None
    skip_unreadable: bool = False
    for_audit: bool = False  # keep the split that came with the images, and do without labels


@dataclass(frozen=True)
class Listing:
    root: Path
    images: pd.DataFrame  # path, label, fold and split (text; blank when not given) and `group_columns`; sorted by path
    group_columns: list[str]
    problems: list[str]  # rows at fault are left out of `images`, so that later checks can add to these


def list_images(source: Source, notes: list[str]) -> Listing:
    if not source.images.exists():
        raise InputError(f"{source.images} does not exist.")
    problems: list[str] = []
    on_disk = None
    if source.images.is_dir():
        root = source.images
        table = _manifest_in(root, source, notes)
        on_disk = find_files(root)
    else:
        root, table = source.images.parent, _read_manifest(source.images, source)

    if table is not None:
        has_labels = bool(source.label_column or table.find(*LABEL_COLUMNS))
        images = _manifest_rows(table, root, source, has_labels or not (source.for_audit or on_disk))
        if on_disk is not None and not has_labels:
            places = place_by_folder(root, on_disk, notes, needs_classes=not source.for_audit)
            images["label"] = [places.get(path, ("",))[0] for path in images["path"].tolist()]
            notes.append(f"{table.name} has no label column, so the folders are the classes.")
        if on_disk is not None:
            problems += _unlisted(table, set(images["path"]), on_disk.images, source)
    else:
        assert on_disk is not None
        places = place_by_folder(root, on_disk, notes, needs_classes=not source.for_audit)
        images = pd.DataFrame([(path, *place, "", path) for path, place in places.items()], columns=_COLUMNS)
    if source.for_audit and (images["split"] == "").all():
        images["split"] = [part_folder(path) for path in images["path"].tolist()]
    if not source.for_audit and len(parts := sorted(set(images["split"]) - {""})) > 1:
        notes.append(f"The images of {some(parts)} are pooled and split anew.")

    group_columns = _add_groups(images, table, source, notes)
    images = _exclude(images, source.exclude, problems)
    needs_labels = not source.for_audit
    images = _drop_faulty(images, root, group_columns, problems, notes, needs_labels, from_manifest=table is not None)
    kinds = {"label": "labels", "fold": "folds"} | dict.fromkeys(group_columns, "groups")
    for column, kind in (kinds | ({"split": "parts"} if source.for_audit else {})).items():
        problems += near_duplicates(kind, images[column].unique())
    images = images.drop(columns="where").sort_values("path", ignore_index=True)
    return Listing(root, images, group_columns, problems)


def _names(chosen: str | None, defaults: tuple[str, ...]) -> tuple[str, ...]:
    return (chosen,) if chosen else defaults


def _read_manifest(path: Path, source: Source) -> TextTable:
    keys = {column_key(name) for name in _names(source.path_column, PATH_COLUMNS)}
    wanted = f"a {source.path_column or 'path'!r} column (data.path_column sets its name)"
    return read_table(path, lambda cells: bool(keys & cells) and len(cells) > 1, wanted)


def _manifest_in(root: Path, source: Source, notes: list[str]) -> TextTable | None:
    """Return the manifest that lies beside the class folders. Ignoring it would lose its patients, and leak them."""
    if not source.find_manifest:
        return None
    files = sorted(path for path in root.iterdir() if path.suffix.lower() in TABLE_SUFFIXES)
    files = [path for path in files if not is_litter(path.name)]
    named = [path for path in files if path.stem.lower() == "manifest"]
    tables = []
    for path in named or files:
        try:
            tables.append(_read_manifest(path, source))
        except NoHeaderError:
            if named:
                raise
    if len(tables) > 1:
        raise InputError(
            f"{root} holds several manifests: {some(table.name for table in tables)}. Point data.images at one."
        )
    if unused := [path.name for path in files if not tables or path.name != tables[0].name]:
        notes.append(f"Not used as a manifest: {some(unused)}. To use one, point data.images at it.")
    if tables:
        notes.append(f"Using the manifest {tables[0].name}, which lies in the image folder.")
    return tables[0] if tables else None


def _unlisted(table: TextTable, listed: set[str], on_disk: list[str], source: Source) -> list[str]:
    unlisted = [path for path in on_disk if "/" in path and path not in listed]
    if unlisted := [path for path in unlisted if not set(path.split("/")[:-1]) & set(source.exclude)]:
        return [
            f"{table.name} leaves out {counted(len(unlisted), 'image')} of the folder: {some(unlisted)}. Add them, "
            f"point data.images at {table.name} to use only its rows, or set data.find_manifest = false to ignore it."
        ]
    return []


def _manifest_rows(table: TextTable, root: Path, source: Source, has_labels: bool) -> pd.DataFrame:
    def column(setting: str, chosen: str | None, defaults: tuple[str, ...]) -> list[str]:
        if name := table.find(*_names(chosen, defaults)):
            return table.column(name)
        wanted = chosen or defaults[0]
        raise InputError(
            f"{table.name} has no {wanted!r} column, only {some(table.header, 12)}. "
            f"data.{setting} sets its name.{nearest(wanted, table.header)}"
        )

    if not table.rows:
        raise InputError(f"{table.name} lists no images.")
    has_folds = source.fold_column or (source.fold_column is None and table.find("fold"))
    return pd.DataFrame(
        {
            "path": [relative_path(root, cell) for cell in column("path_column", source.path_column, PATH_COLUMNS)],
            "label": column("label_column", source.label_column, LABEL_COLUMNS) if has_labels else "",
            "split": table.column(split) if (split := table.find(*SPLIT_COLUMNS)) else "",
            "fold": column("fold_column", source.fold_column, ("fold",)) if has_folds else "",
            "where": [f"{table.name}, row {number}" for number in table.row_numbers],
        }
    )


def relative_path(root: Path, cell: str) -> str:
    """Return the path as the folder spells it, relative to the manifest."""
    if not cell:
        return ""
    path = cell.replace("\\", "/")
    if path.startswith("/"):
        inside = os.path.relpath(path, root)
        # ".." climbs from where the folder really is, which a link may hide.
        path = os.path.relpath(path, root.resolve()) if inside.startswith("../") else inside
    path = os.path.normpath(path)
    if not path.isascii() and (root / (decomposed := unicodedata.normalize("NFD", path))).exists():
        return decomposed  # as macOS writes accents
    return path


def _add_groups(images: pd.DataFrame, table: TextTable | None, source: Source, notes: list[str]) -> list[str]:
    """Add a column for each kind of group, named so that messages can quote it."""
    default = table.find(*GROUP_COLUMNS) if table else None
    wanted = source.group if source.group is not None else (default,) if default else ()
    columns = []
    for entry in dict.fromkeys(wanted):
        if table and (name := table.find(entry)):
            columns.append(f"the {name!r} column")
            images[columns[-1]] = table.column(name)
        else:
            columns.append(f"the pattern {entry}")
            images[columns[-1]] = _match_groups(entry, images["path"], table)
    if columns:
        notes.append(f"Groups come from {' and '.join(columns)}.")
    if default and f"the {default!r} column" not in columns:
        notes.append(f"The manifest's {default!r} column is not used, because data.group is set and doesn't name it.")
    return list(dict.fromkeys(columns))


def _match_groups(entry: str, paths: Iterable[str], table: TextTable | None) -> list[str]:
    hint = nearest(entry, table.header) if table else ""
    if re.fullmatch(r"[\w -]+", entry):  # plain words would put every image in one group
        raise InputError(f"data.group: {entry!r} is not a column of a manifest, nor a pattern like '(P\\d+)'.{hint}")
    try:
        pattern = re.compile(entry)
    except re.error as error:
        raise InputError(f"data.group: {entry} is not a valid pattern: {error}.{hint}") from error
    matches = (pattern.search(path) for path in paths)
    return ["/".join(filter(None, match.groups() or [match[0]])) if match else "" for match in matches]


def _exclude(images: pd.DataFrame, exclude: tuple[str, ...], problems: list[str]) -> pd.DataFrame:
    classes = sorted(set(images["label"]))
    folders = {folder for path in images["path"] for folder in path.split("/")[:-1]} if exclude else set()
    problems += [
        f"data.exclude: there is no class {name!r}, only {some(classes, 12)}.{nearest(name, classes)}"
        for name in exclude
        # A class that a manifest already leaves out is no mistake, but a misspelt one is.
        if name not in classes and (name in folders or nearest(name, classes))
    ]
    return images[~images["label"].isin(exclude)]


def _drop_faulty(
    images: pd.DataFrame,
    root: Path,
    group_columns: list[str],
    problems: list[str],
    notes: list[str],
    needs_labels: bool,
    *,
    from_manifest: bool,
) -> pd.DataFrame:
    repeated = images.duplicated([column for column in images if column != "where"]) & (images["path"] != "")
    if repeated.any():
        notes.append(f"Counted once, though listed again: {some(images['path'][repeated])}.")
        images = images[~repeated]
    has_path = images["path"] != ""
    faults = {"the path is blank": ~has_path, "the label is blank": (images["label"] == "") & needs_labels}
    faults |= {f"{column} gives no group": images[column] == "" for column in group_columns}
    faults["the image is listed again with other values"] = images.duplicated("path", keep=False) & has_path
    if (images["fold"] != "").any():
        faults["the fold is blank"] = images["fold"] == ""
        if (is_number := images["fold"].str.fullmatch(r"-?[0-9]+(\.0+)?")).any():
            faults["the fold is not a whole number, as others are"] = ~is_number & (images["fold"] != "")
    if from_manifest:
        exists = images["path"].map(lambda path: os.path.isfile(f"{root}/{path}")).astype(bool)  # noqa: PTH113
        faults[f"there is no such file in {root}"] = has_path & ~exists
    sound = pd.Series(True, index=images.index)
    for fault, rows in faults.items():
        sound &= ~rows
        for where, path in zip(images["where"][rows], images["path"][rows], strict=True):
            problems.append(f"{where}{f' ({path})' if from_manifest and path else ''}: {fault}.")
    return images[sound]


def near_duplicates(kind: str, values: Iterable[str]) -> list[str]:
    spellings = defaultdict(list)
    for value in sorted(values):
        visible = (c for c in unicodedata.normalize("NFKC", value) if unicodedata.category(c)[0] not in "CZ")
        spellings["".join(visible).casefold().rstrip(".")].append(repr(value))
    return [
        f"The {kind} {' and '.join(alike)} differ only in case, spacing or the like. Spell them alike."
        for alike in spellings.values()
        if len(alike) > 1
    ]
