"""One look for all figures. Colours are Okabe and Ito's, and never the only cue, so that grey print works."""

import textwrap
from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ...data.strategies import STRATEGIES

PAGE_INCHES = 7.2
MODELS_PER_FIGURE = 4
_OWN_FONT = "DejaVu Sans"  # it comes with matplotlib, and has no Chinese, Japanese or Korean
_WIDER_FONTS = (
    "Noto Sans CJK JP",
    "Noto Sans CJK SC",
    "WenQuanYi Zen Hei",
    "WenQuanYi Micro Hei",
    "Droid Sans Fallback",
)


class Look(NamedTuple):
    """The fields have matplotlib's names."""

    color: str
    marker: str
    linestyle: Any
    linewidth: float = 1.1


# B and D often lie exactly on A and C, so they are thin and broken where those are wide.
_STRATEGY_LOOKS = (
    Look("#56B4E9", "v", "-", 2.8),
    Look("#000000", "s", (0, (4, 1.5))),
    Look("#0072B2", "o", "-", 2.8),
    Look("#3DDBA6", "D", (0, (5, 1.5, 1, 1.5))),
    Look("#E69F00", "^", (0, (2.5, 1.2))),
    Look("#D55E00", "X", "-"),
)
LOOKS = dict(zip(STRATEGIES, _STRATEGY_LOOKS, strict=True))
MODEL_STYLES: Any = (("#0072B2", "o", "-"), ("#D55E00", "s", "--"), ("#009E73", "^", "-."), ("#CC79A7", "D", ":"))

STYLE: Any = {
    "font.size": 8,
    "font.sans-serif": [_OWN_FONT, "Verdana", "Arial"],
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


@cache
def fonts() -> list[str]:
    installed = font_manager.get_font_names()
    return ["sans-serif", *(name for name in _WIDER_FONTS if name in installed)]


def drawable(names: Sequence[str]) -> tuple[list[str], str]:
    """Return what a figure can write for the classes. If no font has their letters, that is numbers, with a key."""
    files = (font_manager.findfont(font_manager.FontProperties(family=[name])) for name in (_OWN_FONT, *fonts()[1:]))
    letters = {code for file in files for code in font_manager.get_font(file).get_charmap()}
    if all(ord(letter) in letters for name in names for letter in name):
        return list(names), ""
    numbered = {f"Class {number}": name for number, name in enumerate(names, 1)}
    return list(numbered), " " + "; ".join(f"{number} is {name}" for number, name in numbered.items()) + "."


def width_for(models: Sequence[str]) -> float:
    return PAGE_INCHES if len(models) > 1 else 5.4


def wrapped(name: str, panels: int) -> str:
    return "\n".join(textwrap.wrap(name, 96 // max(panels, 2)))
