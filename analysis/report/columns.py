"""Columns of text that several of the report's tables have."""

from collections.abc import Iterable
from typing import Any

import pandas as pd

from ..text.wording import METRIC_NAMES, marked, with_interval

Columns = dict[str, list[Any]]


def strategy_columns(rows: pd.DataFrame, with_test_set: bool = True) -> Columns:
    names = {"Model": list(rows["model"]), "Strategy": list(map(marked, rows["strategy"], rows["leak"]))}
    return names | {"Test set": list(rows["test_set"])} if with_test_set else names


def metric_columns(summary: pd.DataFrame, metrics: Iterable[str]) -> Columns:
    """Give each metric a column, in the order of its rows in `summary`."""
    columns = {}
    for name in metrics:
        rows = summary[summary["metric"] == name]
        heading = METRIC_NAMES.get(name) or f"Found of {name.removeprefix('recall/')}"
        columns[heading] = list(map(with_interval, rows["estimate"], rows["low"], rows["high"]))
    return columns


def one_row_each(summary: pd.DataFrame) -> pd.DataFrame:
    """Return the rows that `metric_columns` lines up with."""
    return summary[summary["metric"] == "accuracy"]


def score_column(rows: pd.DataFrame) -> list[str]:
    return list(map(with_interval, rows["score"], rows["score_low"], rows["score_high"]))
