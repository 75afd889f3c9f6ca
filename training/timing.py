"""Timing a model on this machine, for estimates."""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from .devices import Device
from .feed import Feed
from .graphs import fastest_stepper
from .models import build_model, head_keys
from .recipe import ModelSpec, Recipe
from .scoring import score, scoring_batch_size
from .step import Step

_SECONDS_PER_TIMING = 0.7


@dataclass(frozen=True)
class Speed:
    setup_seconds: float  # for a job
    fit_seconds: float  # for a sample
    score_seconds: float  # for a sample


def measure_speed(spec: ModelSpec, recipe: Recipe, device: Device) -> Speed:
    pixels = np.random.default_rng(0).integers(256, size=(8, spec.image_size, spec.image_size, 3), dtype=np.uint8)
    head_keys(spec)  # which a worker finds only once
    started = time.perf_counter()
    feed = Feed(pixels, spec, device, recipe.batch_size)
    step = Step(build_model(spec, 2, 0, None), feed, recipe, np.ones(2))

    def samples(count: int) -> np.ndarray:
        return np.arange(count)[:, None] % np.array([len(pixels), 8, 2])

    def seconds(work: Callable[[], object]) -> float:
        laps: list[float] = []
        while len(laps) < 2 or sum(laps[1:]) < _SECONDS_PER_TIMING:
            lap_started = time.perf_counter()
            work()
            device.wait()
            laps.append(time.perf_counter() - lap_started)
        return statistics.median(laps[1:])  # the first warms up

    trained, bounds, scored = samples(recipe.batch_size), [0, recipe.batch_size], samples(scoring_batch_size(feed))
    stepper = fastest_stepper(step, trained, bounds, say=lambda why: None)
    setup_seconds = time.perf_counter() - started
    [batch] = feed.batches(trained, bounds)
    fit_seconds = seconds(lambda: stepper(batch)) / recipe.batch_size
    return Speed(setup_seconds, fit_seconds, seconds(lambda: score(step.model, feed, scored)) / len(scored))
