"""What an analysis is given: a study's finished trials, as tables."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from ..data.strategies import PAPER_AUGMENTATION, WHOLE_BUDGET

# For (strategy, model, augmentation, budget): path, view, repeat, fold and logit_CLASS.
Predictions = Callable[[str, str, str, str], pd.DataFrame]


@dataclass(frozen=True)
class Evidence:
    name: str
    settings: dict[str, dict[str, Any]]  # study.toml's [data], [matrix], [training] and [augmentations]
    models: dict[str, dict[str, Any]]  # in the matrix's order: image_size and pretrained
    classes: list[str]
    positive: str | None
    has_groups: bool
    has_given_folds: bool
    family_source: str  # "search", "supplied" or "off"
    copies: int  # images that have a relative among the others
    images: pd.DataFrame  # path, label, unit
    planned: pd.DataFrame  # a row for each trial, finished or not: its axes
    runs: pd.DataFrame  # results.csv
    trials: pd.DataFrame  # a row for each finished trial: its axes, leak counts and library versions
    epochs: pd.DataFrame  # a row for each of their epochs
    predictions: Predictions  # a function, so that one table is in memory at a time
    external_images: pd.DataFrame | None = None
    external_predictions: Predictions = lambda *_: pd.DataFrame()
    pictures: Callable[[np.ndarray], np.ndarray | None] = lambda images: None  # their pixels, if they can be had
    was_screened: bool = False
    # Of a `part`:
    augmentation: str = PAPER_AUGMENTATION
    budget: str = WHOLE_BUDGET
    whole: Self | None = None

    def part(self, augmentation: str, budget: str, strategies: Collection[str]) -> Self:
        """Those strategies' trials with one set and budget. B belongs to every set."""

        def narrowed(rows: pd.DataFrame) -> pd.DataFrame:
            has_set = (rows["augmentation"] == augmentation) | (rows["strategy"] == "B")
            return rows[has_set & (rows["budget"] == budget) & rows["strategy"].isin(list(strategies))]

        tables = {name: narrowed(getattr(self, name)) for name in ("planned", "runs", "trials", "epochs")}
        return replace(self, **tables, augmentation=augmentation, budget=budget, whole=self)

    def key(self, strategy: str, model: str) -> tuple[str, str, str, str]:
        """For `predictions`."""
        return strategy, model, PAPER_AUGMENTATION if strategy == "B" else self.augmentation, self.budget

    @property
    def set_names(self) -> list[str]:
        return self.settings["matrix"].get("augmentations", [PAPER_AUGMENTATION])

    @property
    def has_paper_views(self) -> bool:
        return self.augmentation == PAPER_AUGMENTATION

    @property
    def units(self) -> np.ndarray:
        return pd.factorize(self.images["unit"])[0]

    @property
    def progress(self) -> tuple[int, int]:
        """The whole study's finished and planned trials."""
        return len((self.whole or self).trials), len((self.whole or self).planned)

    @property
    def is_complete(self) -> bool:
        return self.progress[0] == self.progress[1]

    @property
    def positive_index(self) -> int | None:
        return None if self.positive is None else self.classes.index(self.positive)
