"""Comparing augmentation sets, on the original test images that they all share."""

from collections.abc import Mapping

import pandas as pd

from ...data.strategies import STRATEGIES, UNAUGMENTED
from .comparisons import Question, answered
from .findings import Findings

NO_SET = "no augmentation"


def strategy_for_sets(by_set: Mapping[str, Findings]) -> str | None:
    """Return the first strategy with a clean test set that trains on the set's views, or else validates on them."""
    planned = set(next(iter(by_set.values())).evidence.planned["strategy"])
    candidates = [
        each for each in STRATEGIES.values() if each.letter in planned and each.is_augmented and each.has_clean_test
    ]
    candidates.sort(key=lambda strategy: not strategy.augments_training)
    return candidates[0].letter if candidates else None


def set_comparisons(by_set: Mapping[str, Findings]) -> pd.DataFrame:
    """Compare each set with no augmentation, and with the first set."""
    (first_name, first), *others = by_set.items()
    if not others or not (letter := strategy_for_sets(by_set)):
        return pd.DataFrame()
    asked = [
        Question(name, NO_SET, "augmenting", found.marks_of(letter), found.marks_of(UNAUGMENTED.letter))
        for name, found in by_set.items()
    ]
    asked += [
        Question(name, first_name, "the set", found.marks_of(letter), first.marks_of(letter)) for name, found in others
    ]
    # A test set that leaks rewards the set that remembers best.
    return answered(asked, first.evidence.units).assign(is_clean=first.tests_are_clean)


def choose_set(comparisons: pd.DataFrame, names: list[str]) -> str:
    """Return the first set, unless another has an adjusted win over it on clean test sets."""
    rows = [row for row in comparisons.to_dict("records") if row["reference"] == names[0] and row["is_clean"]]
    wins = {row["strategy"]: row["difference"] for row in rows if row["verdict"] == "higher"}
    return max(wins, key=wins.__getitem__) if wins else names[0]
