"""The page of `augsweep screen`."""

from functools import partial

import numpy as np
import pandas as pd
from matplotlib.figure import Figure as Canvas

from ..stats.label_keeping import DUPLICATE, NONE
from ..text.wording import listed, percent, points
from .document import CodeBlock, Document, Figure, Section, Table
from .style import canvas

_LOOKS = {"helps": ("#0072B2", ""), "harms": ("#D55E00", "////"), "unclear": ("0.8", ""), "": ("white", "")}


def shown_table(rows: pd.DataFrame) -> pd.DataFrame:
    def change(reference: str, *columns: str) -> list[str]:
        each = zip(rows["transform"], *(map(points, rows[column]) for column in columns), strict=True)
        return ["" if arm in (NONE, reference) else f"{mid} ({low} to {high})" for arm, mid, low, high in each]

    columns = {
        "Transform": list(rows["transform"]),
        "Verdict": list(rows["verdict"]),
        "Accuracy": list(map(percent, rows["accuracy"])),
        "Against none": change(NONE, "change", "low", "high"),
        "Against a duplicate": change(DUPLICATE, "beyond_duplicate", "beyond_low", "beyond_high"),
        "Confuses": list(rows["confuses"]),
    }
    return pd.DataFrame(columns)


def compose(name: str, rows: pd.DataFrame, method: list[str], cautions: list[str], to_paste: str) -> Document:
    found = [
        f"{heading}: {listed(arms)}."
        for verb, heading in (("helps", "Helpful"), ("harms", "Harmful"))
        if (arms := list(rows.loc[rows["verdict"] == verb, "transform"]))
    ]
    caption = (
        "Held-out accuracy in %, and its change in points with a 95 % interval. The verdict is against a duplicate, "
        "and is not adjusted for the number of transforms."
    )
    about = "The change in held-out accuracy against no augmentation, with 95 % intervals."
    parts = [Figure("screen", about, partial(_bars, rows)), Table("screen", caption, shown_table(rows), rows, 2)]
    sections = [Section("Transforms", parts), Section("A set to paste into study.toml", [CodeBlock(to_paste)])]
    headline = " ".join(found) or "No transform was shown to help or to harm."
    return Document(name, headline, method, cautions, sections, {}, "which transforms keep the label")


def _bars(rows: pd.DataFrame) -> Canvas:
    rows = rows[rows["transform"] != NONE].sort_values("change", ascending=False)
    figure, [panel] = canvas(0.9 + 0.24 * len(rows), 1, 1, width=5.6)
    heights = -np.arange(len(rows))
    for verdict, (colour, hatch) in _LOOKS.items():
        if (these := (rows["verdict"] == verdict).to_numpy()).any():
            widths = 100 * rows["change"][these]
            panel.barh(heights[these], widths, 0.7, color=colour, hatch=hatch, edgecolor="0.2", lw=0.5, label=verdict)
    panel.hlines(heights, 100 * rows["low"], 100 * rows["high"], "black", linewidth=1)
    panel.axvline(0, color="0.2", linewidth=0.8)
    panel.set(yticks=heights, yticklabels=list(rows["transform"]), xlabel="Change in accuracy (points)")
    panel.use_sticky_edges = False
    panel.grid(axis="x")
    figure.legend(loc="outside upper center", ncols=3)
    return figure
