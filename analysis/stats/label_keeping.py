"""Whether a transform keeps the label: a linear model trained with and without one transformed copy of each image."""

import warnings
from collections.abc import Mapping, Sequence
from itertools import combinations

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

from ...data.parallel import Track, in_threads, silently
from .comparisons import ALPHA, Difference, t_test
from .intervals import jackknife, mean_from_sums, sums_and_sizes

NONE, DUPLICATE = "none", "duplicate"
_UNTESTED = -1
_LEAST_CONFUSION, _MOST_PAIRS = 0.03, 3

Holdout = tuple[np.ndarray, np.ndarray]  # the images to train on, and those to test on


def predictions(
    originals: np.ndarray,
    copies: Mapping[str, np.ndarray],
    labels: np.ndarray,
    rounds: Sequence[Holdout],
    track: Track = silently,
) -> dict[str, np.ndarray]:
    """Return each arm's predicted classes, shaped (rounds, images). `copies` have features for every image."""
    arms = {NONE: None, DUPLICATE: originals, **copies}

    def predict(round_: Holdout) -> np.ndarray:
        train, test = round_
        centre = originals[train].mean(axis=0)
        spread = float(np.sqrt(np.square(originals[train] - centre).mean())) or 1.0  # one scale, so noise stays small
        tested, found = (originals[test] - centre) / spread, np.full((len(arms), len(labels)), _UNTESTED)
        for row, copy in zip(found, arms.values(), strict=True):
            features = originals[train] if copy is None else np.concatenate([originals[train], copy[train]])
            model = LogisticRegression(tol=1e-3, max_iter=200)
            row[test] = model.fit((features - centre) / spread, np.resize(labels[train], len(features))).predict(tested)
        return found

    with threadpool_limits(1), warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        by_round = list(in_threads(predict, rounds, "Fitting linear models", track, per_task=1))
    return dict(zip(arms, np.stack(by_round, axis=1), strict=True))


def judge(
    predicted: Mapping[str, np.ndarray], labels: np.ndarray, units: np.ndarray, classes: list[str], trained_share: float
) -> pd.DataFrame:
    """Return a row for each arm. `trained_share` is how much of the images a round trains on."""
    tested = predicted[NONE] != _UNTESTED
    right = {arm: (found == labels).astype(float) for arm, found in predicted.items()}

    def against(arm: str, reference: str) -> Difference:
        """The variance has two parts: which images were trained on, and which units there are to test on."""
        gain, (round_, image) = (right[arm] - right[reference])[tested], np.nonzero(tested)
        by_round, by_unit = mean_from_sums(sums_and_sizes(gain, round_)), sums_and_sizes(gain, units[image])
        training = by_round.var(ddof=1) * (1 / len(by_round) + trained_share)  # rounds overlap, by that share
        testing = jackknife(mean_from_sums(by_unit.sum(axis=0) - by_unit))
        return t_test(float(gain.mean()), training + testing, min(len(by_round), len(by_unit)))

    rows = []
    for arm in predicted:
        plain, doubled = against(arm, NONE), against(arm, DUPLICATE)
        verdict = "unclear" if not doubled.p < ALPHA else "helps" if doubled.difference > 0 else "harms"
        is_transform = arm not in (NONE, DUPLICATE)
        rows.append(
            {
                "transform": arm,
                "accuracy": right[arm][tested].mean(),
                "change": plain.difference,
                "low": plain.low,
                "high": plain.high,
                "beyond_duplicate": doubled.difference,
                "beyond_low": doubled.low,
                "beyond_high": doubled.high,
                "verdict": verdict if is_transform else "",
                "confuses": _confused(predicted[arm], predicted[DUPLICATE], labels, classes) if is_transform else "",
            }
        )
    return pd.DataFrame(rows)


def _confused(predicted: np.ndarray, reference: np.ndarray, labels: np.ndarray, classes: list[str]) -> str:
    """Name the pairs of classes that are swapped more often than with a duplicate, by well over chance."""
    (round_, image), size = np.nonzero(reference != _UNTESTED), len(classes)
    now, before = (
        np.bincount((round_ * size + labels[image]) * size + found[round_, image], minlength=len(found) * size**2)
        .reshape(-1, size, size)
        for found in (predicted, reference)
    )  # fmt: skip
    actual, pairs = now.sum(axis=(0, 2)), []
    for one, other in combinations(np.flatnonzero(actual), 2):
        swaps, earlier = (counts[:, one, other] + counts[:, other, one] for counts in (now, before))
        rise, cases = swaps - earlier, actual[one] + actual[other]
        if rise.sum() >= max(_LEAST_CONFUSION * cases, 3 * rise.std(ddof=1) * len(rise) ** 0.5):
            shares = f"{100 * swaps.sum() / cases:.0f} % swapped, from {100 * earlier.sum() / cases:.0f} %"
            pairs.append((-rise.sum() / cases, f"{classes[one]} and {classes[other]} ({shares})"))
    return "; ".join(words for _, words in sorted(pairs)[:_MOST_PAIRS])
