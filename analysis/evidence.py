"""What an analysis is given: a study's finished trials, as tables."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import pandas as pd


@dataclass(frozen=True)
class Evidence:
    name: str
    settings: dict[str, dict[str, Any]]  # study.toml's [data], [matrix] and [training]
    models: dict[str, dict[str, Any]]  # in the matrix's order: image_size and pretrained
    classes: list[str]
    positive: str | None
    has_groups: bool
    has_given_folds: bool
    family_source: str  # "search", "supplied" or "off"
    copies: int  # images that have a relative among the others
    images: pd.DataFrame  # path, label, unit
    planned: pd.DataFrame  # a row for each trial, finished or not: strategy, model, repeat, fold
    runs: pd.DataFrame  # results.csv
    trials: pd.DataFrame  # a row for each finished trial: its axes, leak counts and library versions
    epochs: pd.DataFrame  # a row for each of their epochs
    # For a (strategy, model): path, view, repeat, fold and logit_CLASS. A function, so that one is in memory at a time.
    predictions: Callable[[str, str], pd.DataFrame]
    external_images: pd.DataFrame | None = None
    external_predictions: Callable[[str, str], pd.DataFrame] = lambda strategy, model: pd.DataFrame()

    @property
    def is_complete(self) -> bool:
        return len(self.trials) == len(self.planned)

    @property
    def positive_index(self) -> int | None:
        return None if self.positive is None else self.classes.index(self.positive)
