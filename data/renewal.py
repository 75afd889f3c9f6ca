"""New views of the training images in each epoch, in place of fixed copies."""

from dataclasses import dataclass

import numpy as np

from .files import seed_from
from .samples import Samples
from .strategies import VIEWS

FROZEN_DRAWS = 8  # each costs a frozen encoder as much as the whole set, so they come round again after so many epochs


@dataclass(frozen=True)
class Renewal:
    copies: int | None  # of the augmentation set; None for the paper's, whose only views are the eight
    draws: int  # of a set's copies, before the first comes again
    seed: int

    @property
    def view_count(self) -> int:
        """Count the views of an image that it may ask for."""
        return 1 + self.copies * self.draws if self.copies else VIEWS

    def samples_of(self, fixed: Samples, epoch: int) -> Samples:
        """Return as many samples of each image as `fixed` has. Epochs count from 1."""
        if self.copies is None:
            generator = np.random.default_rng(seed_from(self.seed, "fresh", epoch))
            return Samples(fixed.images, generator.integers(VIEWS, size=len(fixed)))
        skipped = (epoch - 1) % self.draws * self.copies
        return Samples(fixed.images, np.where(fixed.views > 0, fixed.views + skipped, 0))
