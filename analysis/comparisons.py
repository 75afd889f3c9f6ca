"""Paired comparisons of strategies, and the choice among them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from scipy.special import stdtr, stdtrit

from ..data.strategies import VIEWS
from .cases import Cases
from .intervals import larger_variance, mean_from_sums, sums_and_sizes

ALPHA = 0.05
# Fixed, so that no comparison is chosen after seeing the data: (strategy, reference, what it asks).
PLANNED = (
    ("C", "B", "augmenting training"),
    ("A", "B", "augmenting validation, with plain training"),
    ("D", "C", "augmenting validation, with augmented training"),
    ("E", "D", "augmenting before the validation split"),
    ("F", "D", "the optimism of augmenting before any split"),
)
DEFAULT_ORDER = "CDBAE"  # the first of these that the study has is kept unless another beats it
COLUMNS = ["strategy", "reference", "question", "test_set", "difference", "low", "high", "p", "folds"]


@dataclass(frozen=True)
class Marks:
    """Which samples a (strategy, model) got right: all that a comparison needs, in 2 bytes a sample."""

    right: np.ndarray  # (repeats, images, views)
    fold: np.ndarray  # the same shape; 0 where no finished trial tested the sample

    @classmethod
    def of(cls, cases: Cases, repeats: int, images: int) -> Self:
        marks = cls(np.zeros((repeats, images, VIEWS), np.int8), np.zeros((repeats, images, VIEWS), np.int8))
        where = (cases.repeat - 1, cases.image, cases.view)
        marks.right[where], marks.fold[where] = cases.right, cases.fold
        return marks


class Difference(NamedTuple):
    difference: float
    low: float
    high: float
    p: float
    folds: int


def t_test(difference: float, variance: float, folds: int) -> Difference:
    if folds < 2:
        return Difference(difference, np.nan, np.nan, np.nan, folds)
    error, margin = variance**0.5, float(stdtrit(folds - 1, 0.975))
    p = 2 * float(stdtr(folds - 1, -abs(difference) / error)) if error > 1e-12 else float(abs(difference) < 1e-12)
    return Difference(difference, difference - margin * error, difference + margin * error, p, folds)


def compare(pairs: Sequence[tuple[Marks, Marks]], units: np.ndarray, *, own_folds: bool) -> Difference | None:
    """Accuracy minus the reference's, on the samples that both tested, over a (strategy, reference) pair per model.

    With `own_folds` (F) all views count, the reference's folds are used, and the variance of the strategy's
    own folds is added. Otherwise only the originals count.
    """
    views = slice(None) if own_folds else slice(1)
    columns: list[list[np.ndarray]] = []
    for marks, reference in pairs:
        own_fold, fold, own, other = (a[..., views] for a in (marks.fold, reference.fold, marks.right, reference.right))
        where = np.nonzero((own_fold > 0) & (fold > 0))
        columns.append([where[0], units[where[1]], fold[where], own_fold[where], own[where], other[where]])
    if not sum(len(column[0]) for column in columns):
        return None
    repeat, unit, fold, own_fold, own, other = map(np.concatenate, zip(*columns, strict=True))

    def variance(values: np.ndarray, by_unit: np.ndarray, folds: np.ndarray) -> float:
        trial = repeat * 128 + folds
        return larger_variance(
            mean_from_sums, by_unit, sums_and_sizes(values, trial), np.flatnonzero(np.bincount(trial)) // 128
        )

    gain = own - other
    total = variance(gain, sums_and_sizes(gain, unit), fold)
    if own_folds:
        total += variance(own, np.empty((0, 2)), own_fold)
    folds = np.bincount(np.flatnonzero(np.bincount(repeat * 128 + fold)) // 128).max()
    return t_test(float(gain.mean()), total, int(folds))


def holm(p_values: np.ndarray) -> np.ndarray:
    """Adjusted p-values. One that is missing still counts among the tests."""
    order = np.argsort(p_values)
    adjusted = np.empty(len(p_values))
    adjusted[order] = np.minimum(1, np.maximum.accumulate(p_values[order] * np.arange(len(p_values), 0, -1)))
    return adjusted


def default_strategy(strategies: set[str]) -> str | None:
    return next((letter for letter in DEFAULT_ORDER if letter in strategies), None)


def all_comparisons(marks: Mapping[tuple[str, str], Marks], units: np.ndarray) -> pd.DataFrame:
    """The planned comparisons that the study allows, then any others that choosing a strategy needs.

    The planned ones are Holm-adjusted among themselves, and the others among all.
    """
    strategies = {strategy for strategy, _ in marks}
    # F is held against the strategy that differs from it least.
    for_f = next((letter for letter in "DCE" if letter in strategies), "D")
    asked = [(letter, for_f if letter == "F" else reference, question) for letter, reference, question in PLANNED]
    planned, default = {frozenset(pair[:2]) for pair in asked}, default_strategy(strategies)
    challengers = [s for s in sorted(strategies - {"F", default}) if frozenset((s, default)) not in planned]
    asked += [(letter, default, f"replacing {default}") for letter in challengers if default]
    rows = []
    for letter, reference, question in asked:
        pairs = [(own, marks[reference, m]) for (s, m), own in marks.items() if s == letter and (reference, m) in marks]
        if found := compare(pairs, units, own_folds=letter == "F"):
            rows.append((letter, reference, question, "augmented" if letter == "F" else "original", *found))
    table = pd.DataFrame(rows, columns=COLUMNS)
    p = table["p"].to_numpy(float)
    is_planned = np.array([frozenset(row[:2]) in planned for row in rows], bool)
    adjusted = holm(p)
    adjusted[is_planned] = holm(p[is_planned])
    verdict = np.where(adjusted < ALPHA, np.where(table["difference"] > 0, "higher", "lower"), "inconclusive")
    return table.assign(p_holm=adjusted, verdict=verdict, planned=is_planned)


def choose_strategy(comparisons: pd.DataFrame, strategies: set[str], tests_are_clean: bool) -> str | None:
    """The default, unless another strategy has an adjusted win over it on clean test sets. Never F."""
    default, wins = default_strategy(strategies), {}
    for row in comparisons.to_dict("records") if tests_are_clean else []:
        if row["reference"] == default and row["verdict"] == "higher" and row["strategy"] != "F":
            wins[row["strategy"]] = row["difference"]
        elif row["strategy"] == default and row["verdict"] == "lower":
            wins[row["reference"]] = -row["difference"]
    return max(wins, key=wins.__getitem__) if wins else default
