"""How numbers and verdicts are written, wherever they appear."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

from ...data.dataset_summary import DatasetSummary
from ...data.strategies import STRATEGIES

MISSING = "\u2013"
MINUS = "\u2212"
MISTAKES_PAGE = "mistakes.html"  # it has patients' pictures, so it is not uploaded unasked
LEAK_MARKS = {"none": "", "validation": "\u2020", "test": "\u2021"}
LEAK_KEY = "\u2020 Leaks into validation. \u2021 Leaks into test."
METRIC_NAMES = {
    "accuracy": "Accuracy",
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "auc": "AUC",
    "balanced_accuracy": "Balanced accuracy",
    "macro_f1": "Macro-F1",
}
SCORE_NAMES = {key: name if name.isupper() else name.lower() for key, name in METRIC_NAMES.items()}  # within a sentence


def percent(share: float) -> str:
    return MISSING if math.isnan(share) else f"{100 * share:.1f}"


def signed(value: float, digits: int = 1) -> str:
    if math.isnan(value):
        return MISSING
    return f"{value:+.{digits}f}".replace("-", MINUS) if round(value, digits) else f"{0:.{digits}f}"


def points(difference: float) -> str:
    return signed(100 * difference)


def with_interval(estimate: float, low: float, high: float) -> str:
    return percent(estimate) + ("" if math.isnan(low) else f" ({percent(low)}\u2013{percent(high)})")


def score_with_interval(estimate: float, low: float, high: float) -> str:
    bounds = (
        "too few patients or sites for an interval" if math.isnan(low) else f"95 % CI {percent(low)} to {percent(high)}"
    )
    return "undefined" if math.isnan(estimate) else f"{percent(estimate)} % ({bounds})"


def difference_in_words(row: Mapping[Any, Any]) -> str:
    bounds = (
        "too few folds for an interval"
        if math.isnan(row["low"])
        else f"95 % CI {points(row['low'])} to {points(row['high'])}"
    )
    if not math.isnan(adjusted := row.get("p_holm", math.nan)):
        bounds += f"; adjusted p {'' if adjusted < 0.001 else '= '}{p_value(adjusted)}"
    return f"{points(row['difference'])} points ({bounds})"


def within_margin(row: Mapping[Any, Any]) -> str:
    """Say how near to each other two results are that are equivalent or identical."""
    if row["verdict"] == "identical":
        return "the results were identical"
    return f"within {math.ceil(1000 * max(-row['low'], row['high'])) / 10:g} points"


def verdict_in_words(row: Mapping[Any, Any]) -> str:
    if row["verdict"] == "equivalent":
        return f"no real difference ({within_margin(row)})"
    return "can't tell" if row["verdict"] == "inconclusive" else row["verdict"]


def what_would_settle(row: Mapping[Any, Any], dataset: DatasetSummary) -> str:
    """Return a phrase for an open question, and nothing for any other."""
    if row["verdict"] != "inconclusive":
        return ""
    if row["more_repeats"] and not dataset.has_given_folds:
        return f"about {row['more_repeats']} more repeat{'s' if row['more_repeats'] > 1 else ''}"
    if times := row["times_the_patients"]:
        return f"about {times:g} times as many {dataset.nouns}, since repeats alone will not do"
    return f"many more {dataset.nouns}, since repeats will not do"


def sureness(row: Mapping[Any, Any], dataset: DatasetSummary | None) -> str:
    """Say what a difference's verdict means. Given the `dataset`, also say what would settle an open one."""
    if row["verdict"] == "identical":
        return "The two gave identical results."
    if row["verdict"] == "equivalent":
        return f"That is no real difference ({within_margin(row)})."
    if row["verdict"] != "inconclusive":
        return "That is more than chance."
    said = "These data can't tell whether that is real."
    if row["low"] > 0 or row["high"] < 0:
        said = "The interval excludes zero, but with several comparisons at once that could still be chance."
    if dataset and row["folds"] > 1:
        said += f" If the difference stays as it is, settling it takes {what_would_settle(row, dataset)}."
    return said


def p_value(p: float) -> str:
    return MISSING if math.isnan(p) else "<0.001" if p < 0.001 else f"{p:.3f}"


def marked(strategy: str, leak: str) -> str:
    return strategy + LEAK_MARKS[leak]


def named(strategy: str, leak: str = "none") -> str:
    return f"{marked(strategy, leak)} ({STRATEGIES[strategy].meaning})"


def listed(items: Iterable[str]) -> str:
    *first, last = items
    return f"{', '.join(first)} and {last}" if first else last


def about_positive(positive: str | None) -> str:
    """Finish a sentence whose subject is sensitivity, specificity and AUC."""
    return f"take {positive} as positive" if positive else "average each class against the rest"
