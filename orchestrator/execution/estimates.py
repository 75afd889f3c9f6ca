"""How long the remaining jobs will take, and how much disk."""

import heapq
from collections import Counter
from collections.abc import Iterable
from dataclasses import asdict
from typing import TYPE_CHECKING

from ...data.errors import InputError
from ...data.files import digest, read_json, write_json
from ...data.strategies import PARTS, TEST
from ...training.cards import refusal, visible_cards
from ...training.recipe import HEAD_STEPS_PER_EPOCH
from ..execution.failures import diagnose
from ..execution.jobs import Job
from ..execution.resources import Slots
from ..planning.missing_features import Piece
from ..planning.planner import Plan
from ..store.records import Record
from ..store.trials import Trial

if TYPE_CHECKING:
    from ...training.timing import Speed

_FIXED_SECONDS = 12.0  # starting Ray and the workers, and the report
_TRIAL_SECONDS = 0.1  # its tables, its MLflow runs and its turn in Tune
_DISK_BYTES_PER_SECOND = 500e6
_TABLE_BYTES_PER_SAMPLE = 12
_LOGIT_BYTES = 5
_CONFUSION_BYTES = 12  # of a cell, in a trial's result and in its runs' artifacts
_SMALL_FILES_BYTES = 50_000  # of a trial


def span(seconds: Iterable[float], slots: int) -> float:
    """Return the time until the last job ends, when each, longest first, takes the next free slot."""
    ends = [0.0] * slots
    for job in sorted(seconds, reverse=True):
        heapq.heapreplace(ends, ends[0] + job)
    return max(ends)


def planned_seconds(
    plan: Plan, jobs: list[Job], pieces: list[Piece], records: dict[Trial, Record], slots: Slots
) -> tuple[float, float]:
    """Return the time if every trial stops as early as it can, and if none does. Each model is timed once."""
    speeds = {name: _speed(plan, name, slots) for name in {job.model for job in jobs}}

    def seconds(job: Job, epochs: int) -> float:
        speed = speeds[job.model]
        left = max(0.0, epochs - min(records[trial].epochs_done for trial in job.trials))
        epoch = job.train_samples * speed.fit_seconds + job.validation_samples * speed.score_seconds
        epoch += HEAD_STEPS_PER_EPOCH * speed.step_seconds
        writing = 3 * _weight_bytes(plan, job.model) / _DISK_BYTES_PER_SECOND
        # Twins share a test pass only when they keep the same epoch.
        test_passes = 1 + (len(job.trials) - 1) * (1 - 1 / epochs)
        testing = test_passes * job.twins[0].samples_in("test") * speed.score_seconds
        return speed.setup_seconds + left * epoch + testing + writing + _TRIAL_SECONDS * len(job.trials)

    most = plan.matrix.recipe.max_epochs
    # A worker tunes each model once, however many of its jobs it gets.
    jobs_of = Counter(job.model for job in jobs)
    tuning = sum(speed.tuning_seconds * min(1, jobs_of[name] / slots.count) for name, speed in speeds.items())
    encoding = sum(len(piece) * speeds[piece.model].encode_seconds for piece in pieces) / slots.count
    least, longest = (
        _FIXED_SECONDS + encoding + tuning + span((seconds(job, epochs) for job in jobs), slots.count)
        for epochs in (min(plan.matrix.recipe.patience + 1, most), most)
    )
    return least, longest


def disk_bytes(plan: Plan, jobs: list[Job], pieces: list[Piece], slots: Slots) -> tuple[float, float]:
    """Return what the jobs will add if all stop early, and if all reach `max_epochs` and keep a checkpoint."""
    matrix, classes = plan.matrix, len(plan.matrix.classes)
    external = len(plan.inputs.external.images) if plan.inputs.external else 0
    weights = [_weight_bytes(plan, job.model) for job in jobs]
    samples = [sum(map(twin.samples_in, PARTS)) for job in jobs for twin in job.twins]
    tables = _TABLE_BYTES_PER_SAMPLE * sum(samples) + _SMALL_FILES_BYTES * len(samples)
    scored = sum(twin.samples_in(PARTS[TEST]) + external for job in jobs for twin in job.twins)
    tables += _LOGIT_BYTES * classes * scored + _CONFUSION_BYTES * classes**2 * len(samples)
    tables += feature_bytes(plan, pieces)
    kept = sum(size * len(job.trials) for size, job in zip(weights, jobs, strict=True))
    checkpoint = 3 if matrix.recipe.optimizer == "adamw" else 2  # in weights, with the optimizer's state
    in_flight = 2 * (checkpoint + 1) * sum(sorted(weights)[-slots.count :])  # one, and the one that will replace it
    return tables + sum(weights) + in_flight, tables + 2 * kept + checkpoint * sum(weights) + in_flight


def feature_bytes(plan: Plan, pieces: list[Piece]) -> int:
    return sum(4 * len(piece) * plan.matrix.models[piece.model].features for piece in pieces)


def _weight_bytes(plan: Plan, model: str) -> int:
    spec, classes = plan.matrix.models[model], len(plan.matrix.classes)
    return 4 * spec.features * (classes + 2) if plan.matrix.recipe.is_frozen else spec.weight_bytes(classes)


def _speed(plan: Plan, name: str, slots: Slots) -> "Speed":
    from ...training.devices import borrowing_torch, use_cpu, use_gpu
    from ...training.timing import Speed, measure_speed

    spec, recipe = plan.matrix.models[name], plan.matrix.recipe
    card = _card_to_time(slots, plan.matrix.job_bytes(name))
    with borrowing_torch(card):
        if card is None:
            may_use_bf16 = plan.study.stamp().cpu_bf16 is not False
            device = use_cpu(slots.threads, wants_bf16=may_use_bf16 and spec.wants_cpu_bf16(recipe))
        else:
            device = use_gpu(recipe, card, slots.threads, slots.trials_per_gpu)
        circumstances = (recipe.batch_size, recipe.deterministic, device.name(), device.bf16, slots.threads)
        model = (name, spec.architecture, spec.image_size, recipe.layers, recipe.optimizer)
        file = plan.study.cache / f"timing-{digest(model, circumstances)}.json"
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
