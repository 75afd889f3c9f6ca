"""Jobs: what a worker is given. A job is one trial, or twins that train together."""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from ..data.augmentations import Augmentation
from ..data.cache import PixelCache
from ..data.split_rules import SplitRule
from ..training.lease import Lease
from ..training.recipe import ModelSpec, Recipe
from .local_cache import LocalCache
from .planning import Plan
from .resources import Slots
from .study import Study
from .trials import Trial


@dataclass(frozen=True)
class Sweep:
    """What all jobs of one round have in common."""

    study: Study
    lease: Lease
    slots: Slots
    recipe: Recipe
    models: dict[str, ModelSpec]
    sets: dict[str, Augmentation]
    rules: dict[Trial, SplitRule]
    leads: dict[Trial, Trial]
    seed: int
    classes: list[str]
    dataset: dict[str, Any]
    external: str | None
    local_cache: LocalCache | None  # on a cluster

    def pixel_cache(self, model: str) -> PixelCache:
        shared = PixelCache(self.study.cache, self.models[model].image_size)
        return self.local_cache.copy_of(shared) if self.local_cache else shared


def make_sweep(plan: Plan, lease: Lease, slots: Slots) -> Sweep:
    matrix, seed = plan.matrix, plan.settings.matrix.seed
    local = LocalCache.of(plan.study, matrix.image_sizes, plan.settings.resources.local_folder) if slots.nodes else None
    about_data = (plan.sets, plan.rules, plan.leads, seed, matrix.classes, matrix.dataset, matrix.external)
    return Sweep(plan.study, lease, slots, plan.recipe, matrix.models, *about_data, local)


@dataclass(frozen=True)
class Job:
    trials: tuple[Trial, ...]
    train_samples: int
    validation_samples: int  # of all its trials
    test_samples: int

    @property
    def model(self) -> str:
        return self.trials[0].model

    def epoch_flops(self, spec: ModelSpec) -> float:
        """A backward pass costs twice a forward one."""
        return spec.forward_flops * (3 * self.train_samples + self.validation_samples)


def width(jobs: list[Job], models: dict[str, ModelSpec]) -> float:
    """How many slots the jobs can keep busy while the longest of them runs."""
    work = [job.epoch_flops(models[job.model]) for job in jobs]
    return sum(work) / max(work) if any(work) else math.inf


def make_jobs(trials: Iterable[Trial], part_sizes: dict[Trial, tuple[int, ...]]) -> list[Job]:
    twins = defaultdict(list)
    for trial in trials:
        trains_like = {"A": "B", "D": "C"}.get(trial.strategy, trial.strategy)
        augmentation = "" if trains_like == "B" else trial.augmentation
        twins[replace(trial, strategy=trains_like, augmentation=augmentation, id="")].append(trial)
    return [
        Job(tuple(group), part_sizes[group[0]][0], sum(part_sizes[t][1] for t in group), part_sizes[group[0]][2])
        for group in twins.values()
    ]
