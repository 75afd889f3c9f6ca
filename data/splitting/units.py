"""Units: what a clean split keeps whole."""

from collections.abc import Iterable

import numpy as np
import pandas as pd


def join(keys: Iterable[pd.Series]) -> np.ndarray:
    """Return, for each image, the position of the first image of its unit.

    Two images are in one unit if they agree in any of the `keys`, directly or through other images.
    """
    firsts = []
    for key in keys:
        codes, _ = pd.factorize(key)
        firsts.append(np.unique(codes, return_index=True)[1][codes])
    images = np.arange(len(firsts[0]))
    firsts = [first for first in firsts if (first != images).any()]
    if len(firsts) < 2:  # the usual case, which needs no graph and saves importing SciPy
        return firsts[0] if firsts else images

    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    ends = (np.tile(images, len(firsts)), np.concatenate(firsts))
    _, components = connected_components(coo_array((np.ones(len(ends[0])), ends), shape=(len(images),) * 2))
    return np.unique(components, return_index=True)[1][components]


def blank_is_alone(names: pd.Series) -> pd.Series:
    """Return a key for `join` under which blank names join nothing."""
    return pd.Series(np.where(names == "", -1 - np.arange(len(names)), pd.factorize(names)[0]))
