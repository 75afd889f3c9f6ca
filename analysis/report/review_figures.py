"""The figures that are about one model."""

from itertools import cycle

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.figure import Figure

from ..stats.review import Review
from .style import PAGE_INCHES, canvas

_MOST_CLASSES_NAMED = 10


def confusion(matrix: pd.DataFrame) -> Figure:
    side = min(PAGE_INCHES, 2.0 + 0.36 * len(matrix))
    figure, [panel] = canvas(side - 0.3, 1, 1, width=side + 0.3)
    counts = matrix.to_numpy()
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    panel.pcolormesh(shares, cmap="Blues", vmin=0, vmax=1, edgecolors="white", linewidth=0.5)
    for (row, column), count in np.ndenumerate(counts if len(matrix) <= 15 else np.empty((0, 0))):
        colour = "white" if shares[row, column] > 0.55 else "black"
        panel.text(column + 0.5, row + 0.5, f"{count:,}", ha="center", va="center", color=colour, in_layout=False)
    names, middles = list(map(_shortened, matrix.index)), np.arange(len(matrix)) + 0.5
    panel.set_xticks(middles, names, rotation=40, ha="right", rotation_mode="anchor")
    panel.set(yticks=middles, yticklabels=names, xlabel="Called", ylabel="Labelled", aspect=1, ylim=(len(matrix), 0))
    panel.spines[:].set_visible(False)
    return figure


def calibration_and_precision(reviewed: Review, names: dict[str, str]) -> Figure:
    """`names` has what to write for each class."""
    figure, (left, right) = canvas(3.0, 1, 2)
    bands = reviewed.calibration
    left.plot([0, 100], [0, 100], color="0.75", linewidth=0.6)
    left.plot(100 * bands["stated"], 100 * bands["observed"], color="#0072B2", linewidth=0.8)
    left.scatter(
        100 * bands["stated"], 100 * bands["observed"], 4 + 150 * bands["samples"] / bands["samples"].sum(), "#0072B2"
    )
    left.set(xlabel="Stated probability (%)", ylabel="How often it was so (%)", aspect=1)
    curves = list(reviewed.precision.groupby("label", sort=False)) if len(reviewed.precision) else []
    for (label, rows), shade in zip(curves, cycle(range(10)), strict=False):
        name = f"{_shortened(names[str(label)])} ({rows['average_precision'].iloc[0]:.2f})"
        right.plot(100 * rows["recall"], 100 * rows["precision"], color=colormaps["tab10"](shade), label=name)
        if len(curves) == 1:
            right.axhline(100 * rows["share"].iloc[0], color="0.4", linestyle=":", linewidth=0.8, label="chance")
    right.set(xlabel="Recall, or sensitivity (%)", ylabel="Precision (%)", aspect=1, xlim=(-2, 102), ylim=(-2, 102))
    if 0 < len(curves) <= _MOST_CLASSES_NAMED:
        figure.legend(loc="outside right center", fontsize=7)
    return figure


def _shortened(name: str) -> str:
    return name if len(name) <= 40 else f"{name[:20]}\u2026{name[-19:]}"
