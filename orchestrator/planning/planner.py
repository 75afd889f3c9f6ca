"""From a study's checked inputs to its trials, and what the user should know of them."""

import re
from dataclasses import dataclass, replace

from ...analysis.text.shortcuts import shortcut_notes
from ...data.controls import VARIED
from ...data.files import digest
from ...data.parallel import Track
from ...training.recipe import Recipe
from ..config.settings import BUDGETED, Settings
from ..config.settings_file import read_settings
from ..store.matrix import Matrix
from ..store.study import Study
from ..store.trials import Trial
from .forewarning import design_warnings, stored_shortcuts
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
    shortcuts = stored_shortcuts(inputs, track)
    notes += shortcut_notes(shortcuts)
    cautions = [*inputs.summary.cautions, *design_warnings(inputs, shortcuts)]
    matrix = Matrix(
        trials=list(planned),
        settings=settings.decisive(),
        classes=dataset.classes,
        positive=_positive(settings.data.positive, dataset.classes, notes),
        models=inputs.models,
        dataset=replace(inputs.summary, cautions=cautions, shortcuts=shortcuts),
        external=digest(inputs.external.images.to_numpy().tolist()) if inputs.external else None,
        places=settings.places,
        functions={name: own.function for name, own in inputs.sets.items() if own.function},
        report=settings.report,
    )
    return Plan(inputs, matrix, planned, notes, matrix.dataset.warnings)


def _wanted_trials(inputs: Inputs, notes: list[str]) -> list[Trial]:
    chosen, trials = inputs.settings.matrix, grid(inputs.settings, inputs.folds, inputs.summary.sites)
    is_by_image = chosen.split_by == "image" or inputs.dataset.images["unit"].is_unique
    for control in chosen.chosen_controls:
        if (control.ignores_units and is_by_image) or (control.splits_by_site and chosen.split_by == "site"):
            how = "site" if control.splits_by_site else "image"
            notes.append(f"The control {control.name} is left out: {VARIED.letter} is split by {how} already.")
            trials = [trial for trial in trials if trial.strategy != control.letter]
    if chosen.largest_budget:
        strategies = " and ".join(BUDGETED)
        notes.append(f"Budgets train only {strategies}, each filled up to {chosen.samples_per_budget:,} samples.")
    return trials


def likely_positive(classes: list[str]) -> str | None:
    """Return the one of two classes that sounds like the disease."""

    def sounds_ill(name: str) -> int:
        return -1 if _SOUNDS_NEGATIVE.search(name.lower()) else bool(_SOUNDS_POSITIVE.search(name.lower()))

    return max(reversed(classes), key=sounds_ill) if len(classes) == 2 else None


def _positive(chosen: str | None, classes: list[str], notes: list[str]) -> str | None:
    if not chosen and (chosen := likely_positive(classes)):
        notes.append(f"Sensitivity is about {chosen!r}. data.positive changes that, with no retraining.")
    return chosen
