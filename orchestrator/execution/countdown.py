"""How long a sweep that is under way will still take."""

import statistics
import time
from collections import defaultdict

from ..store.matrix import Matrix
from ..store.records import Record, results_of
from ..store.trials import Trial
from .estimates import span
from .jobs import Job


class Countdown:
    """It goes by the pace of each model's jobs so far, and by the epochs that finished trials took."""

    def __init__(self, matrix: Matrix, jobs: list[Job], records: dict[Trial, Record]) -> None:
        self._matrix, self._jobs, self._records = matrix, jobs, records
        self._seen: dict[Job, tuple[float, float]] = {}  # when it was last seen running, and its epochs then
        self._seconds: dict[str, float] = defaultdict(float)
        self._flops: dict[str, float] = defaultdict(float)

    def seconds_left(self, slots: int) -> float | None:
        usual_epochs, flops_left = self._usual_epochs(), []
        for job in self._jobs:
            records = [self._records[trial] for trial in job.trials]
            done = max(record.epochs_done for record in records)
            self._note_pace(job, done, is_running=any(record.state == "running" for record in records))
            if any(record.state not in ("finished", "failed") for record in records):
                expected = min(self._matrix.max_epochs, max(usual_epochs[job.model], done + 1))
                flops_left.append((job.model, (expected - done) * job.epoch_flops(self._matrix)))
        paces = {model: self._seconds[model] / flops for model, flops in self._flops.items() if flops > 0}
        if not paces:
            return None
        slowest = max(paces.values())
        return span((flops * paces.get(model, slowest) for model, flops in flops_left), slots)

    def _usual_epochs(self) -> dict[str, float]:
        ended = defaultdict(list)
        for trial, result in results_of(self._records).items():
            ended[trial.model].append(result.epochs_done)
        usual = {model: statistics.fmean(epochs) for model, epochs in ended.items()}
        otherwise = statistics.fmean(usual.values()) if usual else 3 * self._matrix.recipe.patience
        return {model: usual.get(model, otherwise) for model in self._matrix.models}

    def _note_pace(self, job: Job, done: float, *, is_running: bool) -> None:
        if job in self._seen:
            then, done_then = self._seen.pop(job)
            self._seconds[job.model] += time.monotonic() - then
            self._flops[job.model] += (done - done_then) * job.epoch_flops(self._matrix)
        if is_running:
            self._seen[job] = (time.monotonic(), done)
