"""Paired comparisons of strategies, and the choice among them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from scipy.special import stdtr, stdtrit

from ...data.strategies import VIEWS
from .cases import Cases
from .intervals import larger_variance, mean_from_sums, sums_and_sizes
from .metrics import ratio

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
        if cases.view.max(initial=0) >= VIEWS:  # F with a large set, of which only the originals are compared
            cases = cases.test_set("original")
        where = (cases.repeat - 1, cases.image, cases.view)
        marks.right[where], marks.fold[where] = cases.right, cases.fold
        return marks

    def share_right(self) -> np.ndarray:
        """Of the repeats that tested each original."""
        return ratio(self.right[..., 0].sum(axis=0), (self.fold[..., 0] > 0).sum(axis=0))


@dataclass(frozen=True)
class Question:
    """A strategy's accuracy minus a reference's, on the samples that both tested, over the models that both have."""

    strategy: str
    reference: str
    question: str
    marks: Mapping[str, Marks]  # by model
    reference_marks: Mapping[str, Marks]
    own_folds: bool = False  # the two were split apart: the reference's folds are used, and its own add variance
    all_views: bool = False  # else only the originals count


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


def compare(asked: Question, units: np.ndarray) -> Difference | None:
    views = slice(None) if asked.all_views else slice(1)
    pairs = [
        (own, asked.reference_marks[model]) for model, own in asked.marks.items() if model in asked.reference_marks
    ]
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
    if asked.own_folds:
        total += variance(own, np.empty((0, 2)), own_fold)
    folds = np.bincount(np.flatnonzero(np.bincount(repeat * 128 + fold)) // 128).max()
    return t_test(float(gain.mean()), total, int(folds))


def holm(p_values: np.ndarray) -> np.ndarray:
    """Adjusted p-values. One that is missing still counts among the tests."""
    order = np.argsort(p_values)
    adjusted = np.empty(len(p_values))
    adjusted[order] = np.minimum(1, np.maximum.accumulate(p_values[order] * np.arange(len(p_values), 0, -1)))
    return adjusted


def answered(questions: Sequence[Question], units: np.ndarray) -> pd.DataFrame:
    """Those that can be answered yet, Holm-adjusted among themselves."""
    rows = [
        (asked.strategy, asked.reference, asked.question, "augmented" if asked.all_views else "original", *found)
        for asked in questions
        if (found := compare(asked, units))
    ]
    table = pd.DataFrame(rows, columns=COLUMNS)
    return _judged(table, holm(table["p"].to_numpy(float)))


def _judged(table: pd.DataFrame, adjusted: np.ndarray) -> pd.DataFrame:
    verdict = np.where(adjusted < ALPHA, np.where(table["difference"] > 0, "higher", "lower"), "inconclusive")
    return table.assign(p_holm=adjusted, verdict=verdict)


def by_model(marks: Mapping[tuple[str, str], Marks], strategy: str) -> dict[str, Marks]:
    return {model: found for (letter, model), found in marks.items() if letter == strategy}


def default_strategy(strategies: set[str]) -> str | None:
    return next((letter for letter in DEFAULT_ORDER if letter in strategies), None)


def all_comparisons(
    marks: Mapping[tuple[str, str], Marks], units: np.ndarray, has_paper_views: bool = True
) -> pd.DataFrame:
    """The planned comparisons that the study allows, then any others that choosing a strategy needs.

    The planned ones are Holm-adjusted among themselves, and the others among all. F shares all its test
    samples with the others only if it `has_paper_views`; else it shares the originals.
    """
    strategies = {strategy for strategy, _ in marks}
    # F is held against the strategy that differs from it least.
    for_f = next((letter for letter in "DCE" if letter in strategies), "D")
    asked = [(letter, for_f if letter == "F" else reference, question) for letter, reference, question in PLANNED]
    planned, default = {frozenset(pair[:2]) for pair in asked}, default_strategy(strategies)
    challengers = [s for s in sorted(strategies - {"F", default}) if frozenset((s, default)) not in planned]
    asked += [(letter, default, f"replacing {default}") for letter in challengers if default]
    questions = [
        Question(
            s, reference, why, by_model(marks, s), by_model(marks, reference), s == "F", s == "F" and has_paper_views
        )
        for s, reference, why in asked
    ]
    table = answered(questions, units)
    is_planned = np.array([{*pair} in planned for pair in table[["strategy", "reference"]].to_numpy()], bool)
    adjusted = table["p_holm"].to_numpy(float, copy=True)
    adjusted[is_planned] = holm(table["p"].to_numpy(float)[is_planned])
    return _judged(table, adjusted).assign(planned=is_planned)


def choose_strategy(comparisons: pd.DataFrame, strategies: set[str], tests_are_clean: bool) -> str | None:
    """The default, unless another strategy has an adjusted win over it on clean test sets. Never F."""
    default, wins = default_strategy(strategies), {}
    for row in comparisons.to_dict("records") if tests_are_clean else []:
        if row["reference"] == default and row["verdict"] == "higher" and row["strategy"] != "F":
            wins[row["strategy"]] = row["difference"]
        elif row["strategy"] == default and row["verdict"] == "lower":
            wins[row["reference"]] = -row["difference"]
    return max(wins, key=wins.__getitem__) if wins else default
