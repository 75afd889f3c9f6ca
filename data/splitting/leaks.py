"""Proof of what a split's parts share."""

from itertools import combinations

import numpy as np

from ..dataset import Dataset
from ..strategies import PARTS, TEST, Leak, Strategy
from .splits import Samples


class LeakError(Exception):
    """A split shares more than its strategy declares. It must not be trained on."""


def count_shared(dataset: Dataset, split: tuple[Samples, ...]) -> dict[str, int]:
    """How many samples, images and units each part has, and each two parts have in common.

    Keys read like `train_images` and `shared_train_test_units`.
    """
    counts, views = {}, np.ones(len(dataset.labels), np.int64)
    for part in split:
        np.maximum.at(views, part.images, part.views + 1)
    first_samples = views.cumsum() - views
    for kind, members in (
        ("samples", [first_samples[part.images] + part.views for part in split]),
        ("images", [part.images for part in split]),
        ("units", [dataset.units[part.images] for part in split]),
    ):
        size = max(int(ids.max(initial=0)) for ids in members) + 1
        present = [np.bincount(ids, minlength=size) > 0 for ids in members]
        counts |= {f"{name}_{kind}": int(held.sum()) for name, held in zip(PARTS, present, strict=True)}
        for one, other in combinations(range(len(PARTS)), 2):
            counts[f"shared_{PARTS[one]}_{PARTS[other]}_{kind}"] = int((present[one] & present[other]).sum())
    return counts | {f"{name}_samples": len(part) for name, part in zip(PARTS, split, strict=True)}  # with repeats


def prove(dataset: Dataset, split: tuple[Samples, ...], strategy: Strategy, by_unit: bool) -> dict[str, int]:
    """The counts of a split that shares no more than `strategy` declares; otherwise raises LeakError."""
    counts = count_shared(dataset, split)
    for one, other in combinations(range(len(PARTS)), 2):
        declared = strategy.leak == "test" or (strategy.leak == "validation" and other != TEST)
        forbidden = ["samples"] if declared else ["samples", "images", "units"] if by_unit else ["samples", "images"]
        for kind in forbidden:
            if shared := counts[f"shared_{PARTS[one]}_{PARTS[other]}_{kind}"]:
                raise LeakError(
                    f"The {PARTS[one]} and {PARTS[other]} parts share {shared:,} {kind}, "
                    f"which strategy {strategy.letter} does not allow."
                )
    return counts


def leak_of(counts: dict[str, int]) -> Leak:
    """The furthest part that is not independent of training."""
    if counts["shared_train_test_units"] or counts["shared_validation_test_units"]:
        return "test"
    return "validation" if counts["shared_train_validation_units"] else "none"
