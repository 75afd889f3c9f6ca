"""From a study's checked inputs to its trials, and what the user should know of them."""

import re
from dataclasses import dataclass

import numpy as np

from ...data.controls import CONTROLS, VARIED
from ...data.errors import counted, some
from ...data.files import digest
from ...data.parallel import Track
from ...data.splitting.splits import missing_classes
from ...data.strategies import TEST, UNAUGMENTED
from ...training.recipe import Recipe
from ..config.settings import BUDGETED, Settings
from ..config.settings_file import read_settings
from ..store.matrix import Matrix
from ..store.study import Study
from ..store.trials import Trial
from .grid import grid
from .inputs import Inputs, checked_inputs
from .planned_trials import PlannedTrial, plan_trials

_SOUNDS_NEGATIVE = re.compile(
    r"^(no|not|non|0|false)([^a-z0-9]|$)|^non|normal(?<!abnormal)|benign|neg|control|inflam|healthy(?<!unhealthy)"
)
_SOUNDS_POSITIVE = re.compile("tumou?r|cancer|carcinoma|malignant|melanoma|metasta|positive|disease")


@dataclass(frozen=True)
class Plan:
    inputs: Inputs
    matrix: Matrix
    trials: dict[Trial, PlannedTrial]
    notes: list[str]
    warnings: list[str]

    @property
    def study(self) -> Study:
        return self.inputs.study

    @property
    def settings(self) -> Settings:
        return self.inputs.settings

    def with_leads(self, trials: list[Trial]) -> list[Trial]:
        """Put the trials that these can't run without in front of them."""
        leads = [lead for trial in trials if (lead := self.trials[trial].lead)]
        return list(dict.fromkeys([*leads, *trials]))


def make_plan(study: Study, track: Track) -> Plan:
    """Fetch weights, fill the pixel cache and store the splits as needed, but touch no trial."""
    notes: list[str] = []
    problems: list[str] = []
    inputs = checked_inputs(study, read_settings(study.settings_file, problems), problems, notes, track)
    settings, dataset = inputs.settings, inputs.dataset
    if ignored := [
        name for name in settings.training.unused if getattr(settings.training, name) != getattr(Recipe, name)
    ]:
        notes.append(f"A frozen encoder's head chooses its own steps, so training.{', '.join(ignored)} is not used.")
    planned = plan_trials(_wanted_trials(inputs, notes), inputs)
    matrix = Matrix(
        trials=list(planned),
        settings=settings.decisive(),
        classes=dataset.classes,
        positive=_positive(settings.data.positive, dataset.classes, notes),
        models=inputs.models,
        dataset=inputs.summary,
        external=digest(inputs.external.images.to_numpy().tolist()) if inputs.external else None,
        places=settings.places,
        functions={name: own.function for name, own in inputs.sets.items() if own.function},
    )
    return Plan(inputs, matrix, planned, notes, _warnings(inputs))


def _wanted_trials(inputs: Inputs, notes: list[str]) -> list[Trial]:
    chosen, trials = inputs.settings.matrix, grid(inputs.settings, inputs.folds)
    is_by_image = chosen.split_by == "image" or inputs.dataset.images["unit"].is_unique
    for control in CONTROLS.values():
        if control.name in chosen.controls and control.ignores_units and is_by_image:
            notes.append(f"The control {control.name} is left out: {VARIED.letter} is split by image already.")
            trials = [trial for trial in trials if trial.strategy != control.letter]
    if chosen.largest_budget:
        strategies = " and ".join(BUDGETED)
        notes.append(f"Budgets train only {strategies}, each filled up to {chosen.samples_per_budget:,} samples.")
    return trials


def _positive(chosen: str | None, classes: list[str], notes: list[str]) -> str | None:
    if chosen or len(classes) > 2:
        return chosen

    def sounds_ill(name: str) -> int:
        return -1 if _SOUNDS_NEGATIVE.search(name.lower()) else bool(_SOUNDS_POSITIVE.search(name.lower()))

    positive = max(reversed(classes), key=sounds_ill)
    notes.append(f"Sensitivity is about {positive!r}. data.positive changes that, with no retraining.")
    return positive


def _warnings(inputs: Inputs) -> list[str]:
    dataset, deals = inputs.dataset, list(inputs.deals.values())
    warnings = list(inputs.summary.cautions)
    if not dataset.has_groups:
        warnings.append(
            "No patients or slides are known, so patient leakage is unchecked. Set data.group if images share them."
        )
    parts, units = deals[0].image_parts, dataset.units[deals[0].positions(dataset)]
    test_folds = np.unique(np.column_stack([units, (parts == TEST).argmax(axis=0)]), axis=0)
    if crossing := int((np.bincount(test_folds[:, 0]) > 1).sum()):
        warnings.append(
            f'split_by = "image" puts {counted(crossing, "unit")} in both training and test parts: '
            "every strategy leaks, and is labelled so."
        )
    if dataset.given_folds and len(deals) > 1:
        warnings.append("The manifest fixes the test folds, so repeats have other seeds but test on the same folds.")
    for repeat, deal in enumerate(deals, 1):
        if gaps := missing_classes(dataset, deal):
            where = f"In repeat {repeat}, some" if len(deals) > 1 else "Some"
            more = f"; and {len(gaps) - 3} more" if len(gaps) > 3 else ""
            warnings.append(f"{where} parts lack a class that too few units have: {'; '.join(gaps[:3])}{more}.")
    if inputs.settings.training.layers == "head" and (
        untrained := [n for n, s in inputs.models.items() if not s.weights]
    ):
        warnings.append(
            f"{some(untrained)} would be frozen with random weights, which see little. "
            'Use a pretrained model, or set training.layers = "all".'
        )
    if inputs.summary.copies:
        warnings.append(
            f"The images include copies, so {UNAUGMENTED.letter} is not truly unaugmented. "
            "data.one_per_family = true makes it so."
        )
    return warnings
