"""The six strategies and the controls, as data: which samples are dealt out, and which parts get all views."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

VIEWS = 8
TRAIN, VALIDATION, TEST = range(3)
PARTS = ("train", "validation", "test")
PAPER_AUGMENTATION, WHOLE_BUDGET = "flips_turns", "all"
BUDGETED = ("B", "C")  # the strategies that differ only in what they train on

Leak = Literal["none", "validation", "test"]


def variant_name(augmentation: str, budget: str) -> str:
    """What sets a trial apart from the paper's; nothing if it is the paper's."""
    named = [augmentation] * (augmentation != PAPER_AUGMENTATION) + [f"{budget} images"] * (budget != WHOLE_BUDGET)
    return ", ".join(named)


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

# Variants of C that each change one thing, to tell where a difference comes from.
DUPLICATES = Strategy("C-duplicates", "duplicates", True, False, "none")
BY_IMAGE = Strategy("C-by-image", "by_image", True, False, "none")
MORE_IMAGES = Strategy("C-more-images", "more_images", True, False, "none")
CONTROLS = {control.letter: control for control in (DUPLICATES, BY_IMAGE, MORE_IMAGES)}
EVERY_STRATEGY = STRATEGIES | CONTROLS
