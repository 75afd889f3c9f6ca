"""The pixel cache: each image decoded once per size, in a file that all workers map into memory.

`pixels-SIZE.u8` is rows of SIZE x SIZE x 3 bytes, and line N of `pixels-SIZE.index` is the content of row N.
"""

import shutil
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np

from .errors import InputError, UnreadableError
from .files import DIGEST_CHARACTERS
from .parallel import Track, in_threads
from .reading.contents import Contents
from .reading.decoding import decode_squares, or_why
from .row_files import RowFiles
from .stain import Normalisation, normalise, normalised_content

_LINE_BYTES = DIGEST_CHARACTERS + 1
_COMMIT_BYTES = 64 << 20


@dataclass(frozen=True)
class PixelCache:
    folder: Path
    size: int

    @property
    def pixel_file(self) -> Path:
        return self.folder / f"pixels-{self.size}.u8"

    @property
    def index_file(self) -> Path:
        return self.pixel_file.with_suffix(".index")

    @property
    def row_bytes(self) -> int:
        return self.size * self.size * 3

    @property
    def _files(self) -> RowFiles:
        return RowFiles(self.pixel_file, self.row_bytes, self.index_file, _LINE_BYTES)

    def __len__(self) -> int:
        return len(self._files)

    def rows(self) -> dict[str, int]:
        """Return the row of each content."""
        contents = self.index_file.read_text().split()[:count] if (count := len(self)) else []
        return {content: row for row, content in enumerate(contents)}

    def pixels(self) -> np.ndarray:
        """Map the pixels, shaped (rows, size, size, 3). They are read-only, and shared with other processes."""
        return np.memmap(self.pixel_file, np.uint8, "r", shape=(len(self), self.size, self.size, 3))

    def rows_of(self, contents: Iterable[str]) -> np.ndarray:
        """Return the row of each of these contents. Raises KeyError for one that isn't cached."""
        rows = self.rows()
        return np.array([rows[content] for content in contents], np.int64)

    def pixels_of(self, contents: Iterable[str]) -> np.ndarray:
        """Return a copy of those contents' pixels."""
        rows = self.rows_of(contents)
        return np.array(self.pixels()[rows])

    def append(self, images: Mapping[str, np.ndarray]) -> None:
        index = "".join(f"{content}\n" for content in images).encode()
        self._files.append((image.data for image in images.values()), index)


def add_normalised(cache: PixelCache, contents: Iterable[str], method: Normalisation, track: Track) -> None:
    """Normalise those of these cached images that have not been yet, and keep them as rows of their own."""
    rows, pixels = cache.rows(), cache.pixels()
    lacking = [content for content in dict.fromkeys(contents) if normalised_content(content, method) not in rows]
    _check_room(cache.folder, len(lacking) * cache.row_bytes)
    made = iter(
        in_threads(
            lambda content: normalise(np.array(pixels[rows[content]]), method), lacking, "Normalising stains", track
        )
    )
    names = zip(made, (normalised_content(content, method) for content in lacking), strict=True)
    while images := {name: image for image, name in islice(names, 1 + _COMMIT_BYTES // cache.row_bytes)}:
        cache.append(images)


def _check_room(folder: Path, needed: int) -> None:
    if needed > (free := shutil.disk_usage(folder).free):
        raise InputError(f"The pixel cache needs {needed / 1e9:.2f} GB, but {folder} has {free / 1e9:.2f} GB free.")


def fill_caches(folder: Path, sizes: Sequence[int], root: Path, identified: Contents, track: Track) -> dict[str, str]:
    """Decode the images that a size lacks. Returns why, for each content that can't be decoded."""
    files = identified.files(root)
    caches = {size: PixelCache(folder, size) for size in sizes}
    cached = {size: cache.rows() for size, cache in caches.items()}
    lacking = {content: [size for size in caches if content not in cached[size]] for content in files}
    contents = [content for content in files if lacking[content]]
    _check_room(folder, sum(caches[size].row_bytes for content in contents for size in lacking[content]))

    @or_why
    def decode(content: str) -> list[np.ndarray]:
        squares = decode_squares(files[content], lacking[content], identified.bits)
        identified.check_unchanged(root, files[content])
        return squares

    waiting: dict[int, dict[str, np.ndarray]] = {size: {} for size in caches}
    unreadable = {}
    for squares, content in zip(in_threads(decode, contents, "Decoding images", track), contents, strict=True):
        if isinstance(squares, UnreadableError):
            unreadable[content] = str(squares)
            continue
        for size, square in zip(lacking[content], squares, strict=True):
            waiting[size][content] = square
            if len(waiting[size]) * square.nbytes >= _COMMIT_BYTES:
                caches[size].append(waiting[size])
                waiting[size].clear()
    for size, images in waiting.items():
        if images:
            caches[size].append(images)
    return unreadable
