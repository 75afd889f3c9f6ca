"""Metrics from predictions. What is undefined is missing, never 0."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from ...training.ranking import class_aucs

Metric = Literal["accuracy", "balanced_accuracy", "auc"]
RIGHT, ACTUAL, CALLED = range(3)
DEFAULT_MARGIN = 0.02
_UNEVEN = 1.5  # the largest class over the smallest
_NEARLY_ALL = 0.97


@dataclass(frozen=True)
class Scoring:
    """What a study is judged by."""

    metric: Metric = "accuracy"
    positive: int | None = None
    margin: float = DEFAULT_MARGIN  # a difference within it is no real one

    def chance(self, majority_share: float, classes: int) -> float:
        """Return the score of always naming the commonest class."""
        return {"accuracy": majority_share, "balanced_accuracy": 1 / classes, "auc": 0.5}[self.metric]


def are_uneven(class_sizes: Sequence[int]) -> bool:
    return max(class_sizes) >= _UNEVEN * min(class_sizes)


def default_metric(class_sizes: Sequence[int]) -> Metric:
    return "balanced_accuracy" if are_uneven(class_sizes) else "accuracy"


def confusion_matrix(labels: np.ndarray, predicted: np.ndarray, classes: int) -> np.ndarray:
    """Count the samples, with a row for each true class and a column for each predicted one."""
    return np.bincount(labels * classes + predicted, minlength=classes**2).reshape(classes, classes)


@dataclass(frozen=True)
class Tally:
    """All that a run's metrics follow from, whichever class is called positive."""

    confusion: list[list[int]]
    auc: list[float | None]  # of each class against the rest


def tally(labels: np.ndarray, logits: np.ndarray) -> Tally:
    confusion = confusion_matrix(labels, logits.argmax(axis=1), logits.shape[1])
    return Tally(confusion.tolist(), class_aucs(labels, logits))


def pooled_score(tallies: Sequence[Tally], scoring: Scoring) -> float:
    """Return the score over these runs, as the report estimates it."""
    confusion = np.sum([each.confusion for each in tallies], axis=0)
    aucs = mean_of_defined(np.array([each.auc for each in tallies], float)[:, about(scoring.positive)])
    if scoring.metric == "auc":
        return float(mean_of_defined(aucs))
    return float(count_metrics(_counts(confusion), scoring.positive)[scoring.metric])


def only_class_called(confusion: np.ndarray) -> int | None:
    """Return the class that a model gave to all but a few images, whatever they were, if it did."""
    called = int(confusion.sum(axis=0).argmax())
    others = np.delete(confusion, called, axis=0)
    return called if others.any() and others[:, called].sum() >= _NEARLY_ALL * others.sum() else None


def _counts(confusion: np.ndarray) -> np.ndarray:
    return np.stack([confusion.diagonal(), confusion.sum(axis=1), confusion.sum(axis=0)])


def run_metrics(tallied: Tally, positive: int | None) -> dict[str, float | None]:
    metrics = count_metrics(_counts(np.array(tallied.confusion)), positive)
    metrics["auc"] = mean_of_defined(np.array(tallied.auc, float)[about(positive)])
    return {name: None if np.isnan(value) else float(value) for name, value in metrics.items()}


def count_metrics(counts: np.ndarray, positive: int | None) -> dict[str, np.ndarray]:
    """Compute metrics from (..., 3, classes) counts of RIGHT, ACTUAL and CALLED. An undefined one is NaN."""
    right, actual, called = np.moveaxis(counts, -2, 0)
    others = actual.sum(axis=-1, keepdims=True) - actual
    recall = ratio(right, actual)
    return {
        "accuracy": ratio(right.sum(axis=-1), actual.sum(axis=-1)),
        "sensitivity": mean_of_defined(recall[..., about(positive)]),
        "specificity": mean_of_defined(ratio(others - called + right, others)[..., about(positive)]),
        "balanced_accuracy": mean_of_defined(recall),
        "macro_f1": mean_of_defined(ratio(2 * right, actual + called)),
    }


def about(positive: int | None) -> slice:
    """Return the classes whose one-against-rest sensitivity, specificity and AUC are averaged."""
    return slice(None) if positive is None else slice(positive, positive + 1)


def ratio(parts: np.ndarray, wholes: np.ndarray) -> np.ndarray:
    return np.where(wholes > 0, parts / np.where(wholes > 0, wholes, 1), np.nan)


def mean_of_defined(values: np.ndarray, axis: int = -1) -> np.ndarray:
    return ratio(np.nansum(values, axis=axis), (~np.isnan(values)).sum(axis=axis))
