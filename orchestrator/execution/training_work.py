"""Training as work for the Supervisor."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import ClassVar

from ...training.lease import Lease
from ..planning.planner import Plan
from ..store.trials import Record, Trial
from .failures import Failure
from .jobs import Job, Sweep


@dataclass(frozen=True)
class TrainingWork:
    plan: Plan
    sweep: Sweep
    records: dict[Trial, Record]  # kept up to date
    changed: Callable[[Trial, Record, Record], None]  # hears the record before and after
    function: ClassVar[str] = f"{__package__}.worker:run_job"

    def arguments(self, job: Job) -> tuple[Sweep, Job]:
        return replace(self.sweep, rules={trial: self.plan.rules[trial] for trial in job.trials}), job

    def need_bytes(self, job: Job) -> float:
        return self.plan.matrix.models[job.model].job_bytes(self.plan.recipe.batch_size)

    def look_in(self, job: Job, lease: Lease | None) -> Job | None:
        for trial in job.trials:
            before = self.records[trial]
            after = self.plan.matrix.record(self.plan.study, trial, lease and lease.folder.name)
            if before != after:
                self.records[trial] = after
                self.changed(trial, before, after)
        left = tuple(trial for trial in job.trials if self.records[trial].state != "finished")
        return replace(job, trials=left) if left else None

    def fail(self, job: Job, failure: Failure, lease: Lease) -> None:
        for trial in job.trials:
            failure.record(self.records[trial].folder, lease.folder)
        self.look_in(job, None)
