"""Paired comparisons of strategies, and the choice among them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from scipy.special import stdtr, stdtrit

from ...data.controls import EVERY_STRATEGY
from ...data.strategies import (
    BEFORE_ANY_SPLIT,
    BEFORE_VALIDATION_SPLIT,
    TRAIN_AND_VALIDATION,
    TRAIN_ONLY,
    UNAUGMENTED,
    VALIDATION_ONLY,
    VIEWS,
)
from .cases import Cases, number_trials
from .intervals import larger_variance, mean_from_sums, sums_and_sizes
from .metrics import ratio

ALPHA = 0.05
# Fixed, so that no comparison is chosen after seeing the data: (strategy, reference, what it asks).
PLANNED = (
    (TRAIN_ONLY, UNAUGMENTED, "augmenting training"),
    (VALIDATION_ONLY, UNAUGMENTED, "augmenting validation, with plain training"),
    (TRAIN_AND_VALIDATION, TRAIN_ONLY, "augmenting validation, with augmented training"),
    (BEFORE_VALIDATION_SPLIT, TRAIN_AND_VALIDATION, "augmenting before the validation split"),
)
# The leaky strategy is held against the first of these that the study has, which differs from it least.
_NEAREST_TO_LEAKY = (TRAIN_AND_VALIDATION, TRAIN_ONLY, BEFORE_VALIDATION_SPLIT)
# The first of these that the study has is recommended unless another beats it.
_DEFAULTS = (TRAIN_ONLY, TRAIN_AND_VALIDATION, UNAUGMENTED, VALIDATION_ONLY, BEFORE_VALIDATION_SPLIT)
COLUMNS = ["strategy", "reference", "question", "test_set", "difference", "low", "high", "p", "folds"]


@dataclass(frozen=True)
class Marks:
    """Which samples a (strategy, model) got right: all that a comparison needs, in a few bytes a sample."""

    right: np.ndarray  # (repeats, images, views)
    fold: np.ndarray  # the same shape; 0 where no finished trial tested the sample

    @classmethod
    def of(cls, cases: Cases, repeats: int, images: int) -> Self:
        shape = (repeats, images, VIEWS)
        marks = cls(right=np.zeros(shape, np.int8), fold=np.zeros(shape, np.min_scalar_type(cases.fold.max(initial=0))))
        if cases.view.max(initial=0) >= VIEWS:  # F with a large set, of which only the originals are compared
            cases = cases.test_set("original")
        where = (cases.repeat - 1, cases.image, cases.view)
        marks.right[where], marks.fold[where] = cases.right, cases.fold
        return marks

    def share_right(self) -> np.ndarray:
        """Return, for each original, the share of the repeats that got it right."""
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

    @property
    def models(self) -> list[str]:
        return [model for model in self.marks if model in self.reference_marks]

    @property
    def views(self) -> slice:
        return slice(None) if self.all_views else slice(1)

    @property
    def can_be_answered(self) -> bool:
        folds = ((self.marks[model].fold, self.reference_marks[model].fold) for model in self.models)
        return any(np.logical_and(own[..., self.views], other[..., self.views]).any() for own, other in folds)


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


class _Paired(NamedTuple):
    """The samples that both sides of a question tested."""

    repeat: np.ndarray
    unit: np.ndarray
    fold: np.ndarray  # the reference's
    own_fold: np.ndarray
    own_right: np.ndarray
    reference_right: np.ndarray


def compare(asked: Question, units: np.ndarray) -> Difference | None:
    if not asked.can_be_answered:
        return None
    pairs = [_paired(asked.marks[model], asked.reference_marks[model], asked.views, units) for model in asked.models]
    paired = _Paired(*(np.concatenate(column) for column in zip(*pairs, strict=True)))

    def variance(values: np.ndarray, by_unit: np.ndarray, folds: np.ndarray) -> float:
        trial, repeats = number_trials(paired.repeat, folds)
        return larger_variance(mean_from_sums, by_unit, sums_and_sizes(values, trial), repeats)

    gain = paired.own_right - paired.reference_right
    total = variance(gain, sums_and_sizes(gain, paired.unit), paired.fold)
    if asked.own_folds:
        total += variance(paired.own_right, np.empty((0, 2)), paired.own_fold)
    _, repeats = number_trials(paired.repeat, paired.fold)
    return t_test(float(gain.mean()), total, folds=int(np.bincount(repeats).max()))


def _paired(own: Marks, reference: Marks, views: slice, units: np.ndarray) -> _Paired:
    both = np.nonzero((own.fold[..., views] > 0) & (reference.fold[..., views] > 0))
    repeat, image, _ = both
    return _Paired(repeat, units[image], reference.fold[both], own.fold[both], own.right[both], reference.right[both])


def holm(p_values: np.ndarray) -> np.ndarray:
    """Adjust the p-values by Holm's method. One that is missing still counts among the tests."""
    order = np.argsort(p_values)
    adjusted = np.empty(len(p_values))
    adjusted[order] = np.minimum(1, np.maximum.accumulate(p_values[order] * np.arange(len(p_values), 0, -1)))
    return adjusted


def answered(questions: Sequence[Question], units: np.ndarray) -> pd.DataFrame:
    """Answer the questions that can be answered yet, Holm-adjusted among themselves."""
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
    return next((strategy.letter for strategy in _DEFAULTS if strategy.letter in strategies), None)


def all_comparisons(
    marks: Mapping[tuple[str, str], Marks], units: np.ndarray, has_paper_views: bool = True
) -> pd.DataFrame:
    """Return the planned comparisons that the study allows, then any others that choosing a strategy needs.

    The planned ones are Holm-adjusted among themselves, and the others among all. F shares all its test
    samples with the others only if it `has_paper_views`; else it shares the originals.
    """
    strategies = {strategy for strategy, _ in marks}
    nearest = next((each for each in _NEAREST_TO_LEAKY if each.letter in strategies), _NEAREST_TO_LEAKY[0])
    optimism = (BEFORE_ANY_SPLIT, nearest, "the optimism of augmenting before any split")
    asked = [(strategy.letter, reference.letter, why) for strategy, reference, why in (*PLANNED, optimism)]
    planned = {frozenset((letter, reference)) for letter, reference, _ in asked}
    if default := default_strategy(strategies):
        rivals = [letter for letter in sorted(strategies - {default}) if EVERY_STRATEGY[letter].has_clean_test]
        asked += [(letter, default, f"replacing {default}") for letter in rivals if {letter, default} not in planned]

    def question(letter: str, reference: str, why: str) -> Question:
        is_split_apart = not EVERY_STRATEGY[letter].has_clean_test
        return Question(
            letter,
            reference,
            why,
            marks=by_model(marks, letter),
            reference_marks=by_model(marks, reference),
            own_folds=is_split_apart,
            all_views=is_split_apart and has_paper_views,
        )

    questions = [question(letter, reference, why) for letter, reference, why in asked]
    table = answered(questions, units)
    is_planned = np.array([{*pair} in planned for pair in table[["strategy", "reference"]].to_numpy()], bool)
    adjusted = table["p_holm"].to_numpy(float, copy=True)
    adjusted[is_planned] = holm(table["p"].to_numpy(float)[is_planned])
    return _judged(table, adjusted).assign(planned=is_planned)


def choose_strategy(comparisons: pd.DataFrame, strategies: set[str], tests_are_clean: bool) -> str | None:
    """Return the default, unless a strategy with a clean test set has an adjusted win over it."""
    default, wins = default_strategy(strategies), {}
    for row in comparisons.to_dict("records") if tests_are_clean else []:
        if (
            row["reference"] == default
            and row["verdict"] == "higher"
            and EVERY_STRATEGY[row["strategy"]].has_clean_test
        ):
            wins[row["strategy"]] = row["difference"]
        elif row["strategy"] == default and row["verdict"] == "lower":
            wins[row["reference"]] = -row["difference"]
    return max(wins, key=wins.__getitem__) if wins else default
