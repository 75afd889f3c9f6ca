"""The 14 changes of TrivialAugment, over its wide ranges (Müller and Hutter, ICCV 2021).

Each takes (n, 3, size, size) values from 0 to 1, and a strength from -1 to 1 for each image.
"""

import math
from collections.abc import Callable
from functools import partial

import torch
from kornia import enhance
from torch.nn.functional import affine_grid, grid_sample

_MOST_FACTOR, _MOST_DEGREES = 0.99, 135
_MOST_SHIFT = 32 / 224  # of the side

Change = Callable[[torch.Tensor, torch.Tensor], torch.Tensor]


def _resampled(values: torch.Tensor, matrices: torch.Tensor) -> torch.Tensor:
    grid = affine_grid(matrices, list(values.shape), align_corners=False)
    return grid_sample(values, grid, mode="nearest", align_corners=False)


def _moved(values: torch.Tensor, strengths: torch.Tensor, entry: tuple[int, int], most: float) -> torch.Tensor:
    matrices = torch.eye(2, 3, device=values.device).repeat(len(values), 1, 1)
    matrices[:, entry[0], entry[1]] = most * strengths
    return _resampled(values, matrices)


def _rotated(values: torch.Tensor, strengths: torch.Tensor) -> torch.Tensor:
    angles = math.radians(_MOST_DEGREES) * strengths
    cos, sin, zero = angles.cos(), angles.sin(), torch.zeros_like(angles)
    return _resampled(values, torch.stack([cos, -sin, zero, sin, cos, zero], dim=1).view(-1, 2, 3))


def _enhanced(values: torch.Tensor, strengths: torch.Tensor, adjust: Change) -> torch.Tensor:
    return adjust(values, 1 + _MOST_FACTOR * strengths)


def _posterised(values: torch.Tensor, strengths: torch.Tensor) -> torch.Tensor:
    steps = (2 ** (6 * strengths.abs()).round()).view(-1, 1, 1, 1)
    return ((255 * values).round() / steps).floor() * steps / 255


def _solarised(values: torch.Tensor, strengths: torch.Tensor) -> torch.Tensor:
    return torch.where(values > 1 - strengths.abs().view(-1, 1, 1, 1), 1 - values, values)


def _stretched(values: torch.Tensor, strengths: torch.Tensor) -> torch.Tensor:
    low, high = values.amin(dim=(2, 3), keepdim=True), values.amax(dim=(2, 3), keepdim=True)
    return torch.where(high > low, (values - low) / (high - low), values)


CHANGES: tuple[Change, ...] = (
    lambda values, _: values,
    partial(_moved, entry=(0, 1), most=_MOST_FACTOR),
    partial(_moved, entry=(1, 0), most=_MOST_FACTOR),
    partial(_moved, entry=(0, 2), most=2 * _MOST_SHIFT),  # the grid runs from -1 to 1
    partial(_moved, entry=(1, 2), most=2 * _MOST_SHIFT),
    _rotated,
    partial(_enhanced, adjust=enhance.adjust_brightness_accumulative),
    partial(_enhanced, adjust=enhance.adjust_saturation_with_gray_subtraction),
    partial(_enhanced, adjust=enhance.adjust_contrast_with_mean_subtraction),
    partial(_enhanced, adjust=enhance.sharpness),
    _posterised,
    _solarised,
    _stretched,
    lambda values, _: enhance.equalize(values),
)
