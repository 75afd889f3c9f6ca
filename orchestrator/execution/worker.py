"""What a worker does with a job: prove the splits, train, score, and write the trials' folders."""

import gc
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, lru_cache
from pathlib import Path

import numpy as np
import torch

from ...data.augmentations import Augmentation
from ...data.cache import PixelCache
from ...data.dataset import Dataset
from ...data.files import share
from ...data.samples import Samples
from ...training.augmenter import Augmenter
from ...training.checkpoints import write_tensors
from ...training.devices import Device, use_cpu, use_gpu
from ...training.feed import VIEW, Feed
from ...training.loop import TrainedTwin, Training, Twin, train
from ...training.models import load_model
from ...training.scoring import score
from ..store.model_files import starting_weights
from ..store.parquet import prediction_table, read_parquet, write_parquet
from ..store.records import Hardware
from ..store.trials import CHECKPOINT, EXTERNAL, WEIGHTS, Trial
from .jobs import Job, Sweep
from .trial_writer import TrialWriter
from .work import Seat


def run_job(seat: Seat, sweep: Sweep, job: Job) -> None:
    if not seat.lease.stop_requested():
        with _device(seat, sweep, job.model) as device:
            _train(seat, sweep, job, device)


def score_external(seat: Seat, sweep: Sweep, trial: Trial) -> None:
    matrix, folder = sweep.matrix, sweep.study.trials / trial.folder_name
    spec, cache = matrix.models[trial.model], sweep.pixel_cache(trial.model)
    external, rows = _load_dataset(sweep.study.external_file, cache)
    zeros = np.zeros_like(rows)
    with _device(seat, sweep, trial.model) as device:
        logits = score(
            device.place(load_model(spec, len(matrix.classes), folder / WEIGHTS)),
            Feed(cache.pixels(), spec, device),
            np.column_stack([rows, zeros, zeros]),
            seat.beat_or_stop,
        )
    table = prediction_table(trial, external, Samples(np.arange(len(rows)), zeros), logits, matrix.classes)
    write_parquet(table, folder / EXTERNAL, seat.lease.folder, mark=matrix.external)


@contextmanager
def _device(seat: Seat, sweep: Sweep, model: str) -> Iterator[Device]:
    recipe = sweep.matrix.recipe
    if not seat.card:
        yield use_cpu(seat.threads, wants_bf16=sweep.cpu_bf16 and sweep.matrix.models[model].wants_cpu_bf16(recipe))
        return
    yield use_gpu(recipe, threads=seat.threads, trials_per_gpu=seat.at_once)
    gc.collect()  # the worker's next job, and the card's other jobs, need the memory
    torch.cuda.empty_cache()


def _train(seat: Seat, sweep: Sweep, job: Job, device: Device) -> None:
    matrix, first = sweep.matrix, job.twins[0]
    spec, pixels = matrix.models[job.model], sweep.pixel_cache(job.model)
    dataset, rows = _load_dataset(sweep.study.images_file, pixels)
    hardware = _hardware(device, seat)
    writers = {twin.trial.id: TrialWriter(seat, sweep, twin, dataset, hardware) for twin in job.twins}

    def table(samples: Samples) -> np.ndarray:
        return np.column_stack([rows[samples.images], samples.views, dataset.labels[samples.images]])

    @cache
    def feed_of(augmentation: Augmentation | None) -> Feed:
        augmenter = None
        if augmentation:
            keys = np.zeros(len(pixels), np.uint64)
            keys[rows] = dataset.keys
            augmenter = Augmenter(augmentation, matrix.settings.matrix.seed, keys, sweep.study.models)
        return Feed(pixels.pixels(), spec, device, matrix.recipe.batch_size, augmenter=augmenter)

    def twin_of(writer: TrialWriter) -> Twin:
        strategy, own_set = writer.planned.rule.strategy, writer.planned.augmentation
        return Twin(
            key=writer.planned.trial.id,
            validation=table(writer.split.validation),
            test=table(writer.split.test),
            checkpoint=writer.folder / CHECKPOINT,
            report=writer.report,
            validation_feed=feed_of(own_set if strategy.augments_validation else None),
            # A clean test part has the paper's views whatever the set, so that sets compare.
            test_feed=feed_of(None if strategy.has_clean_test else own_set),
        )

    def goes_eager(why: str) -> None:
        hardware.eager_because = why

    samples, *others = (table(writer.split.train) for writer in writers.values())
    if not all(np.array_equal(samples, other) for other in others):
        raise ValueError("Trials with different training samples were scheduled as twins.")
    recipe, lead = matrix.recipe, first.lead and matrix.record(sweep.study, first.lead).result
    if lead:
        recipe = replace(recipe, max_epochs=lead.kept_epoch, patience=lead.kept_epoch, keep="last")
    training = Training(
        spec=spec,
        recipe=recipe,
        classes=len(dataset.classes),
        seed=first.seed,
        samples=samples,
        starting_weights=starting_weights(sweep.study, spec),
        hardware=str(hardware),
        goes_eager=goes_eager,
    )
    training_feed = feed_of(first.augmentation if samples[:, VIEW].any() else None)
    previous: TrainedTwin | None = None
    for trained in train(training, [twin_of(writer) for writer in writers.values()], training_feed, seat.lease):
        writer = writers[trained.twin.key]
        if previous and previous.weights is trained.weights:
            share(writers[previous.twin.key].folder / WEIGHTS, writer.folder / WEIGHTS, seat.lease.folder)
        else:
            write_tensors(trained.weights, [writer.folder / WEIGHTS], seat.lease)
        writer.finish(trained, recipe, lead)
        previous = trained


@lru_cache(maxsize=4)  # a worker lives for one round, in which neither file changes its meaning
def _load_dataset(file: Path, pixels: PixelCache) -> tuple[Dataset, np.ndarray]:
    """Return the data set, and each image's row in the cache."""
    images = read_parquet(file)
    return Dataset(images, has_groups=True), pixels.rows_of(images["content"].tolist())


def _hardware(device: Device, seat: Seat) -> Hardware:
    return Hardware(
        device=device.name(),
        precision="bf16" if device.bf16 else "fp32",
        threads=seat.threads,
        trials_on_device=seat.at_once,
        gpu=seat.card,
        host=platform.node(),
        pid=os.getpid(),
    )
