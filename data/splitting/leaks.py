"""Proof of what a split's parts share."""

from itertools import combinations

import numpy as np

from ..dataset import Dataset
from ..samples import Split
from ..strategies import PARTS, TEST, Leak, Strategy


class LeakError(Exception):
    """A split shares more than its strategy declares. It must not be trained on."""


def count_shared(dataset: Dataset, split: Split, with_sites: bool = False) -> dict[str, int]:
    """Count the samples, images and units that each part has, and that each two parts have in common.

    Keys read like `train_images` and `shared_train_test_units`.
    """
    counts, views = {}, np.ones(len(dataset.labels), np.int64)
    for part in split:
        np.maximum.at(views, part.images, part.views + 1)
    first_samples = views.cumsum() - views
    kinds = {
        "samples": [first_samples[part.images] + part.views for part in split],
        "images": [part.images for part in split],
        "units": [dataset.units[part.images] for part in split],
    }
    if with_sites:
        kinds["sites"] = [dataset.sites[part.images] for part in split]
    for kind, members in kinds.items():
        size = max(int(ids.max(initial=0)) for ids in members) + 1
        present = [np.bincount(ids, minlength=size) > 0 for ids in members]
        counts |= {f"{name}_{kind}": int(held.sum()) for name, held in zip(PARTS, present, strict=True)}
        for one, other in combinations(range(len(PARTS)), 2):
            counts[f"shared_{PARTS[one]}_{PARTS[other]}_{kind}"] = int((present[one] & present[other]).sum())
    return counts | {f"{name}_samples": len(part) for name, part in zip(PARTS, split, strict=True)}  # with repeats


def prove(dataset: Dataset, split: Split, strategy: Strategy, by_unit: bool, by_site: bool = False) -> dict[str, int]:
    """Return the split's counts, or raise LeakError if it shares more than `strategy` declares."""
    counts = count_shared(dataset, split, by_site)
    for one, other in combinations(range(len(PARTS)), 2):
        is_declared = strategy.leak == "test" or (strategy.leak == "validation" and other != TEST)
        forbidden = ["samples"]
        if not is_declared:
            forbidden += ["images", "units"] if by_unit else ["images"]
            forbidden += ["sites"] if by_site and other == TEST else []
        for kind in forbidden:
            if shared := counts[f"shared_{PARTS[one]}_{PARTS[other]}_{kind}"]:
                raise LeakError(
                    f"The {PARTS[one]} and {PARTS[other]} parts share {shared:,} {kind}, "
                    f"which strategy {strategy.letter} does not allow."
                )
    return counts


def leak_of(counts: dict[str, int]) -> Leak:
    """Return the furthest part that is not independent of training."""
    if counts["shared_train_test_units"] or counts["shared_validation_test_units"]:
        return "test"
    return "validation" if counts["shared_train_validation_units"] else "none"
