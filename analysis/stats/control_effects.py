"""What the controls say. One that lies between two strategies splits their difference in two."""

from collections.abc import Mapping
from typing import NamedTuple

import pandas as pd

from ...data.controls import CONTROLS, Control
from .findings import Findings
from .marks import Marks
from .paired import Question
from .verdicts import answered


class Effect(NamedTuple):
    strategy: str
    reference: str
    cause: str


def effects_of(control: Control) -> list[Effect]:
    first, *second = control.lies_between
    sides = [(control.letter, first.letter), *((each.letter, control.letter) for each in second)]
    return [Effect(*pair, cause) for pair, cause in zip(sides, control.causes, strict=True)]


def control_comparisons(controls: Mapping[str, Findings], others: Mapping[str, Findings]) -> pd.DataFrame:
    """Hold each augmentation set's controls against its strategies. Both mappings are by set."""
    asked = [
        (name, question)
        for name, found in controls.items()
        if name in others
        for question in _questions(found, others[name])
        if question.can_be_answered
    ]
    if not asked:
        return pd.DataFrame()
    table = answered([question for _, question in asked], next(iter(others.values())).evidence.units)
    return table.assign(augmentation=[name for name, _ in asked])


def _questions(controls: Findings, others: Findings) -> list[Question]:
    def marks_of(letter: str) -> dict[str, Marks]:
        return (controls if letter in CONTROLS else others).marks_of(letter)

    return [
        Question(
            effect.strategy,
            effect.reference,
            effect.cause,
            marks=marks_of(effect.strategy),
            reference_marks=marks_of(effect.reference),
            own_folds=control.ignores_units,
            all_views=control.ignores_units and others.evidence.has_paper_views,  # as a leaky test part is compared
        )
        for control in CONTROLS.values()
        for effect in effects_of(control)
    ]
