"""Checking a study's settings, models and images in one pass, and making its splits."""

from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from filelock import FileLock

from ...data.augmentations import Augmentation
from ...data.dataset import Dataset, load_dataset
from ...data.errors import InputError, collecting, nearest, some
from ...data.parallel import Track
from ...data.reading.listing import Source
from ...data.splitting.splits import Deal, stored_deals
from ...training.recipe import SMALL_CNN, ModelSpec
from ..config.settings import DataSettings, Settings, resolve_path
from ..config.settings_file import read_settings
from ..store.model_files import stored_model
from ..store.study import Study
from .augmentation_sets import stored_set
from .external import load_external
from .relatives import explain_chaining, with_families


@dataclass(frozen=True)
class Inputs:
    settings: Settings
    models: dict[str, ModelSpec]
    sets: dict[str, Augmentation]  # but the paper's
    dataset: Dataset
    external: Dataset | None
    about_families: dict[str, Any]
    deals: dict[Path, Deal]  # for each repeat


def checked_inputs(study: Study, notes: list[str], track: Track, only_size: int | None = None) -> Inputs:
    """With `only_size`, the images are decoded at that size, and the models and the external set are left alone."""
    problems: list[str] = []
    with FileLock(study.root / ".plan.lock"):
        settings = read_settings(study.settings_file, problems)
        models, sizes = ({}, [only_size]) if only_size else _models(study, settings, problems, notes)
        sets = {}
        for name in (name for name in settings.set_names if name in settings.augmentations):
            with collecting(problems):
                sets[name] = stored_set(study, name, settings.augmentations[name], sizes[0])
        with collecting(problems):
            data, source = settings.data, _source_of(study, settings.data)
            dataset = load_dataset(source, study.cache, sizes, notes, track)
            problems += _misfits(settings, dataset)
            if problems:  # don't keep the user waiting for a search
                data = data.model_copy(update={"families": "off"})
            dataset, about_families = with_families(study, data, dataset, notes, track)
            wants_external = data.external and not only_size
            external = load_external(study, data, source, dataset, sizes, notes, track) if wants_external else None
            if not problems:
                deals = _deals(study, settings, dataset, about_families["units_before_families"])
                return Inputs(settings, models, sets, dataset, external, about_families, deals)
    raise InputError(*problems)


def _models(
    study: Study, settings: Settings, problems: list[str], notes: list[str]
) -> tuple[dict[str, ModelSpec], list[int]]:
    """And the sizes to decode the images at."""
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
    return models, sorted({spec.image_size for spec in models.values()}) if sizes_are_sure and models else [8]


def _deals(study: Study, settings: Settings, dataset: Dataset, units_before_families: int) -> dict[Path, Deal]:
    chosen = settings.matrix
    folds = dataset.given_folds or chosen.folds
    try:
        return stored_deals(study.splits, dataset, folds, chosen.repeats, chosen.seed, chosen.split_by == "unit")
    except InputError as error:
        raise explain_chaining(error, dataset, units_before_families) from None


def _source_of(study: Study, data: DataSettings) -> Source:
    options = data.model_dump(include={field.name for field in fields(Source)} - {"images"})
    return Source(resolve_path(study.root, data.images), **options)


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
