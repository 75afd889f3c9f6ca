"""From study.toml to trials: check everything, make the splits, and give each trial its identity."""

import re
from dataclasses import asdict, dataclass, fields
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock

from ..data.dataset import Dataset, load_dataset
from ..data.errors import InputError, collecting, counted, nearest, some
from ..data.files import digest, seed_from
from ..data.listing import Source
from ..data.parallel import Track
from ..data.splits import Deal, missing_classes, stored_deals
from ..data.strategies import PARTS, STRATEGIES, TEST
from ..training.recipe import SMALL_CNN, ModelSpec, Recipe
from .external import load_external
from .matrix import Matrix
from .model_store import stored_model
from .relatives import explain_chaining, with_families
from .settings import Data, Settings, resolve_path
from .settings_file import read_settings
from .study import Study
from .trials import Trial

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
    deals: list[Deal]  # by repeat
    deal_files: list[Path]
    matrix: Matrix
    part_sizes: dict[Trial, tuple[int, ...]]  # samples in training, validation and test
    notes: list[str]
    warnings: list[str]

    @property
    def by_unit(self) -> bool:
        return self.settings.matrix.split_by == "unit"


def source_of(study: Study, data: Data) -> Source:
    options = data.model_dump(include={field.name for field in fields(Source)} - {"images"})
    return Source(resolve_path(study.root, data.images), **options)


def trial_seed(seed: int, trial: Trial) -> int:
    """Never from the strategy: twins must train alike."""
    return seed_from(seed, trial.repeat, trial.fold, trial.model)


def make_plan(study: Study, track: Track) -> Plan:
    """Fetches weights, fills the pixel cache and stores the splits as needed, but touches no trial."""
    notes: list[str] = []
    with FileLock(study.root / ".plan.lock"):
        settings, models, dataset, external, about_families = _checked_inputs(study, notes, track)
        chosen = settings.matrix
        folds = dataset.given_folds or chosen.folds
        try:
            stored = stored_deals(study.splits, dataset, folds, chosen.repeats, chosen.seed, chosen.split_by == "unit")
        except InputError as error:
            raise explain_chaining(error, dataset, about_families["units_before_families"]) from None
    deals, recipe = list(stored.values()), settings.training.recipe(dataset.classes)

    part_sizes = {}
    for (repeat, deal), fold, letter in product(enumerate(deals, 1), range(1, folds + 1), chosen.strategies):
        samples = deal.digest(dataset, STRATEGIES[letter], fold)
        sizes = tuple(int((deal.parts(STRATEGIES[letter], fold) == part).sum()) for part in range(len(PARTS)))
        for name, spec in models.items():
            seed = trial_seed(chosen.seed, Trial(letter, name, fold, repeat))
            part_sizes[Trial(letter, name, fold, repeat, _identity(samples, spec, recipe, seed))] = sizes
    trials = sorted(part_sizes, key=lambda t: (t.strategy, chosen.models.index(t.model), t.repeat, t.fold))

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
    matrix = Matrix(trials, settings.decisive(), dataset.classes, positive, models, about_dataset, external_digest)
    warnings = _warnings(settings, dataset, deals)
    if about_families["copies"]:
        warnings.append(
            "The images include copies, so B is not truly unaugmented. data.one_per_family = true makes it so."
        )
    return Plan(study, settings, dataset, external, recipe, deals, list(stored), matrix, part_sizes, notes, warnings)


def _identity(samples: str, spec: ModelSpec, recipe: Recipe, seed: int) -> str:
    """Changing this sets every stored trial aside, so a new setting may enter only when it isn't at its default."""
    settings = {key: value for key, value in asdict(recipe).items() if key not in ("max_epochs", "deterministic")}
    return digest(samples, spec.name, spec.image_size, spec.mean, spec.std, spec.weights, settings, seed)


def _checked_inputs(
    study: Study, notes: list[str], track: Track
) -> tuple[Settings, dict[str, ModelSpec], Dataset, Dataset | None, dict[str, Any]]:
    problems: list[str] = []
    settings = read_settings(study.settings_file, problems)
    training, names = settings.training, settings.matrix.models
    problems += [
        f"training.weights: {name!r} is not in matrix.models.{nearest(name, names)}"
        for name in training.weights
        if name not in names
    ]
    if problems:  # the sizes and weights may not be the ones that were meant: check all else, but fetch nothing
        training = training.model_copy(update={"pretrained": False})
    models, sizes_are_sure = {}, not problems
    for name in names:
        with collecting(problems):
            models[name] = stored_model(study, name, training)
    if SMALL_CNN in models and training.pretrained and not models[SMALL_CNN].weights:
        notes.append(f"{SMALL_CNN} has no pretrained weights: it trains from scratch.")

    # A tiny size still finds the images that can't be decoded.
    sizes = sorted({spec.image_size for spec in models.values()}) if sizes_are_sure and models else [8]
    with collecting(problems):
        data, source = settings.data, source_of(study, settings.data)
        dataset = load_dataset(source, study.cache, sizes, notes, track)
        problems += _misfits(settings, dataset)
        if problems:  # don't keep the user waiting for a search
            data = data.model_copy(update={"families": "off"})
        dataset, about_families = with_families(study, data, dataset, notes, track)
        external = load_external(study, data, source, dataset, sizes, notes, track) if data.external else None
        if not problems:
            return settings, models, dataset, external, about_families
    raise InputError(*problems)


def _misfits(settings: Settings, dataset: Dataset) -> list[str]:
    """Settings that contradict the data."""
    weights, positive, classes = settings.training.class_weights, settings.data.positive, dataset.classes
    named = [("data.positive", positive)] if positive else []
    named += [("training.class_weights", name) for name in weights] if isinstance(weights, dict) else []
    problems = [
        f"{setting}: there is no class {name!r}, only {some(classes, 12)}.{nearest(name, classes)}"
        for setting, name in named
        if name not in classes
    ]
    if len(classes) < 2:
        problems.append(f"data.images has only the class {classes[0]!r}. A classifier needs two classes or more.")
    if "folds" in settings.matrix.model_fields_set and dataset.given_folds not in (0, settings.matrix.folds):
        problems.append(
            f"matrix.folds is {settings.matrix.folds}, but the manifest's fold column has {dataset.given_folds}. "
            'Make them agree, or set data.fold_column = "" to ignore the column.'
        )
    return problems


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
