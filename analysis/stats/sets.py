"""Comparing augmentation sets, on the original test images that they all share."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from ...data.strategies import STRATEGIES, UNAUGMENTED
from .comparisons import AllMarks, by_model
from .findings import Findings
from .paired import Question
from .verdicts import answered

NO_SET = "no augmentation"


def strategy_for_sets(by_set: Mapping[str, Findings]) -> str | None:
    """Return the first strategy with a clean test set that trains on the set's views, or else validates on them."""
    planned = set(next(iter(by_set.values())).evidence.planned["strategy"])
    candidates = [
        each for each in STRATEGIES.values() if each.letter in planned and each.is_augmented and each.has_clean_test
    ]
    candidates.sort(key=lambda strategy: not strategy.augments_training)
    return candidates[0].letter if candidates else None


def set_comparisons(by_set: Mapping[str, Findings], marks: Mapping[str, AllMarks], units: np.ndarray) -> pd.DataFrame:
    """Compare each set with no augmentation, and with the first set. `marks` are by set."""
    if len(by_set) < 2 or not (letter := strategy_for_sets(by_set)):
        return pd.DataFrame()
    asked = [
        Question(name, NO_SET, "augmenting", by_model(own, letter), by_model(own, UNAUGMENTED.letter))
        for name, own in marks.items()
    ]
    # A test set that leaks rewards the set that remembers best.
    is_clean = next(iter(by_set.values())).tests_are_clean
    return answered([*asked, *against_first_set(marks, letter)], units).assign(is_clean=is_clean)


def against_first_set(marks: Mapping[str, AllMarks], letter: str) -> list[Question]:
    (first_name, first), *others = marks.items()
    return [
        Question(name, first_name, "the set", by_model(own, letter), by_model(first, letter)) for name, own in others
    ]


def choose_set(comparisons: pd.DataFrame, names: list[str]) -> str:
    """Return the first set, unless another has an adjusted win over it on clean test sets."""
    rows = [row for row in comparisons.to_dict("records") if row["reference"] == names[0] and row["is_clean"]]
    wins = {row["strategy"]: row["difference"] for row in rows if row["verdict"] == "higher"}
    return max(wins, key=wins.__getitem__) if wins else names[0]
