"""The numbers about one arm: a strategy and model, with one augmentation set and budget, over all its folds."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from ...data.controls import EVERY_STRATEGY
from ...data.strategies import furthest_leak
from ..evidence import Arm, Design, Evidence
from .cases import Cases, distinct
from .comparisons import Marks
from .intervals import Estimate, clopper_pearson, estimate_accuracy, estimate_auc, estimate_counts
from .metrics import about, confusion_matrix, log_odds

_FALSE_POSITIVE_RATES = np.linspace(0, 1, 101) ** 2  # denser where the curve bends

Row = dict[str, Any]


@dataclass(frozen=True)
class ArmScores:
    """Its rows in each of the tables of `Findings`, and the marks that comparisons need."""

    marks: Marks
    summary: list[Row] = field(default_factory=list)
    cells: list[Row] = field(default_factory=list)
    confusion: list[Row] = field(default_factory=list)
    roc: list[Row] = field(default_factory=list)
    units: list[Row] = field(default_factory=list)
    external: list[Row] = field(default_factory=list)


def score_arm(evidence: Evidence, arm: Arm) -> ArmScores:
    design, test_sets = evidence.design, EVERY_STRATEGY[arm.strategy].test_sets
    every = Cases.from_table(evidence.predictions(arm), evidence.images, design.classes)
    scores = ArmScores(Marks.of(every, int(evidence.planned["repeat"].max()), len(evidence.images)))
    runs, planned = _rows_of(arm, evidence.runs), len(_rows_of(arm, evidence.planned))
    variant = {"repeat": "all", "augmentation": arm.augmentation, "budget": arm.budget}
    for test_set in test_sets:
        cases = every.test_set(test_set)
        cell = {"strategy": arm.strategy, "test_set": test_set, "model": arm.model, "leak": furthest_leak(runs["leak"])}
        metrics = _metrics(cases, design)
        if test_set == "original":
            metrics["tta_accuracy"] = estimate_accuracy(every.with_tta())
        scores.summary.extend(cell | {"metric": name} | found._asdict() | variant for name, found in metrics.items())

        confusion = confusion_matrix(cases.label, cases.predicted, len(design.classes))
        scores.cells.append(cell | _overall(cases, metrics["accuracy"], _baseline(confusion), runs, planned))
        for true, predicted in zip(*np.nonzero(confusion), strict=True):
            names = {"label": design.classes[true], "predicted": design.classes[predicted]}
            scores.confusion.append(cell | names | {"samples": confusion[true, predicted]})
        if test_set == test_sets[0]:
            curve = zip(_FALSE_POSITIVE_RATES, _mean_roc(cases, design.positive_index), strict=False)
            scores.roc.extend(cell | {"false_positive_rate": x, "true_positive_rate": y} for x, y in curve)
            if design.dataset.has_groups:
                scores.units.extend(cell | row for row in _by_unit(cases, evidence.images))
    scores.external.extend(_external(evidence, arm))
    return scores


def _rows_of(arm: Arm, table: pd.DataFrame) -> pd.DataFrame:
    return table[(table["strategy"] == arm.strategy) & (table["model"] == arm.model)]


def _metrics(cases: Cases, design: Design) -> dict[str, Estimate]:
    metrics, recalls = estimate_counts(cases, design.positive_index)
    metrics["auc"] = estimate_auc(cases, design.positive_index)
    return metrics | {f"recall/{name}": recall for name, recall in zip(design.classes, recalls, strict=True)}


def _overall(cases: Cases, accuracy: Estimate, baseline: float, runs: pd.DataFrame, planned: int) -> Row:
    naive = clopper_pearson(accuracy.estimate, len(cases) / distinct(cases.repeat))
    return {
        "accuracy": accuracy.estimate,
        "low": accuracy.low,
        "high": accuracy.high,
        "width_if_independent": naive.high - naive.low,
        "majority_baseline": baseline,
        "flag": _flag(cases, accuracy.estimate, baseline),
        "trials": len(cases.trials[1]),
        "planned_trials": planned,
        **{name: runs[name].mean() for name in ("val_accuracy", "epochs", "train_seconds")},
    }


def _external(evidence: Evidence, arm: Arm) -> Iterator[Row]:
    if evidence.external_images is None or (scored := evidence.external_predictions(arm)).empty:
        return
    cases = Cases.from_table(scored, evidence.external_images, evidence.design.classes)
    accuracy = estimate_accuracy(cases)
    yield {
        "strategy": arm.strategy,
        "model": arm.model,
        "external_trials": len(cases.trials[1]),
        "external": accuracy.estimate,
        "external_low": accuracy.low,
        "external_high": accuracy.high,
    }


def _baseline(confusion: np.ndarray) -> float:
    return float(confusion.sum(axis=1).max() / confusion.sum())


def _flag(cases: Cases, accuracy: float, baseline: float) -> str:
    trial, repeats = cases.trials
    of_trial = (trial == number for number in range(len(repeats)))
    stuck = sum(distinct(cases.predicted[rows]) == 1 and distinct(cases.label[rows]) > 1 for rows in of_trial)
    flags = [f"predicts one class in {stuck} of {len(repeats)} trials"] if stuck else []
    if distinct(cases.predicted) == 1:
        flags = ["predicts one class"]
    return "; ".join(flags + (["no better than the majority class"] if accuracy <= baseline else []))


def _mean_roc(cases: Cases, positive: int | None) -> np.ndarray:
    """Average the ROC curves over trials and classes, as AUC is. It is empty if no trial has both sides."""
    scores, (trial, repeats), curves = log_odds(cases.logits), cases.trials, []
    for rows in (np.flatnonzero(trial == number) for number in range(len(repeats))):
        for label in np.arange(scores.shape[1])[about(positive)]:
            is_own, rank = cases.label[rows] == label, np.unique(-scores[rows, label], return_inverse=True)[1]
            if 0 < is_own.sum() < len(rows):
                x, y = (np.append(0, np.bincount(rank, side).cumsum()) / side.sum() for side in (~is_own, is_own))
                curves.append(np.interp(_FALSE_POSITIVE_RATES, x, y))
    return np.mean(curves, axis=0) if curves else np.empty(0)


def _by_unit(cases: Cases, images: pd.DataFrame) -> Iterator[Row]:
    unit_of_image, names = pd.factorize(images["unit"])
    classes, sizes = cases.logits.shape[1], np.bincount(unit_of_image)
    labels, votes = (
        np.bincount(cases.unit * classes + of, minlength=len(names) * classes).reshape(-1, classes)
        for of in (cases.label, cases.predicted)
    )
    right, majority = np.bincount(cases.unit, cases.right), (2 * votes > votes.sum(axis=1, keepdims=True))
    for unit in np.flatnonzero(labels.any(axis=1)).tolist():
        # A vote makes sense only for a patient with one diagnosis.
        vote = float(majority[unit, labels[unit].argmax()]) if np.count_nonzero(labels[unit]) == 1 else np.nan
        accuracy = right[unit] / labels[unit].sum()
        yield {"unit": names[unit], "images": sizes[unit], "accuracy": accuracy, "vote_is_right": vote}
