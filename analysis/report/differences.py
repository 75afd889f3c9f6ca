"""A set of paired differences, as a figure and a table."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.figure import Figure as Canvas

from ..text.wording import LEAK_KEY, LEAK_MARKS, MISSING, p_value, points
from .document import Figure, Table
from .style import canvas


def differences(name: str, rows: pd.DataFrame, pairs: Sequence[str], caption: str) -> Iterator[Figure | Table]:
    """`pairs` names each row's two sides."""
    key = LEAK_KEY if any(mark and mark in "".join(pairs) for mark in LEAK_MARKS.values()) else ""
    about = f"Differences with 95 % intervals. Filled marks are significant after Holm's correction. {key}"
    yield Figure(name, about.strip(), partial(_draw, rows, pairs))
    shown = {"Comparison": list(pairs), "Effect of": list(rows["question"]), "Test set": list(rows["test_set"])}
    yield Table(name, caption, pd.DataFrame(shown | difference_columns(rows)), rows, text_columns=3)


def difference_columns(rows: pd.DataFrame) -> dict[str, list[str]]:
    records = rows.to_dict("records")
    return {
        "Points": list(map(points, rows["difference"])),
        "95 % interval": [f"{points(r['low'])} to {points(r['high'])}" if r["folds"] > 1 else MISSING for r in records],
        "p": list(map(p_value, rows["p"])),
        "Holm p": list(map(p_value, rows["p_holm"])),
        "Verdict": list(rows["verdict"]),
    }


def _draw(rows: pd.DataFrame, pairs: Sequence[str]) -> Canvas:
    figure, [panel] = canvas(0.6 + 0.24 * len(rows), 1, 1)
    heights = -np.arange(len(rows))
    panel.axvline(0, color="0.4", linewidth=0.8)
    panel.hlines(heights, 100 * rows["low"], 100 * rows["high"], "black", linewidth=1)
    fills = np.where(rows["verdict"] == "inconclusive", "white", "black")
    panel.scatter(100 * rows["difference"], heights, 22, fills, edgecolors="black", zorder=3)
    labels = [f"{question}: {pair}" for question, pair in zip(rows["question"], pairs, strict=True)]
    panel.set(yticks=heights, yticklabels=labels, ylim=(0.4 - len(rows), 0.6), xlabel="Difference in accuracy (points)")
    panel.grid(axis="x")
    return figure
