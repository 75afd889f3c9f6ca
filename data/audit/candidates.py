"""Pairs of images that are worth comparing, found without comparing all pairs."""

from typing import Any

import cv2
import faiss
import numpy as np

from .sketch import MIRRORED, Sketch, SketchFile

_INDEXED_KEYPOINTS, _DIMENSIONS = 48, 32
_NEIGHBOURS, _PROBES = 10, 4
_BY_KEYPOINTS, _BY_OUTLINE = 6, 3  # candidates for each image
_EXACT_BELOW = 5_000  # vectors
_CHUNK = 50_000


def by_outline(sketches: SketchFile) -> np.ndarray:
    """Pair the images whose coarse structure is alike under a flip or turn. This suits tiny and smooth ones."""
    outlines = np.array([_outline(sketches[image]) for image in range(len(sketches))])
    _, found = _index(outlines).search(outlines, _BY_OUTLINE + 1)
    return _distinct_pairs(np.repeat(np.arange(len(outlines)), found.shape[1]), found.ravel())


def by_keypoints(sketches: SketchFile) -> np.ndarray:
    """Pair the images that share many similar keypoints. This survives crops, and turns by any angle."""
    vectors, owners = _keypoint_vectors(sketches)
    if len(vectors) <= _NEIGHBOURS:
        return np.empty((0, 2), np.int64)
    index, images, pairs = _index(vectors), len(sketches), []
    bounds = np.searchsorted(owners, owners[::_CHUNK])  # whole images
    for start, end in zip(bounds, [*bounds[1:], len(owners)], strict=True):
        distances, found = index.search(vectors[start:end].astype(np.float32), _NEIGHBOURS)
        # A neighbour counts by how far it stands out from the last, so that common patterns count for little.
        last = np.where(found >= 0, distances, 0).max(axis=1, keepdims=True)
        voters, votes = np.broadcast_to(owners[start:end, None], found.shape), (1 - distances / np.maximum(last, 1e-6))
        counts = (found >= 0) & (owners[found] != voters)
        keys, pair = np.unique(voters[counts] * images + owners[found][counts], return_inverse=True)
        totals = np.bincount(pair, (votes[counts] + 0.05) ** 2)
        ranked = keys[np.lexsort((-totals, keys // images))]
        place = np.arange(len(ranked)) - np.searchsorted(ranked // images, ranked // images)
        pairs.append(np.column_stack([*np.divmod(ranked, images), place])[place < _BY_KEYPOINTS])
    every = np.concatenate(pairs)
    best_first = every[np.argsort(every[:, 2], kind="stable")]
    return _distinct_pairs(best_first[:, 0], best_first[:, 1])


def _distinct_pairs(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    pairs = np.sort(np.column_stack([one, other])[(one != other) & (other >= 0)], axis=1)
    return pairs[np.sort(np.unique(pairs[:, 0] << 32 | pairs[:, 1], return_index=True)[1])]


def _outline(sketch: Sketch) -> np.ndarray:
    """Flips change only the signs of a cosine transform, and quarter turns also transpose it."""
    grey = np.where(sketch.grey, sketch.grey, 128).astype(np.float32)
    spectrum = np.abs(cv2.dct(cv2.resize(grey, (32, 32), interpolation=cv2.INTER_AREA))[:8, :8])
    spectrum *= np.hypot(*np.indices((8, 8)))  # pictures have most energy in the lowest frequencies
    upper = np.triu_indices(8)
    vector = np.concatenate([(spectrum + spectrum.T)[upper], np.abs(spectrum - spectrum.T)[np.triu_indices(8, 1)]])
    return (vector / max(float(np.linalg.norm(vector)), 1e-6)).astype(np.float32)


def _keypoint_vectors(sketches: SketchFile) -> tuple[np.ndarray, np.ndarray]:
    """Return short vectors that a mirror doesn't change, and the image of each."""

    def descriptors(image: int) -> np.ndarray:
        return sketches[image].descriptors[:_INDEXED_KEYPOINTS].astype(np.float32)

    def main_axes(rows: np.ndarray, count: int) -> np.ndarray:
        return np.linalg.eigh(rows.T @ rows)[1][:, -count:]

    sample = np.concatenate([descriptors(image) for image in range(0, len(sketches), 1 + len(sketches) // 500)])
    handedness = main_axes(sample - sample[:, MIRRORED], 1)

    def unmirrored(rows: np.ndarray) -> np.ndarray:
        return np.where(rows @ handedness < 0, rows[:, MIRRORED], rows)

    centre = unmirrored(sample).sum(axis=0) / max(1, len(sample))
    axes = main_axes(unmirrored(sample) - centre, _DIMENSIONS)
    each = [((unmirrored(descriptors(image)) - centre) @ axes).astype(np.float16) for image in range(len(sketches))]
    return np.concatenate(each), np.repeat(np.arange(len(each)), list(map(len, each)))


def _index(vectors: np.ndarray) -> faiss.Index:
    lists = int(3 * len(vectors) ** 0.5)
    index: Any = faiss.index_factory(vectors.shape[1], "Flat" if len(vectors) < _EXACT_BELOW else f"IVF{lists},Flat")
    if not index.is_trained:
        index.cp.niter, index.cp.min_points_per_centroid, index.nprobe = 6, 1, _PROBES
        index.train(vectors[:: max(1, len(vectors) // (30 * lists))].astype(np.float32))
    for start in range(0, len(vectors), _CHUNK):
        index.add(vectors[start : start + _CHUNK].astype(np.float32))
    return index
