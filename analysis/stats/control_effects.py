"""What the controls say. Each lies between two strategies, and so splits their difference in two."""

from typing import NamedTuple

import pandas as pd

from ...data.controls import CONTROLS, Control
from .comparisons import Marks, Question, answered
from .findings import Findings


class Effect(NamedTuple):
    strategy: str
    reference: str
    cause: str


def effects_of(control: Control) -> tuple[Effect, Effect]:
    lower, upper = control.lies_between
    return Effect(control.letter, lower.letter, control.causes[0]), Effect(
        upper.letter, control.letter, control.causes[1]
    )


def control_comparisons(controls: Findings, others: Findings | None) -> pd.DataFrame:
    if not others:
        return pd.DataFrame()

    def marks_of(letter: str) -> dict[str, Marks]:
        return (controls if letter in CONTROLS else others).marks_of(letter)

    asked = [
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
    return answered(asked, others.evidence.units)
