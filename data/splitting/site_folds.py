"""Cross-validation folds that keep sites whole."""

import numpy as np

from ..dataset import Dataset
from ..errors import InputError
from ..strategies import TEST, TRAIN, UNUSED, VALIDATION
from .folds import unit_folds

_QUARTERS = 4
_FEWEST_SITES_TO_SPARE_ONE = 3
_VALIDATION_SHARES = (0.1, 0.45)  # that a validation site may have of what isn't tested


def site_parts(dataset: Dataset, folds: int, rng: np.random.Generator) -> np.ndarray:
    """Return each image's part in each fold, shaped (folds, images). With no more sites than folds, each is a fold.

    Guarantees: every image is tested exactly once; no tested site is trained or validated on; no unit is in two
    parts, so a tested patient's images from other sites are UNUSED in that fold; and no part is empty.
    """
    sites, units = dataset.sites, dataset.units
    if len(dataset.site_names) < 2:
        raise InputError(
            f"Keeping sites apart needs two sites or more, but all images are from {dataset.site_names[0]}."
        )
    tested_in = _dealt(sites, dataset.labels, folds, rng)
    parts = np.full((min(len(dataset.site_names), folds), len(sites)), UNUSED, np.int8)
    for fold, own in enumerate(parts):
        own[tested_in == fold] = TEST
        rest = np.flatnonzero(~np.isin(units, units[own == TEST]))
        if len(np.unique(units[rest])) < 2:
            raise InputError(
                f"When {dataset.site_names[sites[own == TEST][0]]} is tested, fewer than two other patients are left "
                "to train and validate on, since its patients have images at the other sites too or those are small."
            )
        own[rest] = _inner_parts(sites[rest], units[rest], dataset.labels[rest], rng)
    return parts


def _dealt(groups: np.ndarray, labels: np.ndarray, piles: int, rng: np.random.Generator) -> np.ndarray:
    """Deal whole groups into piles with classes as even as can be, leaving no pile empty that could be filled."""
    _, first, numbers = np.unique(groups, return_index=True, return_inverse=True)
    if len(first) <= piles:
        return numbers
    dealt = unit_folds(groups, labels, piles, rng)[first]
    for empty in sorted(set(range(piles)) - set(dealt.tolist())):
        dealt[np.flatnonzero(dealt == np.bincount(dealt).argmax())[0]] = empty
    return dealt[numbers]


def _inner_parts(sites: np.ndarray, units: np.ndarray, labels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Validate on whole sites if some can be spared, and else on a quarter of the training sites' patients."""

    def options(groups: np.ndarray) -> list[np.ndarray]:
        quarters = _dealt(groups, labels, _QUARTERS, rng)
        held = (quarters == quarter for quarter in rng.permutation(np.unique(quarters)))
        return [np.select([each, np.isin(units, units[each])], [VALIDATION, UNUSED], TRAIN) for each in held]

    def classes_in(parts: np.ndarray) -> tuple[int, ...]:
        return tuple(len(np.unique(labels[parts == part])) for part in (TRAIN, VALIDATION))

    least, most = _VALIDATION_SHARES
    for parts in options(sites) if len(np.unique(sites)) >= _FEWEST_SITES_TO_SPARE_ONE else []:
        is_fair = least <= (parts == VALIDATION).mean() <= most and (parts == TRAIN).mean() >= 1 - most
        if is_fair and min(classes_in(parts)) == len(np.unique(labels)):
            return parts
    return max(options(units), key=classes_in)
