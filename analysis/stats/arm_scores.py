"""The numbers about one arm: a strategy and model, with one augmentation set and budget, over all its folds."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from ...data.controls import EVERY_STRATEGY
from ...data.strategies import furthest_leak
from ...training.ranking import log_odds
from ..evidence import Arm, Design, Evidence
from .cases import Cases, distinct
from .intervals import Estimate, clopper_pearson, estimate_accuracy, estimate_all, estimate_score
from .marks import Marks
from .metrics import about, confusion_matrix, only_class_called

_FALSE_POSITIVE_RATES = np.linspace(0, 1, 101) ** 2  # denser where the curve bends
_CLEARLY_LEARNT = 0.4  # of the way from chance to perfection, which counts even if the patients are too few to be sure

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
    patients: list[Row] = field(default_factory=list)
    external: list[Row] = field(default_factory=list)
    external_marks: dict[str, Marks] = field(default_factory=dict)  # by set


def score_arm(evidence: Evidence, arm: Arm) -> ArmScores:
    design, test_sets = evidence.design, EVERY_STRATEGY[arm.strategy].test_sets
    every, repeats = evidence.cases(arm), int(evidence.planned["repeat"].max())
    scores = ArmScores(Marks.of(every, repeats, len(evidence.images), design.scoring))
    runs, planned = _rows_of(arm, evidence.runs), _rows_of(arm, evidence.planned)
    names = {"strategy": arm.strategy, "test_set": "", "model": arm.model, "leak": furthest_leak(runs["leak"])}
    variant = {"repeat": "all", "augmentation": arm.augmentation, "budget": arm.budget}
    for test_set in test_sets:
        cases, cell = every.test_set(test_set), names | {"test_set": test_set}
        metrics = estimate_all(cases, design.scoring.positive, design.classes)
        learning = _learning(cases, metrics, design)  # at these sites, however little they say of others
        if (clustered := evidence.clustered(cases, arm.strategy)) is not cases:
            metrics = estimate_all(clustered, design.scoring.positive, design.classes)
        overall = _overall(cases, metrics, design, runs, len(planned)) | learning
        if test_set == "original":
            averaged = evidence.clustered(every.with_tta(), arm.strategy)
            metrics["tta_accuracy"], tta = estimate_accuracy(averaged), estimate_score(averaged, design.scoring)
            overall |= {"tta": tta.estimate, "tta_low": tta.low, "tta_high": tta.high}
        scores.summary.extend(cell | {"metric": name} | found._asdict() | variant for name, found in metrics.items())
        scores.cells.append(cell | overall)

        confusion = confusion_matrix(cases.label, cases.predicted, len(design.classes))
        for true, predicted in zip(*np.nonzero(confusion), strict=True):
            labels = {"label": design.classes[true], "predicted": design.classes[predicted]}
            scores.confusion.append(cell | labels | {"samples": confusion[true, predicted]})
        if test_set == test_sets[0]:
            curve = zip(_FALSE_POSITIVE_RATES, _mean_roc(cases, design.scoring.positive), strict=False)
            scores.roc.extend(cell | {"false_positive_rate": x, "true_positive_rate": y} for x, y in curve)
            if design.dataset.has_groups:
                scores.units.extend(cell | row for row in _by_unit(cases, evidence.images))
                scores.patients.extend(cell | row for row in _of_whole_units(cases, design))

    for name, images, cases in evidence.external_cases(arm):
        about_set = names | {"test_set": name, "trials": len(cases.trials[1])} | variant
        metrics = estimate_all(cases, design.scoring.positive, design.classes)
        scores.external.extend(about_set | {"metric": metric} | found._asdict() for metric, found in metrics.items())
        scores.external_marks[name] = Marks.of(cases, repeats, len(images), design.scoring, int(planned["fold"].max()))
    return scores


def _rows_of(arm: Arm, table: pd.DataFrame) -> pd.DataFrame:
    return table[(table["strategy"] == arm.strategy) & (table["model"] == arm.model)]


def _overall(cases: Cases, metrics: dict[str, Estimate], design: Design, runs: pd.DataFrame, planned: int) -> Row:
    accuracy, score = metrics["accuracy"], metrics[design.scoring.metric]
    naive = clopper_pearson(accuracy.estimate, len(cases) / distinct(cases.repeat))
    return {
        "accuracy": accuracy.estimate,
        "low": accuracy.low,
        "high": accuracy.high,
        "width_if_independent": naive.high - naive.low,
        "majority_baseline": np.bincount(cases.label).max() / len(cases),
        "trials": len(cases.trials[1]),
        "planned_trials": planned,
        **{name: runs[name].mean() for name in ("val_accuracy", "epochs", "train_seconds")},
        "metric": design.scoring.metric,
        "score": score.estimate,
        "score_low": score.low,
        "score_high": score.high,
        "validation_score": runs[f"val_{design.validation_metric}"].mean(),
        "test_like_validation": metrics[design.validation_metric].estimate,
    }


def _learning(cases: Cases, metrics: dict[str, Estimate], design: Design) -> Row:
    judged_by = "auc" if design.scoring.metric == "auc" else "balanced_accuracy"
    chance = 0.5 if judged_by == "auc" else 1 / distinct(cases.label)
    return {
        "flag": _flag(cases, design, is_at_chance=metrics[judged_by].estimate <= chance),
        "has_learnt": _beats(metrics[judged_by], chance),
        "ranks_well": _beats(metrics["auc"], 0.5),
    }


def _beats(found: Estimate, chance: float) -> bool:
    return found.low > chance or found.estimate >= chance + _CLEARLY_LEARNT * (1 - chance) > chance


def _flag(cases: Cases, design: Design, *, is_at_chance: bool) -> str:
    """Return a clause, about the model, that says why its scores mean little."""
    (trial, repeats), classes = cases.trials, len(design.classes)
    by_trial = np.bincount((trial * classes + cases.label) * classes + cases.predicted, None, len(repeats) * classes**2)
    confusions = by_trial.reshape(-1, classes, classes)
    if (called := only_class_called(confusions.sum(axis=0))) is not None:
        return (
            f"called {'every' if (cases.predicted == called).all() else 'nearly every'} image "
            f'"{design.classes[called]}"'
        )
    if stuck := sum(only_class_called(confusion) is not None for confusion in confusions):
        return f"gave nearly all images one class in {stuck} of its {len(repeats)} trainings"
    return "did no better than chance" if is_at_chance else ""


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


def _of_whole_units(cases: Cases, design: Design) -> Iterator[Row]:
    whole = cases.by_whole_unit()
    if distinct(whole.label) > 1:
        metrics = estimate_all(whole, design.scoring.positive, design.classes)
        yield from (
            {"units": distinct(whole.unit), "metric": name} | found._asdict() for name, found in metrics.items()
        )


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
