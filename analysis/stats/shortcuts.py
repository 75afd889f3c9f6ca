"""How well the label can be told from the site alone, or from what else should be irrelevant."""

from pathlib import Path

import numpy as np
import pandas as pd

from ...data.cues import COLOUR, read_cues
from ...data.dataset_summary import SITE_CUE, Shortcut
from ...data.parallel import Track
from ...data.splitting.folds import unit_folds
from .cases import Cases
from .intervals import estimate_auc

_FEWEST_FILES, _MOST_FILES, _MOST_BYTES = 200, 2000, 300e6  # so that it takes only seconds
_FOLDS, _BINS = 5, 8
_PRIOR_IMAGES = 2.0  # that each value of a cue is taken to have, with the classes' usual shares


def find_shortcuts(
    files: list[Path], labels: np.ndarray, units: np.ndarray, sites: np.ndarray | None, bits: int, track: Track
) -> list[Shortcut]:
    """Judge each cue that varies, by cross-validation that keeps units whole. Files are read for a sample only."""
    drawn = np.random.default_rng(0).permutation(len(files))[:_MOST_FILES]
    affordable = np.searchsorted(np.cumsum([files[place].stat().st_size for place in drawn]), _MOST_BYTES)
    chosen = np.sort(drawn[: max(_FEWEST_FILES, affordable)])
    cues = read_cues([files[place] for place in chosen], bits, track)
    chosen, found = chosen[cues.index], [] if sites is None else [judge_cue(SITE_CUE, sites, labels, units)]
    if len(cues):
        values = {
            "mean colour": cues[COLOUR].to_numpy(float),
            "image size": _binned(cues["width"]) * 2 * _BINS + _binned(cues["height"]),
            "file type": pd.factorize(cues["type"])[0],
            "JPEG quality": _binned(cues["coarseness"].where(cues["coarseness"] > 0, cues["coarseness"].max())),
        }
        found += [judge_cue(cue, own, labels[chosen], units[chosen]) for cue, own in values.items()]
    return [shortcut for shortcut in found if shortcut]


def judge_cue(cue: str, values: np.ndarray, labels: np.ndarray, units: np.ndarray) -> Shortcut | None:
    """`values` has a category for each image, or a row of measurements."""
    labels, units = (np.unique(each, return_inverse=True)[1] for each in (labels, units))
    if (values == values[0]).all() or not labels.any() or units.max() < 2:
        return None
    folds = unit_folds(units, labels, min(_FOLDS, int(units.max()) + 1), np.random.default_rng(0))
    logits, predict = np.zeros((len(labels), labels.max() + 1)), _by_category if values.ndim == 1 else _by_distance
    for fold in np.unique(folds):
        is_tested = folds == fold
        logits[is_tested] = predict(values[~is_tested], np.eye(logits.shape[1])[labels[~is_tested]], values[is_tested])
    zeros = np.zeros_like(labels)
    cases = Cases(np.arange(len(labels)), zeros, labels, units, zeros + 1, folds + 1, logits)
    auc, low, high = estimate_auc(cases, None)
    return None if np.isnan(auc) else Shortcut(cue, auc, *((None, None) if np.isnan(low) else (low, high)))


def _by_category(known: np.ndarray, one_hot: np.ndarray, asked: np.ndarray) -> np.ndarray:
    counts = np.zeros((max(known.max(initial=0), asked.max()) + 1, one_hot.shape[1]))
    np.add.at(counts, known, one_hot)
    usual = (one_hot.sum(axis=0) + 1) / (len(one_hot) + one_hot.shape[1])
    return np.log(counts + _PRIOR_IMAGES * usual)[asked]


def _by_distance(known: np.ndarray, one_hot: np.ndarray, asked: np.ndarray) -> np.ndarray:
    """Use linear discriminant analysis, which needs no tuning."""
    means = one_hot.T @ known / np.maximum(one_hot.sum(axis=0), 1)[:, None]
    spread = known - one_hot @ means
    covariance = spread.T @ spread / max(1, len(known)) + 1e-3 * np.eye(known.shape[1])
    weights = np.linalg.solve(covariance, means.T)
    return asked @ weights - (means.T * weights).sum(axis=0) / 2


def _binned(values: pd.Series) -> np.ndarray:
    if values.nunique() <= _BINS:
        return pd.factorize(values)[0]
    return pd.qcut(values, _BINS, labels=False, duplicates="drop").fillna(0).to_numpy(int)
