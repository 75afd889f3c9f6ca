"""The controls. Each changes one thing about a strategy, to tell where a difference between two strategies comes from.

To add one, write its sampling rule and put it in `CONTROLS`.
"""

from collections import ChainMap
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .samples import Samples, Split
from .strategies import BEFORE_ANY_SPLIT, BEFORE_VALIDATION_SPLIT, STRATEGIES, TRAIN_ONLY, UNAUGMENTED, Strategy

VARIED = TRAIN_ONLY  # the strategy that each control is a variant of


def _unchanged(split: Split) -> Split:
    return split


@dataclass(frozen=True, kw_only=True)
class Control(Strategy):
    """Its `method` follows its letter in the report, as in "C-duplicates trains on ..."."""

    augments_training: bool = VARIED.augments_training
    lies_between: tuple[Strategy, ...]  # two strategies, or only the one that it departs from
    causes: tuple[str, ...]  # of its difference from the first of those, and of the second's difference from it
    findings: Mapping[str, str] = field(default_factory=dict, hash=False)  # by verdict, if it has only one cause
    caveat: str = ""
    dealt_as: Strategy = VARIED
    sample: Callable[[Split], Split] = _unchanged  # turns the split of `dealt_as` into its own
    uses_the_sets_views: bool = True
    ignores_units: bool = False
    splits_by_site: bool = False
    renews_views: bool = False  # in each epoch
    runs_with_each_set: bool = False  # else only with the first
    is_led: bool = False  # it has no validation part, and trains for as many epochs as VARIED kept


def _originals_in_place_of_views(split: Split) -> Split:
    return split._replace(train=Samples(split.train.images, np.zeros_like(split.train.views)))


def _without_validation(split: Split) -> Split:
    return split._replace(validation=Samples(split.validation.images[:0], split.validation.views[:0]))


CONTROLS = {
    control.letter: control
    for control in (
        Control(
            letter="C-duplicates",
            name="duplicates",
            method="trains on unchanged duplicates in place of augmented copies, so it makes C's steps on B's pictures",
            lies_between=(UNAUGMENTED, TRAIN_ONLY),
            causes=("more steps", "the augmented copies"),
            sample=_originals_in_place_of_views,
            uses_the_sets_views=False,
        ),
        Control(
            letter="C-by-image",
            name="by_image",
            method="is split image by image, so it leaks patients as F does, but none of the augmented copies",
            lies_between=(TRAIN_ONLY, BEFORE_ANY_SPLIT),
            causes=("leaked patients", "leaked copies"),
            caveat="What is put down to leaked copies includes that F trains on more distinct images.",
            ignores_units=True,
        ),
        Control(
            letter="C-more-images",
            name="more_images",
            method="trains on E's training samples, which leave no clean validation part, for as many epochs as C "
            "kept in that fold",
            lies_between=(TRAIN_ONLY, BEFORE_VALIDATION_SPLIT),
            causes=("more distinct images", "stopping on a leaked validation part"),
            dealt_as=BEFORE_VALIDATION_SPLIT,
            sample=_without_validation,
            is_led=True,
        ),
        Control(
            letter="C-fresh",
            name="fresh",
            method="trains on new random copies in each epoch, for as many steps as C makes on its fixed copies",
            lies_between=(TRAIN_ONLY,),
            causes=("new copies in each epoch",),
            findings={
                "higher": "Fixed copies cost something, since new ones in each epoch scored higher",
                "lower": "Fixed copies cost nothing, since new ones in each epoch scored lower",
                "alike": "Fixed copies cost nothing, since new ones in each epoch made no real difference",
                "inconclusive": "Fixed copies were not shown to cost anything, against new ones in each epoch",
            },
            renews_views=True,
            runs_with_each_set=True,
        ),
        Control(
            letter="C-by-site",
            name="by_site",
            method="keeps each site whole, so that it is tested only on sites that it never trained on",
            lies_between=(TRAIN_ONLY,),
            causes=("testing on unseen sites",),
            findings={
                "higher": "None of the score came with the site, since testing on unseen sites raised it",
                "lower": "Part of the score came with the site, since testing on unseen sites lowered it",
                "alike": "The score held on unseen sites",
                "inconclusive": "The score was not shown to fall on unseen sites",
            },
            splits_by_site=True,
            runs_with_each_set=True,
        ),
    )
}
_TABLES: list[Any] = [CONTROLS, STRATEGIES]
EVERY_STRATEGY: Mapping[str, Strategy] = ChainMap(*_TABLES)  # it lists the strategies first
