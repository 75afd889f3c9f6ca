"""From a study's checked inputs to its trials, and what the user should know of them."""

import re
from dataclasses import dataclass

import numpy as np

from ...data.augmentations import Augmentation
from ...data.dataset import Dataset
from ...data.errors import counted
from ...data.files import digest
from ...data.parallel import Track
from ...data.splitting.split_rules import SplitRule
from ...data.splitting.splits import Deal, missing_classes
from ...data.strategies import BY_IMAGE, TEST
from ...training.recipe import Recipe
from ..config.settings import Settings
from ..store.matrix import Matrix
from ..store.study import Study
from ..store.trials import Trial
from .grid import grid
from .identities import identify
from .inputs import checked_inputs

_SOUNDS_NEGATIVE = re.compile(
    r"^(no|not|non|0|false)([^a-z0-9]|$)|^non|normal(?<!abnormal)|benign|neg|control|inflam|healthy(?<!unhealthy)"
)
_SOUNDS_POSITIVE = re.compile("tumou?r|cancer|carcinoma|malignant|melanoma|metasta|positive|disease")


@dataclass(frozen=True)
class Plan:
    study: Study
    settings: Settings
    dataset: Dataset
    external: Dataset | None
    recipe: Recipe
    sets: dict[str, Augmentation]  # but the paper's
    matrix: Matrix
    rules: dict[Trial, SplitRule]
    part_sizes: dict[Trial, tuple[int, ...]]
    leads: dict[Trial, Trial]
    notes: list[str]
    warnings: list[str]


def make_plan(study: Study, track: Track) -> Plan:
    """Fetches weights, fills the pixel cache and stores the splits as needed, but touches no trial."""
    notes: list[str] = []
    inputs = checked_inputs(study, notes, track)
    settings, models, sets, dataset, external = (
        inputs.settings,
        inputs.models,
        inputs.sets,
        inputs.dataset,
        inputs.external,
    )
    chosen, recipe, about_families = settings.matrix, settings.training.recipe(dataset.classes), inputs.about_families
    trials = grid(settings, dataset.given_folds or chosen.folds)
    if BY_IMAGE.name in chosen.controls and (chosen.split_by == "image" or dataset.images["unit"].is_unique):
        notes.append(f"The control {BY_IMAGE.name} is left out: C is split by image already.")
        trials = [trial for trial in trials if trial.strategy != BY_IMAGE.letter]
    if chosen.largest_budget:
        notes.append(f"Budgets train only B and C, each filled up to {chosen.samples_per_budget:,} samples.")
    found = identify(trials, chosen, dataset, inputs.deals, sets, models, recipe)

    named = dataset.images.iloc[dataset.by_content]
    about_dataset = about_families | {
        "images": len(named),
        "units": int(dataset.units.max()) + 1,
        "has_groups": dataset.has_groups,
        "has_given_folds": bool(dataset.given_folds),
        "bits": dataset.bits,
        "digest": dataset.digest,
        "names": digest(named["path"].tolist(), named["unit"].tolist()),
    }
    positive = _positive(settings.data.positive, dataset.classes, notes)
    external_digest = digest(external.images.to_numpy().tolist()) if external else None
    functions = {name: augmentation.function for name, augmentation in sets.items() if augmentation.function}
    about = (dataset.classes, positive, models, about_dataset, external_digest, functions)
    matrix = Matrix(list(found.rules), settings.decisive(), *about)
    warnings = _warnings(settings, dataset, list(inputs.deals.values()))
    if about_families["copies"]:
        warnings.append(
            "The images include copies, so B is not truly unaugmented. data.one_per_family = true makes it so."
        )
    return Plan(study, settings, dataset, external, recipe, sets, matrix, **vars(found), notes=notes, warnings=warnings)


def _positive(chosen: str | None, classes: list[str], notes: list[str]) -> str | None:
    if chosen or len(classes) > 2:
        return chosen

    def sounds_ill(name: str) -> int:
        return -1 if _SOUNDS_NEGATIVE.search(name.lower()) else bool(_SOUNDS_POSITIVE.search(name.lower()))

    positive = max(reversed(classes), key=sounds_ill)
    notes.append(f"Sensitivity is about {positive!r}. data.positive changes that, with no retraining.")
    return positive


def _warnings(settings: Settings, dataset: Dataset, deals: list[Deal]) -> list[str]:
    warnings = []
    if not dataset.has_groups:
        warnings.append(
            "No groups are given, so patient leakage is unchecked. Set data.group if images share patients."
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
    return warnings
