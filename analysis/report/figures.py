"""The report's figures."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

from ...data.strategies import STRATEGIES, furthest_leak
from ..evidence import Design, has_clean_test
from ..stats.findings import CELL, Findings
from ..text.wording import METRIC_NAMES, MINUS, SCORE_NAMES, marked
from .style import LOOKS, MODEL_STYLES, canvas, width_for, wrapped

_ROW_INCHES = 0.145


def forest(findings: Findings, models: Sequence[str]) -> Figure:
    cells, design = findings.cells[findings.cells["model"].isin(models)], findings.evidence.design
    figure, axes = canvas(0.75 + _ROW_INCHES * (len(cells) + 1.4 * len(models)), 1, len(design.headline_metrics))
    heights = _label_ways(axes, cells)
    for panel, metric in zip(axes, design.headline_metrics, strict=True):
        rows = cells[CELL].merge(findings.summary[findings.summary["metric"] == metric])
        _whiskers(panel, heights, rows, rows["estimate"], rows["low"], rows["high"])
        panel.set_xlabel(f"{METRIC_NAMES[metric]} (%)")
    axes[0].axvline(100 * design.chance(cells["majority_baseline"].median()), color="0.4", linestyle=":", linewidth=0.8)
    return figure


def external(claims: pd.DataFrame, design: Design, models: Sequence[str]) -> Figure:
    cells = claims[claims["model"].isin(models)]
    figure, [panel] = canvas(0.95 + _ROW_INCHES * (len(cells) + 1.4 * len(models)), 1, 1, width=5.2)
    heights = _label_ways([panel], cells)
    _whiskers(panel, heights, cells, cells["score"], cells["score_low"], cells["score_high"])
    score, low, high = (100 * cells[f"external_score{end}"] for end in ("", "_low", "_high"))
    panel.hlines(heights - 0.35, low, high, "0.55", linewidth=0.7)
    panel.plot(score, heights - 0.35, "|", color="0.2", markersize=5, label="on the external set")
    panel.plot([], [], "o", color="0.2", label="claimed by cross-validation")
    panel.set_xlim(max(-1, min(panel.get_xlim()[0], score.min() - 2, low.min() - 1)), 101)
    panel.set_xlabel(f"{METRIC_NAMES[design.scoring.metric]} (%)")
    figure.legend(loc="outside upper center", ncols=2)
    return figure


def validation_against_test(findings: Findings) -> Figure:
    figure, [panel] = canvas(3.2, 1, 1, width=5.4)
    cells, metric = findings.judged, SCORE_NAMES[findings.evidence.design.validation_metric]
    for strategy, rows in cells.groupby("strategy"):
        panel.plot(
            100 * rows["test_like_validation"],
            100 * rows["validation_score"],
            **_look(str(strategy), linestyle="", markersize=5.5),
        )
    values = 100 * cells[["test_like_validation", "validation_score"]].to_numpy()
    span = (values.min() - 2, min(100.5, values.max() + 2))
    panel.plot(span, span, color="0.6", linewidth=0.7, zorder=0)
    panel.set(xlim=span, ylim=span, aspect=1, xlabel=f"Test {metric} (%)", ylabel=f"Validation {metric} (%)")
    _strategy_legend(figure, findings, "outside right center", 1, lines=False)
    return figure


def learning_curves(findings: Findings, curves: pd.DataFrame, models: Sequence[str]) -> Figure:
    figure, axes = canvas(4.1, 2, len(models), width=width_for(models), sharex="col")
    metric = findings.evidence.design.validation_metric
    for column, model in enumerate(models):
        upper, lower = axes[column], axes[len(models) + column]
        for strategy, rows in curves[curves["model"] == model].groupby("strategy"):
            look = _look(str(strategy), markevery=(_turn(strategy), max(2, len(rows) // 5)), markersize=3)
            upper.plot(rows["epoch"], 100 * rows[f"val_{metric}"], **look)
            lower.plot(rows["epoch"], rows["train_loss"], **look)
        upper.set_title(wrapped(model, len(models)))
        lower.set_xlabel("Epoch")
        lower.xaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
    axes[0].set_ylabel(f"Validation {SCORE_NAMES[metric]} (%)")
    axes[len(models)].set_ylabel("Training loss")
    _strategy_legend(figure, findings, "outside lower center", 2)
    return figure


def roc_curves(findings: Findings, models: Sequence[str]) -> Figure:
    figure, axes = canvas(2.7 if len(models) > 2 else 3.4, 1, len(models), width=width_for(models), sharey=True)
    for panel, model in zip(axes, models, strict=True):
        panel.plot([0, 100], [0, 100], color="0.75", linewidth=0.6)
        for strategy, rows in findings.roc[findings.roc["model"] == model].groupby("strategy"):
            look = _look(str(strategy), markevery=(30 + 10 * _turn(strategy), 20), markersize=3)
            x, y = (100 * np.append(0, rows[f"{kind}_positive_rate"]) for kind in ("false", "true"))
            panel.plot(x, y, **look)
        panel.set(
            title=wrapped(model, len(models)),
            xlabel=f"100 {MINUS} specificity (%)",
            aspect=1,
            xticks=[0, 50, 100],
            yticks=[0, 50, 100],
        )
    axes[0].set_ylabel("Sensitivity (%)")
    _strategy_legend(figure, findings, "outside lower center", 2)
    return figure


def by_unit(findings: Findings) -> Figure:
    leaks, means = leak_by_strategy(findings), findings.units.groupby(["strategy", "unit"])["accuracy"].mean()
    figure, [panel] = canvas(2.5, 1, 1, width=5.2)
    for place, strategy in enumerate(leaks):
        values = 100 * means[strategy].to_numpy()
        spread = (np.arange(len(values)) * 0.618 % 1 - 0.5) * 0.5  # the same place for a unit under each strategy
        look = _look(strategy, linestyle="", markersize=3, alpha=0.65, rasterized=len(values) > 2000)
        panel.plot(place + spread, values, **look)
        panel.hlines(np.median(values), place - 0.35, place + 0.35, "black", linewidth=1.2, zorder=3)
    labels = [marked(*pair) for pair in leaks.items()]
    panel.set(xticks=range(len(leaks)), xticklabels=labels, xlabel="Strategy", ylabel="Images that were right (%)")
    panel.grid(axis="y")
    return figure


def against_time(findings: Findings, models: Sequence[str]) -> Figure:
    design = findings.evidence.design
    figure, axes = canvas(2.5, 1, len(design.headline_metrics))
    ways = findings.summary[has_clean_test(findings.summary)].merge(findings.cells[[*CELL, "train_seconds"]])
    for panel, metric in zip(axes, design.headline_metrics, strict=True):
        for model, (colour, marker, dashes) in zip(models, MODEL_STYLES, strict=False):
            rows = ways[(ways["model"] == model) & (ways["metric"] == metric)]
            fills = np.where(rows["leak"] == "none", colour, "white")
            panel.scatter(
                rows["train_seconds"],
                100 * rows["estimate"],
                11,
                fills,
                marker=marker,
                edgecolors=colour,
                linewidths=0.7,
            )
            for fit in findings.costs.query("model == @model and metric == @metric").to_dict("records"):
                ends = rows["train_seconds"].agg(["min", "max"]).to_numpy()
                line = 100 * (fit["intercept"] + fit["slope_per_tenfold_time"] * np.log10(ends))
                panel.plot(ends, line, color=colour, linestyle=dashes, linewidth=0.9)
        panel.set(xscale="log", xlabel="Training time (s)", ylabel=f"{METRIC_NAMES[metric]} (%)")
        is_narrow = np.ptp(np.log10(panel.get_xlim())) < 2
        panel.xaxis.set_major_locator(LogLocator(subs=(1, 3) if is_narrow else (1,), numticks=5))
        panel.xaxis.set_major_formatter(FuncFormatter(lambda seconds, _: f"{seconds:g}"))
        panel.xaxis.set_minor_locator(NullLocator())
    handles = [Line2D([], [], color=colour, marker=marker, linestyle=dashes) for colour, marker, dashes in MODEL_STYLES]
    figure.legend(
        handles[: len(models)],
        models,
        loc="outside lower center",
        ncols=min(4, max(1, 100 // (8 + max(map(len, models))))),
    )
    return figure


def models_of(rows: pd.DataFrame) -> list[str]:
    return list(rows["model"].unique())


def leak_by_strategy(findings: Findings) -> dict[str, str]:
    return {str(strategy): furthest_leak(leaks) for strategy, leaks in findings.cells.groupby("strategy")["leak"]}


def pair_name(row: Any, leaks: dict[str, str]) -> str:
    return f" {MINUS} ".join(marked(row[side], leaks[row[side]]) for side in ("strategy", "reference"))


def _label_ways(axes: Sequence[Axes], cells: pd.DataFrame) -> np.ndarray:
    """Name the cells down the first panel, under a heading for each model, and return their heights."""
    group = pd.factorize(cells["model"])[0]
    heights = -(np.arange(len(cells)) + 1.4 * group)
    place = {"transform": axes[0].get_yaxis_transform(), "va": "center"}
    for height, row, is_first in zip(heights, cells.to_dict("records"), np.diff(group, prepend=-1), strict=True):
        # Text, as tick labels take ten times as long to lay out.
        axes[0].text(
            -0.02, height, f"{marked(row['strategy'], row['leak'])} {row['test_set']}", ha="right", size=7, **place
        )
        if is_first:
            heading = axes[0].text(0, height + 1.05, f" {row['model']}", weight="bold", size=7.5, **place)
            heading.set(in_layout=False, backgroundcolor="white")
            heading.get_bbox_patch().set_boxstyle("square", pad=0)  # pyright: ignore[reportOptionalMemberAccess]
    for order, panel in enumerate(axes):
        panel.set(yticks=[], ylim=(heights[-1] - 0.9, 1.7), zorder=-order)
        panel.spines["left"].set_visible(False)
        panel.grid(axis="x")
    return heights


def _whiskers(panel: Axes, heights: np.ndarray, rows: pd.DataFrame, middle: Any, low: Any, high: Any) -> None:
    panel.hlines(heights, 100 * low, 100 * high, [LOOKS[strategy].color for strategy in rows["strategy"]], linewidth=1)
    for (strategy, test_set), places in rows.reset_index().groupby(["strategy", "test_set"]).indices.items():  # pyright: ignore
        fill = {} if test_set == "original" else {"markerfacecolor": "white"}
        panel.plot(100 * middle.to_numpy()[places], heights[places], **_look(strategy, linestyle="", **fill))
    panel.set_xlim(max(-1, panel.get_xlim()[0]), min(101, panel.get_xlim()[1]))


def _turn(strategy: object) -> int:
    """Let neighbouring strategies mark alternate points, since their lines may be the same."""
    return list(STRATEGIES).index(str(strategy)) % 2


def _look(strategy: str, **changes: Any) -> dict[str, Any]:
    return LOOKS[strategy]._asdict() | changes


def _strategy_legend(figure: Figure, findings: Findings, where: Any, columns: int, lines: bool = True) -> None:
    leaks = leak_by_strategy(findings)
    handles = [
        Line2D([], [], **_look(strategy, linestyle=LOOKS[strategy].linestyle if lines else "")) for strategy in leaks
    ]
    labels = [f"{marked(strategy, leak)} {STRATEGIES[strategy].meaning}" for strategy, leak in leaks.items()]
    figure.legend(handles, labels, loc=where, ncols=columns, handlelength=3 if lines else 1)
