"""A set of paired differences, as a figure and a table."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.figure import Figure as Canvas

from ...data.dataset_summary import DatasetSummary
from ..stats.verdicts import DIFFERENT, FORESIGHT
from ..text.wording import (
    LEAK_KEY,
    LEAK_MARKS,
    MISSING,
    SCORE_NAMES,
    p_value,
    points,
    verdict_in_words,
    what_would_settle,
)
from .document import Figure
from .style import canvas
from .tables import Table


def differences(
    name: str,
    rows: pd.DataFrame,
    pairs: Sequence[str],
    caption: str,
    dataset: DatasetSummary | None = None,
    with_figure: bool = True,
) -> Iterator[Figure | Table]:
    """`pairs` names each row's two sides. Given the `dataset`, the table says what would settle an open question."""
    if with_figure:
        key = LEAK_KEY if any(mark and mark in "".join(pairs) for mark in LEAK_MARKS.values()) else ""
        about = (
            "Differences with 95 % intervals. Filled marks are more than chance, allowing for the several "
            f"comparisons. {key}"
        )
        yield Figure(name, about.strip(), partial(_draw, rows, pairs))
    effects = [
        f"{pair}: {row['question']}, {row['test_set']} test set"
        for pair, row in zip(pairs, rows.to_dict("records"), strict=True)
    ]
    shown = pd.DataFrame({"Comparison": effects} | difference_columns(rows, dataset))
    yield Table(name, caption, shown, rows.drop(columns=FORESIGHT))


def difference_columns(rows: pd.DataFrame, dataset: DatasetSummary | None = None) -> dict[str, list[str]]:
    records = rows.to_dict("records")
    verdicts = list(map(verdict_in_words, records))
    if dataset:
        cures = (what_would_settle(row, dataset) if row["folds"] > 1 else "" for row in records)
        verdicts = [
            f"{verdict}: it takes {cure}" if cure else verdict for verdict, cure in zip(verdicts, cures, strict=True)
        ]
    return {
        "Points": list(map(points, rows["difference"])),
        "95 % interval": [f"{points(r['low'])} to {points(r['high'])}" if r["folds"] > 1 else MISSING for r in records],
        "p": list(map(p_value, rows["p"])),
        "Adjusted p": list(map(p_value, rows["p_holm"])),
        "Verdict": verdicts,
    }


def _draw(rows: pd.DataFrame, pairs: Sequence[str]) -> Canvas:
    figure, [panel] = canvas(0.6 + 0.24 * len(rows), 1, 1)
    heights = -np.arange(len(rows))
    panel.axvline(0, color="0.4", linewidth=0.8)
    panel.hlines(heights, 100 * rows["low"], 100 * rows["high"], "black", linewidth=1)
    fills = np.where(rows["verdict"].isin(DIFFERENT), "black", "white")
    panel.scatter(100 * rows["difference"], heights, 22, fills, edgecolors="black", zorder=3)
    labels = [f"{question}: {pair}" for question, pair in zip(rows["question"], pairs, strict=True)]
    panel.set(yticks=heights, yticklabels=labels, ylim=(0.4 - len(rows), 0.6))
    panel.set_xlabel(f"Difference in {SCORE_NAMES[rows['metric'].iloc[0]]} (points)")
    panel.grid(axis="x")
    return figure
