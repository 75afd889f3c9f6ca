"""How a trial's samples follow from a stored deal: by its strategy, and then its control or budget."""

from dataclasses import astuple, dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np

from ..augmentations import draws
from ..controls import Control
from ..dataset import Dataset
from ..errors import InputError
from ..files import digest
from ..samples import Samples, Split
from ..strategies import Strategy
from .leaks import prove
from .splits import read_deal

_deal = lru_cache(maxsize=4)(read_deal)


@dataclass(frozen=True)
class Budget:
    images: int
    samples: int  # that they are filled up to
    views: int  # that there are to take; beyond them, views repeat
    seed: int


@dataclass(frozen=True)
class SplitRule:
    deal_file: Path
    strategy: Strategy
    fold: int
    by_unit: bool
    budget: Budget | None = None
    by_site: bool = False

    def split(self, dataset: Dataset) -> Split:
        split = _deal(self.deal_file).split(dataset, self._dealt_as, self.fold)
        if isinstance(self.strategy, Control):
            return self.strategy.sample(split)
        if self.budget:
            originals = split.train.images[split.train.views == 0]
            return split._replace(train=within_budget(dataset, originals, self.budget))
        return split

    def proved(self, dataset: Dataset) -> tuple[Split, dict[str, int]]:
        """Return the split and its leak counts, or raise LeakError if it shares more than it may."""
        split = self.split(dataset)
        return split, prove(dataset, split, self.strategy, self.by_unit, self.by_site)

    def digest(self, dataset: Dataset) -> str:
        dealt = _deal(self.deal_file).digest(dataset, self._dealt_as, self.fold)
        if isinstance(self.strategy, Control):
            return digest(dealt, self.strategy.letter)
        return digest(dealt, astuple(self.budget)) if self.budget else dealt

    @property
    def _dealt_as(self) -> Strategy:
        return self.strategy.dealt_as if isinstance(self.strategy, Control) else self.strategy


def stratified_order(dataset: Dataset, images: np.ndarray, seed: int) -> np.ndarray:
    """Shuffle `images` so that they start with one of each class, and any first few have the classes' shares."""
    images = images[np.argsort(draws(dataset.keys[images], seed)[:, 0], kind="stable")]
    labels = dataset.labels[images]
    sizes, rank = np.bincount(labels), np.empty(len(images))
    rank[np.argsort(labels, kind="stable")] = np.arange(len(images)) - np.repeat(sizes.cumsum() - sizes, sizes)
    return images[np.argsort(np.where(rank > 0, (rank + 0.5) / sizes[labels], 0), kind="stable")]


def within_budget(dataset: Dataset, images: np.ndarray, budget: Budget) -> Samples:
    """Guarantees: a smaller budget's images are among a larger one's, and all have as many samples, to within one."""
    if not len(dataset.classes) <= budget.images <= len(images):
        raise InputError(
            f"matrix.budgets: {budget.images:,} must lie between the {len(dataset.classes)} classes and the "
            f"{len(images):,} images of a fold's training part."
        )
    turn, place = np.divmod(np.arange(budget.samples), budget.images)
    return Samples(stratified_order(dataset, images, budget.seed)[place], turn % budget.views)
