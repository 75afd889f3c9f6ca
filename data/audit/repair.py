"""Mending a split so that it keeps units whole."""

import numpy as np
import pandas as pd

from ..splitting.folds import class_counts, unit_folds

DROPPED = ""
_NEW_SPLIT = np.array(["test", "validation", "train", "train", "train"], object)


def repaired_split(
    split: pd.Series, units: np.ndarray, labels: pd.Series, spans: pd.DataFrame | None = None
) -> np.ndarray:
    """A unit that lies in one part stays there. Each other goes where its classes are furthest below their old sizes.

    If that empties a part and the rows are windows, which chain into a few long units, each series is instead cut
    into blocks, and windows that overlap an earlier block are DROPPED.
    """
    (parts, names), (classes, _), units = pd.factorize(split), pd.factorize(labels), pd.factorize(units)[0]
    counts = class_counts(units, classes, int(classes.max()) + 1)
    home = np.full(len(counts), -1)
    home[units] = parts
    crosses = np.bincount(units, parts != home[units]) > 0
    room = np.zeros((len(names), counts.shape[1]))
    np.add.at(room, (parts, classes), crosses[units])
    for unit in sorted(np.flatnonzero(crosses), key=lambda unit: -counts[unit].sum()):
        home[unit] = (room @ counts[unit]).argmax()
        room[home[unit]] -= counts[unit]
    if spans is not None and len(set(home)) < len(names):
        return _blocks(spans, split.value_counts(normalize=True))
    return np.asarray(names, object)[home[units]]


def new_split(units: np.ndarray, labels: pd.Series) -> np.ndarray:
    """Split data that came with no split 60:20:20."""
    return _NEW_SPLIT[unit_folds(units, pd.factorize(labels)[0], len(_NEW_SPLIT), np.random.default_rng(0))]


def _blocks(spans: pd.DataFrame, shares: pd.Series) -> np.ndarray:
    ordered = spans.sort_values(["series", "start"])
    by_series = ordered.groupby("series")
    place = (by_series.cumcount() + 0.5) / by_series["start"].transform("size")
    block = pd.Series(np.searchsorted(shares.cumsum().to_numpy()[:-1], place), ordered.index)
    reach = by_series["end"].cummax().groupby(ordered["series"]).shift()
    earlier_reach = reach.where(block.groupby(ordered["series"]).diff() > 0).groupby(ordered["series"]).ffill()
    names = pd.Series(shares.index.to_numpy(object)[block], ordered.index)
    return names.mask(ordered["start"] < earlier_reach, DROPPED).sort_index().to_numpy(object)
