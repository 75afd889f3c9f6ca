"""What the search keeps of an image: a small grey copy, and its strongest SIFT keypoints. Colour plays no part."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import cv2
import numpy as np

from ..reading.decoding import decode

SIDE = 128  # a sketch has about SIDE x SIDE pixels, in the image's own proportions
KEYPOINTS = 112
# A SIFT descriptor is 4 x 4 cells of 8 directions. This order gives that of the mirrored patch.
MIRRORED = np.arange(128).reshape(4, 4, 8)[::-1][:, :, -np.arange(8) % 8].ravel()
_PADDING_LEVEL, _PADDING_MARGIN = 14, 7
_FAINT_DEVIATION = 25


@dataclass(frozen=True)
class Sketch:
    grey: np.ndarray  # uint8; 0 marks padding
    points: np.ndarray  # (keypoints, 2) float32, strongest first
    descriptors: np.ndarray  # (keypoints, 128) uint8 RootSIFT, of length about 512

    @property
    def is_faint(self) -> bool:
        """Tell whether it has so little contrast that stretching stopped far short of the usual."""
        return cv2.meanStdDev(self.grey, mask=self.grey)[1].item() < _FAINT_DEVIATION


def make_sketch(path: Path, bits: int) -> Sketch:
    full = np.asarray(decode(path, bits, 2 * SIDE).convert("L"))
    height, width = full.shape
    scale = min(SIDE / (height * width) ** 0.5, 2.0)
    size = (max(8, min(4 * SIDE, round(width * scale))), max(8, min(4 * SIDE, round(height * scale))))
    grey = cv2.resize(full, size, interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC)
    usable = _without_padding(grey)
    # Stretch the contrast, so that a faint or darkened copy gives the same keypoints.
    (mean,), (deviation,) = (np.ravel(value) for value in cv2.meanStdDev(grey, mask=usable))
    gain = 45 / max(deviation, 6)
    grey = np.clip((grey - np.float32(mean)) * np.float32(gain) + 128.5, 1, 255).astype(np.uint8)
    found, descriptors = cv2.SIFT.create(KEYPOINTS, contrastThreshold=0.02).detectAndCompute(grey, usable)
    order = np.argsort([-keypoint.response for keypoint in found], kind="stable")[:KEYPOINTS]
    points = np.array([found[index].pt for index in order], np.float32).reshape(-1, 2)
    descriptors = descriptors[order] if len(order) else np.empty((0, 128), np.float32)
    roots = 512 * np.sqrt(descriptors / np.maximum(descriptors.sum(axis=1, keepdims=True), 1))
    return Sketch(grey * usable, points, roots.round().clip(0, 255).astype(np.uint8))


def _without_padding(grey: np.ndarray) -> np.ndarray:
    """Mark the picture with 1. A rotation leaves black or white corners, which are alike in unrelated images."""
    padding = np.zeros_like(grey)
    corners = ([0, 0, -1, -1], [0, -1, 0, -1])
    for flat in (grey <= _PADDING_LEVEL, grey >= 255 - _PADDING_LEVEL // 4):
        if flat[corners].sum() < 2:
            continue
        _, regions = cv2.connectedComponents(flat.view(np.uint8), connectivity=4)
        padding |= np.isin(regions, regions[corners][flat[corners]])
    if padding.any():
        # Padding lies outside a convex picture. A dark background reaches in between its objects, and must stay.
        hull = np.zeros_like(grey)
        if outlines := cv2.findContours(1 - padding, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
            cv2.fillConvexPoly(hull, cv2.convexHull(np.concatenate(outlines)), [1])
        inside = cv2.erode(hull, np.ones((_PADDING_MARGIN, _PADDING_MARGIN), np.uint8))
        if inside.mean() > 0.25:
            return inside
    return np.ones_like(grey)


class SketchFile:
    """Sketches on disk, 32 kB each, so that memory stays small. Threads may read at once."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self._end = file, 0
        self._places: list[tuple[int, int, int, int]] = []  # offset, height, width, keypoints

    def __len__(self) -> int:
        return len(self._places)

    def append(self, sketch: Sketch) -> None:
        self._places.append((self._end, sketch.grey.shape[0], sketch.grey.shape[1], len(sketch.points)))
        self._end += self._file.write(sketch.points.tobytes() + sketch.descriptors.tobytes() + sketch.grey.tobytes())
        self._file.flush()

    def __getitem__(self, index: int) -> Sketch:
        offset, height, width, count = self._places[index]
        raw = np.frombuffer(os.pread(self._file.fileno(), 136 * count + height * width, offset), np.uint8)
        points, descriptors = raw[: 8 * count].view(np.float32), raw[8 * count : 136 * count]
        return Sketch(raw[136 * count :].reshape(height, width), points.reshape(-1, 2), descriptors.reshape(-1, 128))
