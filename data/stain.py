"""Stain normalisation to a fixed reference, so that nothing of it is fitted to a study's images."""

from collections.abc import Callable
from typing import Literal

import numpy as np

from .files import digest

Normalisation = Literal["", "macenko", "reinhard"]

_LIGHT = 240.0
_LEAST_DENSITY = 0.15  # in every channel, of a pixel that is tissue
_LEAST_TISSUE_SHARE = 0.05  # a tile with less is left as it is
_MOST_GAIN = 4.0  # a stain or colour that is hardly there must not be blown up
_MOST_PIXELS = 1 << 14  # that the statistics are taken from
# The reference of Macenko et al.'s own code (ISBI 2009): the two stains' densities, and their highest amounts.
_REFERENCE_STAINS = np.array([[0.5626, 0.2159], [0.7201, 0.8012], [0.4062, 0.5581]], np.float32)
_REFERENCE_AMOUNTS = np.array([1.9705, 1.0308], np.float32)
_LEAST_STAIN_ANGLE = 0.02  # in radians; below it there is only one colour
# Typical H&E tissue in CIELAB.
REFERENCE_MEANS, REFERENCE_DEVIATIONS = np.array([60.0, 25.0, -15.0]), np.array([15.0, 8.0, 7.0])


def normalised_content(content: str, method: Normalisation) -> str:
    """Return the name under which the pixel cache holds the normalised image."""
    return digest(content, method) if method else content


def normalise(image: np.ndarray, method: Normalisation) -> np.ndarray:
    """Normalise a (size, size, 3) uint8 image."""
    if not method:
        return image
    density = -np.log((image.reshape(-1, 3) + np.float32(1)) / np.float32(_LIGHT))
    is_tissue = np.minimum(np.minimum(density[:, 0], density[:, 1]), density[:, 2]) >= _LEAST_DENSITY
    if is_tissue.mean() < _LEAST_TISSUE_SHARE:
        return image
    return _METHODS[method](image, density, is_tissue).round().clip(0, 255).astype(np.uint8).reshape(image.shape)


def _macenko(image: np.ndarray, density: np.ndarray, is_tissue: np.ndarray) -> np.ndarray:
    tissue = _thinned(density[is_tissue])
    plane = np.linalg.eigh(np.cov(tissue.T))[1][:, [2, 1]]
    along = tissue @ plane
    middle = np.arctan2(*along.mean(axis=0)[::-1])  # angles are taken from here, so that none wraps round
    angles = (np.arctan2(along[:, 1], along[:, 0]) - middle + np.pi) % (2 * np.pi) - np.pi
    extremes = np.percentile(angles, [1, 99])
    if np.ptp(extremes) < _LEAST_STAIN_ANGLE:
        return image
    stains = plane @ np.array([np.cos(middle + extremes), np.sin(middle + extremes)])
    unmixing = np.linalg.pinv(stains[:, np.argsort(-stains[0])])  # haematoxylin takes more red than eosin does
    highest = np.percentile(_thinned(density) @ unmixing.T, 99, axis=0)
    gains = _REFERENCE_AMOUNTS / np.maximum(highest, _REFERENCE_AMOUNTS / _MOST_GAIN)
    return _LIGHT * np.exp(-density @ (_REFERENCE_STAINS * gains @ unmixing).T.astype(np.float32))


def _reinhard(image: np.ndarray, density: np.ndarray, is_tissue: np.ndarray) -> np.ndarray:
    """Match the tissue's means and deviations in CIELAB. Bare glass keeps its colour."""
    import cv2

    lab = cv2.cvtColor(image / np.float32(255), cv2.COLOR_RGB2Lab).reshape(-1, 3)
    tissue = _thinned(lab[is_tissue]).astype(np.float64)
    gains = REFERENCE_DEVIATIONS / np.maximum(tissue.std(axis=0), REFERENCE_DEVIATIONS / _MOST_GAIN)
    matched = (lab - tissue.mean(axis=0)) * gains + REFERENCE_MEANS
    weight = (density.max(axis=1, keepdims=True) / _LEAST_DENSITY).clip(0, 1)
    blended = (lab + weight * (matched - lab)).astype(np.float32)
    return 255 * cv2.cvtColor(blended.reshape(image.shape), cv2.COLOR_Lab2RGB)


def _thinned(pixels: np.ndarray) -> np.ndarray:
    return pixels[:: -(-len(pixels) // _MOST_PIXELS) | 1]  # an odd step doesn't stay in the same columns


_METHODS: dict[str, Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]] = {
    "macenko": _macenko,
    "reinhard": _reinhard,
}
