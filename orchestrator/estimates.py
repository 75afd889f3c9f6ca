"""How long the remaining jobs will take, and how much disk."""

import heapq
import statistics
import time
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import asdict

from ..data.files import digest, read_json, write_json
from .jobs import Job
from .planning import Plan
from .resources import Slots
from .trials import Record, Trial

_FIXED_SECONDS = 18.0  # starting Ray and the workers, and the report
_TRIAL_SECONDS = 0.1  # its tables, its MLflow runs and its turn in Tune
_DISK_BYTES_PER_SECOND = 500e6
_TABLE_BYTES_PER_SAMPLE = 12


def span(seconds: Iterable[float], slots: int) -> float:
    """Until the last job ends, when each, longest first, takes the next free slot."""
    ends = [0.0] * slots
    for job in sorted(seconds, reverse=True):
        heapq.heapreplace(ends, ends[0] + job)
    return max(ends)


def planned_seconds(plan: Plan, jobs: list[Job], records: dict[Trial, Record], slots: Slots) -> tuple[float, float]:
    """If every trial stops as early as it can, and if none stops early. Times each model here, once."""
    speeds = {name: _speed(plan, name, slots) for name in {job.model for job in jobs}}

    def seconds(job: Job, epochs: int) -> float:
        speed = speeds[job.model]
        left = max(0.0, epochs - min(records[trial].epochs_done for trial in job.trials))
        epoch = job.train_samples * speed["fit_seconds"] + job.validation_samples * speed["score_seconds"]
        writing = 3 * 4 * plan.matrix.models[job.model].parameters / _DISK_BYTES_PER_SECOND
        # Twins share a test pass only when they keep the same epoch.
        testing = job.test_samples * speed["score_seconds"] * (1 + (len(job.trials) - 1) * (1 - 1 / epochs))
        return speed["setup_seconds"] + left * epoch + testing + writing + _TRIAL_SECONDS * len(job.trials)

    most = plan.recipe.max_epochs
    least, longest = (
        _FIXED_SECONDS + span((seconds(job, epochs) for job in jobs), slots.count)
        for epochs in (min(plan.recipe.patience + 1, most), most)
    )
    return least, longest


def disk_bytes(plan: Plan, jobs: list[Job], slots: Slots) -> tuple[float, float]:
    """What the jobs will add: if all stop early, and if all keep a checkpoint because they reach `max_epochs`."""
    weights = [4 * plan.matrix.models[job.model].parameters for job in jobs]
    tables = sum(_TABLE_BYTES_PER_SAMPLE * sum(plan.part_sizes[t]) + 50_000 for job in jobs for t in job.trials)
    kept = sum(size * len(job.trials) for size, job in zip(weights, jobs, strict=True))
    in_flight = 6 * sum(sorted(weights)[-slots.count :])  # a checkpoint, and the one that will replace it
    return tables + sum(weights) + in_flight, tables + 2 * kept + 2 * sum(weights) + in_flight


class Countdown:
    """The time remaining, from the pace of each model's jobs so far and the epochs that finished trials took."""

    def __init__(self, plan: Plan, jobs: list[Job], records: dict[Trial, Record]) -> None:
        self._plan, self._jobs, self._records = plan, jobs, records
        self._seen: dict[Job, tuple[float, float]] = {}  # when it was last seen running, and its epochs then
        self._seconds: dict[str, float] = defaultdict(float)
        self._flops: dict[str, float] = defaultdict(float)

    def seconds_left(self, slots: int) -> float | None:
        models, recipe = self._plan.matrix.models, self._plan.recipe
        ended = defaultdict(list)
        for trial, record in self._records.items():
            if record.state == "finished":
                ended[trial.model].append(record.epochs_done)
        usual = {model: statistics.fmean(epochs) for model, epochs in ended.items()}
        overall = statistics.fmean(usual.values()) if usual else min(recipe.max_epochs, 3 * recipe.patience)
        left = []
        for job in self._jobs:
            records = [self._records[trial] for trial in job.trials]
            done, flops = max(record.epochs_done for record in records), job.epoch_flops(models[job.model])
            if job in self._seen:
                then, done_then = self._seen.pop(job)
                self._seconds[job.model] += time.monotonic() - then
                self._flops[job.model] += (done - done_then) * flops
            if any(record.state == "running" for record in records):
                self._seen[job] = (time.monotonic(), done)
            if any(record.state not in ("finished", "failed") for record in records):
                expected = min(recipe.max_epochs, max(usual.get(job.model, overall), done + 1))
                left.append((job.model, (expected - done) * flops))
        paces = {model: self._seconds[model] / flops for model, flops in self._flops.items() if flops > 0}
        return span((flops * paces.get(model, max(paces.values())) for model, flops in left), slots) if paces else None


def _speed(plan: Plan, name: str, slots: Slots) -> dict[str, float]:
    import torch

    from ..training.devices import use_device
    from ..training.timing import measure_speed

    spec, recipe, threads = plan.matrix.models[name], plan.recipe, torch.get_num_threads()
    try:
        device = use_device(slots.uses_cuda, recipe, slots.threads, slots.trials_per_gpu)
        key = digest(name, spec.image_size, recipe.batch_size, device.name(), device.bf16, slots.threads)
        file = plan.study.cache / f"speed-{key}.json"
        if (speed := read_json(file)) is None:
            write_json(file, speed := asdict(measure_speed(spec, recipe, device)))
    finally:
        torch.set_num_threads(threads)
    # Trials that share a GPU are taken to share its time, which errs on the slow side.
    return {kind: seconds * slots.trials_per_gpu for kind, seconds in speed.items()}
