"""Every number about one augmentation set and budget, computed from the evidence."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ...data.strategies import EVERY_STRATEGY, furthest_leak
from ..evidence import Evidence
from .cases import Cases, distinct
from .comparisons import Difference, Marks, all_comparisons, by_model, choose_strategy, t_test
from .intervals import clopper_pearson, estimate_accuracy, estimate_auc, estimate_counts
from .metrics import about, confusion_matrix, log_odds

HEADLINE_METRICS = ("accuracy", "sensitivity", "specificity", "auc")
CELL = ["strategy", "test_set", "model"]
_FALSE_POSITIVE_RATES = np.linspace(0, 1, 101) ** 2  # denser where the curve bends

Row = dict[str, Any]


@dataclass(frozen=True)
class Choice:
    strategy: str
    model: str
    is_default: bool  # no strategy beat it
    is_selected: bool  # by its test score, which is then a little too high


@dataclass(frozen=True)
class Findings:
    evidence: Evidence
    summary: pd.DataFrame  # a row for each cell and metric
    cells: pd.DataFrame  # a row for each cell: accuracy, its rivals, and flags
    confusion: pd.DataFrame
    roc: pd.DataFrame
    units: pd.DataFrame  # empty without groups
    external: pd.DataFrame  # a row for each (strategy, model) that has been scored on it
    comparisons: pd.DataFrame
    costs: pd.DataFrame
    validation_inflation: Difference | None
    choice: Choice | None
    marks: dict[tuple[str, str], Marks]  # by (strategy, model)

    def marks_of(self, strategy: str) -> dict[str, Marks]:
        return by_model(self.marks, strategy)

    def cell(self, strategy: str, model: str) -> Row:
        """On the test set that the strategy is judged by: the original one, if it has one."""
        return self.judged.set_index(["strategy", "model"], drop=False).loc[strategy, model].to_dict()  # pyright: ignore

    @property
    def judged(self) -> pd.DataFrame:
        return self.cells.drop_duplicates(["strategy", "model"])

    def comparison(self, strategy: str, reference: str | None = None) -> Row | None:
        rows = self.comparisons.to_dict("records")
        found = (row for row in rows if row["strategy"] == strategy and reference in (None, row["reference"]))
        return next(found, None)  # pyright: ignore[reportReturnType]

    @property
    def tests_are_clean(self) -> bool:
        return _tests_are_clean(self.cells)


def analyse(evidence: Evidence) -> Findings:
    """Of one augmentation set and budget: see `Evidence.part`."""
    rows: dict[str, list[Row]] = defaultdict(list)
    marks: dict[tuple[str, str], Marks] = {}
    finished = set(zip(evidence.trials["strategy"], evidence.trials["model"], strict=True))
    for model, strategy in ((m, s) for m in evidence.models for s in EVERY_STRATEGY if (s, m) in finished):
        cases = Cases.from_table(
            evidence.predictions(*evidence.key(strategy, model)), evidence.images, evidence.classes
        )
        marks[strategy, model] = Marks.of(cases, int(evidence.planned["repeat"].max()), len(evidence.images))
        for table, row in _describe(evidence, strategy, model, cases):
            rows[table].append(row)
    tables = {name: pd.DataFrame(rows[name]) for name in ("summary", "cells", "confusion", "roc", "units", "external")}
    comparisons = all_comparisons(marks, evidence.units, evidence.has_paper_views)
    return Findings(
        evidence,
        **tables,
        comparisons=comparisons,
        costs=_costs(tables["summary"], tables["cells"]),
        validation_inflation=_validation_inflation(evidence.runs),
        choice=_choose(tables["cells"], comparisons),
        marks=marks,
    )


def mean_curves(evidence: Evidence) -> pd.DataFrame:
    """Over folds and repeats, for as long as half of them were still training."""
    by_epoch = evidence.epochs.groupby(["strategy", "model", "epoch"])
    means = by_epoch[["train_loss", "train_accuracy", "val_loss", "val_accuracy"]].mean().assign(trials=by_epoch.size())
    return means[2 * means["trials"] >= means.groupby(["strategy", "model"])["trials"].transform("max")].reset_index()


def best_model(cells: pd.DataFrame, strategy: str) -> str:
    """By test accuracy, among the models with the most finished trials."""
    judged = cells[cells["strategy"] == strategy].drop_duplicates("model")
    return judged.sort_values(["trials", "accuracy"], ascending=False, kind="stable")["model"].iloc[0]


def _describe(evidence: Evidence, strategy: str, model: str, every: Cases) -> Iterator[tuple[str, Row]]:
    classes, positive, test_sets = evidence.classes, evidence.positive_index, EVERY_STRATEGY[strategy].test_sets
    runs = evidence.runs[(evidence.runs["strategy"] == strategy) & (evidence.runs["model"] == model)]
    planned = int(((evidence.planned["strategy"] == strategy) & (evidence.planned["model"] == model)).sum())
    leak = furthest_leak(runs["leak"])
    for test_set in test_sets:
        cases, cell = (
            every.test_set(test_set),
            {"strategy": strategy, "test_set": test_set, "model": model, "leak": leak},
        )
        metrics, recalls = estimate_counts(cases, positive)
        metrics["auc"] = estimate_auc(cases, positive)
        metrics |= {f"recall/{name}": recall for name, recall in zip(classes, recalls, strict=True)}
        if test_set == "original":
            metrics["tta_accuracy"] = estimate_accuracy(every.with_tta())
        further = {"repeat": "all"} | {axis: runs[axis].iloc[0] for axis in ("augmentation", "budget")}
        yield from (("summary", cell | {"metric": name} | found._asdict() | further) for name, found in metrics.items())

        confusion, accuracy = confusion_matrix(cases.label, cases.predicted, len(classes)), metrics["accuracy"]
        naive, baseline = clopper_pearson(accuracy.estimate, len(cases) / distinct(cases.repeat)), _baseline(confusion)
        yield "cells", cell | {
            **dict(zip(("accuracy", "low", "high"), accuracy, strict=True)),
            "width_if_independent": naive.high - naive.low,
            "majority_baseline": baseline,
            "flag": _flag(cases, accuracy.estimate, baseline),
            "trials": len(cases.trials[1]),
            "planned_trials": planned,
            **{name: runs[name].mean() for name in ("val_accuracy", "epochs", "train_seconds")},
        }  # fmt: skip
        for true, predicted in zip(*np.nonzero(confusion), strict=True):
            counted = {"label": classes[true], "predicted": classes[predicted], "samples": confusion[true, predicted]}
            yield "confusion", cell | counted
        if test_set == test_sets[0]:
            for x, y in zip(_FALSE_POSITIVE_RATES, _mean_roc(cases, positive), strict=False):
                yield "roc", cell | {"false_positive_rate": x, "true_positive_rate": y}
            if evidence.has_groups:
                yield from (("units", cell | row) for row in _by_unit(cases, evidence.images))

    if evidence.external_images is not None and len(
        scored := evidence.external_predictions(*evidence.key(strategy, model))
    ):
        cases = Cases.from_table(scored, evidence.external_images, classes)
        found = dict(zip(("external", "external_low", "external_high"), estimate_accuracy(cases), strict=True))
        yield "external", {"strategy": strategy, "model": model, "external_trials": len(cases.trials[1])} | found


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
    """Averaged vertically over trials and classes, as AUC is. Empty if no trial has both sides."""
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


def _costs(summary: pd.DataFrame, cells: pd.DataFrame) -> pd.DataFrame:
    """Each metric against log10 of the training time, over a model's ways without F."""
    points = summary[summary["metric"].isin(HEADLINE_METRICS) & (summary["strategy"] != "F")].dropna(subset="estimate")
    rows = []
    for (model, metric), ways in points.merge(cells[[*CELL, "train_seconds"]]).groupby(["model", "metric"], sort=False):
        x, y, strategies = np.log10(ways["train_seconds"]), ways["estimate"], ways["strategy"].nunique()
        if strategies < 3 or np.ptp(x) == 0:
            continue
        slope, intercept = np.polyfit(x, y, 1)
        r = np.corrcoef(x, y)[0, 1] if np.ptp(y) > 0 else np.nan
        # A strategy's two ways share their models, so only strategies count as points.
        spread = 1.96 / np.sqrt(strategies - 3) if strategies > 3 else np.nan
        low, high = np.tanh(np.arctanh(np.clip(r, -0.999999, 0.999999)) + np.array([-spread, spread]))
        rows.append((model, metric, r, low, high, slope, intercept))
    return pd.DataFrame(rows, columns=["model", "metric", "r", "low", "high", "slope_per_tenfold_time", "intercept"])


def _validation_inflation(runs: pd.DataFrame) -> Difference | None:
    """How much more E's validation accuracy exceeds its test accuracy than D's does, paired by fold."""
    augmented = runs[runs["test_set"] == "augmented"].set_index(["strategy", "model", "repeat", "fold"])
    gaps = (augmented["val_accuracy"] - augmented["accuracy"]).unstack("strategy")
    if not {"D", "E"} <= set(gaps.columns) or not len(excess := (gaps["E"] - gaps["D"]).dropna()):
        return None
    by_repeat = excess.groupby(["repeat", "fold"]).mean().groupby("repeat")
    return t_test(float(excess.mean()), float((by_repeat.var() / by_repeat.size()).mean()), int(by_repeat.size().max()))


def _tests_are_clean(cells: pd.DataFrame) -> bool:
    return not ((cells["leak"] == "test") & (cells["strategy"] != "F")).any()


def _choose(cells: pd.DataFrame, comparisons: pd.DataFrame) -> Choice | None:
    strategies = set(cells["strategy"])
    if not (strategy := choose_strategy(comparisons, strategies, _tests_are_clean(cells))):
        return None
    is_default = strategy == choose_strategy(comparisons, strategies, tests_are_clean=False)
    rivals = cells.loc[cells["strategy"] == strategy, "model"].nunique()
    return Choice(strategy, best_model(cells, strategy), is_default, is_selected=rivals > 1 or not is_default)
