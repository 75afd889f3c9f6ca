"""Finding the file that a table's cell or a path template means, anywhere below a folder."""

import bisect
import itertools
import os
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path

import pandas as pd

from ..errors import InputError, nearest
from .cells import find_column, per_value, without_decimals
from .folders import IMAGE_SUFFIXES, WHOLE_SLIDE_SUFFIXES, Found, find_files, masks_among
from .names import part_in

_FIELD = re.compile(r"\{([^{}:]+)(?::0(\d+)d?)?\}")  # like {uid}, or {uid:04} for leading zeros
_MOST_GUESSES = 200


class FileIndex:
    """It reads the folder only when a path is not simply there."""

    def __init__(self, root: Path, suffixes: tuple[str, ...] = IMAGE_SUFFIXES) -> None:
        self.root, self._suffixes = root, suffixes

    @cached_property
    def found(self) -> Found:
        return find_files(self.root, self._suffixes)

    @cached_property
    def masks(self) -> set[str]:
        return masks_among(self.found.images)

    @cached_property
    def images(self) -> list[str]:
        return [path for path in self.found.images if path not in self.masks]

    def locate(self, cell: str, folder: str = "", part: str = "") -> list[str]:
        """Return the files that a cell of a table in `folder` may mean. The table's `part` breaks a tie."""
        if not cell:
            return []
        if "." in cell or "/" in cell or "\\" in cell:
            path = relative_path(self.root, cell, folder)
            if os.path.isfile(f"{self.root}/{path}"):  # noqa: PTH113
                return [path]
            if "/" in cell.replace("\\", "/") and (self.root / path).parent.is_dir():
                # Its folder is there, so a namesake in another one is another picture.
                return [other for other in self._named(path.rpartition("/")[2]) if _folder(other) == _folder(path)]
        *folders, name = _fold(cell).replace("\\", "/").split("/")
        if len(found := self._named(name)) < 2:
            return found
        ranks = [(_shared_ending(folders, path), path.startswith(folder), _is_in(part, path)) for path in found]
        best = max(ranks)
        return [path for path, rank in zip(found, ranks, strict=True) if rank == best]

    def match(self, wildcard: str, folder: str = "", part: str = "") -> list[str]:
        """Do the same for a filled template, in which * stands for anything."""
        if "*" not in wildcard:
            return self.locate(wildcard, folder, part)
        name = _fold(wildcard.rpartition("/")[2])
        start, end = name.partition("*")[0], name.rpartition("*")[2]
        if "*" not in name:
            names = [name]
        elif len(start) >= len(end.rpartition(".")[0]):
            names = _starting_with(start, self._sorted_names)
        else:
            names = [backwards[::-1] for backwards in _starting_with(end[::-1], self._sorted_endings)]
        pattern = "*/" + re.sub(r"([\[?])", r"[\1]", _fold(wildcard))
        candidates = (path for each in names for path in self._by_name.get(each, ()))
        return [path for path in candidates if fnmatchcase(f"/{_fold(path)}", pattern)]

    def _named(self, name: str) -> list[str]:
        name = _fold(name)
        if not name.endswith(IMAGE_SUFFIXES + WHOLE_SLIDE_SUFFIXES):
            stem = without_decimals(name)
            return self._by_stem.get(stem) or self._by_number.get(stem.lstrip("0"), [])
        stem = name.rpartition(".")[0]
        alike = self._by_stem.get(stem) or self._by_number.get(stem.lstrip("0"), [])
        return [path for path in alike if _fold(path).endswith(name)] or alike

    @cached_property
    def _by_name(self) -> dict[str, list[str]]:
        return _gathered((_name(path), path) for path in self.images)

    @cached_property
    def _by_stem(self) -> dict[str, list[str]]:
        return _gathered((_name(path).rpartition(".")[0], path) for path in self.images)

    @cached_property
    def _by_number(self) -> dict[str, list[str]]:
        """Spreadsheets drop the leading zeros of 0007.png's id."""
        numbered = filter(str.isdigit, self._by_stem)
        return _gathered((stem.lstrip("0"), path) for stem in numbered for path in self._by_stem[stem])

    @cached_property
    def _sorted_names(self) -> list[str]:
        return sorted(self._by_name)

    @cached_property
    def _sorted_endings(self) -> list[str]:
        return sorted(name[::-1] for name in self._by_name)


def relative_path(root: Path, cell: str, folder: str = "") -> str:
    """Return the path as the disk spells it, relative to `root`. A relative cell starts in root's `folder`."""
    if not cell:
        return ""
    path = cell.replace("\\", "/")
    if path.startswith("/"):
        inside = os.path.relpath(path, root)
        # ".." climbs from where the folder really is, which a link may hide.
        path = os.path.relpath(path, root.resolve()) if inside.startswith("../") else inside
    else:
        path = folder + path
    path = os.path.normpath(path)
    if not path.isascii() and (root / (decomposed := unicodedata.normalize("NFD", path))).exists():
        return decomposed  # as macOS writes accents
    return path


def filled(template: str, cells: pd.DataFrame) -> pd.Series:
    """Put each row's cells in place of the template's {columns}."""
    paths, end = pd.Series("", cells.index, object), 0
    for place in _FIELD.finditer(template):
        if not (column := find_column(cells.columns, place[1])):
            raise InputError(f"data.path: there is no {place[1]!r} column.{nearest(place[1], cells.columns)}")
        values = per_value(cells[column], without_decimals).str.zfill(int(place[2] or 0))
        paths, end = paths + template[end : place.start()] + values, place.end()
    return (paths + template[end:]).str.replace("\\", "/")


def template_columns(template: str | None) -> list[str]:
    return [place[1] for place in _FIELD.finditer(template or "")]


def guess_template(cells: pd.DataFrame, files: FileIndex) -> str | None:
    """Return a template that builds the images' names from the table's columns, if one finds most of them."""
    names = [re.split(r"([ _.-]+)", path.rpartition("/")[2]) for path in files.images]
    length = Counter(map(len, names)).most_common(1)[0][0] if names else 0
    values = {column: set(map(without_decimals, cells[column].unique())) for column in cells.columns}
    options = []
    for pieces in map(set, zip(*(name for name in names if len(name) == length), strict=True)):
        fields = [f"{{{column}}}" for column in values if pieces <= values[column]]
        if len(widths := set(map(len, pieces))) == 1:
            numbers = {piece.lstrip("0") or "0" for piece in pieces}
            padded = [f"{{{column}:0{min(widths)}}}" for column in values if numbers <= values[column]]
            fields = fields or padded
        options.append(fields + list(pieces) if len(pieces) == 1 else fields)
    known = {"".join(name) for name in names}
    guesses = ["".join(pieces) for pieces in itertools.islice(itertools.product(*options), _MOST_GUESSES)]
    hits = {guess: len(known.intersection(filled(guess, cells))) for guess in guesses if _FIELD.search(guess)}
    best = max(hits, key=hits.__getitem__, default=None)
    return best if best and hits[best] > 0.9 * min(len(known), len(cells)) else None


def _fold(text: str) -> str:
    return text.lower() if text.isascii() else unicodedata.normalize("NFC", text).casefold()


def _name(path: str) -> str:
    return _fold(path.rpartition("/")[2])


def _folder(path: str) -> str:
    return path.rpartition("/")[0]


def _is_in(part: str, path: str) -> bool:
    return bool(part) and any(part_in(folder) == part for folder in path.split("/")[:-1])


def _shared_ending(folders: list[str], path: str) -> int:
    pairs = zip(reversed(folders), reversed(_fold(path).split("/")[:-1]), strict=False)
    return sum(1 for _ in itertools.takewhile(lambda pair: pair[0] == pair[1], pairs))


def _gathered(pairs: Iterable[tuple[str, str]]) -> dict[str, list[str]]:
    gathered: dict[str, list[str]] = {}
    for key, path in pairs:
        gathered.setdefault(key, []).append(path)
    return gathered


def _starting_with(start: str, names: list[str]) -> list[str]:
    return names[bisect.bisect_left(names, start) : bisect.bisect_left(names, start + "\U0010ffff")]
