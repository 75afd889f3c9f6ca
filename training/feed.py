"""Turning samples into batches on the device, with no Python per sample.

Samples travel as an (n, 3) integer array of cache row, view and label.
"""

import warnings
from collections.abc import Iterator, Sequence
from typing import Protocol

import numpy as np
import torch

from ..data.views import make_views, view_table
from .augmenter import Augmenter
from .devices import Device
from .recipe import ModelSpec, Recipe

ROW, VIEW, LABEL = range(3)
_WINDOW_BYTES = 64 << 20
_USABLE_SHARE = 0.8  # of a GPU's memory; the rest is for scoring and fragmentation
# Pixels in a batch for scoring. A CPU is quickest when activations stay in its cache; a GPU wants all it can get.
_CPU_BATCH_PIXELS = 64 * 32 * 32
_GPU_BATCH_PIXELS_PER_GIB = 8 * 224 * 224
_GPU_BATCH_PIXELS = 256 * 224 * 224


class AnyFeed(Protocol):
    """What training and scoring need of a feed, be it of pixels or of features. `Feed` describes each part."""

    device: Device

    @property
    def scoring_batch_size(self) -> int: ...

    def reserve(self, batch_size: int) -> None: ...

    def batches(self, samples: np.ndarray, bounds: Sequence[int], skip: int = 0) -> Iterator[torch.Tensor]: ...

    def inputs(self, batch: torch.Tensor) -> torch.Tensor: ...


def gpu_batch_size(device: Device, image_size: int) -> int:
    gib = torch.cuda.get_device_properties(device.where).total_memory * device.memory_share / 2**30
    return _images_in(min(_GPU_BATCH_PIXELS, int(gib * _GPU_BATCH_PIXELS_PER_GIB)), image_size)


def _images_in(pixels: int, image_size: int) -> int:
    return min(max(4, pixels // image_size**2), 1024)


def _augmented_window_bytes(device: Device) -> int:
    """Transforms hold a window many times over, as floats: in a CPU's cache, or in a twentieth of a GPU's memory."""
    if not device.is_gpu:
        return 256 << 10
    return min(32 << 20, int(torch.cuda.get_device_properties(device.where).total_memory * device.memory_share / 1000))


class Feed:
    """The CPU reads the shared cache in place. A GPU holds all of it if that fits, else a window that is refilled.

    An `augmenter` makes its views as the window is filled. That keeps them out of a CUDA graph, which could not
    capture every transform, and spreads their kernel launches over many steps.
    """

    def __init__(
        self,
        pixels: np.ndarray,
        spec: ModelSpec,
        device: Device,
        batch_size: int = Recipe.batch_size,
        window_rows: int | None = None,
        augmenter: Augmenter | None = None,
    ) -> None:
        self.device = device
        self._pixels, self._augmenter = pixels, augmenter
        if window_rows is None and augmenter:
            window_rows = max(1, _augmented_window_bytes(device) // pixels[0].nbytes)
        if window_rows is None and device.is_gpu:
            free, total = torch.cuda.mem_get_info(device.where)
            if pixels.nbytes + spec.job_bytes(batch_size) > _USABLE_SHARE * min(free, total * device.memory_share):
                window_rows = max(1, _WINDOW_BYTES // pixels[0].nbytes)
        self._window_rows = window_rows
        with warnings.catch_warnings(action="ignore"):  # torch warns that the map is read-only; it is only read
            self._store = torch.from_numpy(pixels[:0] if window_rows else pixels).to(device.where)
        self._table = view_table(spec.image_size, device.where)
        mean, std = (torch.tensor(values, device=device.where) for values in (spec.mean, spec.std))
        # As long as a row of pixels, because the CPU can't vectorise over 3 channels.
        self._scale, self._shift = (1 / (255 * std)).repeat(spec.image_size), (-mean / std).repeat(spec.image_size)

    @property
    def scoring_batch_size(self) -> int:
        """Return a size that is fixed for a device and an image size, because it moves the logits' last digits."""
        size = self._pixels.shape[1]
        return gpu_batch_size(self.device, size) if self.device.is_gpu else _images_in(_CPU_BATCH_PIXELS, size)

    def reserve(self, batch_size: int) -> None:
        """Make the window hold a batch. Do so before capturing a CUDA graph, which keeps its address."""
        if self._window_rows and len(self._store) < (rows := max(self._window_rows, batch_size)):
            self._store = self._store.new_zeros((rows, *self._pixels.shape[1:]))

    def batches(self, samples: np.ndarray, bounds: Sequence[int], skip: int = 0) -> Iterator[torch.Tensor]:
        """Yield the samples between each two `bounds`, for `inputs`. Each is valid until the next is asked for.

        Skipping batches moves no window, so that a resumed epoch makes its views in the same company, bit for bit.
        """
        if not self._window_rows:
            yield from self._upload(samples[bounds[skip] : bounds[-1]]).split(np.diff(bounds[skip:]).tolist())
            return
        longest = int(np.diff(bounds).max())
        self.reserve(longest)
        per_window = max(1, self._window_rows // longest)
        for first in range(skip - skip % per_window, len(bounds) - 1, per_window):
            inner = bounds[first : first + per_window + 1]
            window = samples[inner[0] : inner[-1]].copy()
            images = torch.from_numpy(self._pixels[window[:, ROW]])  # while the GPU still works on the last window
            if self._augmenter:
                images = self._augmenter(images.to(self.device.where), window[:, ROW], window[:, VIEW])
                window[:, VIEW] = 0
            self._store[: len(window)].copy_(images)
            window[:, ROW] = np.arange(len(window))
            yield from self._upload(window).split(np.diff(inner).tolist())[max(0, skip - first) :]

    def inputs(self, batch: torch.Tensor) -> torch.Tensor:
        """Return normalised (n, 3, size, size) views, channels last in memory."""
        views = make_views(self._store.index_select(0, batch[:, ROW]), batch[:, VIEW], self._table)
        return views.flatten(2).float().mul_(self._scale).add_(self._shift).view(views.shape).permute(0, 3, 1, 2)

    def _upload(self, samples: np.ndarray) -> torch.Tensor:
        return torch.from_numpy(samples).to(self.device.where)
