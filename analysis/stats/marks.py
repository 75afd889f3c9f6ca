"""A mark for each tested sample, such that the marks' mean is the score, and varies as the score does.

For accuracy a mark is 1 or 0. For the other metrics it is the score plus the sample's influence on it, so one paired
test serves them all.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ...data.strategies import VIEWS
from ...training.ranking import beaten, log_odds
from .cases import Cases
from .metrics import Scoring, about, ratio

_ACCURACY = Scoring()


@dataclass(frozen=True)
class Sheet:
    """The marks of one test set. In a round, an image is tested at most once in each view."""

    values: np.ndarray  # (rounds, images, views)
    fold: np.ndarray  # the same shape; 0 where there is no mark

    @classmethod
    def of(cls, cases: Cases, rounds: np.ndarray, shape: tuple[int, int, int], scoring: Scoring) -> Self:
        sheet = cls(np.zeros(shape, np.float32), np.zeros(shape, np.min_scalar_type(cases.fold.max(initial=0))))
        values = marks_of(cases, scoring) if len(cases) else np.empty(0)
        where, is_defined = (rounds, cases.image, cases.view), ~np.isnan(values)
        sheet.values[where], sheet.fold[where] = np.where(is_defined, values, 0), cases.fold * is_defined
        return sheet


@dataclass(frozen=True)
class Marks:
    """All that a comparison needs of a strategy and model, in a few bytes a sample."""

    original: Sheet
    augmented: Sheet
    share_right: np.ndarray  # for each original, in how many of the rounds
    scoring: Scoring
    rounds_per_repeat: int  # 1 in cross-validation; on an external set each fold is a round

    @classmethod
    def of(
        cls, cases: Cases, repeats: int, images: int, scoring: Scoring = _ACCURACY, rounds_per_repeat: int = 1
    ) -> Self:
        def sheet(own: Cases, views: int) -> Sheet:
            rounds = (own.repeat - 1) * rounds_per_repeat + (own.fold - 1) % rounds_per_repeat
            return Sheet.of(own, rounds, (repeats * rounds_per_repeat, images, views), scoring)

        originals = cases.test_set("original")
        original = sheet(originals, 1)
        # F with a large set has other views, and only its originals are compared.
        augmented = sheet(cases, VIEWS) if 0 < cases.view.max(initial=0) < VIEWS else original
        share = ratio(np.bincount(originals.image, originals.right, images), np.bincount(originals.image, None, images))
        return cls(original, augmented, share, scoring, rounds_per_repeat)


def marks_of(cases: Cases, scoring: Scoring) -> np.ndarray:
    """Return each case's mark. It is NaN in a trial that has no AUC."""
    if scoring.metric == "accuracy":
        return cases.right.astype(float)
    if scoring.metric == "auc":
        return _auc_marks(cases, scoring.positive)
    sizes = np.bincount(cases.label)
    recalls = ratio(np.bincount(cases.label, cases.right), sizes)
    weights = len(cases) / (np.count_nonzero(sizes) * sizes[cases.label])
    return np.nanmean(recalls) + weights * (cases.right - recalls[cases.label])


def _auc_marks(cases: Cases, positive: int | None) -> np.ndarray:
    """Use each trial's own AUC, since each has its own model."""
    scores, (trial, repeats) = log_odds(cases.logits), cases.trials
    aucs, influences = np.full(len(repeats), np.nan), np.full(len(cases), np.nan)
    for number in range(len(repeats)):
        rows = np.flatnonzero(trial == number)
        sides = {label: cases.label[rows] == label for label in np.arange(scores.shape[1])[about(positive)]}
        found = [
            _placed(scores[rows, label], is_own) for label, is_own in sides.items() if 0 < is_own.sum() < len(rows)
        ]
        if found:
            aucs[number] = np.mean([auc for auc, _ in found])
            influences[rows] = np.mean([influence for _, influence in found], axis=0)
    if not (is_defined := ~np.isnan(aucs)).any():
        return influences
    score, sizes = aucs[is_defined].mean(), np.bincount(trial)
    return score + sizes[is_defined].mean() * (influences + ((aucs - score) / sizes)[trial])


def _placed(scores: np.ndarray, is_own: np.ndarray) -> tuple[float, np.ndarray]:
    """Return the AUC, and each case's influence on it, from DeLong's placement values."""
    own, rest = scores[is_own], scores[~is_own]
    above, below = beaten(own, rest) / len(rest), 1 - beaten(rest, own) / len(own)
    auc, influences = float(above.mean()), np.empty(len(scores))
    influences[is_own], influences[~is_own] = (above - auc) / len(own), (below - auc) / len(rest)
    return auc, influences
