"""Where a worker's samples come from: the pixel cache, or a frozen encoder's cached features."""

from functools import cache, lru_cache
from pathlib import Path

import numpy as np
from torch import nn

from ...data.augmentations import Augmentation
from ...data.cache import PixelCache
from ...data.dataset import Dataset
from ...data.errors import InputError
from ...data.feature_cache import MISSING, sample_keys
from ...data.samples import Samples
from ...data.stain import Normalisation
from ...training.augmenter import Augmenter
from ...training.devices import Device
from ...training.feed import AnyFeed, Feed
from ...training.head import FeatureFeed, load_head
from ...training.models import load_model
from ..store.parquet import read_parquet
from .jobs import Sweep


class PixelSource:
    def __init__(self, sweep: Sweep, model: str, images_file: Path, method: Normalisation, device: Device) -> None:
        self._sweep, self._spec, self._device = sweep, sweep.matrix.models[model], device
        self._pixels = sweep.pixel_cache(model)
        self.dataset, self._rows = _dataset(images_file), _pixel_rows(images_file, method, self._pixels)
        self.feed = cache(self._feed)

    def table(self, samples: Samples, augmentation: Augmentation | None) -> np.ndarray:
        """Return the samples as the feed of that set takes them."""
        return np.column_stack([self._rows[samples.images], samples.views, self.dataset.labels[samples.images]])

    def trained_model(self, weights: Path) -> nn.Module:
        return self._device.place(load_model(self._spec, len(self._sweep.matrix.classes), weights))

    def _feed(self, augmentation: Augmentation | None) -> AnyFeed:
        matrix, augmenter = self._sweep.matrix, None
        if augmentation:
            keys = np.zeros(len(self._pixels), np.uint64)
            keys[self._rows] = self.dataset.keys
            augmenter = Augmenter(augmentation, matrix.settings.matrix.seed, keys, self._sweep.study.models)
        return Feed(self._pixels.pixels(), self._spec, self._device, matrix.recipe.batch_size, augmenter=augmenter)


class FeatureSource:
    def __init__(self, sweep: Sweep, model: str, images_file: Path, method: Normalisation, device: Device) -> None:
        self._cache, self._seed = sweep.feature_cache(model), sweep.matrix.settings.matrix.seed
        self._feed = FeatureFeed(self._cache.features(), device)
        self._method: Normalisation = method
        self.dataset = _dataset(images_file)

    def table(self, samples: Samples, augmentation: Augmentation | None) -> np.ndarray:
        keys = sample_keys(self.dataset.keys[samples.images], samples.views, augmentation, self._seed, self._method)
        if ((rows := self._cache.rows_of(keys)) == MISSING).any():
            raise InputError("Some features have gone from the study's cache. Run again to compute them")
        return np.column_stack([rows, samples.views, self.dataset.labels[samples.images]])

    def trained_model(self, weights: Path) -> nn.Module:
        return load_head(weights)

    def feed(self, augmentation: Augmentation | None) -> AnyFeed:
        return self._feed


Source = PixelSource | FeatureSource


# A worker lives for one run at most, in which these files don't change their meaning.
@lru_cache(maxsize=2)
def _dataset(file: Path) -> Dataset:
    return Dataset(read_parquet(file), has_groups=True)


@lru_cache(maxsize=4)
def _pixel_rows(file: Path, method: Normalisation, pixels: PixelCache) -> np.ndarray:
    return pixels.rows_of(_dataset(file).contents(method))
