"""Comparing augmentation sets, on the original test images that they all share."""

from collections.abc import Mapping

import pandas as pd

from ..text.wording import difference_in_words, listed
from .comparisons import Question, answered
from .findings import Findings

NONE = "no augmentation"
_STRATEGY_ORDER = "CDEA"  # sets are compared under the first of these that the study has


def strategy_for_sets(by_set: Mapping[str, Findings]) -> str | None:
    planned = set(next(iter(by_set.values())).evidence.planned["strategy"])
    return next((letter for letter in _STRATEGY_ORDER if letter in planned), None)


def set_comparisons(by_set: Mapping[str, Findings]) -> pd.DataFrame:
    """Each set against no augmentation, and against the first set."""
    (first_name, first), *others = by_set.items()
    if not others or not (letter := strategy_for_sets(by_set)):
        return pd.DataFrame()
    asked = [
        Question(name, NONE, "augmenting", found.marks_of(letter), found.marks_of("B"))
        for name, found in by_set.items()
    ]
    asked += [
        Question(name, first_name, "the set", found.marks_of(letter), first.marks_of(letter)) for name, found in others
    ]
    # A test set that leaks rewards the set that remembers best.
    return answered(asked, first.evidence.units).assign(is_clean=first.tests_are_clean)


def choose_set(comparisons: pd.DataFrame, names: list[str]) -> str:
    """The first, unless another has an adjusted win over it on clean test sets."""
    rows = [row for row in comparisons.to_dict("records") if row["reference"] == names[0] and row["is_clean"]]
    wins = {row["strategy"]: row["difference"] for row in rows if row["verdict"] == "higher"}
    return max(wins, key=wins.__getitem__) if wins else names[0]


def set_sentences(comparisons: pd.DataFrame, names: list[str]) -> list[str]:
    if not (rows := comparisons.to_dict("records")):
        return []
    chosen, rivals = choose_set(comparisons, names), [row for row in rows if row["reference"] == names[0]]
    said = []
    if best := max(rivals, key=lambda row: (row["strategy"] == chosen, row["difference"]), default=None):
        gap = difference_in_words(best)
        said.append(
            f"The augmentation set {chosen} beat {names[0]} by {gap}, so the other answers are about {chosen}."
            if chosen != names[0]
            else f"No augmentation set was shown to beat {names[0]} on a clean test set; "
            f"the best of the others, {best['strategy']}, differed by {gap}."
        )
    if harmful := [row["strategy"] for row in rows if row["reference"] == NONE and row["verdict"] == "lower"]:
        said.append(f"{listed(harmful)} did worse than no augmentation.")
    return said
