"""Features of images for a linear model: their pixels, or what a frozen network makes of them."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from torch import nn

from .augmenter import Augmenter
from .devices import Device
from .feed import Feed
from .models import build_model, head_keys
from .recipe import ModelSpec
from .scoring import score

PIXEL_SIDE = 16
_CHUNK_BYTES = 1 << 20

# (pixels, rows, augmenter) -> the features of those rows' originals, or of their first copies
Extractor = Callable[[np.ndarray, np.ndarray, Augmenter | None], np.ndarray]


def pixel_features(pixels: np.ndarray, rows: np.ndarray, augmenter: Augmenter | None) -> np.ndarray:
    found = []
    for chunk in np.array_split(rows, -(-len(rows) // max(1, _CHUNK_BYTES // pixels[0].nbytes))):
        images = torch.from_numpy(pixels[chunk])
        images = (augmenter(images, chunk, np.ones_like(chunk)) if augmenter else images).permute(0, 3, 1, 2).float()
        found.append(nn.functional.adaptive_avg_pool2d(images, min(PIXEL_SIDE, pixels.shape[1])).flatten(1))
    return torch.cat(found).numpy()


def frozen_features(spec: ModelSpec, weights: Path, device: Device) -> Extractor:
    """Return a function that computes what the network's head would be given."""
    model = build_model(spec, 2, 0, weights)
    for name in {key.rpartition(".")[0] for key in head_keys(spec)}:
        model.set_submodule(name, nn.Identity())
    model = device.place(model)

    def extract(pixels: np.ndarray, rows: np.ndarray, augmenter: Augmenter | None) -> np.ndarray:
        samples = np.column_stack([rows, np.full_like(rows, augmenter is not None), np.zeros_like(rows)])
        return score(model, Feed(pixels, spec, device, augmenter=augmenter), samples, batch_size=32)

    return extract
