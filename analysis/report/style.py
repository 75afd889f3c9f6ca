"""One look for all figures. Colours are Okabe and Ito's, and never the only cue, so that grey print works."""

import textwrap
from collections.abc import Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

PAGE_INCHES = 7.2
MODELS_PER_FIGURE = 4
COLOURS = {"A": "#56B4E9", "B": "#000000", "C": "#0072B2", "D": "#009E73", "E": "#E69F00", "F": "#D55E00"}
DASHES: dict[str, Any] = {
    "A": (0, (1, 1)),
    "B": (0, (4, 1.5)),
    "C": "-",
    "D": (0, (6, 1, 1, 1)),
    "E": (0, (2.5, 1.2)),
    "F": "-",
}
MARKERS = {"A": "v", "B": "s", "C": "o", "D": "D", "E": "^", "F": "X"}
MODEL_STYLES: Any = (("#0072B2", "o", "-"), ("#D55E00", "s", "--"), ("#009E73", "^", "-."), ("#CC79A7", "D", ":"))

STYLE: Any = {
    "font.size": 8,
    "font.sans-serif": ["DejaVu Sans", "Verdana", "Arial"],
    "axes.titlesize": 8,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.6,
    "axes.axisbelow": True,
    "grid.color": "0.9",
    "grid.linewidth": 0.5,
    "legend.frameon": False,
    "lines.linewidth": 1.1,
    "lines.markersize": 4,
    "text.parse_math": False,  # a class named $x$ is text
    "svg.fonttype": "none",
    "svg.hashsalt": "augsweep",
    "pdf.fonttype": 42,
}


def canvas(
    height: float, rows: int, columns: int, width: float = PAGE_INCHES, **shared: Any
) -> tuple[Figure, list[Axes]]:
    figure = Figure((width, height), layout="constrained")
    axes = list(figure.subplots(rows, columns, squeeze=False, **shared).ravel())
    for panel in axes:
        panel.locator_params(nbins=5, steps=[1, 2, 5, 10])
    return figure, axes


def width_for(models: Sequence[str]) -> float:
    return PAGE_INCHES if len(models) > 1 else 5.4


def wrapped(name: str, panels: int) -> str:
    return "\n".join(textwrap.wrap(name, 96 // max(panels, 2)))
