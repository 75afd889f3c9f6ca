"""The comparisons of strategies, and the choice among them."""

from collections.abc import Mapping
from itertools import combinations

import numpy as np
import pandas as pd

from ...data.controls import EVERY_STRATEGY
from ...data.strategies import (
    BEFORE_ANY_SPLIT,
    BEFORE_VALIDATION_SPLIT,
    TRAIN_AND_VALIDATION,
    TRAIN_ONLY,
    UNAUGMENTED,
    VALIDATION_ONLY,
)
from .marks import Marks
from .paired import Gap, Question, measure
from .verdicts import judged

# Fixed, so that no comparison is chosen after seeing the data: (strategy, reference, what it asks, its weight).
# A study is mostly run for the first, and then for the leak, so those get most of the chance of a false alarm.
PLANNED = (
    (TRAIN_ONLY, UNAUGMENTED, "augmenting training", 12),
    (VALIDATION_ONLY, UNAUGMENTED, "augmenting validation, with plain training", 1),
    (TRAIN_AND_VALIDATION, TRAIN_ONLY, "augmenting validation, with augmented training", 1),
    (BEFORE_VALIDATION_SPLIT, TRAIN_AND_VALIDATION, "augmenting before the validation split", 1),
)
_LEAK_WEIGHT = 5
# The leaky strategy is held against the first of these that the study has, which differs from it least.
_NEAREST_TO_LEAKY = (TRAIN_AND_VALIDATION, TRAIN_ONLY, BEFORE_VALIDATION_SPLIT)
# The first of these that the study has is recommended unless another beats it.
_DEFAULTS = (TRAIN_ONLY, TRAIN_AND_VALIDATION, UNAUGMENTED, VALIDATION_ONLY, BEFORE_VALIDATION_SPLIT)
_FEWEST_TRAININGS_TO_POOL = 3

AllMarks = Mapping[tuple[str, str], Marks]  # by (strategy, model)


def by_model(marks: AllMarks, strategy: str) -> dict[str, Marks]:
    return {model: found for (letter, model), found in marks.items() if letter == strategy}


def default_strategy(strategies: set[str]) -> str | None:
    return next((strategy.letter for strategy in _DEFAULTS if strategy.letter in strategies), None)


def all_comparisons(marks: AllMarks, units: np.ndarray, has_paper_views: bool = True) -> pd.DataFrame:
    """Return the planned comparisons that the study allows, then any others that choosing a strategy needs.

    The planned ones are Holm-adjusted among themselves, and the others among all. F shares all its test
    samples with the others only if it `has_paper_views`; else it shares the originals.
    """
    strategies = {strategy for strategy, _ in marks}
    is_external = any(each.rounds_per_repeat > 1 for each in marks.values())

    def question(letter: str, reference: str, why: str = "", weight: float = 1) -> Question:
        is_split_apart = not (EVERY_STRATEGY[letter].has_clean_test or is_external)
        return Question(
            letter,
            reference,
            why,
            marks=by_model(marks, letter),
            reference_marks=by_model(marks, reference),
            own_folds=is_split_apart,
            all_views=is_split_apart and has_paper_views,
            weight=weight,
        )

    nearest = next((each for each in _NEAREST_TO_LEAKY if each.letter in strategies), _NEAREST_TO_LEAKY[0])
    optimism = (BEFORE_ANY_SPLIT, nearest, "augmenting before any split", _LEAK_WEIGHT)
    asked = [
        question(own.letter, reference.letter, why, weight) for own, reference, why, weight in (*PLANNED, optimism)
    ]
    planned = [each for each in asked if each.can_be_answered]
    clean, further = sorted(letter for letter in strategies if EVERY_STRATEGY[letter].has_clean_test), []
    if default := default_strategy(strategies):
        covered = [{each.strategy, each.reference} for each in asked]
        rivals = [letter for letter in clean if letter != default and {letter, default} not in covered]
        further = [question(letter, default, f"replacing {default}") for letter in rivals]
    every = [*planned, *(each for each in further if each.can_be_answered)]
    pairs = [question(*pair) for pair in combinations(clean, 2)]
    gaps = _pooled(every, [each for each in pairs if each.can_be_answered and _trains_apart(each)], units)
    tables = [judged(planned, gaps[: len(planned)]).assign(planned=True)]
    if len(every) > len(planned):
        tables.append(judged(every, gaps)[len(planned) :].assign(planned=False))
    return pd.concat([table for table in tables if len(table)] or tables, ignore_index=True)


def _pooled(questions: list[Question], pairs: list[Question], units: np.ndarray) -> list[Gap]:
    """Measure the gaps, and let those between different trainings borrow the noise of training from all such pairs."""
    gaps = [measure(question, units) for question in questions]
    trainings = {_training_of(letter) for pair in pairs for letter in (pair.strategy, pair.reference)}
    if len(trainings) < _FEWEST_TRAININGS_TO_POOL:
        return gaps
    usual = float(np.mean([measure(pair, units).by_training for pair in pairs]))
    return [gap.pooled_with(usual) if _trains_apart(asked) else gap for asked, gap in zip(questions, gaps, strict=True)]


def _trains_apart(question: Question) -> bool:
    return _training_of(question.strategy) != _training_of(question.reference)


def _training_of(letter: str) -> tuple[bool, str]:
    """Return what twins have in common."""
    return EVERY_STRATEGY[letter].augments_training, EVERY_STRATEGY[letter].leak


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
