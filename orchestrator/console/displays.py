"""How the matrix, its failures and its results look in a terminal."""

import shlex
from collections import Counter, defaultdict
from collections.abc import Mapping

from rich.console import Group, RenderableType
from rich.text import Text

from ...data.errors import some
from ...data.strategies import STRATEGIES
from ..store.records import Record, State
from ..store.stored_report import StoredReport
from ..store.study import Study
from ..store.trials import FAILURE_LOG, Trial
from .score_display import ScoresSoFar
from .terminal import Terminal, table

# Told apart by shape, not only by colour.
_MARKS: dict[State, tuple[str, str]] = {
    "finished": ("#", "green"),
    "running": (">", "bold cyan"),
    "interrupted": ("~", "yellow"),
    "failed": ("x", "bold red"),
    "pending": (".", "dim"),
}
_MOST_MARKS = 10
ARM = ["strategy", "augmentation", "budget"]


def matrix_view(states: Mapping[Trial, State], scores: ScoresSoFar | None = None) -> RenderableType:
    """Lay out models against strategies, with a mark for each trial, and below those the scores so far."""
    cells: dict[str, dict[str, list[State]]] = defaultdict(lambda: defaultdict(list))
    for trial, state in states.items():
        cells[trial.model_and_variant][trial.strategy].append(state)
    strategies = sorted({trial.strategy for trial in states}, key=lambda letter: (letter not in STRATEGIES, letter))
    grid = table("model", *strategies, left=1 + len(strategies))
    for model, row in cells.items():
        grid.add_row(model, *(_cell(row[strategy]) for strategy in strategies))
        if scores and (own := scores.by_model.get(model)):
            grid.add_row(
                f"  {scores.name}", *(f"{own[each]:.3f}" if each in own else "" for each in strategies), style="dim"
            )
    counts = Counter(states.values())
    legend = (Text.assemble(mark, f" {counts[state]} {state}") for state, mark in _MARKS.items() if counts[state])
    return Group(grid, Text("   ").join(legend))


def _cell(states: list[State]) -> Text:
    if len(states) <= _MOST_MARKS:
        return Text.assemble(*(_MARKS[state] for state in states))
    counts = Counter(states)
    return Text(" ").join(Text(f"{counts[s]}{mark}", style) for s, (mark, style) in _MARKS.items() if counts[s])


def retry_command(study: Study, *trials: Trial) -> str:
    """Return the command that picks these trials by the axes on which they agree."""
    shared = [(axis, value) for axis, value in trials[0].axes.items() if all(t.axes[axis] == value for t in trials)]
    only = [word for axis, value in shared for word in ("--only", f"{axis}={value}")]
    return shlex.join(["augsweep", "run", str(study.root), *only])


def show_failures(terminal: Terminal, study: Study, records: Mapping[Trial, Record]) -> None:
    by_cause = defaultdict(list)
    for trial, record in records.items():
        if record.failure:
            by_cause[record.failure.cause].append(trial)
    for cause, trials in by_cause.items():
        terminal.say(f"{some(trials, 3)} failed. {cause}", "red")
        terminal.say(f"  log:   {records[trials[0]].folder / FAILURE_LOG}\n  retry: {retry_command(study, *trials)}")


def show_remarks(terminal: Terminal, notes: list[str], warnings: list[str]) -> None:
    for note in notes:
        terminal.say(note)
    for warning in warnings:
        terminal.warn(warning)


def show_answer(terminal: Terminal, study: Study, report: StoredReport) -> None:
    terminal.say(f"\n{report.headline}", "bold")
    for sentence in report.answer:
        terminal.say(f"- {sentence}")
    for caution in report.cautions:
        terminal.warn(caution)
    if step := report.next_step:
        terminal.say(f"Next: {step.words.rstrip('.')}: {step.command.replace('STUDY', shlex.quote(str(study.root)))}")
    terminal.say(f"The report: {study.report / 'index.html'}")
