"""Roughly how small a difference a study can detect, before it has any results."""

import numpy as np
from scipy.special import stdtrit

from .metrics import Metric

# As in the usual scenario of benchmarks/simulations.py: the share of images on which two strategies disagree, and the
# deviations of their difference between patients and between trainings.
_DISAGREEMENT, _BY_PATIENT, _BY_TRAINING = 0.15, 0.03, 0.02
_ALPHA, _POWER = 0.03, 0.8


def detectable_difference(labels: np.ndarray, units: np.ndarray, folds: int, trainings: int, metric: Metric) -> float:
    """Return the gain that four studies in five would find. `trainings` counts the models times the repeats."""
    sizes = np.bincount(labels)
    weights = np.full(len(labels), 1 / len(labels)) if metric == "accuracy" else 1 / (len(sizes) * sizes[labels])
    by_image = _DISAGREEMENT * np.square(weights).sum() * (1 + 1 / trainings) / 2  # half of it is the training's
    by_unit = _BY_PATIENT**2 * np.square(np.bincount(units, weights)).sum()
    error = np.sqrt(by_image + by_unit + _BY_TRAINING**2 / (folds * trainings))
    degrees = min(2 * trainings * (folds - 1), max(int(units.max()), 1))
    return float(error * (stdtrit(degrees, 1 - _ALPHA / 2) + stdtrit(degrees, _POWER)))
