"""Checking a study's settings, models and images in one pass, and making its splits."""

from dataclasses import dataclass, fields, replace
from itertools import product
from pathlib import Path

from filelock import FileLock

from ...data.augmentations import Augmentation
from ...data.cache import PixelCache, add_normalised
from ...data.dataset import Dataset, load_parts
from ...data.dataset_summary import DatasetSummary
from ...data.errors import FetchError, InputError, collecting, concerning, nearest, refuse, some
from ...data.parallel import Track
from ...data.reading.cells import find_column
from ...data.reading.source import Remarks, Source
from ...data.splitting.splits import Deal, lopsided_folds, stored_deals, stored_site_deals
from ...training.recipe import SMALL_CNN, ModelSpec
from ..config.settings import DataSettings, Settings, existing_path
from ..store.model_files import stored_model
from ..store.study import Study
from .augmentation_sets import with_stored_function
from .external import external_sets
from .relatives import explain_chaining, with_families


@dataclass(frozen=True, kw_only=True)
class Inputs:
    study: Study
    settings: Settings
    models: dict[str, ModelSpec]
    sets: dict[str, Augmentation]  # but the paper's
    dataset: Dataset
    summary: DatasetSummary
    external: Dataset | None
    deals: dict[Path, Deal]  # for each repeat

    @property
    def folds(self) -> int:
        return len(next(iter(self.deals.values())).image_parts)


def checked_inputs(
    study: Study, settings: Settings, problems: list[str], notes: list[str], track: Track, only_size: int | None = None
) -> Inputs:
    """Check all that the settings name, and refuse what is wrong together with the `problems` found so far.

    With `only_size`, the images are decoded at that size, and the models and the external set are left alone.
    """
    with FileLock(study.root / ".plan.lock"):
        models, sizes = ({}, [only_size]) if only_size else _models(study, settings, problems, notes)
        sets = {}
        for name, written in settings.own_sets.items():
            with collecting(problems), concerning(f"augmentations.{name}.function"):
                sets[name] = with_stored_function(study, written, sizes[0])
        with collecting(problems):
            remarks, data = Remarks(notes), settings.data
            source = _source_of(study, data)
            dataset, test_part = load_parts(source, study.cache, sizes, remarks, track)
            problems += _misfits(settings, dataset)
            if problems:  # don't keep the user waiting for a search
                data = data.model_copy(update={"families": "off"})
            dataset, summary = with_families(study, data, dataset, notes, track)
            external = (
                None if only_size else external_sets(study, data, source, dataset, test_part, sizes, remarks, track)
            )
            if not problems:
                deals = _deals(study, settings, dataset, summary.units_before_families)
                if settings.matrix.split_by != "site" and (lopsided := lopsided_folds(dataset, deals.values())):
                    remarks.doubt(source, lopsided)
                refuse(remarks.problems)
                contents = [content for each in (dataset, external) if each for content in each.contents("")]
                for method, size in product({own.normalise for own in sets.values()} - {""}, sizes):
                    add_normalised(PixelCache(study.cache, size), contents, method, track)
                return Inputs(
                    study=study,
                    settings=settings,
                    models=models,
                    sets=sets,
                    dataset=dataset,
                    summary=replace(summary, cautions=remarks.cautions),
                    external=external,
                    deals=deals,
                )
    raise InputError(*problems)


def _models(
    study: Study, settings: Settings, problems: list[str], notes: list[str]
) -> tuple[dict[str, ModelSpec], list[int]]:
    """Return the models, and the sizes to decode the images at."""
    training, names = settings.training, settings.matrix.models
    problems += [
        f"training.{setting}: {name!r} is not in matrix.models.{nearest(name, names)}"
        for setting in ("weights", "arguments")
        for name in getattr(training, setting)
        if name not in names
    ]
    if problems:  # the sizes and weights may not be the ones that were meant: check all else, but fetch nothing
        training = training.model_copy(update={"pretrained": False})
    models, sizes_are_sure = {}, not problems
    for name in names:
        with collecting(problems), concerning("matrix.models"):
            try:
                models[name] = stored_model(study, name, training)
            except FetchError as error:
                cure = "Name a local file or folder under [training.weights], or set training.pretrained = false."
                raise InputError(f"{error} {cure}") from error
    if SMALL_CNN in models and training.pretrained and training.layers == "all" and not models[SMALL_CNN].weights:
        notes.append(f"{SMALL_CNN} has no pretrained weights: it trains from scratch.")
    # A tiny size still finds the images that can't be decoded.
    return models, sorted({spec.image_size for spec in models.values()}) if sizes_are_sure and models else [8]


def _deals(study: Study, settings: Settings, dataset: Dataset, units_before_families: int) -> dict[Path, Deal]:
    chosen = settings.matrix
    if chosen.split_by == "site":
        return stored_site_deals(study.splits, dataset, chosen.folds, chosen.repeats, chosen.seed)
    folds = dataset.given_folds or chosen.folds
    try:
        return stored_deals(study.splits, dataset, folds, chosen.repeats, chosen.seed, chosen.split_by == "unit")
    except InputError as error:
        raise explain_chaining(error, dataset, units_before_families) from None


def _source_of(study: Study, data: DataSettings) -> Source:
    options = data.model_dump(include={field.name for field in fields(Source)} - {"images"})
    with concerning("data.images"):
        return Source(existing_path(study.root, data.images), **options, is_settled=study.stamp().is_settled)


def _misfits(settings: Settings, dataset: Dataset) -> list[str]:
    """Name the settings that contradict the data."""
    weights, positive, classes = settings.training.class_weights, settings.data.positive, dataset.classes
    named = [("data.positive", positive)] if positive else []
    named += [("training.class_weights", name) for name in weights] if isinstance(weights, dict) else []
    problems = [
        f"{setting}: there is no class {name!r}, only {some(classes, 12)}.{nearest(name, classes)}"
        for setting, name in named
        if name not in classes
    ]
    problems += [
        f"report.by: the manifest has no column {name!r}.{nearest(name, dataset.cells.columns)}"
        for name in settings.report.by
        if not find_column(dataset.cells.columns, name)
    ]
    if len(classes) < 2:
        problems.append(f"data.images has only the class {classes[0]!r}. A classifier needs two classes or more.")
    if "folds" in settings.matrix.model_fields_set and dataset.given_folds not in (0, settings.matrix.folds):
        problems.append(
            f"matrix.folds is {settings.matrix.folds}, but the manifest's fold column has {dataset.given_folds}. "
            'Make them agree, or set data.fold_column = "" to ignore the column.'
        )
    return problems
