"""How numbers and ways are written, wherever they appear."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

from ...data.strategies import STRATEGIES

MISSING = "\u2013"
MINUS = "\u2212"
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


def accuracy_in_words(estimate: float, low: float, high: float) -> str:
    bounds = "too few units for an interval" if math.isnan(low) else f"95 % CI {percent(low)} to {percent(high)}"
    return f"{percent(estimate)} % ({bounds})"


def difference_in_words(row: Mapping[Any, Any]) -> str:
    bounds = (
        "too few folds for an interval"
        if math.isnan(row["low"])
        else f"95 % CI {points(row['low'])} to {points(row['high'])}"
    )
    if not math.isnan(adjusted := row.get("p_holm", math.nan)):
        bounds += f"; adjusted p {'' if adjusted < 0.001 else '= '}{p_value(adjusted)}"
    return f"{points(row['difference'])} points ({bounds})"


def p_value(p: float) -> str:
    return MISSING if math.isnan(p) else "<0.001" if p < 0.001 else f"{p:.3f}"


def marked(strategy: str, leak: str) -> str:
    return strategy + LEAK_MARKS[leak]


def named(strategy: str, leak: str = "none") -> str:
    return f"{marked(strategy, leak)} ({STRATEGIES[strategy].name})"


def listed(items: Iterable[str]) -> str:
    *first, last = items
    return f"{', '.join(first)} and {last}" if first else last


def about_positive(positive: str | None) -> str:
    """Finish a sentence whose subject is sensitivity, specificity and AUC."""
    return f"take {positive} as positive" if positive else "average each class against the rest"
