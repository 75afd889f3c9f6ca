"""The page of `augsweep screen`."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure as Canvas

from ..stats.label_keeping import DUPLICATE, NONE, are_safe
from ..text.wording import METRIC_NAMES, SCORE_NAMES, listed, percent, points
from .document import CodeBlock, Document, Figure, Section
from .style import canvas
from .tables import Table

_LOOKS = {"helps": ("#0072B2", ""), "harms": ("#D55E00", "////"), "unclear": ("0.8", ""), "": ("white", "")}


def shown_table(rows: pd.DataFrame) -> pd.DataFrame:
    def change(reference: str, *columns: str) -> list[str]:
        each = zip(rows["transform"], *(map(points, rows[column]) for column in columns), strict=True)
        return ["" if arm in (NONE, reference) else f"{mid} ({low} to {high})" for arm, mid, low, high in each]

    columns = {
        "Transform": list(rows["transform"]),
        "Verdict": list(rows["verdict"]),
        METRIC_NAMES[rows["metric"].iloc[0]]: list(map(percent, rows["score"])),
        "Against none": change(NONE, "change", "low", "high"),
        "Against a duplicate": change(DUPLICATE, "beyond_duplicate", "beyond_low", "beyond_high"),
        "Confuses": list(rows["confuses"]),
    }
    return pd.DataFrame(columns)


def compose(
    name: str,
    rows: pd.DataFrame,
    method: list[str],
    cautions: list[str],
    suggested: dict[str, Any] | None,
    to_paste: str,
) -> Document:
    """`suggested` is None if the linear model learnt too little to judge anything."""
    metric = SCORE_NAMES[rows["metric"].iloc[0]]
    caption = (
        f"The {metric} on held-out images in %, and its change in points with a 95 % interval. The verdict is against "
        "adding an unchanged duplicate, and doesn't allow for the number of transforms."
    )
    about = f"The change in {metric} on held-out images against no augmentation, with 95 % intervals."
    parts = [Figure("screen", about, partial(_bars, rows)), Table("screen", caption, shown_table(rows), rows, 2)]
    sections = [Section("Transforms", parts), Section("How this was found", method)]
    if suggested is None:
        headline = "The quick model did not learn to tell the classes apart, so it can't judge any transform."
        opening = [
            "No set is suggested. Try more training images with --train-images, or a stronger model with --features."
        ]
    else:
        headline, opening = _headline(rows), _reasons(rows, suggested)
        sections[:0] = [Section("A set to paste into study.toml", [CodeBlock(to_paste)])] if suggested else []
    subject = "which transforms keep the label"
    return Document(
        title=name, subject=subject, headline=headline, opening=opening, cautions=cautions, sections=sections
    )


def _headline(rows: pd.DataFrame) -> str:
    found = [
        f"{heading}: {listed(arms)}."
        for verb, heading in (("helps", "These transforms helped"), ("harms", "These transforms did harm"))
        if (arms := list(rows.loc[rows["verdict"] == verb, "transform"]))
    ]
    return " ".join(found) or "No transform was shown to help or to harm."


def _reasons(rows: pd.DataFrame, suggested: dict[str, Any]) -> list[str]:
    judged = rows[rows["verdict"] != ""]
    safe = list(judged.loc[are_safe(judged), "transform"])
    if not safe:
        return ["No transform seems safe: each did harm or cost more than a point. So no set is suggested."]
    said = [f"These seem safe, since they neither did harm nor cost more than a point: {listed(safe)}."]
    if doubtful := list(judged.loc[~are_safe(judged) & (judged["verdict"] != "harms"), "transform"]):
        said.append(
            f"These were not shown to do harm, but cost more than a point and are left out: {listed(doubtful)}."
        )
    if suggested:
        said.append(
            f"The suggested set has {listed(suggested)}. It takes the safe flips and turns, unless together they make "
            "an unsafe one, and the two others that scored best. Every copy gets the whole set, and transforms were "
            "tried only one at a time, so more would be a gamble."
        )
    return said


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
    panel.set(
        yticks=heights,
        yticklabels=list(rows["transform"]),
        xlabel=f"Change in {SCORE_NAMES[rows['metric'].iloc[0]]} (points)",
    )
    panel.use_sticky_edges = False
    panel.grid(axis="x")
    figure.legend(loc="outside upper center", ncols=3)
    return figure
