"""Jobs: what a worker is given. A job is one trial, or twins that train together."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

from ...data.cache import PixelCache
from ...data.feature_cache import FeatureCache
from ..planning.planned_trials import PlannedTrial
from ..planning.planner import Plan
from ..store.feature_files import feature_cache
from ..store.matrix import Matrix
from ..store.study import Study
from ..store.trials import Trial
from .local_cache import LocalCache
from .resources import Load, Slots


@dataclass(frozen=True)
class Sweep:
    """What all jobs of one run have in common."""

    study: Study
    matrix: Matrix  # without its trials, which would travel with every job
    local_cache: LocalCache | None  # on a cluster
    cpu_bf16: bool

    @classmethod
    def of(cls, plan: Plan, slots: Slots) -> Self:
        local_cache = None
        if slots.is_cluster:
            local_cache = LocalCache.of(plan.study, plan.matrix.image_sizes, plan.settings.resources.local_folder)
        return cls(plan.study, replace(plan.matrix, trials=[]), local_cache, bool(plan.study.stamp().cpu_bf16))

    def pixel_cache(self, model: str) -> PixelCache:
        shared = PixelCache(self.study.cache, self.matrix.models[model].image_size)
        return self.local_cache.copy_of(shared) if self.local_cache else shared

    def feature_cache(self, model: str) -> FeatureCache:
        return feature_cache(self.study, self.matrix.models[model], self.matrix.recipe.precision)


@dataclass(frozen=True, eq=False)
class Job:
    twins: tuple[PlannedTrial, ...]

    @property
    def trials(self) -> list[Trial]:
        return [twin.trial for twin in self.twins]

    @property
    def model(self) -> str:
        return self.twins[0].trial.model

    @property
    def train_samples(self) -> int:
        return self.twins[0].samples_in("train")

    @property
    def validation_samples(self) -> int:
        return sum(twin.samples_in("validation") for twin in self.twins)

    def epoch_flops(self, matrix: Matrix) -> float:
        """Count an epoch's arithmetic. A backward pass costs twice a forward one."""
        spec = matrix.models[self.model]
        forward_flops = 2 * spec.features * len(matrix.classes) if matrix.recipe.is_frozen else spec.forward_flops
        return forward_flops * (3 * self.train_samples + self.validation_samples)

    def __str__(self) -> str:
        *others, last = self.trials
        return " and ".join([*(trial.strategy for trial in others), str(last)])


def make_jobs(plan: Plan, trials: Iterable[Trial]) -> list[Job]:
    """Gather the trials into jobs, the longest first."""
    twins = defaultdict(list)
    seen: Counter[str] = Counter()
    for planned in (plan.trials[trial] for trial in trials):
        # Equal sets under two names give two trials one identity, and a checkpoint tells its twins apart by that.
        twins[planned.training, seen[planned.trial.id]].append(planned)
        seen[planned.trial.id] += 1
    jobs = [Job(tuple(group)) for group in twins.values()]
    return sorted(jobs, key=lambda job: -job.epoch_flops(plan.matrix))


def load_of(jobs: list[Job], matrix: Matrix) -> Load:
    work = [job.epoch_flops(matrix) for job in jobs]
    models = {job.model for job in jobs} or set(matrix.models)
    is_divisible = matrix.recipe.is_frozen or not any(work)  # features are computed in pieces
    return Load(tuple(map(matrix.job_bytes, models)), width=math.inf if is_divisible else sum(work) / max(work))
