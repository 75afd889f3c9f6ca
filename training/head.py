"""A linear head on a frozen encoder's cached features. It is so small that it always trains on the CPU."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file
from torch import nn

from .devices import Device
from .feed import ROW
from .recipe import HEAD_STEPS_PER_EPOCH, Recipe

_LEAST_BATCH, _MOST_BATCH = 8, 1024
_DECAY = 0.02  # the share by which a step at the full rate shrinks the weights
# A step must move the logits alike on any encoder. Few features vary apart, so their rate falls with the root of
# their number. Many vary together, so theirs falls with the number itself.
_RATE_OF_FEW, _RATE_OF_MANY = 0.3, 7.0
_LEAST_SPREAD = 0.1  # of the mean one, so that a feature that hardly varies in training is not blown up
_CHUNK_ROWS = 1024


class FeatureFeed:
    """It feeds batches as `Feed` does, from the shared map of features. A sample's ROW is that of its own view."""

    scoring_batch_size = _CHUNK_ROWS

    def __init__(self, features: np.ndarray, device: Device) -> None:
        self.features, self.device = np.asarray(features), device

    def reserve(self, batch_size: int) -> None:
        """Do nothing, since it has no window."""

    def batches(self, samples: np.ndarray, bounds: Sequence[int], skip: int = 0) -> Iterator[torch.Tensor]:
        yield from torch.from_numpy(samples[bounds[skip] : bounds[-1]]).split(np.diff(bounds[skip:]).tolist())

    def inputs(self, batch: torch.Tensor) -> torch.Tensor:
        return torch.from_numpy(self.features.take(batch.numpy()[:, ROW], axis=0))


class Head(nn.Module):
    """It standardises the features, and is linear in them."""

    centre: torch.Tensor
    scale: torch.Tensor

    def __init__(self, features: int, classes: int) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(features))
        self.register_buffer("scale", torch.ones(features))
        self.weight, self.bias = nn.Parameter(torch.zeros(classes, features)), nn.Parameter(torch.zeros(classes))

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        return nn.functional.linear(features - self.centre, self.weight * self.scale, self.bias)


def new_head(features: np.ndarray, training_samples: np.ndarray, classes: int) -> Head:
    """Return an untrained head whose scaling is fitted to the training samples alone."""
    head, rows = Head(features.shape[1], classes), training_samples[:, ROW]
    origin = torch.tensor(features[rows[0]])  # sums about it lose no digits to a large mean
    sums = torch.zeros((2, features.shape[1]), dtype=torch.float64)
    for start in range(0, len(rows), _CHUNK_ROWS):
        chunk = torch.from_numpy(features.take(rows[start : start + _CHUNK_ROWS], axis=0)).sub_(origin)
        sums += torch.stack([chunk.sum(dim=0), chunk.square_().sum(dim=0)])
    mean, mean_square = sums / len(rows)
    spread = (mean_square - mean.square()).clamp(min=0).sqrt()
    head.centre.copy_(origin + mean)
    head.scale.copy_(1 / (spread + (_LEAST_SPREAD * spread.mean().item() or 1)))
    return head


def load_head(file: Path) -> Head:
    tensors = load_file(file)
    classes, features = tensors["weight"].shape
    head = Head(features, classes)
    head.load_state_dict(tensors)
    return head


def head_recipe(recipe: Recipe, samples: int, features: int) -> Recipe:
    """Return the steps that suit any head. An epoch has about as many whatever the number of samples."""
    rate = min(_RATE_OF_FEW / math.sqrt(features), _RATE_OF_MANY / features)
    return replace(
        recipe,
        optimizer="adamw",
        schedule="inverse",
        learning_rate=rate,
        momentum=0.9,
        weight_decay=_DECAY / rate,
        batch_size=min(max(_LEAST_BATCH, math.ceil(samples / HEAD_STEPS_PER_EPOCH)), _MOST_BATCH),
    )
