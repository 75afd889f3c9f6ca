"""Metrics from predictions. What is undefined is missing, never 0."""

from dataclasses import dataclass

import numpy as np

RIGHT, ACTUAL, CALLED = range(3)


def log_odds(logits: np.ndarray) -> np.ndarray:
    """Score each class against the rest. Unlike a softmax this doesn't saturate, so it makes no false ties."""
    logits = logits.astype(np.float64)
    nothing = np.full((len(logits), 1), -np.inf)
    before = np.logaddexp.accumulate(np.hstack([nothing, logits[:, :-1]]), axis=1)
    after = np.logaddexp.accumulate(np.hstack([nothing, logits[:, :0:-1]]), axis=1)[:, ::-1]
    return logits - np.logaddexp(before, after)


def beaten(scores: np.ndarray, rivals: np.ndarray) -> np.ndarray:
    """Count the rivals that each score is above, a tie counting half. AUC and its jackknife are sums of these."""
    rivals = np.sort(rivals)
    return (np.searchsorted(rivals, scores, "left") + np.searchsorted(rivals, scores, "right")) / 2


def confusion_matrix(labels: np.ndarray, predicted: np.ndarray, classes: int) -> np.ndarray:
    """Count the samples, with a row for each true class and a column for each predicted one."""
    return np.bincount(labels * classes + predicted, minlength=classes**2).reshape(classes, classes)


@dataclass(frozen=True)
class Tally:
    """All that a run's metrics follow from, whichever class is called positive."""

    confusion: list[list[int]]
    auc: list[float | None]  # of each class against the rest


def tally(labels: np.ndarray, logits: np.ndarray) -> Tally:
    aucs = []
    for label, scores in enumerate(log_odds(logits).T):
        own, rest = scores[labels == label], scores[labels != label]
        aucs.append(float(beaten(own, rest).mean() / len(rest)) if len(own) and len(rest) else None)
    return Tally(confusion_matrix(labels, logits.argmax(axis=1), logits.shape[1]).tolist(), aucs)


def run_metrics(tallied: Tally, positive: int | None) -> dict[str, float | None]:
    confusion = np.array(tallied.confusion)
    metrics = count_metrics(np.stack([confusion.diagonal(), confusion.sum(axis=1), confusion.sum(axis=0)]), positive)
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
