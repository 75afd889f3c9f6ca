"""What a reviewer asks of the recommended model, beyond its score."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ...data.reading.cells import find_column, spelt_alike
from ...training.ranking import log_odds
from ..evidence import Arm, Evidence
from .arm_scores import Row
from .cases import Cases
from .intervals import estimate_all, estimate_counts
from .metrics import about

MOST_VALUES = 40  # of a column that scores are broken down by
_BINS, _RECALLS = 10, np.linspace(0, 1, 101)
_MOST_MISTAKES = 500


@dataclass(frozen=True)
class Review:
    arm: Arm
    calibration: pd.DataFrame  # a row for each band of stated probability
    brier: float
    precision: pd.DataFrame  # by class and recall, with the class's average precision
    thresholds: pd.DataFrame  # a row for each class and metric; empty if the trials chose none
    mistakes: pd.DataFrame  # the most confident first, indexed by image

    @property
    def calibration_error(self) -> float:
        bands = self.calibration
        return float(np.average(abs(bands["stated"] - bands["observed"]), weights=bands["samples"]))


def review(evidence: Evidence, arm: Arm) -> Review:
    cases, design = evidence.cases(arm).test_set("original"), evidence.design
    labels = np.arange(len(design.classes))[about(design.scoring.positive)]
    truth = np.eye(len(design.classes))[cases.label]
    precision = [row | {"label": design.classes[label]} for label in labels for row in _precision(cases, label)]
    return Review(
        arm,
        calibration=_calibration(cases, design.scoring.positive),
        brier=float(np.square(cases.probabilities - truth)[:, about(design.scoring.positive)].sum(axis=1).mean()),
        precision=pd.DataFrame(precision),
        thresholds=pd.DataFrame(list(_at_thresholds(evidence, arm, cases, labels))),
        mistakes=_mistakes(cases, evidence),
    )


def broken_down(evidence: Evidence, arm: Arm, column: str) -> pd.DataFrame:
    """Return every metric for each of the column's commonest values, or nothing if there is no such column."""
    found = find_column(evidence.images.columns, f"manifest_{column}" if column != "site" else column, column)
    if not found:
        return pd.DataFrame()
    values, design = spelt_alike(evidence.images[found].fillna("").astype(str)), evidence.design
    cases, rows = evidence.cases(arm).test_set("original"), []
    for value, images in values.value_counts().head(MOST_VALUES).sort_index().items():
        if len(own := cases.where((values == value).to_numpy()[cases.image])):
            names = {"column": column, "value": value or "(blank)", "strategy": arm.strategy, "images": images}
            metrics = estimate_all(own, design.scoring.positive, design.classes)
            rows += [names | {"metric": name} | each._asdict() for name, each in metrics.items()]
    return pd.DataFrame(rows)


def _calibration(cases: Cases, positive: int | None) -> pd.DataFrame:
    """Judge the positive class's probability, or else that of the class which was called."""
    stated = cases.probabilities.max(axis=1) if positive is None else cases.probabilities[:, positive]
    table = pd.DataFrame({"stated": stated, "observed": cases.right if positive is None else cases.label == positive})
    bands = table.groupby(np.minimum(stated * _BINS, _BINS - 1).astype(int))
    return bands.mean().assign(samples=bands.size()).reset_index(drop=True)


def _precision(cases: Cases, label: int) -> Iterator[Row]:
    """Average the trials' curves, since each has its own model."""
    scores, (trial, repeats), curves, areas = log_odds(cases.logits)[:, label], cases.trials, [], []
    for rows in (np.flatnonzero(trial == number) for number in range(len(repeats))):
        if (is_own := cases.label[rows] == label).any():
            rank = np.unique(-scores[rows], return_inverse=True)[1]
            hits = np.bincount(rank, is_own)
            precisions, recalls = hits.cumsum() / np.bincount(rank).cumsum(), hits.cumsum() / is_own.sum()
            curves.append(precisions[np.searchsorted(recalls, _RECALLS.clip(1e-9, 1 - 1e-9))])
            areas.append(hits @ precisions / is_own.sum())
    if curves:
        overall = {"average_precision": np.mean(areas), "share": (cases.label == label).mean()}
        yield from (
            {"recall": x, "precision": y} | overall for x, y in zip(_RECALLS, np.mean(curves, axis=0), strict=True)
        )


def _at_thresholds(evidence: Evidence, arm: Arm, cases: Cases, labels: np.ndarray) -> Iterator[Row]:
    trials = evidence.trials.query("strategy == @arm.strategy and model == @arm.model")
    for label in labels.tolist() if "thresholds" in trials else []:
        thresholds = np.full((cases.repeat.max() + 1, cases.fold.max() + 1), np.nan)
        for repeat, fold, chosen in trials[["repeat", "fold", "thresholds"]].to_numpy():
            thresholds[repeat, fold] = chosen[label] if chosen else np.nan
        margins = log_odds(cases.logits)[:, label] - thresholds[cases.repeat, cases.fold]
        two_sided = replace(cases, label=(cases.label == label) * 1, logits=np.column_stack([0 * margins, margins]))
        if len(known := two_sided.where(~np.isnan(margins))):
            metrics = estimate_counts(known, positive=1)[0]
            names = {"label": evidence.design.classes[label], "trials": len(known.trials[1])}
            yield from (names | {"metric": name} | metrics[name]._asdict() for name in ("sensitivity", "specificity"))


def _mistakes(cases: Cases, evidence: Evidence) -> pd.DataFrame:
    """Average each image's probabilities over the repeats, so that what is always wrong comes first."""
    means = pd.DataFrame(cases.probabilities).groupby(cases.image).mean()
    images = evidence.images.loc[means.index, ["path", "label", "unit"]]
    table = images.assign(
        predicted=np.array(evidence.design.classes)[means.to_numpy().argmax(axis=1)], probability=means.max(axis=1)
    )
    return table[table["predicted"] != table["label"]].nlargest(_MOST_MISTAKES, "probability")
