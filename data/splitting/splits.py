"""Splits: which samples each strategy trains, validates and tests on in each fold."""

import zipfile
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from ..dataset import Dataset
from ..errors import InputError, counted, some
from ..files import digest, replacing, seed_from
from ..samples import Samples, Split
from ..strategies import PARTS, TEST, TRAIN, UNUSED, VALIDATION, VIEWS, Strategy
from .folds import class_counts, deal_evenly, partition, sample_parts, unit_parts
from .site_folds import site_parts

_LEAST_TRAINING_SHARE = 0.2


@dataclass(frozen=True)
class Deal:
    """One repeat's random choices. Arrays follow `order`, so that renaming files moves nothing."""

    order: np.ndarray  # each image's rank by content, in the order that the paths had when they were dealt
    image_parts: np.ndarray  # (folds, images): whole units, for A to D and for E's test part
    inner_parts: np.ndarray  # (folds, images, views): E
    sample_parts: np.ndarray  # (folds, images, views): F

    def parts(self, strategy: Strategy, fold: int) -> np.ndarray:
        """Return the part of each sample, or UNUSED, shaped (images, views). Folds count from 1."""
        if not strategy.has_clean_test:
            return self.sample_parts[fold - 1]
        whole, views = self.image_parts[fold - 1], self.inner_parts.shape[2]
        parts = np.full((len(whole), max(views, VIEWS)), UNUSED, np.int8)
        parts[:, :views] = self.inner_parts[fold - 1] if strategy.leak == "validation" else whole[:, None]
        for part, augmented in ((TRAIN, strategy.augments_training), (VALIDATION, strategy.augments_validation)):
            if not augmented:
                parts[whole == part, 1:] = UNUSED
        # The paper's views, however many the augmentation set has.
        parts[whole == TEST] = np.where(np.arange(parts.shape[1]) < VIEWS, TEST, UNUSED)
        return parts

    def positions(self, dataset: Dataset) -> np.ndarray:
        """Return where the dealt images are in `dataset`."""
        return dataset.by_content[self.order]

    def split(self, dataset: Dataset, strategy: Strategy, fold: int) -> Split:
        """Return the training, validation and test samples."""
        parts, positions = self.parts(strategy, fold), self.positions(dataset)
        chosen = (np.nonzero(parts == part) for part in (TRAIN, VALIDATION, TEST))
        return Split(*(Samples(positions[images], views) for images, views in chosen))

    def digest(self, dataset: Dataset, strategy: Strategy, fold: int) -> str:
        """Hash the split's samples, in order, by content, label and view."""
        return digest(dataset.digest, self.order.tobytes(), self.parts(strategy, fold).tobytes())


def make_deal(dataset: Dataset, folds: int, seed: int, by_unit: bool, taken: Collection[bytes] = ()) -> Deal:
    """Deal the data set out for all strategies. `unit_parts` states the guarantees; `taken` is by image."""
    labels, count = dataset.labels, len(dataset.labels)
    units = dataset.units if by_unit else np.arange(count)
    first_images = np.unique(units, return_index=True)[1]
    counts = class_counts(units, labels, len(dataset.classes))
    given = _given_folds(dataset, units, first_images)
    taken = {partition(np.frombuffer(parts, np.int8).reshape(folds, count)[:, first_images]) for parts in taken}
    # A stream of its own for each choice: changing the groups must not move F, which ignores them.
    image_parts = unit_parts(counts, dataset.classes, folds, np.random.default_rng([seed, 0]), given, taken)[:, units]
    return _with_samples(np.argsort(dataset.by_content).astype("<i8"), image_parts, labels, VIEWS, seed)


def _with_samples(order: np.ndarray, image_parts: np.ndarray, labels: np.ndarray, views: int, seed: int) -> Deal:
    inner, loose = (np.random.default_rng([seed, stream]) for stream in (1, 2))
    inner_parts = np.repeat(image_parts[..., None], views, axis=2)
    for fold, is_inner in enumerate(np.isin(image_parts, (TRAIN, VALIDATION))):
        quarters = deal_evenly(np.repeat(labels[is_inner], views), 4, inner).reshape(-1, views)
        inner_parts[fold, is_inner] = np.where(quarters == 0, VALIDATION, TRAIN)
    loose_parts = sample_parts(np.repeat(labels, views), len(image_parts), loose).reshape(inner_parts.shape)
    return Deal(order, image_parts, inner_parts, loose_parts)


def stored_deals(
    folder: Path, dataset: Dataset, folds: int, repeats: int, seed: int, by_unit: bool
) -> dict[Path, Deal]:
    """Return each repeat's deal, by its file. A deal is made once and then read, so no upgrade can move it."""
    folder.mkdir(parents=True, exist_ok=True)
    units = _nameless(dataset, dataset.units if by_unit else np.arange(len(dataset.labels)))
    given = dataset.images["fold"].to_numpy("<i8")[dataset.by_content].tobytes()
    deals: dict[Path, Deal] = {}

    def deal(repeat: int) -> Deal:
        taken = [d.image_parts[:, np.argsort(d.positions(dataset))].tobytes() for d in deals.values()]
        return make_deal(dataset, folds, seed_from(seed, repeat), by_unit, taken)

    for repeat in range(1, repeats + 1):
        file = folder / f"{digest(dataset.digest, units, given, folds, seed, repeat)}.npz"
        deals[file] = _stored(file, partial(deal, repeat))
    return deals


def stored_site_deals(folder: Path, dataset: Dataset, folds: int, repeats: int, seed: int) -> dict[Path, Deal]:
    """Return the same for folds that keep sites whole. `site_parts` states the guarantees."""
    folder.mkdir(parents=True, exist_ok=True)

    def deal(repeat: int) -> Deal:
        own_seed = seed_from(seed, "sites", repeat)
        parts = site_parts(dataset, folds, np.random.default_rng([own_seed, 0]))
        return _with_samples(np.argsort(dataset.by_content).astype("<i8"), parts, dataset.labels, VIEWS, own_seed)

    known_by = (
        dataset.digest,
        _nameless(dataset, dataset.units),
        _nameless(dataset, dataset.sites),
        "sites",
        folds,
        seed,
    )
    files = {repeat: folder / f"{digest(*known_by, repeat)}.npz" for repeat in range(1, repeats + 1)}
    return {file: _stored(file, partial(deal, repeat)) for repeat, file in files.items()}


def _nameless(dataset: Dataset, groups: np.ndarray) -> bytes:
    """Say which images are together, in a way that no renaming changes."""
    _, first, inverse = np.unique(groups[dataset.by_content], return_index=True, return_inverse=True)
    return first[inverse].astype("<i8").tobytes()


def stored_with_views(file: Path, deal: Deal, dataset: Dataset, views: int) -> Path:
    """Return the file of the same deal of images, with E's and F's samples dealt for another number of views."""
    if views != VIEWS:
        labels, seed = dataset.labels[deal.positions(dataset)], seed_from(file.stem)
        file = file.with_stem(f"{file.stem}-{views}")
        _stored(file, partial(_with_samples, deal.order, deal.image_parts, labels, views, seed))
    return file


def _stored(file: Path, make: Callable[[], Deal]) -> Deal:
    try:
        return read_deal(file)
    except (FileNotFoundError, EOFError, zipfile.BadZipFile):
        deal = make()
        with replacing(file) as scratch:
            np.savez(scratch, **vars(deal))
        return deal


def read_deal(file: Path) -> Deal:
    with file.open("rb") as opened, np.load(opened, allow_pickle=False) as arrays:
        return Deal(**arrays)


def missing_classes(dataset: Dataset, deal: Deal) -> list[str]:
    """Say which clean parts lack a class."""
    labels, gaps = dataset.labels[deal.positions(dataset)], []
    for fold, parts in enumerate(deal.image_parts, 1):
        for part in (TRAIN, VALIDATION, TEST):
            sizes = np.bincount(labels[parts == part], minlength=len(dataset.classes))
            if absent := [name for name, size in zip(dataset.classes, sizes, strict=True) if not size]:
                gaps.append(
                    f"fold {fold}'s {'training' if part == TRAIN else PARTS[part]} part has no {some(absent, 4)}"
                )
    return gaps


def part_sizes(dataset: Dataset, deal: Deal) -> pd.DataFrame:
    """Count the images and units of each fold's clean parts, in a row for each fold."""
    units = dataset.units[deal.positions(dataset)]
    rows = [
        {f"{name}_images": int((parts == part).sum()) for part, name in enumerate(PARTS)}
        | {f"{name}_units": len(np.unique(units[parts == part])) for part, name in enumerate(PARTS)}
        for parts in deal.image_parts
    ]
    return pd.DataFrame(rows, index=pd.RangeIndex(1, len(rows) + 1, name="fold"))


def lopsided_folds(dataset: Dataset, deals: Iterable[Deal]) -> str | None:
    """Say why the split means nothing, if some fold trains on a small part of its share of the images."""
    total = len(dataset.labels)
    for deal in deals:
        trained, folds = (deal.image_parts == TRAIN).sum(axis=1), len(deal.image_parts)
        share = 3 / 4 * (1 - 1 / folds) * total
        if trained.min() < _LEAST_TRAINING_SHARE * share:
            return (
                f"Fold {trained.argmin() + 1} would train on only {trained.min():,} of the {total:,} images, so its "
                f"scores would mean nothing. The largest patient or slide has {np.bincount(dataset.units).max():,} of "
                "them. Use fewer of its images, add patients, or check that data.group names the right column."
            )
    return None


def _given_folds(dataset: Dataset, units: np.ndarray, first_images: np.ndarray) -> np.ndarray | None:
    if not dataset.given_folds:
        return None
    folds = dataset.images["fold"].to_numpy() - 1
    if len(crossing := dataset.images["unit"][folds != folds[first_images][units]].unique()):
        raise InputError(
            f"The manifest's folds cut through {counted(len(crossing), 'unit')}: {some(crossing)}. Mend the column, "
            'set data.fold_column = "" to have clean folds made, or keep the leak with matrix.split_by = "image".'
        )
    return folds[first_images]
