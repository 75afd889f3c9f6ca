"""Samples, which are (image, view) pairs, and the three parts that they are split into."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np


@dataclass(frozen=True)
class Samples:
    images: np.ndarray  # positions in the data set
    views: np.ndarray

    def __len__(self) -> int:
        return len(self.images)


class Split(NamedTuple):
    train: Samples
    validation: Samples
    test: Samples
