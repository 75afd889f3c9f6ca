"""Choosing what `screen` trains and tests on, and turning its verdicts into a set."""

from typing import Any

import numpy as np
import pandas as pd

from ...analysis.stats.label_keeping import Holdout, are_safe
from ...data.augmentations import TURNS, USUAL_STRENGTHS, Augmentation, draws
from ...data.dataset import Dataset
from ...data.errors import InputError, counted
from ...data.files import seed_from
from ...data.splitting.split_rules import stratified_order
from ...data.splitting.splits import Deal
from ...data.strategies import TEST

MOST_IMAGES, ROUNDS = 2000, 20
_USUAL_TRAINING_IMAGES, _PER_CLASS = 300, 10
_MOST_STACKED = 2  # every copy gets all of a set, and they were only screened one at a time

TRANSFORMS: dict[str, Any] = dict.fromkeys(TURNS, True) | USUAL_STRENGTHS


def pool_of(dataset: Dataset, deal: Deal, seed: int) -> np.ndarray:
    """Return the images that it may look at. The first fold's test part is left unseen."""
    allowed = deal.positions(dataset)[deal.image_parts[0] != TEST]
    return stratified_order(dataset, allowed, seed_from(seed, "screen"))[:MOST_IMAGES]


def draw_rounds(dataset: Dataset, pool: np.ndarray, train_images: int | None, seed: int) -> list[Holdout]:
    """Draw positions in `pool`. A round trains on images of some units, and tests on all images of the others."""
    classes = len(dataset.classes)
    wanted = train_images or min(max(_USUAL_TRAINING_IMAGES, _PER_CLASS * classes), len(pool) // 2)
    if not classes <= wanted <= 0.8 * len(pool):
        raise InputError(
            f"Can't train on {counted(wanted, 'image')}: that must lie between the {classes} classes and 80 % of the "
            f"{len(pool):,} images outside the first fold's test part."
        )
    place = np.zeros(len(dataset.labels), int)
    place[pool] = np.arange(len(pool))
    _, firsts, units = np.unique(dataset.units[pool], return_index=True, return_inverse=True)
    labels, rounds = dataset.labels[pool], []
    for number in range(10 * ROUNDS):
        stream = seed_from(seed, "screen", number)
        order = np.argsort(draws(dataset.keys[pool[firsts]], stream)[:, 0])
        held = np.bincount(units)[order].cumsum()
        taken = order[: min(int(np.searchsorted(held, max(wanted, len(pool) / 2))) + 1, len(order) - 1)]
        if len(np.unique(labels[is_taken := np.isin(units, taken)])) < len(np.unique(labels)):
            continue
        train = place[stratified_order(dataset, pool[is_taken], stream)[:wanted]]
        rounds.append((train, np.flatnonzero(~np.isin(units, units[train]))))
        if len(rounds) == ROUNDS:
            return rounds
    raise InputError(f"{len(firsts):,} patients or pictures are too few to train on every class and test on others.")


def suggested_set(rows: pd.DataFrame) -> dict[str, Any]:
    """Combine the transforms that neither harm nor cost a point: turns that stay safe together, and the best others."""
    single = rows[rows["transform"].isin(list(TRANSFORMS))].sort_values("beyond_duplicate", ascending=False)
    is_safe = are_safe(single)
    unsafe, chosen = {TURNS.get(name) for name in single.loc[~is_safe, "transform"]}, {}
    for name in single.loc[is_safe, "transform"]:
        wider = chosen | {name: TRANSFORMS[name]}
        if unsafe.isdisjoint(Augmentation(**wider).turns) and len(wider.keys() - TURNS) <= _MOST_STACKED:
            chosen = wider
    return {name: value for name, value in TRANSFORMS.items() if name in chosen}
