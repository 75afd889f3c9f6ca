"""What a worker does with a job: prove the splits, train, score, and write the trials' folders."""

import gc
import os
import platform
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ...analysis.stats.metrics import tally
from ...data.augmentations import Augmentation
from ...data.cache import PixelCache
from ...data.dataset import Dataset
from ...data.files import share, write_json
from ...data.splitting.leaks import leak_of
from ...data.splitting.splits import Samples
from ...data.strategies import EVERY_STRATEGY
from ...training.augmenter import Augmenter
from ...training.checkpoints import write_tensors
from ...training.devices import Device, use_cpu, use_gpu
from ...training.feed import Feed
from ...training.history import History
from ...training.loop import TrainedTwin, Training, Twin, train
from ...training.models import load_model
from ...training.recipe import Recipe
from ...training.scoring import score
from ..planning.identities import set_of, trial_seed
from ..store.model_files import starting_weights
from ..store.parquet import prediction_table, read_parquet, write_parquet, write_predictions, write_samples
from ..store.trials import (
    ARTIFACTS,
    CHECKPOINT,
    EXTERNAL,
    FAILURE,
    FAILURE_LOG,
    PROGRESS,
    RESULT,
    WEIGHTS,
    Trial,
    read_record,
)
from .jobs import Job, Sweep
from .work import Seat


def run_job(seat: Seat, sweep: Sweep, job: Job) -> None:
    if not seat.lease.stop_requested():
        with _device(seat, sweep, job.model) as device:
            _run(seat, sweep, job, device)


def score_external(seat: Seat, sweep: Sweep, trial: Trial) -> None:
    spec, folder = sweep.models[trial.model], sweep.study.trials / trial.folder_name
    cache = sweep.pixel_cache(trial.model)
    external, rows = _load_dataset(sweep.study.external_file, cache)
    zeros = np.zeros_like(rows)
    with _device(seat, sweep, trial.model) as device:
        logits = score(
            device.place(load_model(spec, len(sweep.classes), folder / WEIGHTS)),
            Feed(cache.pixels(), spec, device),
            np.column_stack([rows, zeros, zeros]),
            seat.beat_or_stop,
        )
    table = prediction_table(trial, external, Samples(np.arange(len(rows)), zeros), logits, sweep.classes)
    write_parquet(table, folder / EXTERNAL, seat.lease.folder, mark=sweep.external)


@contextmanager
def _device(seat: Seat, sweep: Sweep, model: str) -> Iterator[Device]:
    if not seat.card:
        yield use_cpu(seat.threads, wants_bf16=sweep.cpu_bf16 and sweep.models[model].wants_cpu_bf16(sweep.recipe))
        return
    yield use_gpu(sweep.recipe, threads=seat.threads, trials_per_gpu=seat.at_once)
    gc.collect()  # the worker's next job, and the card's other jobs, need the memory
    torch.cuda.empty_cache()


@dataclass(frozen=True)
class _Started:
    trial: Trial
    folder: Path
    split: tuple[Samples, ...]
    facts: dict[str, Any]


def _run(seat: Seat, sweep: Sweep, job: Job, device: Device) -> None:
    spec = sweep.models[job.model]
    cache = sweep.pixel_cache(job.model)
    dataset, rows = _load_dataset(sweep.study.images_file, cache)
    hardware = _hardware(device, seat)
    started = {trial.id: _start(seat, sweep, trial, dataset, hardware) for trial in job.trials}

    def table(samples: Samples) -> np.ndarray:
        return np.column_stack([rows[samples.images], samples.views, dataset.labels[samples.images]])

    feeds: dict[Augmentation | None, Feed] = {}

    def feed(trial: Trial, has_its_set: bool) -> Feed:
        if (chosen := set_of(trial, sweep.sets) if has_its_set else None) not in feeds:
            keys = np.zeros(len(cache), np.uint64)
            keys[rows] = dataset.keys if chosen else 0
            augmenter = chosen and Augmenter(chosen, sweep.seed, keys, sweep.study.models)
            feeds[chosen] = Feed(cache.pixels(), spec, device, sweep.recipe.batch_size, augmenter=augmenter)
        return feeds[chosen]

    def twin(one: _Started) -> Twin:
        def report(done: float, saved: History) -> None:
            seat.beat()
            _write_progress(seat, one, {"epochs_done": done, "history": saved.to_json()})

        strategy = EVERY_STRATEGY[one.trial.strategy]
        # Only F deals its test samples out of the set's views. The others test on the paper's, so that sets compare.
        own = feed(one.trial, strategy.augments_validation), feed(one.trial, strategy.leak == "test")
        return Twin(one.trial.id, table(one.split[1]), table(one.split[2]), one.folder / CHECKPOINT, report, *own)

    samples, *others = (table(one.split[0]) for one in started.values())
    if not all(np.array_equal(samples, other) for other in others):
        raise ValueError("Trials with different training samples were scheduled as twins.")
    first, recipe, lead = job.trials[0], sweep.recipe, _lead_result(sweep, job.trials[0])
    if lead:
        recipe = replace(recipe, max_epochs=lead["kept_epoch"], patience=lead["kept_epoch"], keep="last")
    seed = trial_seed(sweep.seed, first)
    where = f"{hardware['device']} ({hardware['precision']}, {hardware['trials_on_device']} at once)"

    def goes_eager(why: str) -> None:
        hardware["eager_because"] = why

    weights = starting_weights(sweep.study, spec)
    training = Training(spec, recipe, len(dataset.classes), seed, samples, weights, where, goes_eager)
    training_feed = feed(first, EVERY_STRATEGY[first.strategy].augments_training)
    previous: TrainedTwin | None = None
    for outcome in train(training, list(map(twin, started.values())), training_feed, seat.lease):
        one = started[outcome.twin.key]
        if previous and previous.weights is outcome.weights:
            share(started[previous.twin.key].folder / WEIGHTS, one.folder / WEIGHTS, seat.lease.folder)
        else:
            write_tensors(outcome.weights, [one.folder / WEIGHTS], seat.lease)
        _finish(seat, one, dataset, outcome, recipe, lead)
        previous = outcome


def _lead_result(sweep: Sweep, trial: Trial) -> dict[str, Any] | None:
    lead = sweep.leads.get(trial)
    return lead and read_record(sweep.study.trials / lead.folder_name, sweep.recipe.max_epochs).facts


def _start(seat: Seat, sweep: Sweep, trial: Trial, dataset: Dataset, hardware: dict[str, Any]) -> _Started:
    folder, (split, counts) = sweep.study.trials / trial.folder_name, sweep.rules[trial].proved(dataset)
    earlier = read_record(folder, sweep.recipe.max_epochs).facts
    facts = {
        "trial": trial.axes | {"id": trial.id},
        "settings": vars(sweep.recipe) | {"image_size": sweep.models[trial.model].image_size, "seed": sweep.seed},
        "started_at": earlier.get("started_at", time.time()),
        "leak": leak_of(counts),
        "counts": counts,
        "names": sweep.dataset["names"],
        "hardware": hardware,
        "versions": _versions(),
    }
    started = _Started(trial, folder, split, facts)
    folder.mkdir(exist_ok=True)
    saved = earlier.get("history", [])
    _write_progress(seat, started, {"epochs_done": len(saved), "history": saved})
    for name in (RESULT, EXTERNAL, FAILURE, FAILURE_LOG):
        seat.lease.remove(folder / name)
    write_samples(folder, seat.lease.folder, trial, dataset, split)
    return started


def _write_progress(seat: Seat, started: _Started, progress: dict[str, Any]) -> None:
    facts = started.facts | progress | {"lease": seat.lease.folder.name}
    write_json(started.folder / PROGRESS, facts, seat.lease.folder, durable=False)


def _finish(
    seat: Seat, started: _Started, dataset: Dataset, outcome: TrainedTwin, recipe: Recipe, lead: dict[str, Any] | None
) -> None:
    folder, test, history = started.folder, started.split[2], outcome.history
    write_predictions(folder, seat.lease.folder, started.trial, dataset, test, outcome.logits)
    labels = dataset.labels[test.images]
    cases = {"original": test.views == 0, "augmented": slice(None)}
    result = started.facts | {
        "epochs_done": len(history),
        "history": history.to_json(),
        "kept_epoch": history.kept_epoch(recipe),
        "stopped_early": history.stopped_early(recipe),
        "test_seconds": outcome.test_seconds,
        "trained_on": outcome.hardware,
        "tests": {name: tally(labels[cases[name]], outcome.logits[cases[name]]) for name in started.trial.test_sets},
        "file_bytes": {name: (folder / name).stat().st_size for name in ARTIFACTS},
        "ended_at": time.time(),
    }
    if lead:  # it is final, or waits for a higher cap, as its lead does
        result |= {"stopped_early": lead["stopped_early"], "lead_epochs": lead["epochs_done"]}
    write_json(folder / RESULT, result, seat.lease.folder)
    seat.lease.remove(folder / PROGRESS)
    if result["stopped_early"]:
        seat.lease.remove(folder / CHECKPOINT)


@lru_cache(maxsize=4)  # a worker lives for one round, in which neither file changes its meaning
def _load_dataset(file: Path, cache: PixelCache) -> tuple[Dataset, np.ndarray]:
    """The data set, and each image's row in the cache."""
    images, rows = read_parquet(file), cache.rows()
    return Dataset(images, has_groups=True), np.array([rows[content] for content in images["content"].tolist()])


def _hardware(device: Device, seat: Seat) -> dict[str, Any]:
    return {
        "device": device.name(),
        "precision": "bf16" if device.bf16 else "fp32",
        "threads": seat.threads,
        "trials_on_device": seat.at_once,
        "gpu": seat.card,
        "host": platform.node(),
        "pid": os.getpid(),
    }


@cache
def _versions() -> dict[str, str]:
    packages = ("augsweep", "torch", "torchvision", "timm", "kornia", "ray", "numpy", "pillow")
    return {"python": platform.python_version()} | {name: version(name) for name in packages}
