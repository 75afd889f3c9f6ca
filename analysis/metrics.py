"""A run's metrics, from its predictions. What is undefined is None, never 0."""

from collections.abc import Sequence
from typing import Any

import numpy as np


def log_odds(logits: np.ndarray) -> np.ndarray:
    """Each class against the rest. Unlike a softmax this doesn't saturate, so it makes no false ties in AUC."""
    logits = logits.astype(np.float64)
    nothing = np.full((len(logits), 1), -np.inf)
    before = np.logaddexp.accumulate(np.hstack([nothing, logits[:, :-1]]), axis=1)
    after = np.logaddexp.accumulate(np.hstack([nothing, logits[:, :0:-1]]), axis=1)[:, ::-1]
    return logits - np.logaddexp(before, after)


def tally(labels: np.ndarray, logits: np.ndarray) -> dict[str, Any]:
    """All that `run_metrics` needs, whichever class is called positive: `confusion` [true][predicted] and `auc`."""
    classes = logits.shape[1]
    confusion = np.bincount(labels * classes + logits.argmax(axis=1), minlength=classes**2).reshape(classes, classes)
    against_rest = (
        (scores[labels == label], scores[labels != label]) for label, scores in enumerate(log_odds(logits).T)
    )
    auc = [
        float(beaten(own, rest).mean() / len(rest)) if len(own) and len(rest) else None for own, rest in against_rest
    ]
    return {"confusion": confusion.tolist(), "auc": auc}


def beaten(scores: np.ndarray, rivals: np.ndarray) -> np.ndarray:
    """How many rivals each score is above, a tie counting half. AUC and its jackknife are sums of these."""
    rivals = np.sort(rivals)
    return (np.searchsorted(rivals, scores, "left") + np.searchsorted(rivals, scores, "right")) / 2


def run_metrics(tallied: dict[str, Any], positive: int | None) -> dict[str, float | None]:
    """Sensitivity, specificity and AUC are the `positive` class's, or without one the mean of one-against-rest."""
    confusion = np.array(tallied["confusion"])
    total, right, actual, called = confusion.sum(), confusion.diagonal(), confusion.sum(axis=1), confusion.sum(axis=0)
    recall = _ratios(right, actual)
    chosen = slice(None) if positive is None else slice(positive, positive + 1)
    return {
        "accuracy": float(right.sum() / total),
        "sensitivity": _mean(recall[chosen]),
        "specificity": _mean(_ratios(total - actual - called + right, total - actual)[chosen]),
        "auc": _mean(tallied["auc"][chosen]),
        "balanced_accuracy": _mean(recall),
        "macro_f1": _mean(_ratios(2 * right, actual + called)),
    }


def _ratios(parts: np.ndarray, wholes: np.ndarray) -> list[float | None]:
    return [part / whole if whole else None for part, whole in zip(parts.tolist(), wholes.tolist(), strict=True)]


def _mean(values: Sequence[float | None]) -> float | None:
    defined = [value for value in values if value is not None]
    return sum(defined) / len(defined) if defined else None
