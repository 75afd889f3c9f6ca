"""Whether a transform keeps the label: a linear model trained with and without one transformed copy of each image."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

from ...data.errors import InputError
from ...data.parallel import Track, in_threads, silently
from .cases import Cases
from .intervals import mean_from_sums, sums_and_sizes
from .marks import marks_of
from .metrics import Scoring
from .paired import Difference, t_test, variance_of_mean
from .verdicts import ALPHA

NONE, DUPLICATE = "none", "duplicate"
_UNTESTED = -1
_NEVER = -1e4  # the logit of a class that a model has not seen
_TOLERATED_LOSS = 0.01
_LEAST_CONFUSION, _MOST_PAIRS = 0.03, 3

Holdout = tuple[np.ndarray, np.ndarray]  # the images to train on, and those to test on


@dataclass(frozen=True)
class Tested:
    """What one arm's models made of the images. Both arrays are (rounds, images)."""

    predicted: np.ndarray
    marks: np.ndarray


def predictions(
    originals: np.ndarray,
    copies: Mapping[str, np.ndarray],
    labels: np.ndarray,
    rounds: Sequence[Holdout],
    scoring: Scoring,
    track: Track = silently,
) -> dict[str, Tested]:
    """Train and test each arm in each round. `copies` have features for every image."""
    arms = {NONE: None, DUPLICATE: originals, **copies}
    class_weight = None if scoring.metric == "accuracy" else "balanced"

    def logits_of(round_: Holdout) -> np.ndarray:
        train, test = round_
        centre = originals[train].mean(axis=0)
        spread = float(np.sqrt(np.square(originals[train] - centre).mean())) or 1.0  # one scale, so noise stays small
        tested = (originals[test] - centre) / spread
        found = np.full((len(arms), len(test), labels.max() + 1), _NEVER, np.float32)
        for logits, copy in zip(found, arms.values(), strict=True):
            features = originals[train] if copy is None else np.concatenate([originals[train], copy[train]])
            model = LogisticRegression(tol=1e-3, max_iter=200, class_weight=class_weight)
            scores = model.fit((features - centre) / spread, np.resize(labels[train], len(features))).decision_function(
                tested
            )
            logits[:, model.classes_] = scores if scores.ndim == 2 else np.column_stack([0 * scores, scores])
        return found

    with threadpool_limits(1), warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        by_round = list(in_threads(logits_of, rounds, "Fitting linear models", track, per_task=1))
    image = np.concatenate([test for _, test in rounds])
    round_ = np.repeat(np.arange(len(rounds)), [len(test) for _, test in rounds])

    def tested(logits: np.ndarray) -> Tested:
        cases, shape = (
            Cases(image, 0 * image, labels[image], image, 0 * image, round_, logits),
            (len(rounds), len(labels)),
        )
        found = Tested(np.full(shape, _UNTESTED), np.full(shape, np.nan))
        found.predicted[round_, image], found.marks[round_, image] = cases.predicted, marks_of(cases, scoring)
        return found

    return dict(zip(arms, map(tested, np.concatenate(by_round, axis=1)), strict=True))


def judge(
    arms: Mapping[str, Tested], labels: np.ndarray, units: np.ndarray, classes: list[str], trained_share: float
) -> pd.DataFrame:
    """Return a row for each arm. `trained_share` is how much of the images a round trains on."""
    predicted, tested = {arm: found.predicted for arm, found in arms.items()}, ~np.isnan(arms[NONE].marks)
    if not tested.any():
        raise InputError("No round had two classes among its test images, so there is no AUC. Change report.metric.")

    def against(arm: str, reference: str) -> Difference:
        """The variance has two parts: which images were trained on, and which units there are to test on."""
        gain, (round_, image) = (arms[arm].marks - arms[reference].marks)[tested], np.nonzero(tested)
        by_round, by_unit = mean_from_sums(sums_and_sizes(gain, round_)), sums_and_sizes(gain, units[image])
        training = by_round.var(ddof=1) * (1 / len(by_round) + trained_share)  # rounds overlap, by that share
        testing = variance_of_mean(gain, units[image])
        return t_test(float(gain.mean()), training + testing, min(len(by_round), len(by_unit)))

    rows = []
    for arm in predicted:
        plain, doubled = against(arm, NONE), against(arm, DUPLICATE)
        verdict = "unclear" if not doubled.p < ALPHA else "helps" if doubled.difference > 0 else "harms"
        is_transform = arm not in (NONE, DUPLICATE)
        rows.append(
            {
                "transform": arm,
                "accuracy": (predicted[arm] == labels)[tested].mean(),
                "change": plain.difference,
                "low": plain.low,
                "high": plain.high,
                "beyond_duplicate": doubled.difference,
                "beyond_low": doubled.low,
                "beyond_high": doubled.high,
                "verdict": verdict if is_transform else "",
                "confuses": _confused(predicted[arm], predicted[DUPLICATE], labels, classes) if is_transform else "",
                "score": arms[arm].marks[tested].mean(),
            }
        )
    return pd.DataFrame(rows)


def are_safe(rows: pd.DataFrame) -> pd.Series:
    """Tell which of the judged transforms neither harm nor cost a point."""
    return (rows["verdict"] != "harms") & (rows["beyond_duplicate"] > -_TOLERATED_LOSS)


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
