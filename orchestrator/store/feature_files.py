"""The study's caches of frozen encoders' features, and the pieces that workers leave for them."""

from pathlib import Path

import numpy as np
from filelock import FileLock

from ...data.feature_cache import MISSING, FeatureCache
from ...data.files import digest, replacing
from ...training.recipe import ModelSpec, Precision
from .study import Study


def feature_cache(study: Study, spec: ModelSpec, precision: Precision) -> FeatureCache:
    return FeatureCache(study.cache, digest(*spec.identity, precision), spec.features)


def add_features(cache: FeatureCache, keys: np.ndarray, features: np.ndarray) -> None:
    """Add those that it lacks. `run` and `screen` may do so at once."""
    with FileLock(cache.folder / ".features.lock"):
        is_new = cache.rows_of(keys) == MISSING
        cache.append(keys[is_new], features[is_new])


def piece_file(cache: FeatureCache, keys: np.ndarray) -> Path:
    return cache.folder / f"piece-{cache.encoder}-{digest(keys.tobytes())}.npz"


def write_piece(cache: FeatureCache, keys: np.ndarray, features: np.ndarray, staging: Path) -> None:
    """Leave features for the driver to add. A worker can't append itself, since its lease could not stop that."""
    with replacing(piece_file(cache, keys), staging) as scratch:
        np.savez(scratch, keys=keys, features=features)


def absorb_piece(cache: FeatureCache, file: Path) -> None:
    with np.load(file) as piece:
        add_features(cache, piece["keys"], piece["features"])
    file.unlink()


def absorb_leftovers(cache: FeatureCache) -> None:
    """Add the pieces that were finished when a driver was killed."""
    for file in cache.folder.glob(f"piece-{cache.encoder}-*.npz"):
        absorb_piece(cache, file)
