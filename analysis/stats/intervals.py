"""95 % intervals that count a patient's images, and an image's views, as the little evidence they are.

The variance is the larger of the delete-one-unit and delete-one-fold jackknives. It gives an effective size, for a
Clopper-Pearson interval in the manner of Korn and Graubard.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import betaincinv, stdtrit

from ...training.ranking import beaten, log_odds
from .cases import Cases, distinct
from .metrics import ACTUAL, RIGHT, Scoring, about, count_metrics, mean_of_defined, ratio

FEWEST_UNITS = 3
Statistic = Callable[[np.ndarray], np.ndarray]


class Estimate(NamedTuple):
    estimate: float
    low: float = np.nan
    high: float = np.nan


def clopper_pearson(share: float, size: float) -> Estimate:
    hits, misses = share * size, (1 - share) * size
    low = betaincinv(hits, misses + 1, 0.025) if hits > 0 else 0.0
    return Estimate(share, float(low), float(betaincinv(hits + 1, misses, 0.975)) if misses > 0 else 1.0)


def jackknife(replicates: np.ndarray) -> float:
    replicates = replicates[~np.isnan(replicates)]
    return float(replicates.var() * (len(replicates) - 1)) if len(replicates) > 1 else 0.0


def larger_variance(statistic: Statistic, by_unit: np.ndarray, by_trial: np.ndarray, repeats: np.ndarray) -> float:
    """Return the variance of a statistic of sums, given the sums of each unit and of each trial.

    Repeats test the same images again, so their fold variances are averaged, not pooled into a smaller one.
    """

    def leaving_one_out(sums: np.ndarray) -> float:
        return jackknife(statistic(sums.sum(axis=0) - sums))

    with_folds = [by_trial[repeats == repeat] for repeat in np.unique(repeats) if (repeats == repeat).sum() > 1]
    return max(leaving_one_out(by_unit), float(np.mean([leaving_one_out(sums) for sums in with_folds] or [0.0])))


def estimate_all(cases: Cases, positive: int | None, classes: list[str]) -> dict[str, Estimate]:
    """Return every metric, and each class's recall as recall/CLASS."""
    metrics, recalls = estimate_counts(cases, positive)
    metrics["auc"] = estimate_auc(cases, positive)
    return metrics | {f"recall/{name}": recall for name, recall in zip(classes, recalls, strict=True)}


def estimate_score(cases: Cases, scoring: Scoring) -> Estimate:
    if scoring.metric == "auc":
        return estimate_auc(cases, scoring.positive)
    return estimate_counts(cases, scoring.positive)[0][scoring.metric]


def estimate_counts(cases: Cases, positive: int | None) -> tuple[dict[str, Estimate], list[Estimate]]:
    """Return the count metrics of the pooled cases, and each class's recall."""
    classes, (trial, repeats) = cases.logits.shape[1], cases.trials
    by_unit, by_trial = _counts(cases, cases.unit), _counts(cases, trial)
    image_labels = np.full(cases.image.max() + 1, -1)
    image_labels[cases.image] = cases.label
    images, holds = np.bincount(image_labels[image_labels >= 0], minlength=classes), by_unit[:, ACTUAL] > 0

    def estimate(
        statistic: Statistic, of: np.ndarray, needs_each: bool = False, reads: slice = slice(None)
    ) -> Estimate:
        """`of` marks the classes whose images are the evidence; the statistic is given the counts that it `reads`."""
        share, units = float(statistic(by_unit[..., reads].sum(axis=0))), int(holds[:, of].any(axis=1).sum())
        if needs_each and holds[:, of & (images > 0)].sum(axis=0).min() < FEWEST_UNITS:
            return Estimate(share)
        variance = larger_variance(statistic, by_unit[..., reads], by_trial[..., reads], repeats)
        return _interval(share, variance, int(images[of].sum()), units)

    def recall(counts: np.ndarray) -> np.ndarray:
        return ratio(counts[..., RIGHT, 0], counts[..., ACTUAL, 0])

    def metric(name: str, of: np.ndarray, needs_each: bool) -> Estimate:
        return estimate(lambda counts: count_metrics(counts, positive)[name], of, needs_each)

    every, one = np.ones(classes, bool), np.eye(classes, dtype=bool)
    metrics = {
        "accuracy": metric("accuracy", every, False),
        "sensitivity": metric("sensitivity", every if positive is None else one[positive], positive is None),
        "specificity": metric("specificity", every if positive is None else ~one[positive], False),
        "balanced_accuracy": metric("balanced_accuracy", every, True),
        "macro_f1": metric("macro_f1", every, True),
    }
    return metrics, [estimate(recall, one[label], reads=about(label)) for label in range(classes)]


def estimate_accuracy(cases: Cases) -> Estimate:
    by_unit, by_trial = (sums_and_sizes(cases.right, group) for group in (cases.unit, cases.trials[0]))
    variance = larger_variance(mean_from_sums, by_unit, by_trial, cases.trials[1])
    return _interval(float(cases.right.mean()), variance, distinct(cases.image), len(by_unit))


def estimate_auc(cases: Cases, positive: int | None) -> Estimate:
    """Average each trial's own AUC, since each has its own model. The interval is a heuristic."""
    scores, (trial, repeats) = log_odds(cases.logits), cases.trials
    labels, unit = np.arange(scores.shape[1])[about(positive)], np.unique(cases.unit, return_inverse=True)[1]
    units = int(unit.max()) + 1
    # (trials, 1 + units): the AUC with all units, and then without each.
    aucs = np.empty((len(repeats), 1 + units))
    for number in range(len(repeats)):
        rows = np.flatnonzero(trial == number)
        each = [_aucs(scores[rows, label], cases.label[rows] == label, unit[rows], units) for label in labels]
        aucs[number] = mean_of_defined(np.array(each), axis=0)
    share, *without_unit = mean_of_defined(aucs, axis=0)
    sides = [np.isin(cases.label, [label]) for label in labels]
    if min((distinct(unit[s]) for side in sides if side.any() for s in (side, ~side)), default=0) < FEWEST_UNITS:
        return Estimate(float(share))
    defined = ~np.isnan(aucs[:, 0])
    by_trial = np.column_stack([aucs[defined, 0], np.ones(defined.sum())])
    variance = max(
        jackknife(np.array(without_unit)), larger_variance(mean_from_sums, by_trial[:0], by_trial, repeats[defined])
    )
    return _interval(float(share), variance, distinct(cases.image), units)


def sums_and_sizes(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Return the sum and the size of each group that occurs, for `mean_from_sums`."""
    sums = np.column_stack([np.bincount(groups, values), np.bincount(groups)])
    return sums[sums[:, 1] > 0]


def mean_from_sums(sums: np.ndarray) -> np.ndarray:
    return ratio(sums[..., 0], sums[..., 1])


def _interval(share: float, variance: float, images: int, units: int) -> Estimate:
    if units < FEWEST_UNITS or np.isnan(share):
        return Estimate(share)
    size = min(images, share * (1 - share) / variance) if variance > 1e-15 and 0 < share < 1 else units
    return clopper_pearson(share, size * (1.96 / stdtrit(units - 1, 0.975)) ** 2)


def _counts(cases: Cases, groups: np.ndarray) -> np.ndarray:
    """Return the counts for `count_metrics`, shaped (groups that occur, 3, classes)."""
    classes, size = cases.logits.shape[1], int(groups.max()) + 1
    kinds = ((cases.label, cases.right), (cases.label, None), (cases.predicted, None))
    each = [np.bincount(groups * classes + of, weights, size * classes).reshape(size, classes) for of, weights in kinds]
    return np.stack(each, axis=1)[each[ACTUAL].any(axis=1)]


def _aucs(scores: np.ndarray, is_own: np.ndarray, unit: np.ndarray, units: int) -> np.ndarray:
    """Return one class's AUC, and then that without each unit, from placement values."""
    own, rest = unit[is_own], unit[~is_own]
    own_sizes, rest_sizes = np.bincount(own, minlength=units), np.bincount(rest, minlength=units)
    wins = np.bincount(own, beaten(scores[is_own], scores[~is_own]), units)
    losses = np.bincount(rest, len(own) - beaten(scores[~is_own], scores[is_own]), units)
    # Pairs within a unit are in both of those. Sorting by unit and then score counts them all at once.
    key = unit * len(scores) + np.unique(scores, return_inverse=True)[1]
    within = np.bincount(own, beaten(key[is_own], key[~is_own]), units) - own_sizes * (rest_sizes.cumsum() - rest_sizes)
    won = wins.sum() - np.append(0, wins + losses - within)
    return ratio(won, (len(own) - np.append(0, own_sizes)) * (len(rest) - np.append(0, rest_sizes)))
