"""What an analysis is given: a study's design, and its finished trials as tables."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from ..data.augmentations import Augmentation
from ..data.controls import CONTROLS, EVERY_STRATEGY
from ..data.dataset_summary import EXTERNAL_SET, UNNAMED_SET, DatasetSummary
from ..data.strategies import PAPER_AUGMENTATION, WHOLE_BUDGET
from ..training.recipe import ModelSpec, Recipe
from .stats.cases import Cases
from .stats.metrics import Metric, Scoring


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
    scoring: Scoring
    is_split_by_site: bool = False
    breakdowns: tuple[str, ...] = ()  # the columns that the user asked for

    def chance(self, majority_share: float) -> float:
        return self.scoring.chance(majority_share, len(self.classes))

    @property
    def headline_metrics(self) -> list[str]:
        """Return the four metrics that are shown side by side, the primary one first."""
        return list(dict.fromkeys([self.scoring.metric, self.validation_metric, "sensitivity", "specificity", "auc"]))

    @property
    def validation_metric(self) -> Metric:
        """Return the metric nearest to the primary one that every epoch has."""
        return "accuracy" if self.scoring.metric == "accuracy" else "balanced_accuracy"


@dataclass(frozen=True, kw_only=True)
class Evidence:
    name: str
    design: Design
    images: pd.DataFrame  # path, label, unit, any site, and the manifest's columns
    planned: pd.DataFrame  # a row for each trial, finished or not: its axes
    runs: pd.DataFrame  # results.csv, and val_balanced_accuracy
    trials: pd.DataFrame  # a row for each finished trial: its axes, leak counts, thresholds and library versions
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
        """Number what counts as independent evidence for each image."""
        return self.sites if self.design.is_split_by_site else pd.factorize(self.images["unit"])[0]

    @property
    def sites(self) -> np.ndarray:
        return pd.factorize(self.images["site"])[0]

    def cases(self, arm: Arm) -> Cases:
        return Cases.from_table(self.predictions(arm), self.images, self.design.classes)

    def clustered(self, cases: Cases, strategy: str) -> Cases:
        """Take sites for the units where the score is about unseen sites."""
        is_by_site = self.design.is_split_by_site or (strategy in CONTROLS and CONTROLS[strategy].splits_by_site)
        return replace(cases, unit=self.sites[cases.image]) if is_by_site else cases

    @property
    def external_sets(self) -> dict[str, pd.DataFrame]:
        """Return each external set's images, by its name."""
        if (images := self.external_images) is None:
            return {}
        if EXTERNAL_SET not in images:
            return {UNNAMED_SET: images}
        return {str(name): own.reset_index(drop=True) for name, own in images.groupby(EXTERNAL_SET, sort=False)}

    def external_cases(self, arm: Arm) -> Iterator[tuple[str, pd.DataFrame, Cases]]:
        """Yield the name, images and cases of each external set that the arm has been scored on."""
        if self.external_images is None or (scored := self.external_predictions(arm)).empty:
            return
        for name, images in self.external_sets.items():
            own = scored[scored["path"].isin(images["path"])].astype({"path": "category"})
            own = own.assign(path=own["path"].cat.remove_unused_categories())
            yield name, images, Cases.from_table(own, images, self.design.classes)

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
