"""Scoring the external test set with finished trials' kept weights, as work for the Supervisor."""

from dataclasses import dataclass, field
from typing import ClassVar

from ...data.errors import counted
from ...data.files import look_afresh
from ...training.lease import Lease
from ..console.terminal import Terminal
from ..store.matrix import Matrix
from ..store.parquet import has_scored_external
from ..store.records import Failure, Record, results_of
from ..store.trials import WEIGHTS, Trial
from .jobs import Sweep
from .supervisor import Supervisor


@dataclass(frozen=True)
class ScoringWork:
    sweep: Sweep
    records: dict[Trial, Record]
    left: set[Trial]
    causes: dict[Trial, str] = field(default_factory=dict)
    function: ClassVar[str] = f"{__package__}.worker:score_external"

    def arguments(self, job: Trial) -> tuple[Sweep, Trial]:
        return self.sweep, job

    def need_bytes(self, job: Trial) -> float:
        return self.sweep.matrix.job_bytes(job.model)

    def look_in(self, job: Trial, lease: Lease | None) -> Trial | None:
        look_afresh(self.records[job].folder)
        if lease or not has_scored_external(self.records[job], self.sweep.matrix.external):
            return job
        self.left.discard(job)
        return None

    def fail(self, job: Trial, failure: Failure, lease: Lease) -> None:
        self.causes[job] = failure.cause  # the trial itself stays finished


def unscored(matrix: Matrix, records: dict[Trial, Record]) -> list[Trial]:
    finished = results_of(records) if matrix.external else {}
    return [trial for trial in finished if not has_scored_external(records[trial], matrix.external)]


def score_all(
    supervisor: Supervisor, sweep: Sweep, records: dict[Trial, Record], terminal: Terminal
) -> dict[Trial, str]:
    """Score what is unscored. Returns why, for each trial that should have been scored and wasn't."""
    wanted = unscored(sweep.matrix, records)
    trials = [trial for trial in wanted if (records[trial].folder / WEIGHTS).exists()]
    if len(trials) < len(wanted):
        terminal.warn(f"The weights of {counted(len(wanted) - len(trials), 'trial')} are gone: no external score.")
    if not trials:
        return {}
    trials.sort(key=lambda trial: -sweep.matrix.models[trial.model].forward_flops)
    work = ScoringWork(sweep, records, left=set(trials))
    with terminal.counting("Trials scoring the external set", len(trials)) as show:
        supervisor.see_through(work, trials, lambda _: show(len(trials) - len(work.left)))
    causes = {trial: work.causes.get(trial, supervisor.gave_up or "") for trial in work.left}
    return {trial: f"The external set could not be scored. {cause}".strip() for trial, cause in causes.items()}
