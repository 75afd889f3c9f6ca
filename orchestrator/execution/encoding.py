"""Computing a piece's features, in a worker or for `screen`."""

from collections.abc import Callable

import numpy as np

from ...training.augmenter import Augmenter
from ...training.features import Encoder
from ..planning.missing_features import Piece
from ..store.study import Study


def encode(
    encoder: Encoder, piece: Piece, pixels: np.ndarray, seed: int, study: Study, tick: Callable[[], None] = lambda: None
) -> np.ndarray:
    augmenter = None
    if piece.augmentation:
        keys = np.zeros(len(pixels), np.uint64)
        keys[piece.rows] = piece.image_keys
        augmenter = Augmenter(piece.augmentation, seed, keys, study.models)
    features = encoder.features(pixels, piece.rows, piece.views, augmenter, tick)
    if not np.isfinite(features).all():  # they would stay in the cache
        raise ArithmeticError(f"{piece.model} gave features that are not numbers. Check its weights")
    return features
