"""One look for all figures. Colours are Okabe and Ito's, and never the only cue, so that grey print works."""

import textwrap
from collections.abc import Sequence
from typing import Any, NamedTuple

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ...data.strategies import STRATEGIES

PAGE_INCHES = 7.2
MODELS_PER_FIGURE = 4


class Look(NamedTuple):
    """The fields have matplotlib's names."""

    color: str
    marker: str
    linestyle: Any


_STRATEGY_LOOKS = (
    Look("#56B4E9", "v", (0, (1, 1))),
    Look("#000000", "s", (0, (4, 1.5))),
    Look("#0072B2", "o", "-"),
    Look("#009E73", "D", (0, (6, 1, 1, 1))),
    Look("#E69F00", "^", (0, (2.5, 1.2))),
    Look("#D55E00", "X", "-"),
)
LOOKS = dict(zip(STRATEGIES, _STRATEGY_LOOKS, strict=True))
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
