"""What a worker does with a job: prove the splits, train, score, and write the trials' folders or features."""

import gc
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import numpy as np
import torch

from ...data.files import share
from ...data.samples import Samples
from ...training.checkpoints import write_tensors
from ...training.devices import Device, use_cpu, use_gpu
from ...training.features import Encoder
from ...training.loop import TrainedTwin, Training, Twin, train
from ...training.models import frozen_model
from ...training.recipe import ModelSpec
from ...training.scoring import score
from ..planning.missing_features import Piece
from ..store.feature_files import write_piece
from ..store.model_files import starting_weights
from ..store.parquet import prediction_table, write_parquet
from ..store.records import Hardware
from ..store.trials import CHECKPOINT, EXTERNAL, WEIGHTS, Trial
from .encoding import encode
from .jobs import Job, Sweep
from .sources import FeatureSource, PixelSource, Source
from .trial_writer import TrialWriter
from .work import Seat


def run_job(seat: Seat, sweep: Sweep, job: Job) -> None:
    if not seat.lease.stop_requested():
        with _source(seat, sweep, job.twins[0].trial, sweep.study.images_file) as (source, device):
            _train(seat, sweep, job, source, device)


def score_external(seat: Seat, sweep: Sweep, trial: Trial) -> None:
    matrix, folder = sweep.matrix, sweep.study.trials / trial.folder_name
    with _source(seat, sweep, trial, sweep.study.external_file) as (source, _):
        images = np.arange(len(source.dataset.labels))
        originals = Samples(images, np.zeros_like(images))
        samples = source.table(originals, None)
        logits = score(source.trained_model(folder / WEIGHTS), source.feed(None), samples, seat.beat_or_stop)
    table = prediction_table(trial, source.dataset, originals, logits, matrix.classes)
    write_parquet(table, folder / EXTERNAL, seat.lease.folder, mark=matrix.external)


def extract_features(seat: Seat, sweep: Sweep, piece: Piece) -> None:
    spec, pixels = sweep.matrix.models[piece.model], sweep.pixel_cache(piece.model).pixels()
    with _device(seat, sweep, piece.model) as device:
        encoder = _encoder(spec, starting_weights(sweep.study, spec), device)
        features = encode(encoder, piece, pixels, sweep.matrix.settings.matrix.seed, sweep.study, seat.beat_or_stop)
    write_piece(sweep.feature_cache(piece.model), piece.keys, features, seat.lease.folder)


@lru_cache(maxsize=1)  # an encoder's pieces come one after another
def _encoder(spec: ModelSpec, weights: Path | None, device: Device) -> Encoder:
    return Encoder(frozen_model(spec, weights), spec, device)


@contextmanager
def _source(seat: Seat, sweep: Sweep, trial: Trial, images_file: Path) -> Iterator[tuple[Source, Device]]:
    model, method = trial.model, sweep.matrix.normalisation(trial)
    if sweep.matrix.recipe.is_frozen:
        _encoder.cache_clear()
        device = use_cpu()  # one thread, so that a head is the same on any seat
        yield FeatureSource(sweep, model, images_file, method, device), device
    else:
        with _device(seat, sweep, model) as device:
            yield PixelSource(sweep, model, images_file, method, device), device


@contextmanager
def _device(seat: Seat, sweep: Sweep, model: str) -> Iterator[Device]:
    recipe = sweep.matrix.recipe
    if not seat.card:
        yield use_cpu(seat.threads, wants_bf16=sweep.cpu_bf16 and sweep.matrix.models[model].wants_cpu_bf16(recipe))
        return
    yield use_gpu(recipe, threads=seat.threads, trials_per_gpu=seat.at_once)
    gc.collect()  # the worker's next job, and the card's other jobs, need the memory
    torch.cuda.empty_cache()


def _train(seat: Seat, sweep: Sweep, job: Job, source: Source, device: Device) -> None:
    matrix, first, dataset = sweep.matrix, job.twins[0], source.dataset
    spec, hardware = (
        matrix.models[job.model],
        _hardware(device, replace(seat, card="") if matrix.recipe.is_frozen else seat),
    )
    writers = {twin.trial.id: TrialWriter(seat, sweep, twin, dataset, hardware) for twin in job.twins}

    def twin_of(writer: TrialWriter) -> Twin:
        validation_set, test_set = writer.planned.set_of("validation"), writer.planned.set_of("test")
        return Twin(
            key=writer.planned.trial.id,
            validation=source.table(writer.split.validation, validation_set),
            test=source.table(writer.split.test, test_set),
            checkpoint=writer.folder / CHECKPOINT,
            report=writer.report,
            validation_feed=source.feed(validation_set),
            test_feed=source.feed(test_set),
        )

    def goes_eager(why: str) -> None:
        hardware.eager_because = why

    fixed, *others = (writer.split.train for writer in writers.values())
    training_set, renewal = first.set_of("train") if fixed.views.any() else None, first.renewal
    samples = source.table(fixed, training_set)
    if not all(np.array_equal(samples, source.table(other, training_set)) for other in others):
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
        renewed=renewal and (lambda epoch: source.table(renewal.samples_of(fixed, epoch), training_set)),
        scheduled_epochs=matrix.max_epochs,
    )
    training_feed = source.feed(training_set)
    previous: TrainedTwin | None = None
    for trained in train(training, [twin_of(writer) for writer in writers.values()], training_feed, seat.lease):
        writer = writers[trained.twin.key]
        if previous and previous.weights is trained.weights:
            share(writers[previous.twin.key].folder / WEIGHTS, writer.folder / WEIGHTS, seat.lease.folder)
        else:
            write_tensors(trained.weights, [writer.folder / WEIGHTS], seat.lease)
        writer.finish(trained, recipe, lead)
        previous = trained


def _hardware(device: Device, seat: Seat) -> Hardware:
    return Hardware(
        device=device.name(),
        precision="bf16" if device.bf16 else "fp32",
        threads=torch.get_num_threads(),
        trials_on_device=seat.at_once,
        gpu=seat.card,
        host=platform.node(),
        pid=os.getpid(),
    )
