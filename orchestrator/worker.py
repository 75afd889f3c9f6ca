"""What a worker does with a job: prove the splits, train, score, and write the trials' folders."""

import gc
import os
import platform
import time
import traceback
from dataclasses import dataclass
from functools import cache, lru_cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ..analysis.metrics import tally
from ..data.cache import PixelCache
from ..data.dataset import Dataset
from ..data.files import share, write_json
from ..data.leaks import leak_of, prove
from ..data.splits import Samples, read_deal
from ..data.strategies import STRATEGIES
from ..training.checkpoints import write_tensors
from ..training.devices import Device, use_device
from ..training.feed import Feed
from ..training.history import History
from ..training.loop import DivergedError, Outcome, StoppedError, Training, Twin, train
from ..training.models import load_model
from ..training.scoring import score
from .failures import Kind, record_failure
from .jobs import Job, Sweep
from .model_store import starting_weights
from .planning import trial_seed
from .trial_tables import prediction_table, read_table, write_predictions, write_samples, write_table
from .trials import ARTIFACTS, CHECKPOINT, EXTERNAL, FAILURE, FAILURE_LOG, PROGRESS, RESULT, WEIGHTS, Trial, read_record


def run_job(sweep: Sweep, job: Job) -> None:
    """Failures are written into the trials' folders. One that may have spoilt this process is raised as well."""
    if sweep.lease.stop_requested():
        return
    unfinished = list(job.trials)
    try:
        _run(sweep, job, unfinished)
    except StoppedError:
        pass
    except Exception as error:
        kind, cause = _diagnose(error)
        for trial in unfinished:
            folder = sweep.study.trials / trial.folder_name
            record_failure(folder, sweep.lease.folder, kind, cause, traceback.format_exc())
        if sweep.slots.uses_cuda and kind != "diverged":
            raise  # after most CUDA errors only a new process works
    finally:
        if sweep.slots.uses_cuda:
            gc.collect()
            torch.cuda.empty_cache()


def score_external(sweep: Sweep, trial: Trial) -> None:
    slots, spec, folder = sweep.slots, sweep.models[trial.model], sweep.study.trials / trial.folder_name
    device = use_device(slots.uses_cuda, sweep.recipe, slots.threads, slots.trials_per_gpu)
    cache = sweep.pixel_cache(trial.model)
    external, rows = _load_dataset(sweep.study.external_file, cache)
    model, zeros = device.place(load_model(spec, len(sweep.classes), folder / WEIGHTS)), np.zeros_like(rows)
    logits = score(model, Feed(cache.pixels(), spec, device), np.column_stack([rows, zeros, zeros]))
    table = prediction_table(trial, external, Samples(np.arange(len(rows)), zeros), logits, sweep.classes)
    write_table(table, folder / EXTERNAL, sweep.lease.folder, mark=sweep.external)


@dataclass(frozen=True)
class _Started:
    trial: Trial
    folder: Path
    split: tuple[Samples, ...]
    facts: dict[str, Any]


def _run(sweep: Sweep, job: Job, unfinished: list[Trial]) -> None:
    slots, spec = sweep.slots, sweep.models[job.model]
    device = use_device(slots.uses_cuda, sweep.recipe, slots.threads, slots.trials_per_gpu)
    cache = sweep.pixel_cache(job.model)
    dataset, rows = _load_dataset(sweep.study.images_file, cache)
    hardware = _hardware(device, sweep)
    started = {trial.id: _start(sweep, trial, dataset, hardware) for trial in job.trials}

    def table(samples: Samples) -> np.ndarray:
        return np.column_stack([rows[samples.images], samples.views, dataset.labels[samples.images]])

    def twin(one: _Started) -> Twin:
        def report(done: float, saved: History) -> None:
            _write_progress(sweep, one, {"epochs_done": done, "history": saved.to_json()})

        return Twin(one.trial.id, table(one.split[1]), table(one.split[2]), one.folder / CHECKPOINT, report)

    samples, *others = (table(one.split[0]) for one in started.values())
    if not all(np.array_equal(samples, other) for other in others):
        raise ValueError("Trials with different training samples were scheduled as twins.")
    seed = trial_seed(sweep.seed, job.trials[0])
    where = f"{hardware['device']} ({hardware['precision']}, {hardware['trials_on_device']} at once)"

    def goes_eager(why: str) -> None:
        hardware["eager_because"] = why

    weights = starting_weights(sweep.study, spec)
    training = Training(spec, sweep.recipe, len(dataset.classes), seed, samples, weights, where, goes_eager)
    feed = Feed(cache.pixels(), spec, device, sweep.recipe.batch_size)
    previous: Outcome | None = None
    for outcome in train(training, list(map(twin, started.values())), feed, sweep.lease):
        one = started[outcome.twin.key]
        if previous and previous.weights is outcome.weights:
            share(started[previous.twin.key].folder / WEIGHTS, one.folder / WEIGHTS, sweep.lease.folder)
        else:
            write_tensors(outcome.weights, [one.folder / WEIGHTS], sweep.lease)
        _finish(sweep, one, dataset, outcome)
        unfinished.remove(one.trial)
        previous = outcome


def _start(sweep: Sweep, trial: Trial, dataset: Dataset, hardware: dict[str, Any]) -> _Started:
    strategy, folder = STRATEGIES[trial.strategy], sweep.study.trials / trial.folder_name
    split = read_deal(sweep.deal_files[trial.repeat - 1]).split(dataset, strategy, trial.fold)
    counts = prove(dataset, split, strategy, sweep.by_unit)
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
    _write_progress(sweep, started, {"epochs_done": len(saved), "history": saved})
    for name in (RESULT, EXTERNAL, FAILURE, FAILURE_LOG):
        sweep.lease.remove(folder / name)
    write_samples(folder, sweep.lease.folder, trial, dataset, split)
    return started


def _write_progress(sweep: Sweep, started: _Started, progress: dict[str, Any]) -> None:
    facts = started.facts | progress | {"lease": sweep.lease.folder.name}
    write_json(started.folder / PROGRESS, facts, sweep.lease.folder, durable=False)


def _finish(sweep: Sweep, started: _Started, dataset: Dataset, outcome: Outcome) -> None:
    folder, test, history = started.folder, started.split[2], outcome.history
    write_predictions(folder, sweep.lease.folder, started.trial, dataset, test, outcome.logits)
    labels = dataset.labels[test.images]
    cases = {"original": test.views == 0, "augmented": slice(None)}
    result = started.facts | {
        "epochs_done": len(history),
        "history": history.to_json(),
        "kept_epoch": history.kept_epoch(sweep.recipe),
        "stopped_early": history.stopped_early(sweep.recipe),
        "test_seconds": outcome.test_seconds,
        "trained_on": outcome.hardware,
        "tests": {name: tally(labels[cases[name]], outcome.logits[cases[name]]) for name in started.trial.test_sets},
        "file_bytes": {name: (folder / name).stat().st_size for name in ARTIFACTS},
        "ended_at": time.time(),
    }
    write_json(folder / RESULT, result, sweep.lease.folder)
    sweep.lease.remove(folder / PROGRESS)
    if result["stopped_early"]:
        sweep.lease.remove(folder / CHECKPOINT)


@lru_cache(maxsize=4)  # a worker lives for one round, in which neither file changes its meaning
def _load_dataset(file: Path, cache: PixelCache) -> tuple[Dataset, np.ndarray]:
    """The data set, and each image's row in the cache."""
    images, rows = read_table(file), cache.rows()
    return Dataset(images, has_groups=True), np.array([rows[content] for content in images["content"].tolist()])


def _hardware(device: Device, sweep: Sweep) -> dict[str, Any]:
    slots = sweep.slots
    return {
        "device": device.name(),
        "precision": "bf16" if device.bf16 else "fp32",
        "threads": slots.threads,
        "trials_on_device": slots.trials_per_gpu if slots.gpus else slots.count,
        "gpu": os.environ.get("CUDA_VISIBLE_DEVICES", "") if slots.gpus else "",
        "host": platform.node(),
        "pid": os.getpid(),
    }


@cache
def _versions() -> dict[str, str]:
    packages = ("augsweep", "torch", "torchvision", "timm", "ray", "numpy", "pillow")
    return {"python": platform.python_version()} | {name: version(name) for name in packages}


def _diagnose(error: Exception) -> tuple[Kind, str]:
    first_line = next(iter(str(error).strip().splitlines()), "")
    if isinstance(error, DivergedError):
        return "diverged", first_line
    if isinstance(error, MemoryError | torch.OutOfMemoryError) or "can't allocate memory" in first_line:
        return "memory", f"Out of memory. {first_line}"
    return "error", f"{type(error).__name__}: {first_line}"
