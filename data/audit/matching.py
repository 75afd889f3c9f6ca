"""Deciding whether two images show one picture: line them up, then see whether their fine detail agrees.

Lining up only proposes. Shared borders, labels and scale bars line up too, but leave the rest of the detail unrelated.
"""

from typing import Literal

import cv2
import numpy as np

from .sketch import MIRRORED, Sketch

_LEAST_OVERLAP = 0.4  # of the image that shows less
_LEAST_CORRELATION = 0.6
# Correlation in standard errors, given how much independent detail there is. Simple shapes agree by chance.
_LEAST_EVIDENCE = 14.0
# Of nearly bare glass, compression leaves only the mottling. That is compared at a coarser scale, where there is less
# of it, so it must cover the picture: a speck alone would match any other.
_FAINT_SHRINKING, _FAINT_CORRELATION, _FAINT_EVIDENCE, _FAINT_DETAILS = 3, 0.42, 5.0, 30
_MOST_ZOOM = 3.5
_LEAST_SHIFT = 0.1  # of the side, between the centres of two tiles that overlap
_TURNS = [
    np.array([[a, 0], [0, b]] if straight else [[0, a], [b, 0]])
    for straight in (1, 0)
    for a in (1, -1)
    for b in (1, -1)
]


Relation = Literal["copy", "overlap"]


def match_whole(one: Sketch, other: Sketch) -> Relation | None:
    """Tell whether they match under the best flip or quarter turn of the whole image."""
    small, against = _thumbnail(one), _thumbnail(other)
    turned = [(small if turn[0, 0] else small.T)[:: turn[1].sum(), :: turn[0].sum()] for turn in _TURNS]
    likeness = np.reshape(turned, (len(_TURNS), -1)) @ against.ravel()
    if likeness.max() < (_FAINT_CORRELATION if one.is_faint or other.is_faint else _LEAST_CORRELATION):
        return None
    size, other_size = np.array(one.grey.shape[::-1]), np.array(other.grey.shape[::-1])
    linear = other_size[:, None] * _TURNS[likeness.argmax()] / size
    transform = np.column_stack([linear, (other_size - 1) / 2 - linear @ (size - 1) / 2])
    if likeness.max() > 0.9999 and np.allclose(np.abs(linear).sum(axis=0), 1):
        moved = cv2.warpAffine(one.grey, transform, other.grey.shape[::-1], flags=cv2.INTER_NEAREST)
        if cv2.norm(moved, other.grey, cv2.NORM_L1) < 0.02 * moved.size:
            return "copy"  # the same pixels, however simple the picture
    return _relation(one, other, transform)


def match_keypoints(one: Sketch, other: Sketch) -> Relation | None:
    """Tell whether they match under the transform that their keypoints suggest."""
    if min(len(one.points), len(other.points)) < 3:
        return None
    ours, theirs = one.descriptors.astype(np.float32), other.descriptors.astype(np.float32)
    options = [(_correspond(ours[:, MIRRORED] if mirror < 0 else ours, theirs), mirror) for mirror in (1, -1)]
    (here, there), mirror = max(options, key=lambda option: len(option[0][0]))
    if len(here) < 4:
        return None
    source, target = one.points[here] * np.array([mirror, 1], np.float32), other.points[there]
    transform, fits = cv2.estimateAffinePartial2D(source, target, ransacReprojThreshold=3, maxIters=200)
    if transform is None or len(np.unique(target[fits.ravel() > 0, 0])) < 3:
        return None
    if found := _relation(one, other, transform * [mirror, 1, 1]):
        return found
    if fits.sum() < 5:
        return None
    transform, _ = cv2.estimateAffine2D(source, target, ransacReprojThreshold=2, maxIters=300)  # stretched or sheared
    return None if transform is None else _relation(one, other, transform * [mirror, 1, 1])


def _relation(one: Sketch, other: Sketch, transform: np.ndarray) -> Relation | None:
    """Neighbouring tiles have one scale and different centres, and unlike shifted copies they have no padding."""
    if not agreement(one, other, transform):
        return None
    size, other_size = np.array(one.grey.shape[::-1]), np.array(other.grey.shape[::-1])
    shift = np.abs(transform @ [*(size - 1) / 2, 1] - (other_size - 1) / 2) / other_size
    has_one_scale = np.allclose(np.linalg.svd(transform[:, :2], compute_uv=False), 1, atol=0.03)
    is_unpadded = one.grey.all() and other.grey.all()
    return "overlap" if has_one_scale and is_unpadded and shift.max() >= _LEAST_SHIFT else "copy"


def agreement(one: Sketch, other: Sketch, transform: np.ndarray) -> float:
    """Return the correlation of fine detail where `one`, transformed, overlaps `other`, or 0 for no match."""
    most, least = np.linalg.svd(transform[:, :2], compute_uv=False) if np.isfinite(transform).all() else (0, 0)
    if not 1 / _MOST_ZOOM < least <= most < _MOST_ZOOM:
        return 0.0
    if most * least > 1:  # compare at the coarser scale, which both have
        one, other, transform, most, least = other, one, cv2.invertAffineTransform(transform), 1 / least, 1 / most
    grey, size = one.grey.astype(np.float32), other.grey.shape[::-1]
    if least < 0.7:
        grey = cv2.GaussianBlur(grey, (0, 0), 0.4 / least)
    moved = cv2.warpAffine(grey, transform, size, borderMode=cv2.BORDER_REPLICATE)
    reached = cv2.warpAffine(one.grey, transform, size, flags=cv2.INTER_NEAREST)
    shared = np.logical_and(reached, other.grey).view(np.uint8)
    if shared.sum() < _LEAST_OVERLAP * min(np.count_nonzero(other.grey), np.count_nonzero(one.grey) * most * least):
        return 0.0
    pictures = (moved, other.grey.astype(np.float32))
    if found := _correlation(*pictures, shared, _LEAST_CORRELATION, _LEAST_EVIDENCE):
        return found
    if not (one.is_faint or other.is_faint):
        return 0.0
    coarse = tuple(max(1, side // _FAINT_SHRINKING) for side in size)
    ours, theirs, share = (
        cv2.resize(each, coarse, interpolation=cv2.INTER_AREA) for each in (*pictures, shared.astype(np.float32))
    )
    return _correlation(
        ours, theirs, (share > 0.99).view(np.uint8), _FAINT_CORRELATION, _FAINT_EVIDENCE, _FAINT_DETAILS
    )


def _correlation(
    one: np.ndarray, other: np.ndarray, shared: np.ndarray, least: float, least_evidence: float, least_details: int = 0
) -> float:
    """Return the correlation of the two pictures' detail where it is `shared`, or 0 if that could be chance."""
    inner = cv2.erode(shared, np.ones((5, 5), np.uint8), borderValue=[0], borderType=cv2.BORDER_CONSTANT)
    ours, theirs = _detail(one, shared) * inner, _detail(other, shared) * inner
    correlation = float((ours * theirs).sum() / max(np.linalg.norm(ours) * np.linalg.norm(theirs), 1e-6))
    if correlation < least or (details := _independent_details(ours + theirs)) < least_details:
        return 0.0
    return correlation if np.arctanh(min(correlation, 0.995)) * details**0.5 >= least_evidence else 0.0


def _correspond(ours: np.ndarray, theirs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Pair the keypoints whose nearest match is clearly nearer than the next, which is Lowe's ratio test."""
    distances, nearest = cv2.batchDistance(ours, theirs, cv2.CV_32F, normType=cv2.NORM_L2SQR, K=2)
    here = np.flatnonzero(distances[:, 0] < 0.8**2 * distances[:, 1])
    return here, nearest[here, 0]


def _thumbnail(sketch: Sketch) -> np.ndarray:
    small = cv2.resize(sketch.grey.astype(np.float32), (16, 16), interpolation=cv2.INTER_AREA)
    small = small - cv2.GaussianBlur(small, (0, 0), 2)
    return small / max(float(np.linalg.norm(small)), 1e-3)


def _detail(grey: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Band-pass and even out the picture, so that every textured place counts alike, and a strong edge no more."""
    weight = mask.astype(np.float32)

    def blurred(values: np.ndarray, sigma: float) -> np.ndarray:
        return cv2.GaussianBlur(values * weight, (0, 0), sigma) / (cv2.GaussianBlur(weight, (0, 0), sigma) + 1e-4)

    band = (blurred(grey, 0.9) - blurred(grey, 2.0)) * weight
    return band / np.sqrt(cv2.blur(band * band, (9, 9)).clip(0) + 1.0)


def _independent_details(detail: np.ndarray) -> float:
    """Return the area that the detail covers, over the area of one blob of it. Along a line there is only one."""
    energy = cv2.blur(detail * detail, (7, 7))
    area = float(energy.sum() ** 2 / max((energy * energy).sum(), 1e-6))
    along_x, along_y = (cv2.Sobel(detail, cv2.CV_32F, dx, 1 - dx, scale=1 / 8) for dx in (1, 0))
    xx, yy, xy = (cv2.blur(a * b, (9, 9)) for a, b in ((along_x, along_x), (along_y, along_y), (along_x, along_y)))
    return area * float(np.sqrt((xx * yy - xy * xy).clip(0)).sum() / max(energy.sum(), 1e-6)) / np.pi
