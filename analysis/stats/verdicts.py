"""Judging several differences together, and foreseeing what would settle those that are open."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from .paired import Gap, Question, measure

ALPHA = 0.05
DIFFERENT = ("higher", "lower")
ALIKE = ("equivalent", "identical")
FORESIGHT = ["more_repeats", "times_the_patients"]  # that would settle an open question; 0 if no sensible number would
_COLUMNS = ["strategy", "reference", "question", "test_set", "difference", "low", "high", "p", "folds", "p_holm"]
_MOST_REPEATS, _TIMES_THE_PATIENTS = 20, (1.5, 2, 3, 5, 10)


def holm(p_values: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """Adjust the p-values by Holm's weighted method. One that is missing still counts among the tests."""
    weights = np.ones(len(p_values)) if weights is None else weights
    order = np.argsort(p_values / weights)
    remaining = weights[order][::-1].cumsum()[::-1]
    adjusted = np.empty(len(p_values))
    adjusted[order] = np.minimum(1, np.maximum.accumulate((p_values / weights)[order] * remaining))
    return adjusted


def answered(questions: Sequence[Question], units: np.ndarray) -> pd.DataFrame:
    """Answer the questions that can be answered yet, Holm-adjusted among themselves."""
    asked = [question for question in questions if question.can_be_answered]
    return judged(asked, [measure(question, units) for question in asked])


def judged(questions: Sequence[Question], gaps: Sequence[Gap]) -> pd.DataFrame:
    found, weights = [gap.tested() for gap in gaps], np.array([question.weight for question in questions])
    adjusted, rows = holm(np.array([each.p for each in found]), weights), []
    for asked, gap, difference, p in zip(questions, gaps, found, adjusted, strict=True):
        margin, test_set = asked.scoring.margin, "augmented" if asked.all_views else "original"
        verdict = _verdict(gap, p < ALPHA, margin)
        alpha = ALPHA * asked.weight / weights[~(adjusted < ALPHA)].sum() if verdict == "inconclusive" else None
        foresight = _foresight(gap, alpha, margin) if alpha and gap.folds > 1 else (0, 0)
        names = (asked.strategy, asked.reference, asked.question, test_set)
        rows.append((*names, *difference, p, verdict, asked.scoring.metric, *foresight))
    return pd.DataFrame(rows, columns=[*_COLUMNS, "verdict", "metric", *FORESIGHT])


def _verdict(gap: Gap, is_significant: bool, margin: float) -> str:
    if gap.is_identical:
        return "identical"
    if is_significant:
        return "higher" if gap.difference > 0 else "lower"
    found = gap.tested()
    return "equivalent" if -margin < found.low and found.high < margin else "inconclusive"


def _foresight(gap: Gap, alpha: float, margin: float) -> tuple[int, float]:
    """Return how many more repeats, or else how many times the patients, would do if the difference stayed as it is."""

    def is_settled(later: Gap) -> bool:
        return _verdict(later, later.tested().p < alpha, margin) != "inconclusive"

    for repeats in range(gap.repeats + 1, _MOST_REPEATS + 1):
        if is_settled(gap.with_repeats(repeats)):
            return repeats - gap.repeats, 0
    repeated = gap.with_repeats(max(gap.repeats, _MOST_REPEATS))
    return 0, next((times for times in _TIMES_THE_PATIENTS if is_settled(repeated.with_patients(times))), 0)
