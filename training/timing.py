"""Timing a model on this machine, for estimates."""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from .devices import Device, use_cpu
from .features import Encoder
from .feed import Feed
from .graphs import Stepper, fastest_stepper
from .head import FeatureFeed
from .loop import Training, new_step
from .models import build_model, frozen_model, head_keys
from .recipe import ModelSpec, Recipe
from .scoring import score
from .step import Step

_SECONDS_PER_TIMING, _SECONDS_PER_HEAD_TIMING = 0.7, 0.05
_IMAGES = 8


@dataclass(frozen=True)
class Speed:
    tuning_seconds: float  # once for each worker, in which cuDNN chooses the model's kernels or an encoder is loaded
    setup_seconds: float  # for a job
    fit_seconds: float  # for a sample
    score_seconds: float  # for a sample
    step_seconds: float = 0.0  # of a head, besides those for its samples
    encode_seconds: float = 0.0  # for a sample, of a frozen encoder


def measure_speed(spec: ModelSpec, recipe: Recipe, device: Device) -> Speed:
    shape = (_IMAGES, spec.image_size, spec.image_size, 3)
    pixels = np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)
    return (
        _frozen_speed(spec, recipe, device, pixels)
        if recipe.is_frozen
        else _fine_tuning_speed(spec, recipe, device, pixels)
    )


def _frozen_speed(spec: ModelSpec, recipe: Recipe, device: Device, pixels: np.ndarray) -> Speed:
    started = time.perf_counter()
    encoder = Encoder(frozen_model(spec, None), spec, device)
    loading_seconds, (rows, views, _) = time.perf_counter() - started, _samples(encoder.batch_size).T
    encode_seconds = steady_seconds(lambda: encoder.features(pixels, rows, views), device) / len(rows)

    cpu, samples = use_cpu(), _samples(FeatureFeed.scoring_batch_size)
    feed = FeatureFeed(np.random.default_rng(0).random((_IMAGES, spec.features), np.float32), cpu)
    step, _ = new_step(Training(spec, recipe, 2, 0, samples, None), feed)
    one, many = feed.batches(samples, [0, 1, len(samples)])
    return Speed(
        tuning_seconds=loading_seconds,
        setup_seconds=0.0,
        fit_seconds=steady_seconds(lambda: step(many), cpu, _SECONDS_PER_HEAD_TIMING) / len(many),
        score_seconds=steady_seconds(lambda: score(step.model, feed, samples), cpu, _SECONDS_PER_HEAD_TIMING)
        / len(samples),
        step_seconds=steady_seconds(lambda: step(one), cpu, _SECONDS_PER_HEAD_TIMING),
        encode_seconds=encode_seconds,
    )


def _fine_tuning_speed(spec: ModelSpec, recipe: Recipe, device: Device, pixels: np.ndarray) -> Speed:
    trained, bounds = _samples(recipe.batch_size), [0, recipe.batch_size]
    head_keys(spec)  # which a worker finds only once

    def set_up() -> tuple[Step, Stepper, float]:
        started = time.perf_counter()
        feed = Feed(pixels, spec, device, recipe.batch_size)
        step = Step(build_model(spec, 2, 0, None), feed, recipe, np.ones(2))
        stepper = fastest_stepper(step, trained, bounds, say=lambda why: None)
        if device.is_gpu:
            score(step.model, feed, trained)
        return step, stepper, time.perf_counter() - started

    first_seconds = set_up()[2] if device.is_gpu else 0.0
    step, stepper, setup_seconds = set_up()
    [batch] = step.feed.batches(trained, bounds)
    scored = _samples(step.feed.scoring_batch_size)
    return Speed(
        tuning_seconds=max(0.0, first_seconds - setup_seconds),
        setup_seconds=setup_seconds,
        fit_seconds=steady_seconds(lambda: stepper(batch), device) / len(trained),
        score_seconds=steady_seconds(lambda: score(step.model, step.feed, scored), device) / len(scored),
    )


def steady_seconds(work: Callable[[], object], device: Device, seconds: float = _SECONDS_PER_TIMING) -> float:
    """Return the median time that `work` takes once it has warmed up."""
    laps: list[float] = []
    while len(laps) < 2 or sum(laps[1:]) < seconds:
        started = time.perf_counter()
        work()
        device.wait()
        laps.append(time.perf_counter() - started)
    return statistics.median(laps[1:])


def _samples(count: int) -> np.ndarray:
    return np.arange(count)[:, None] % np.array([_IMAGES, 8, 2])
