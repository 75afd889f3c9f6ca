"""Making the views of an augmentation set, many at once, on the device.

A view is a function of (seed, image content, view number): every random number comes from `draws`, never from a
generator. Each transform has numbers of its own, so adding one to a set leaves the others' as they were.
"""

import math
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch

from ..data.augmentations import Augmentation, draws
from ..data.files import seed_from
from ..data.views import make_views, view_table
from .functions import FUNCTION_DRAWS, load_function

# Optical densities of haematoxylin and eosin in red, green and blue (Ruifrok and Johnston, 2001), and what is left.
_H_AND_E = np.array([[0.65, 0.70, 0.29], [0.07, 0.99, 0.11]])
_STAINS = np.vstack([_H_AND_E, np.cross(*_H_AND_E)])

Draw = Callable[[str, int], np.ndarray]  # (transform, count) -> (images, count) in [0, 1)
Transform = Callable[[torch.Tensor, Augmentation, Draw], torch.Tensor]


class Augmenter:
    def __init__(self, augmentation: Augmentation, seed: int, keys: np.ndarray, functions: Path) -> None:
        """`keys` has the key of each row of the pixels, and `functions` the study's copies of users' functions."""
        self._set, self._keys = augmentation, keys ^ np.uint64(seed_from(seed, "views"))
        self._function = load_function(functions, augmentation.function) if augmentation.function else None
        self._table = torch.empty(0)

    @torch.no_grad()
    def __call__(self, images: torch.Tensor, rows: np.ndarray, views: np.ndarray) -> torch.Tensor:
        """Make those views of the (n, size, size, 3) uint8 `images`, which came from those rows."""
        if not len(copies := np.flatnonzero(views)):
            return images
        keys, views, places = self._keys[rows[copies]], views[copies], torch.from_numpy(copies).to(images.device)

        def draw(transform: str, count: int) -> np.ndarray:
            return draws(keys ^ np.uint64(seed_from(transform)), views, count)

        changed = self._turned(images.index_select(0, places), keys, views)
        if steps := self._steps():
            values = changed.permute(0, 3, 1, 2).to(torch.float32, memory_format=torch.contiguous_format).div_(255)
            for step in steps:
                values = step(values, self._set, draw)
            changed = values.clamp(0, 1).mul_(255).round_().to(torch.uint8).permute(0, 2, 3, 1)
        return images.index_copy(0, places, changed)

    def _turned(self, images: torch.Tensor, keys: np.ndarray, views: np.ndarray) -> torch.Tensor:
        """An image's views go through all the turns, in an order of its own, before any comes again."""
        if len(turns := np.array(self._set.turns)) == 1:
            return images
        order = np.pad(1 + draws(keys, 0, len(turns) - 1).argsort(axis=1), ((0, 0), (1, 0)))
        chosen = turns[order[np.arange(len(views)), views % len(turns)]]
        if self._table.shape[-1] != images.shape[1] ** 2:
            self._table = view_table(images.shape[1], images.device)
        return make_views(images, torch.from_numpy(chosen).to(images.device), self._table)

    def _steps(self) -> list[Transform]:
        chosen, function = self._set, self._function
        steps: list[Transform] = [step for names, step in _STEPS if any(getattr(chosen, name) for name in names)]
        if function:
            steps.append(lambda values, _, draw: function(values, _beside(values, draw("function", FUNCTION_DRAWS))))
        return steps


def _warp(values: torch.Tensor, chosen: Augmentation, draw: Draw) -> torch.Tensor:
    """Shift, rotate and crop in one resampling, so that the picture blurs once."""
    from kornia.geometry.transform import get_affine_matrix2d, warp_affine

    size, crop = values.shape[-1], draw("crop", 3)
    zoom = 1 / (1 + chosen.crop * _signed(crop[:, :1]))
    moves = _signed(crop[:, 1:]) * abs(zoom - 1) * size / 2
    if chosen.shift:  # whole pixels, and never none
        reach = max(1, round(chosen.shift * size))
        side = 2 * reach + 1
        cell = (draw("shift", 1)[:, 0] * (side**2 - 1)).astype(int)
        moves += np.column_stack(np.divmod(cell + (cell >= side**2 // 2), side)) - reach
    angles = chosen.rotate * _signed(draw("rotate", 1)[:, 0])
    parts = (moves, np.full_like(moves, (size - 1) / 2), zoom.repeat(2, axis=1), angles)
    matrices = get_affine_matrix2d(*map(torch.from_numpy, parts))[:, :2].to(values)
    if chosen.fill == "white":
        return 1 - warp_affine(1 - values, matrices, (size, size))
    return warp_affine(
        values, matrices, (size, size), padding_mode="reflection" if chosen.fill == "mirror" else "zeros"
    )


def _stain(values: torch.Tensor, chosen: Augmentation, draw: Draw) -> torch.Tensor:
    """Give the picture more or less of each stain. Bare glass stays white."""
    amounts = np.pad(1 + chosen.stain * _signed(draw("stain", 2)), ((0, 0), (0, 1)), constant_values=1)
    mixing = _beside(values, np.einsum("cs,ns,sd->ndc", np.linalg.inv(_STAINS), amounts, _STAINS))
    return (mixing @ values.clamp(min=1 / 255).log_().flatten(2)).exp_().clamp_(max=1).view_as(values)


def _channel_brightness(values: torch.Tensor, chosen: Augmentation, draw: Draw) -> torch.Tensor:
    from kornia.enhance import adjust_brightness_accumulative

    factors = 1 + chosen.channel_brightness * _signed(draw("channel_brightness", 3))
    return adjust_brightness_accumulative(values, _beside(values, factors))


def _colour_jitter(values: torch.Tensor, chosen: Augmentation, draw: Draw) -> torch.Tensor:
    from kornia import enhance

    brightness, contrast, saturation, hue = _beside(values, chosen.colour_jitter * _signed(draw("colour_jitter", 4))).T
    values = enhance.adjust_brightness_accumulative(values, 1 + brightness)
    values = enhance.adjust_contrast_with_mean_subtraction(values, 1 + contrast)
    values = enhance.adjust_saturation_with_gray_subtraction(values, 1 + saturation)
    return enhance.adjust_hue(values, hue * math.pi / 2)


def _blur(values: torch.Tensor, chosen: Augmentation, draw: Draw) -> torch.Tensor:
    from kornia.filters import gaussian_blur2d

    widest = max(1.0, chosen.blur * values.shape[-1])
    deviations = _beside(values, widest * (1 + 3 * draw("blur", 1).repeat(2, axis=1)) / 4)
    return gaussian_blur2d(values, 2 * math.ceil(2.5 * widest) + 1, deviations)


def _erase(values: torch.Tensor, chosen: Augmentation, draw: Draw) -> torch.Tensor:
    from kornia.geometry.bbox import bbox_generator, bbox_to_mask

    size, drawn = values.shape[-1], draw("erase", 4)
    area, aspect = chosen.erase * (1 + 3 * drawn[:, :1]) / 4, 3 ** _signed(drawn[:, 1:2])
    sides = np.clip(np.round(size * np.sqrt(area * np.hstack([aspect, 1 / aspect]))), 1, size)
    corners = np.floor(drawn[:, 2:] * (size - sides + 1))
    mask = bbox_to_mask(bbox_generator(*_beside(values, np.hstack([corners, sides])).T), size=(size, size))
    return torch.where(mask[:, None] > 0, values.mean(dim=(2, 3), keepdim=True), values)


def _trivial_augment(values: torch.Tensor, chosen: Augmentation, draw: Draw) -> torch.Tensor:
    from .trivial_augment import CHANGES

    drawn = draw("trivial_augment", 2)
    picks, strengths = (drawn[:, 0] * len(CHANGES)).astype(int), chosen.trivial_augment * _signed(drawn[:, 1])
    for pick in np.unique(picks):
        places = torch.from_numpy(own := np.flatnonzero(picks == pick)).to(values.device)
        values[places] = CHANGES[pick](values[places].clamp_(0, 1), _beside(values, strengths[own]))
    return values


def _signed(drawn: np.ndarray) -> np.ndarray:
    return 2 * drawn - 1


def _beside(values: torch.Tensor, numbers: np.ndarray) -> torch.Tensor:
    return torch.from_numpy(numbers).to(values)


_STEPS = (
    (("shift", "rotate", "crop"), _warp),
    (("stain",), _stain),
    (("channel_brightness",), _channel_brightness),
    (("colour_jitter",), _colour_jitter),
    (("trivial_augment",), _trivial_augment),
    (("blur",), _blur),
    (("erase",), _erase),
)
