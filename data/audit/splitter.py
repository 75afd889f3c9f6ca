"""Lineage as a scikit-learn splitter."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import BaseCrossValidator
from sklearn.utils.multiclass import type_of_target
from sklearn.utils.validation import check_consistent_length

from ..splitting.folds import unit_folds
from .lineage import lineage_units


class LineageKFold(BaseCrossValidator):
    """K folds that keep each of `lineage_units(table, groups)` whole, stratified when `y` is classes.

    `table` has a row for each sample, in the same order. Every row is tested once, and no fold is empty.
    """

    __metadata_request__split = {"groups": True}  # noqa: RUF012 (scikit-learn reads this)

    def __init__(self, table: pd.DataFrame, n_splits: int = 5, *, seed: int = 0) -> None:
        self.table, self.n_splits, self.seed = table, n_splits, seed

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:  # pyright: ignore[reportIncompatibleMethodOverride]
        return self.n_splits

    def _iter_test_masks(self, X: Any = None, y: Any = None, groups: Any = None) -> Iterator[np.ndarray]:  # pyright: ignore[reportIncompatibleMethodOverride]
        check_consistent_length(X, self.table, groups)
        units = lineage_units(self.table, groups)
        if not 2 <= self.n_splits <= units.max() + 1:
            raise ValueError(f"n_splits={self.n_splits} must be from 2 to the number of units, {units.max() + 1}.")
        is_classes = y is not None and type_of_target(y) in ("binary", "multiclass")
        labels = np.unique(np.asarray(y).ravel(), return_inverse=True)[1] if is_classes else np.zeros_like(units)
        folds = unit_folds(units, labels, self.n_splits, np.random.default_rng(self.seed))
        for fold in range(self.n_splits):
            yield folds == fold
