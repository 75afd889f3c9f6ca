"""Stratified cross-validation folds that keep units whole.

Units are dealt into a ring of bins, four to a fold. A fold's test part is its own four bins, and its validation
part the next `folds - 1` bins: a quarter of the rest. So validation moves round the ring with the test part.
"""

from collections.abc import Collection, Sequence

import numpy as np

from ..errors import InputError, counted, refuse, some
from ..strategies import TEST, TRAIN, VALIDATION

_QUARTERS = 4
_PROPOSALS = 128
_MAX_STEPS = 300
_PATIENCE = 6
_ATTEMPTS = 20


def deal_evenly(labels: np.ndarray, piles: int, rng: np.random.Generator) -> np.ndarray:
    """Return a random pile for each item, so that piles differ by at most one item, in every class and in total."""
    order = np.lexsort((rng.random(len(labels)), labels))
    dealt = np.empty(len(labels), np.int64)
    dealt[order] = np.arange(len(labels)) % piles
    return dealt


def sample_parts(labels: np.ndarray, folds: int, rng: np.random.Generator) -> np.ndarray:
    """Return each item's part in each fold, shaped (folds, items), for items that are dealt one by one."""
    return _parts_of_bins(folds)[:, _dealing_order(folds)[deal_evenly(labels, folds * _QUARTERS, rng)]]


def unit_parts(
    counts: np.ndarray,
    classes: Sequence[str],
    folds: int,
    rng: np.random.Generator,
    given: np.ndarray | None = None,
    taken: Collection[bytes] = (),
) -> np.ndarray:
    """Return each unit's part in each fold, shaped (folds, units). `counts` has the images of each (unit, class).

    Guarantees: every unit is tested exactly once; no part is empty; every class is in every training part; the
    test folds are `given`, or else form a partition that isn't `taken`. Raises InputError when that can't be had.
    """
    _check_enough(counts, classes, folds, given)
    problem = ""
    for attempt in range(_ATTEMPTS):
        bins = _first_deal(counts, folds, rng, given, noise=0.3 + attempt)
        bins = _balance(bins, counts, folds, rng, keep_folds=given is not None, taken=taken)
        parts = _parts_of_bins(folds)[:, bins]
        if given is None and partition(parts) in taken:
            problem = "no further way was found to form the folds, so repeats would be alike. Lower matrix.repeats"
        elif not (problem := _restore_classes(parts, counts, classes)):
            return parts
    raise InputError(f"{counted(len(counts), 'unit')} can't be split into {folds} folds: {problem}.")


def unit_folds(units: np.ndarray, labels: np.ndarray, folds: int, rng: np.random.Generator) -> np.ndarray:
    """Return only a test fold for each item, from 0, with none of the guarantees that training needs."""
    units = np.unique(units, return_inverse=True)[1]
    counts = class_counts(units, labels, int(labels.max()) + 1)
    bins = _first_deal(counts, folds, rng, None, noise=0.3)
    return _balance(bins, counts, folds, rng, keep_folds=False, taken=())[units] // _QUARTERS


def class_counts(units: np.ndarray, labels: np.ndarray, classes: int) -> np.ndarray:
    """Count the items of each class in each unit, shaped (units, classes)."""
    return np.bincount(units * classes + labels, minlength=(int(units.max()) + 1) * classes).reshape(-1, classes)


def partition(parts: np.ndarray) -> bytes:
    """Return which items are tested together, whatever their fold is called."""
    return _partition_of((parts == TEST).argmax(axis=0))


def _partition_of(test_folds: np.ndarray) -> bytes:
    _, first, inverse = np.unique(test_folds, return_index=True, return_inverse=True)
    return first[inverse].tobytes()


def _check_enough(counts: np.ndarray, classes: Sequence[str], folds: int, given: np.ndarray | None) -> None:
    if len(counts) < (needed := max(folds, 4 if folds == 2 else 3)):
        raise InputError(
            f"{folds} folds need at least {needed} units, to test, validate and train on different ones, but there "
            f"{'is' if len(counts) == 1 else 'are'} {len(counts)}. Lower matrix.folds, check data.group, or add data."
        )
    holders = np.arange(len(counts)) if given is None else given
    kind = "unit (a group, or an image and its copies)" if given is None else "fold of the manifest"
    refuse(
        f"The class {name!r} is in only one {kind}, so nothing is left to train on when that is tested. "
        "Add data, or leave the class out with data.exclude."
        for name, present in zip(classes, counts.T > 0, strict=True)
        if len(np.unique(holders[present])) < 2
    )


def _parts_of_bins(folds: int) -> np.ndarray:
    """Return the part that each bin plays in each fold, shaped (folds, bins)."""
    ahead = (np.arange(folds * _QUARTERS) - _QUARTERS * np.arange(folds)[:, None]) % (folds * _QUARTERS)
    parts = np.select([ahead < _QUARTERS, ahead < _QUARTERS + folds - 1], [TEST, VALIDATION], TRAIN)
    return parts.astype(np.int8)


def _dealing_order(folds: int) -> np.ndarray:
    """Order the bins so that any run of them is spread over the folds, and then over their quarters."""
    return np.array([fold * _QUARTERS + quarter for quarter in (0, 2, 1, 3) for fold in range(folds)])


def _first_deal(
    counts: np.ndarray, folds: int, rng: np.random.Generator, given: np.ndarray | None, noise: float
) -> np.ndarray:
    """Deal like cards: class by class, roughly from the largest unit down."""
    sizes = counts.sum(axis=1) * rng.lognormal(0, noise, len(counts))
    keys = (-sizes, counts.argmax(axis=1))
    turn = np.empty(len(counts), np.int64)
    turn[np.lexsort(keys if given is None else (*keys, given))] = np.arange(len(counts))
    if given is None:
        return _dealing_order(folds)[turn % (folds * _QUARTERS)]
    return given * _QUARTERS + _dealing_order(1)[turn % _QUARTERS]


def _balance(
    bins: np.ndarray,
    counts: np.ndarray,
    folds: int,
    rng: np.random.Generator,
    *,
    keep_folds: bool,
    taken: Collection[bytes],
) -> np.ndarray:
    """Move and swap units while that brings the parts nearer their shares of each class."""
    if counts.sum() > len(counts):
        # A few large units have one best partition, which every seed would find. Misjudging their sizes a
        # little, and less the more of them there are, lets the seed choose among the good ones.
        counts = np.ceil(100 * counts * rng.lognormal(0, 0.8 * folds / len(counts), (len(counts), 1)))
    elif counts.sum(axis=0).min() >= folds * _QUARTERS:
        return bins  # single images, enough for every bin: the deal was exact
    counts = np.column_stack([counts, counts.sum(axis=1)]).astype(np.float64)
    totals = counts.sum(axis=0)
    # (bins, 3 parts, folds): whether a bin is in a part.
    member = (_parts_of_bins(folds).T[:, None, :] == np.arange(3)[:, None]).astype(np.float64)
    target = member.mean(axis=0)[..., None]
    imbalance_weight = np.array([0.0, 1.0, 4.0])[:, None, None] * folds
    absence_weight = np.array([100.0, 0.02, 0.1])[:, None, None] * np.ones_like(totals)
    absence_weight[..., -1] = 1000.0  # an empty part

    def cost(held: np.ndarray) -> np.ndarray:
        terms = imbalance_weight * (held / totals - target) ** 2 + absence_weight * (held == 0)
        return terms.sum(axis=(-3, -2, -1))

    per_bin = np.zeros((len(member), len(totals)))
    np.add.at(per_bin, bins, counts)
    held = np.einsum("bpf,bc->pfc", member, per_bin)
    bins, idle = bins.copy(), 0
    for _ in range(_MAX_STEPS):
        unit, other = rng.integers(len(bins), size=(2, _PROPOSALS))
        swaps = rng.random(_PROPOSALS) < 0.6
        destination = np.where(swaps, bins[other], rng.integers(len(member), size=_PROPOSALS))
        if keep_folds:
            swaps &= destination // _QUARTERS == bins[unit] // _QUARTERS
            destination = bins[unit] // _QUARTERS * _QUARTERS + destination % _QUARTERS
        moved = counts[unit] - swaps[:, None] * counts[other]
        proposed = held + (member[destination] - member[bins[unit]])[..., None] * moved[:, None, None, :]
        costs = cost(proposed)
        best, now = costs.argmin(), cost(held)
        candidate = bins.copy()
        if swaps[best]:
            candidate[other[best]] = bins[unit[best]]
        candidate[unit[best]] = destination[best]
        if costs[best] < now - 1e-9 and (keep_folds or not taken or _partition_of(candidate // _QUARTERS) not in taken):
            bins, held, idle = candidate, proposed[best], 0
        elif (idle := idle + 1) == _PATIENCE:
            break
    return bins


def _restore_classes(parts: np.ndarray, counts: np.ndarray, classes: Sequence[str]) -> str:
    """Where validation took a class's last training unit, give it back and validate on another. Returns any problem."""
    present = counts > 0
    for fold in parts:
        if not (fold == TEST).any():
            return "a test part would be empty. Lower matrix.folds"
        if lost := [name for name, holds in zip(classes, present.T, strict=True) if not holds[fold != TEST].any()]:
            return f"a training part would lack {some(map(repr, lost))}. Add data, or raise matrix.folds"
        while (lacking := ~present[fold == TRAIN].any(axis=0)).any():
            fold[(present[:, lacking].sum(axis=1) * (fold == VALIDATION)).argmax()] = TRAIN
        if not (fold == VALIDATION).any():
            sole_holders = present[:, present[fold == TRAIN].sum(axis=0) == 1].any(axis=1)
            if not len(spare := np.flatnonzero((fold == TRAIN) & ~sole_holders)):
                return "training needs every unit that isn't tested to see each class, leaving none to validate on"
            fold[spare[(parts[:, spare] == VALIDATION).sum(axis=0).argmin()]] = VALIDATION
    return ""
