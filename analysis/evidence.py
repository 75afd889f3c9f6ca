"""What an analysis is given: a study's design, and its finished trials as tables."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from ..data.augmentations import Augmentation
from ..data.controls import EVERY_STRATEGY
from ..data.dataset_summary import DatasetSummary
from ..data.strategies import PAPER_AUGMENTATION, WHOLE_BUDGET
from ..training.recipe import ModelSpec, Recipe


class Arm(NamedTuple):
    """The trials that differ only in their fold and repeat."""

    strategy: str
    model: str
    augmentation: str
    budget: str


@dataclass(frozen=True, kw_only=True)
class Design:
    classes: list[str]
    positive: str | None
    dataset: DatasetSummary
    models: dict[str, ModelSpec]  # in the matrix's order
    recipe: Recipe
    sets: dict[str, Augmentation | None]  # in the matrix's order; None is the paper's
    strategies: tuple[str, ...]
    repeats: int
    seed: int
    is_split_by_unit: bool
    budget_samples: int  # that each budget is filled up to
    one_per_family: bool

    @property
    def positive_index(self) -> int | None:
        return None if self.positive is None else self.classes.index(self.positive)


@dataclass(frozen=True, kw_only=True)
class Evidence:
    name: str
    design: Design
    images: pd.DataFrame  # path, label, unit
    planned: pd.DataFrame  # a row for each trial, finished or not: its axes
    runs: pd.DataFrame  # results.csv
    trials: pd.DataFrame  # a row for each finished trial: its axes, leak counts and library versions
    epochs: pd.DataFrame  # a row for each of their epochs
    # These give path, view, repeat, fold and logit_CLASS. They are functions, so that one table is in memory at a time.
    predictions: Callable[[Arm], pd.DataFrame]
    external_predictions: Callable[[Arm], pd.DataFrame] = lambda arm: pd.DataFrame()
    external_images: pd.DataFrame | None = None
    pictures: Callable[[np.ndarray], np.ndarray | None] = lambda images: None  # their pixels, if they can be had
    was_screened: bool = False
    # Of a `part`:
    augmentation: str = PAPER_AUGMENTATION
    budget: str = WHOLE_BUDGET
    whole: Self | None = None

    def part(self, augmentation: str, budget: str, strategies: Collection[str]) -> Self:
        """Narrow it to those strategies' trials with one set and budget. Unaugmented trials belong to every set."""

        def narrowed(rows: pd.DataFrame) -> pd.DataFrame:
            has_set = (rows["augmentation"] == augmentation) | ~is_augmented(rows)
            return rows[has_set & (rows["budget"] == budget) & rows["strategy"].isin(list(strategies))]

        tables = {name: narrowed(getattr(self, name)) for name in ("planned", "runs", "trials", "epochs")}
        return replace(self, **tables, augmentation=augmentation, budget=budget, whole=self)

    def arm(self, strategy: str, model: str) -> Arm:
        augmentation = self.augmentation if EVERY_STRATEGY[strategy].is_augmented else PAPER_AUGMENTATION
        return Arm(strategy, model, augmentation, self.budget)

    @property
    def has_paper_views(self) -> bool:
        return self.augmentation == PAPER_AUGMENTATION

    @property
    def units(self) -> np.ndarray:
        return pd.factorize(self.images["unit"])[0]

    @property
    def finished_count(self) -> int:
        return len((self.whole or self).trials)

    @property
    def planned_count(self) -> int:
        return len((self.whole or self).planned)

    @property
    def is_complete(self) -> bool:
        return self.finished_count == self.planned_count


def is_augmented(rows: pd.DataFrame) -> pd.Series:
    """Tell for each row whether the augmentation set makes a difference to its `strategy`."""
    return rows["strategy"].isin([letter for letter, strategy in EVERY_STRATEGY.items() if strategy.is_augmented])


def has_clean_test(rows: pd.DataFrame) -> pd.Series:
    """Tell for each row whether its `strategy` sets the test part aside before augmenting."""
    return rows["strategy"].isin([letter for letter, strategy in EVERY_STRATEGY.items() if strategy.has_clean_test])
