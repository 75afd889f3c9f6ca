"""A sweep's progress: a live matrix on a terminal, plain lines anywhere else."""

import time
from contextlib import suppress
from typing import Self

import numpy as np
from rich.console import Group
from rich.live import Live

from ...analysis.stats.metrics import only_class_called
from ...analysis.text.wording import SCORE_NAMES
from ..execution.countdown import Countdown
from ..store.matrix import Matrix
from ..store.records import Record, Result, State
from ..store.trials import Trial
from .displays import matrix_view
from .score_display import ScoresSoFar, collapse_warning, score_of
from .terminal import Terminal, duration, plain

_REDRAW_SECONDS = 1.0
_QUIET_SECONDS = 300.0  # the longest that a log goes without a line
_MOST_RUNNING_SHOWN = 12


class LiveView:
    def __init__(
        self,
        terminal: Terminal,
        matrix: Matrix,
        records: dict[Trial, Record],
        queued: list[Trial],
        countdown: Countdown,
    ) -> None:
        self._terminal, self._records, self._countdown = terminal, records, countdown
        self._queued, self._untouched = queued, set(queued)
        self._live = Live(console=terminal, auto_refresh=False, transient=True) if terminal.is_terminal else None
        self._started = self._said_at = time.monotonic()
        self._drawn_at = 0.0
        self._left: float | None = None
        self._finished = 0
        self._matrix, self._scores = matrix, None
        self._eager: set[str] = set()
        self._collapsed: set[str] = set()

    def __enter__(self) -> Self:
        if self._live:
            self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._live:
            with suppress(OSError):
                self._live.stop()

    def changed(self, trial: Trial, before: Record, after: Record) -> None:
        self._untouched.discard(trial)
        why = after.progress and after.progress.hardware.eager_because
        if why and trial.model not in self._eager:
            self._eager.add(trial.model)
            self._terminal.warn(f"{trial.model} trains eagerly, and so more slowly: {why}.")
        if after.failure:
            self._terminal.say(f"{trial}: failed. {after.failure.cause}", "red")
        if before.state == after.state:
            return
        # A short job can begin and end between two looks at its folder.
        if before.state != "running" and after.state in ("running", "finished"):
            began = "resumed" if before.progress else "started"
            if before.history:
                began += f" after epoch {len(before.history)}"
            self._log(f"{trial}: {began}.")
        if after.result:
            self._finished, self._scores = self._finished + 1, None
            score, metric = score_of(self._matrix, trial, after.result), SCORE_NAMES[self._matrix.scoring.metric]
            scored = "" if score is None else f" Its {metric} is {score:.3f}."
            self._log(f"{trial}: finished at epoch {after.epochs_done}.{scored} {self._summary()}")
            self._warn_of_collapse(trial, after.result)

    def _warn_of_collapse(self, trial: Trial, result: Result) -> None:
        if trial.model in self._collapsed or only_class_called(np.array(result.tests["augmented"].confusion)) is None:
            return
        if warning := collapse_warning(self._matrix, trial.model, self._records):
            self._collapsed.add(trial.model)
            self._terminal.warn(f"{warning} To do that now, stop with Ctrl-C.")

    def tick(self, slots: int) -> None:
        if time.monotonic() - self._drawn_at < _REDRAW_SECONDS:
            return
        self._drawn_at, self._left = time.monotonic(), self._countdown.seconds_left(slots)
        running = [f"{t}: epoch {r.epochs_done:.1f}" for t, r in self._records.items() if r.state == "running"]
        if self._live:
            states: dict[Trial, State] = {
                trial: "pending" if trial in self._untouched and record.failure else record.state
                for trial, record in self._records.items()
            }
            lines = [plain(line, "dim") for line in running[:_MOST_RUNNING_SHOWN]]
            self._scores = self._scores or ScoresSoFar.of(self._matrix, self._records)
            with suppress(OSError):
                self._live.update(
                    Group(matrix_view(states, self._scores), plain(self._summary(), "bold"), *lines), refresh=True
                )
        elif time.monotonic() - self._said_at > _QUIET_SECONDS:
            self._log(f"{self._summary()} {'; '.join(running[:_MOST_RUNNING_SHOWN])}")

    def _summary(self) -> str:
        done = f"{self._finished}/{len(self._queued)} trials in {duration(time.monotonic() - self._started)}"
        if self._left is None or self._finished == len(self._queued):
            return f"{done}."
        return f"{done}, about {duration(self._left)} remaining."

    def _log(self, line: str) -> None:
        if not self._live:
            self._said_at = time.monotonic()
            self._terminal.say(f"{time.strftime('%H:%M:%S')} {line}")
