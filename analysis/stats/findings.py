"""Every number about one augmentation set and budget, computed from the evidence."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ...data.controls import EVERY_STRATEGY
from ...data.strategies import BEFORE_VALIDATION_SPLIT, TRAIN_AND_VALIDATION, Strategy
from ..evidence import Arm, Evidence, has_clean_test
from .arm_scores import ArmScores, Row, score_arm
from .comparisons import all_comparisons, by_model, choose_strategy
from .marks import Marks
from .paired import Difference, t_test

CELL = ["strategy", "test_set", "model"]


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
    cells: pd.DataFrame  # a row for each cell: accuracy, the primary score, and flags
    confusion: pd.DataFrame
    roc: pd.DataFrame
    units: pd.DataFrame  # empty without groups
    patients: pd.DataFrame  # as `summary`, of whole units that have one label
    external: pd.DataFrame  # as `summary`, with each external set's name for the test set
    comparisons: pd.DataFrame
    costs: pd.DataFrame
    validation_inflation: Difference | None
    choice: Choice | None
    marks: dict[tuple[str, str], Marks]  # by (strategy, model)
    external_marks: dict[str, dict[tuple[str, str], Marks]]  # by external set, then the same

    def marks_of(self, strategy: str) -> dict[str, Marks]:
        return by_model(self.marks, strategy)

    def cell(self, strategy: str, model: str) -> Row:
        """Return the scores on the test set that the strategy is judged by: the original one, if it has one."""
        return self.judged.set_index(["strategy", "model"], drop=False).loc[strategy, model].to_dict()  # pyright: ignore

    @property
    def judged(self) -> pd.DataFrame:
        return self.cells.drop_duplicates(["strategy", "model"])

    @property
    def honest(self) -> pd.DataFrame:
        """Return the judged scores of the strategies that set the test part aside, if there are any."""
        clean = self.judged[has_clean_test(self.judged)]
        return clean if len(clean) else self.judged

    @property
    def has_learnt(self) -> bool:
        return bool(self.honest["has_learnt"].any())

    @property
    def averaged_over(self) -> str:
        """Return a clause to follow a figure that is a mean over models."""
        return f", averaged over the {models} models" if (models := self.cells["model"].nunique()) > 1 else ""

    @property
    def validation_gaps(self) -> pd.DataFrame:
        """Return each strategy's validation score, its judged test score and their gap, averaged over models."""
        means = self.judged.groupby("strategy")[["validation_score", "test_like_validation"]].mean()
        return means.assign(gap=means["validation_score"] - means["test_like_validation"])

    def external_metrics(self, strategy: str, model: str) -> dict[str, dict[str, Row]]:
        """Return the rows of `external`, by set and metric."""
        found: dict[str, dict[str, Any]] = {}
        for row in self.external.to_dict("records"):
            if (row["strategy"], row["model"]) == (strategy, model):
                found.setdefault(row["test_set"], {})[row["metric"]] = row
        return found

    def comparison(self, strategy: Strategy, reference: Strategy | None = None) -> Row | None:
        rows = self.comparisons.to_dict("records")
        own = (row for row in rows if row["strategy"] == strategy.letter)
        found = (row for row in own if reference is None or row["reference"] == reference.letter)
        return next(found, None)  # pyright: ignore[reportReturnType]

    @property
    def tests_are_clean(self) -> bool:
        return _tests_are_clean(self.cells)


def analyse(evidence: Evidence, known: dict[Arm, ArmScores] | None = None) -> Findings:
    """Analyse one part of the evidence. `known` keeps the arms' scores, since unaugmented arms are in every part."""
    known = {} if known is None else known
    finished = set(zip(evidence.trials["strategy"], evidence.trials["model"], strict=True))
    in_order = ((strategy, model) for model in evidence.design.models for strategy in EVERY_STRATEGY)
    arms = [evidence.arm(strategy, model) for strategy, model in in_order if (strategy, model) in finished]
    known |= {arm: score_arm(evidence, arm) for arm in arms if arm not in known}

    def table(rows_of: Callable[[ArmScores], list[Row]]) -> pd.DataFrame:
        return pd.DataFrame([row for arm in arms for row in rows_of(known[arm])])

    summary, cells = table(lambda scores: scores.summary), table(lambda scores: scores.cells)
    marks = {(arm.strategy, arm.model): known[arm].marks for arm in arms}
    external_marks = {
        name: {(arm.strategy, arm.model): own for arm in arms if (own := known[arm].external_marks.get(name))}
        for name in evidence.external_sets
    }
    comparisons = all_comparisons(marks, evidence.units, evidence.has_paper_views)
    return Findings(
        evidence,
        summary=summary,
        cells=cells,
        confusion=table(lambda scores: scores.confusion),
        roc=table(lambda scores: scores.roc),
        units=table(lambda scores: scores.units),
        patients=table(lambda scores: scores.patients),
        external=table(lambda scores: scores.external),
        comparisons=comparisons,
        costs=_costs(summary, cells, evidence.design.headline_metrics),
        validation_inflation=_validation_inflation(evidence.runs, evidence.design.validation_metric),
        choice=_choose(cells, comparisons),
        marks=marks,
        external_marks=external_marks,
    )


def mean_curves(evidence: Evidence) -> pd.DataFrame:
    """Average the curves over folds and repeats, for as long as half of them were still training."""
    by_epoch = evidence.epochs.groupby(["strategy", "model", "epoch"])
    columns = ["train_loss", "train_accuracy", "val_loss", "val_accuracy", f"val_{evidence.design.validation_metric}"]
    means = by_epoch[list(dict.fromkeys(columns))].mean().assign(trials=by_epoch.size())
    return means[2 * means["trials"] >= means.groupby(["strategy", "model"])["trials"].transform("max")].reset_index()


def best_model(cells: pd.DataFrame, strategy: str) -> str:
    """Choose by test score, among the models with the most finished trials."""
    judged = cells[cells["strategy"] == strategy].drop_duplicates("model")
    return judged.sort_values(["trials", "score"], ascending=False, kind="stable")["model"].iloc[0]


def _costs(summary: pd.DataFrame, cells: pd.DataFrame, metrics: list[str]) -> pd.DataFrame:
    """Fit each metric to log10 of the training time, over a model's ways with a clean test set."""
    points = summary[summary["metric"].isin(metrics) & has_clean_test(summary)].dropna(subset="estimate")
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


def _validation_inflation(runs: pd.DataFrame, metric: str) -> Difference | None:
    """Return how much more E's validation score exceeds its test score than D's does, paired by fold."""
    augmented = runs[runs["test_set"] == "augmented"].set_index(["strategy", "model", "repeat", "fold"])
    gaps = (augmented[f"val_{metric}"] - augmented[metric]).unstack("strategy")
    leaky, clean = BEFORE_VALIDATION_SPLIT.letter, TRAIN_AND_VALIDATION.letter
    if not {leaky, clean} <= set(gaps.columns) or (excess := (gaps[leaky] - gaps[clean]).dropna()).empty:
        return None
    by_repeat = excess.groupby(["repeat", "fold"]).mean().groupby("repeat")
    variance = (by_repeat.var() / by_repeat.size()).mean()
    return t_test(float(excess.mean()), float(variance), folds=int(by_repeat.size().max()))


def _tests_are_clean(cells: pd.DataFrame) -> bool:
    return not ((cells["leak"] == "test") & has_clean_test(cells)).any()


def _choose(cells: pd.DataFrame, comparisons: pd.DataFrame) -> Choice | None:
    strategies = set(cells["strategy"])
    if not (strategy := choose_strategy(comparisons, strategies, _tests_are_clean(cells))):
        return None
    is_default = strategy == choose_strategy(comparisons, strategies, tests_are_clean=False)
    rivals = cells.loc[cells["strategy"] == strategy, "model"].nunique()
    return Choice(strategy, best_model(cells, strategy), is_default, is_selected=rivals > 1 or not is_default)
