"""The six strategies, as data: which samples are dealt out, and which parts get all views."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

VIEWS = 8
TRAIN, VALIDATION, TEST = range(3)
PARTS = ("train", "validation", "test")

Leak = Literal["none", "validation", "test"]


def furthest_leak(leaks: Iterable[str]) -> str:
    return max(leaks, key=("none", "validation", "test").index)


@dataclass(frozen=True)
class Strategy:
    letter: str
    name: str
    augments_training: bool
    augments_validation: bool
    leak: Leak  # the furthest part that copies of training images reach

    @property
    def test_sets(self) -> tuple[str, ...]:
        # When samples were dealt out, the test part has no images of its own to call original.
        return ("augmented",) if self.leak == "test" else ("original", "augmented")


STRATEGIES = {
    strategy.letter: strategy
    for strategy in (
        Strategy("A", "validation-only", False, True, "none"),
        Strategy("B", "none", False, False, "none"),
        Strategy("C", "train-only", True, False, "none"),
        Strategy("D", "train-and-validation", True, True, "none"),
        Strategy("E", "before-validation-split", True, True, "validation"),
        Strategy("F", "before-any-split", True, True, "test"),
    )
}
