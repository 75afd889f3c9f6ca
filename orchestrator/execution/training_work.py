"""Training as work for the Supervisor."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

from ...training.lease import Lease
from ..store.records import Failure, Record
from ..store.trials import Trial
from .jobs import Job, Sweep


@dataclass(frozen=True)
class TrainingWork:
    sweep: Sweep
    records: dict[Trial, Record]  # kept up to date
    changed: Callable[[Trial, Record, Record], None]  # hears the record before and after
    function: ClassVar[str] = f"{__package__}.worker:run_job"

    def arguments(self, job: Job) -> tuple[Sweep, Job]:
        return self.sweep, job

    def need_bytes(self, job: Job) -> float:
        return self.sweep.matrix.job_bytes(job.model)

    def look_in(self, job: Job, lease: Lease | None) -> Job | None:
        for trial in job.trials:
            before = self.records[trial]
            after = self.sweep.matrix.record(self.sweep.study, trial, lease and lease.folder.name)
            if before != after:
                self.records[trial] = after
                self.changed(trial, before, after)
        left = tuple(twin for twin in job.twins if not self.records[twin.trial].result)
        return Job(left) if left else None

    def fail(self, job: Job, failure: Failure, lease: Lease) -> None:
        for trial in job.trials:
            failure.write(self.records[trial].folder, lease.folder)
        self.look_in(job, None)
