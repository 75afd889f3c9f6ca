"""The report's section on budgets."""

import textwrap
from collections.abc import Sequence
from functools import partial
from itertools import cycle

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.figure import Figure as Canvas
from matplotlib.ticker import MaxNLocator, NullLocator

from ..stats.budgets import Budgets
from ..stats.overview import Overview
from ..stats.sets import NO_SET
from ..stats.verdicts import FORESIGHT
from ..text.variants import worth_in_words
from ..text.wording import METRIC_NAMES, SCORE_NAMES, percent
from .columns import score_column
from .differences import difference_columns
from .document import Figure, Parts, paged
from .style import MODEL_STYLES, PAGE_INCHES, canvas, drawable, width_for, wrapped
from .tables import Table

_MOST_PICTURES, _PICTURE_PIXELS = 10, 96


def section(study: Overview) -> Parts:
    if not (found := study.budgets):
        return
    evidence, (arm, model), points = study.main.evidence, found.followed, found.points
    yield (
        "Each budget is a stratified sample of a fold's training images, and lies within the next larger one. It is "
        f"filled up to {evidence.design.budget_samples:,} images, with augmented copies (strategy C) or with "
        "unchanged duplicates (B), so that all make the same steps in an epoch. All are tested on the same images, "
        "and all stop on the whole validation part, which the budget doesn't count."
    )
    models, metric = list(points["model"].unique()), METRIC_NAMES[evidence.design.scoring.metric]
    caption = f"{metric} on the original test set against the budget, over folds and repeats, with 95 % intervals."
    yield from paged("budgets", caption, partial(_against_images, points), models)
    if len(gains := found.gains):
        shown = {
            "Set": list(gains["arm"]),
            "Images": [f"{images:,}" for images in gains["images"]],
            metric: list(map(percent, gains["score"])),
            "Worth, in plain images": list(map(worth_in_words, gains["worth"], gains["worth_is"])),
        }
        caption = (
            "Each budget that has room for copies, with augmentation against without, averaged over models. "
            "Its worth is read off a rising fit to the scores without augmentation, "
            "and is no surer than the difference beside it."
        )
        yield Table(
            "budget_gains", caption, pd.DataFrame(shown | difference_columns(gains)), gains.drop(columns=FORESIGHT)
        )
    wide = points.assign(shown=score_column(points))
    wide = wide.pivot_table("shown", ["model", "images"], "arm", aggfunc="first", sort=False).fillna("").sort_index()
    shown = wide.rename_axis(["Model", "Images"]).reset_index()
    yield Table("budgets", f"{metric} in % (95 % interval).", shown, points, text_columns=2, folded=True)
    caption = (
        f"Validation scores by epoch with {arm}, for each budget: means over folds and repeats. budget_curves.csv "
        "has the numbers."
    )
    curves = found.curves[found.curves["arm"] == arm]
    yield from paged(
        "budget_curves",
        caption,
        partial(_against_epoch, curves, evidence.design.validation_metric),
        list(curves["model"].unique()),
    )

    if len(late := found.newly_right):
        # The classes take turns, so that a row shows as many as it can.
        turns = late.assign(turn=late.groupby(["images", "label"]).cumcount())
        rows = turns.sort_values(["images", "stays_right", "turn"], ascending=[True, False, True], kind="stable")
        rows = rows.groupby("images").head(_MOST_PICTURES)
        if (pixels := evidence.pictures(rows.index.to_numpy())) is None:
            yield "The pixel cache is gone, so the newly right images are only listed, in newly_right.csv."
            return
        drawn, key = drawable(evidence.design.classes)
        rows = rows.assign(label=rows["label"].map(dict(zip(evidence.design.classes, drawn, strict=True))))
        caption = (
            f"Test images that {model} with {arm} first gets right at each budget, in over half of the repeats, "
            f"with their true classes. Those that stay right come first; newly_right.csv has all.{key}"
        )
        yield Figure("newly_right", caption, partial(_newly_right, found, rows, pixels))


def _against_images(points: pd.DataFrame, models: Sequence[str]) -> Canvas:
    figure, axes = canvas(3.2, 1, len(models), width=width_for(models), sharey=True)
    arms = [arm for arm in points["arm"].unique() if arm != NO_SET]
    looks = {NO_SET: ("black", "x", (0, (4, 1.5)))} | dict(zip(arms, cycle(MODEL_STYLES), strict=False))
    handles, budgets = {}, sorted(points["images"].unique())
    for panel, model in zip(axes, models, strict=True):
        for arm, rows in points[points["model"] == model].groupby("arm", sort=False):
            colour, marker, dashes = looks[str(arm)]
            [handles[arm]] = panel.plot(rows["images"], 100 * rows["score"], color=colour, marker=marker, ls=dashes)
            panel.fill_between(
                rows["images"], 100 * rows["score_low"], 100 * rows["score_high"], color=colour, alpha=0.12, lw=0
            )
        panel.set(xscale="log", xlabel="Real training images", title=wrapped(model, len(models)))
        panel.set_xticks(budgets, [f"{images:,}" for images in budgets], rotation=90 * (len(models) > 2))
        panel.xaxis.set_minor_locator(NullLocator())
        panel.grid(axis="y")
    axes[0].set_ylabel(f"Test {SCORE_NAMES[points['metric'].iloc[0]]} (%)")
    figure.legend(handles.values(), handles, loc="outside lower center", ncols=3, handlelength=3)
    return figure


def _against_epoch(curves: pd.DataFrame, metric: str, models: Sequence[str]) -> Canvas:
    figure, axes = canvas(3.0, 1, len(models), width=width_for(models), sharey=True)
    budgets, handles = sorted(curves["images"].unique()), {}
    shades = dict(zip(budgets, colormaps["viridis"](np.linspace(0.9, 0, len(budgets))), strict=True))
    for panel, model in zip(axes, models, strict=True):
        for images, rows in curves[curves["model"] == model].groupby("images"):
            line = panel.plot(rows["epoch"], 100 * rows[f"val_{metric}"], ".-", color=shades[images], markersize=3)
            handles[f"{images:,}"] = line[0]
        panel.set(xlabel="Epoch", title=wrapped(model, len(models)))
        panel.xaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
        panel.grid(axis="y")
    axes[0].set_ylabel(f"Validation {SCORE_NAMES[metric]} (%)")
    figure.legend(handles.values(), handles, loc="outside right center", title="Images", reverse=True)
    return figure


def _newly_right(found: Budgets, rows: pd.DataFrame, pixels: np.ndarray) -> Canvas:
    counts, pitch = found.newly_right["images"].value_counts().sort_index(), 1.45
    figure, [panel] = canvas(0.1 + 0.88 * len(counts), 1, 1, width=PAGE_INCHES)
    thinned = pixels[:, :: (step := -(-pixels.shape[1] // _PICTURE_PIXELS)), ::step]
    places = zip(pd.factorize(rows["images"])[0], rows.groupby("images").cumcount(), strict=True)
    for (row, column), label, picture in zip(places, rows["label"], thinned, strict=True):
        panel.imshow(picture, extent=(column, column + 0.92, pitch * row + 0.92, pitch * row), interpolation="none")
        name = "\n".join(textwrap.wrap(label, 12, max_lines=2, placeholder="\u2026"))
        panel.text(column + 0.46, pitch * row + 0.97, name, ha="center", va="top", size=6)
    for row, (images, count) in enumerate(counts.items()):
        panel.text(-0.15, pitch * row + 0.46, f"{images:,} images:\n{count:,} new", ha="right", va="center")
    panel.set(xlim=(-1.6, _MOST_PICTURES), ylim=(pitch * len(counts), 0))
    panel.set_axis_off()
    return figure
