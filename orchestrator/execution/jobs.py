"""Jobs: what a worker is given. A job is one trial, or twins that train together."""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from ...data.augmentations import Augmentation
from ...data.cache import PixelCache
from ...data.splitting.split_rules import SplitRule
from ...training.recipe import ModelSpec, Recipe
from ..planning.planner import Plan
from ..store.study import Study
from ..store.trials import Trial
from .local_cache import LocalCache
from .resources import Load, Slots


@dataclass(frozen=True)
class Sweep:
    """What all jobs of one run have in common."""

    study: Study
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
    cpu_bf16: bool

    def pixel_cache(self, model: str) -> PixelCache:
        shared = PixelCache(self.study.cache, self.models[model].image_size)
        return self.local_cache.copy_of(shared) if self.local_cache else shared


def make_sweep(plan: Plan, slots: Slots) -> Sweep:
    matrix, local_folder = plan.matrix, plan.settings.resources.local_folder
    return Sweep(
        study=plan.study,
        recipe=plan.recipe,
        models=matrix.models,
        sets=plan.sets,
        rules={},
        leads=plan.leads,
        seed=plan.settings.matrix.seed,
        classes=matrix.classes,
        dataset=matrix.dataset,
        external=matrix.external,
        local_cache=LocalCache.of(plan.study, matrix.image_sizes, local_folder) if slots.is_cluster else None,
        cpu_bf16=bool(plan.study.cpu_bf16()),
    )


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

    def __str__(self) -> str:
        return " and ".join([*(trial.strategy for trial in self.trials[:-1]), str(self.trials[-1])])


def load_of(jobs: list[Job], plan: Plan) -> Load:
    models = plan.matrix.models
    work = [job.epoch_flops(models[job.model]) for job in jobs]
    wanted = {job.model for job in jobs} or set(models)
    needs = tuple(models[name].job_bytes(plan.recipe.batch_size) for name in wanted)
    return Load(needs, width=sum(work) / max(work) if any(work) else math.inf)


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
