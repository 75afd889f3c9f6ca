"""The paper's six strategies, as data: which parts get all views, what that leaks, and how each is put in words."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, get_args

VIEWS = 8
TRAIN, VALIDATION, TEST = range(3)
UNUSED = -1
PARTS = ("train", "validation", "test")
PAPER_AUGMENTATION = "flips_turns"
WHOLE_BUDGET = "all"

Leak = Literal["none", "validation", "test"]


def variant_name(augmentation: str, budget: str) -> str:
    """Say what sets a trial apart from the paper's, which is nothing if it is the paper's."""
    differences = []
    if augmentation != PAPER_AUGMENTATION:
        differences.append(augmentation)
    if budget != WHOLE_BUDGET:
        differences.append(f"{budget} images")
    return ", ".join(differences)


def furthest_leak(leaks: Iterable[str]) -> str:
    return max(leaks, key=get_args(Leak).index)


@dataclass(frozen=True, kw_only=True)
class Strategy:
    letter: str
    name: str
    augments_training: bool = False
    augments_validation: bool = False
    leak: Leak = "none"  # the furthest part that copies of training images reach
    method: str  # what was done, as a clause of the Methods
    meaning: str = ""  # what follows its letter, in brackets
    advice: str = ""  # how it is recommended

    @property
    def has_clean_test(self) -> bool:
        return self.leak != "test"

    @property
    def is_augmented(self) -> bool:
        """Tell whether the augmentation set makes any difference to it."""
        return self.augments_training or self.augments_validation

    @property
    def takes_budgets(self) -> bool:
        """Tell whether it differs from the others that take budgets only in what it trains on."""
        return not self.augments_validation

    @property
    def test_sets(self) -> tuple[str, ...]:
        # When samples were dealt out, the test part has no images of its own to call original.
        return ("original", "augmented") if self.has_clean_test else ("augmented",)


VALIDATION_ONLY = Strategy(
    letter="A",
    name="validation-only",
    meaning="validation augmented",
    augments_validation=True,
    method="only the validation part was augmented, after splitting",
    advice="augment only the validation part",
)
UNAUGMENTED = Strategy(
    letter="B", name="none", meaning="no augmentation", method="nothing was augmented", advice="augment nothing"
)
TRAIN_ONLY = Strategy(
    letter="C",
    name="train-only",
    meaning="training augmented",
    augments_training=True,
    method="only the training part was augmented, after splitting",
    advice="split first, then augment only the training part",
)
TRAIN_AND_VALIDATION = Strategy(
    letter="D",
    name="train-and-validation",
    meaning="training and validation augmented",
    augments_training=True,
    augments_validation=True,
    method="the training and validation parts were augmented, after splitting",
    advice="split first, then augment the training and validation parts",
)
BEFORE_VALIDATION_SPLIT = Strategy(
    letter="E",
    name="before-validation-split",
    meaning="augmented before the validation split",
    augments_training=True,
    augments_validation=True,
    leak="validation",
    method="the images outside the test part were augmented before the validation split, so validation held "
    "copies of training images",
    advice="set the test part aside, then augment before the validation split",
)
BEFORE_ANY_SPLIT = Strategy(
    letter="F",
    name="before-any-split",
    meaning="augmented before any split",
    augments_training=True,
    augments_validation=True,
    leak="test",
    method="all images were augmented before any split, so validation and test held copies of training images",
)
STRATEGIES = {
    strategy.letter: strategy
    for strategy in (
        VALIDATION_ONLY,
        UNAUGMENTED,
        TRAIN_ONLY,
        TRAIN_AND_VALIDATION,
        BEFORE_VALIDATION_SPLIT,
        BEFORE_ANY_SPLIT,
    )
}
