"""How well a model's outputs rank each class above the rest. It needs no torch."""

import numpy as np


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


def class_aucs(labels: np.ndarray, logits: np.ndarray) -> list[float | None]:
    """Return the AUC of each class against the rest, or None where either side is missing."""
    aucs = []
    for label, scores in enumerate(log_odds(logits).T):
        own, rest = scores[labels == label], scores[labels != label]
        aucs.append(float(beaten(own, rest).mean() / len(rest)) if len(own) and len(rest) else None)
    return aucs


def best_thresholds(labels: np.ndarray, logits: np.ndarray) -> list[float | None]:
    """Return for each class the log-odds above which sensitivity plus specificity is highest (Youden's rule)."""
    thresholds = []
    for label, scores in enumerate(log_odds(logits).T):
        values, rank = np.unique(scores, return_inverse=True)
        own, rest = (np.bincount(rank, side, len(values)) for side in (labels == label, labels != label))
        if own.any() and rest.any() and len(values) > 1:
            cut = int((rest.cumsum() / rest.sum() - own.cumsum() / own.sum())[:-1].argmax())
            thresholds.append(float(values[cut : cut + 2].mean()))
        else:
            thresholds.append(None)
    return thresholds
