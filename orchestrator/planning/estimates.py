"""How long the remaining jobs will take, and how much disk."""

import heapq
import statistics
import time
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import asdict
from typing import TYPE_CHECKING

from ...data.errors import InputError
from ...data.files import digest, read_json, write_json
from ...training.cards import refusal, visible_cards
from ..execution.failures import diagnose
from ..execution.jobs import Job
from ..execution.resources import Slots
from ..store.trials import Record, Trial
from .planner import Plan

if TYPE_CHECKING:
    from ...training.timing import Speed

_FIXED_SECONDS = 12.0  # starting Ray and the workers, and the report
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
        epoch = job.train_samples * speed.fit_seconds + job.validation_samples * speed.score_seconds
        writing = 3 * 4 * plan.matrix.models[job.model].parameters / _DISK_BYTES_PER_SECOND
        # Twins share a test pass only when they keep the same epoch.
        testing = job.test_samples * speed.score_seconds * (1 + (len(job.trials) - 1) * (1 - 1 / epochs))
        return speed.setup_seconds + left * epoch + testing + writing + _TRIAL_SECONDS * len(job.trials)

    most = plan.recipe.max_epochs
    # A worker tunes each model once, however many of its jobs it gets.
    jobs_of = Counter(job.model for job in jobs)
    tuning = sum(speed.tuning_seconds * min(1, jobs_of[name] / slots.count) for name, speed in speeds.items())
    least, longest = (
        _FIXED_SECONDS + tuning + span((seconds(job, epochs) for job in jobs), slots.count)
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


def _speed(plan: Plan, name: str, slots: Slots) -> "Speed":
    from ...training.devices import borrowing_torch, use_cpu, use_gpu
    from ...training.timing import Speed, measure_speed

    spec, recipe = plan.matrix.models[name], plan.recipe
    card = _card_to_time(slots, spec.job_bytes(recipe.batch_size))
    with borrowing_torch(card):
        if card is None:
            may_use_bf16 = plan.study.cpu_bf16() is not False
            device = use_cpu(slots.threads, wants_bf16=may_use_bf16 and spec.wants_cpu_bf16(recipe))
        else:
            device = use_gpu(recipe, card, slots.threads, slots.trials_per_gpu)
        circumstances = (recipe.batch_size, recipe.deterministic, device.name(), device.bf16, slots.threads)
        file = plan.study.cache / f"timing-{digest(name, spec.image_size, circumstances)}.json"
        if (stored := read_json(file)) is None:
            try:
                write_json(file, stored := asdict(measure_speed(spec, recipe, device)))
            except (RuntimeError, MemoryError) as error:
                raise InputError(f"{name} failed when it was timed. {diagnose(error, '').cause}") from error
    # Trials that share a GPU are taken to share its time, which errs on the slow side.
    return Speed(**{kind: seconds * slots.trials_per_gpu for kind, seconds in stored.items()})


def _card_to_time(slots: Slots, job_bytes: float) -> int | None:
    if not slots.gpus:
        return None
    if not (usable := [card for card in slots.cards if card.has_room_for(job_bytes)]):
        raise refusal(slots.cards)
    return visible_cards().index(usable[0].id)
