"""The feature cache: what a frozen encoder makes of each sample, in a file that all workers map into memory."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np

from .augmentations import Augmentation, mixed
from .files import seed_from
from .row_files import RowFiles
from .stain import Normalisation

MISSING = -1
_KEY, _VALUE = np.dtype("<u8"), np.dtype("<f4")


def sample_keys(
    image_keys: np.ndarray, views: np.ndarray, augmentation: Augmentation | None, seed: int, method: Normalisation = ""
) -> np.ndarray:
    """Name each sample by its pixels. Sets that normalise alike share originals, and a set's size is no matter."""
    streams = views.astype(np.uint64) + np.uint64(seed_from(method) if method else 0)
    if augmentation:
        transforms = {name: value for name, value in augmentation.chosen.items() if name != "copies"}
        streams[views > 0] += np.uint64(seed_from(transforms, seed))
    return mixed(image_keys ^ mixed(streams))


@dataclass(frozen=True)
class FeatureCache:
    folder: Path
    encoder: str  # a digest of all that decides the features of given pixels
    width: int

    @property
    def _files(self) -> RowFiles:
        file = self.folder / f"features-{self.encoder}.f32"
        return RowFiles(file, self.width * _VALUE.itemsize, file.with_suffix(".keys"), _KEY.itemsize)

    def __len__(self) -> int:
        return len(self._files)

    def features(self) -> np.ndarray:
        """Map the features, shaped (rows, width). They are read-only, and shared with other processes."""
        return np.memmap(self._files.rows, _VALUE, "r", shape=(len(self), self.width))

    def rows_of(self, keys: np.ndarray) -> np.ndarray:
        """Return the row of each of these samples, or MISSING."""
        if not (count := len(self)):
            return np.full(len(keys), MISSING)
        known, rows = _sorted_index(self._files.index, count, self._files.index.stat().st_mtime_ns)
        places = np.searchsorted(known, keys).clip(max=count - 1)
        return np.where(known[places] == keys, rows[places], MISSING)

    def append(self, keys: np.ndarray, features: np.ndarray) -> None:
        self._files.append([np.ascontiguousarray(features, _VALUE).data], keys.astype(_KEY).tobytes())


@lru_cache(maxsize=4)
def _sorted_index(file: Path, count: int, written_at: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the keys in order, and the first row of each."""
    keys = np.fromfile(file, _KEY, count)
    order = np.argsort(keys, kind="stable")
    return keys[order], order
