"""How the matrix, its failures and its results look in a terminal."""

import shlex
from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from rich.console import Group, RenderableType
from rich.text import Text

from ..data.strategies import STRATEGIES, furthest_leak
from .study import Study
from .terminal import Terminal, plain, table
from .trials import FAILURE_LOG, Record, State, Trial

if TYPE_CHECKING:
    import pandas as pd

# Told apart by shape, not only by colour.
_MARKS: dict[State, tuple[str, str]] = {
    "finished": ("#", "green"),
    "running": (">", "bold cyan"),
    "interrupted": ("~", "yellow"),
    "failed": ("x", "bold red"),
    "pending": (".", "dim"),
}
_MOST_MARKS = 10


def matrix_view(states: Mapping[Trial, State]) -> RenderableType:
    """Models against strategies, with a mark for each trial."""
    cells: dict[str, dict[str, list[State]]] = defaultdict(lambda: defaultdict(list))
    for trial, state in states.items():
        cells[trial.model][trial.strategy].append(state)
    strategies = sorted({trial.strategy for trial in states})
    grid = table("model", *strategies, left=1 + len(strategies))
    for model, row in cells.items():
        grid.add_row(plain(model), *(_cell(row[strategy]) for strategy in strategies))
    counts = Counter(states.values())
    legend = (Text.assemble(mark, f" {counts[state]} {state}") for state, mark in _MARKS.items() if counts[state])
    return Group(grid, Text("   ").join(legend))


def _cell(states: list[State]) -> Text:
    if len(states) <= _MOST_MARKS:
        return Text.assemble(*(_MARKS[state] for state in states))
    counts = Counter(states)
    return Text(" ").join(Text(f"{counts[s]}{mark}", style) for s, (mark, style) in _MARKS.items() if counts[s])


def retry_command(study: Study, trial: Trial) -> str:
    only = [
        word for axis in ("strategy", "model", "fold", "repeat") for word in ("--only", f"{axis}={trial.axes[axis]}")
    ]
    return shlex.join(["augsweep", "run", str(study.root), *only])


def show_failures(terminal: Terminal, study: Study, records: Mapping[Trial, Record]) -> None:
    for trial, record in records.items():
        if record.failure:
            terminal.say(f"{trial} failed. {record.failure['cause']}", "red")
            terminal.say(f"  log:   {record.folder / FAILURE_LOG}\n  retry: {retry_command(study, trial)}")


def show_answer(terminal: Terminal, study: Study, report: dict[str, Any]) -> None:
    terminal.say(f"\n{report['headline']}", "bold")
    for sentence in report["answer"]:
        terminal.say(f"- {sentence}")
    for caution in report["cautions"]:
        terminal.warn(caution)
    terminal.say(f"The report: {study.report / 'index.html'}")


def show_results(terminal: Terminal, results: "pd.DataFrame", trials: list[Trial]) -> None:
    """Ways against models."""
    models = list(dict.fromkeys(trial.model for trial in trials))
    planned = Counter((trial.strategy, trial.model) for trial in trials)
    grid = table("way", "test set", "leak", *models, left=3)
    for letter in sorted(set(results["strategy"])):
        for test_set in STRATEGIES[letter].test_sets:
            way = results[(results["strategy"] == letter) & (results["test_set"] == test_set)]
            cells = []
            for model in models:
                runs = way[way["model"] == model]
                pooled = (runs["accuracy"] * runs["test_samples"]).sum() / max(1, runs["test_samples"].sum())
                part = f" ({len(runs)}/{planned[letter, model]})" if len(runs) < planned[letter, model] else ""
                cells.append(f"{pooled:.3f}{part}" if len(runs) else "-")
            leak = furthest_leak(way["leak"])
            name = f"{letter} {STRATEGIES[letter].name}"
            grid.add_row(name, test_set, leak, *cells, style="" if leak == "none" else "yellow")
    terminal.say("\nTest accuracy, pooled over folds. A leak flatters the score of the part that it names.", "bold")
    terminal.show(grid)
