"""Scoring the external test set with finished trials' kept weights, as work for the Supervisor."""

from dataclasses import dataclass, field
from typing import ClassVar

from ...data.errors import counted
from ...data.files import look_afresh
from ...training.lease import Lease
from ..console.terminal import Terminal
from ..planning.external import is_scored
from ..planning.planner import Plan
from ..store.trials import WEIGHTS, Record, Trial
from .failures import Failure
from .jobs import Sweep
from .supervisor import Supervisor


@dataclass(frozen=True)
class ScoringWork:
    plan: Plan
    sweep: Sweep
    records: dict[Trial, Record]
    left: set[Trial]
    causes: dict[Trial, str] = field(default_factory=dict)
    function: ClassVar[str] = f"{__package__}.worker:score_external"

    def arguments(self, job: Trial) -> tuple[Sweep, Trial]:
        return self.sweep, job

    def need_bytes(self, job: Trial) -> float:
        return self.plan.matrix.models[job.model].job_bytes(self.plan.recipe.batch_size)

    def look_in(self, job: Trial, lease: Lease | None) -> Trial | None:
        look_afresh(self.records[job].folder)
        if lease or not is_scored(self.plan.matrix, self.records[job]):
            return job
        self.left.discard(job)
        return None

    def fail(self, job: Trial, failure: Failure, lease: Lease) -> None:
        self.causes[job] = failure.cause  # the trial itself stays finished


def unscored(plan: Plan, records: dict[Trial, Record]) -> list[Trial]:
    finished = (trial for trial, record in records.items() if plan.external and record.state == "finished")
    return [trial for trial in finished if not is_scored(plan.matrix, records[trial])]


def score_all(
    supervisor: Supervisor, plan: Plan, sweep: Sweep, records: dict[Trial, Record], terminal: Terminal
) -> dict[Trial, str]:
    """Score what is unscored. Returns why, for each trial that should have been scored and wasn't."""
    wanted = unscored(plan, records)
    trials = [trial for trial in wanted if (records[trial].folder / WEIGHTS).exists()]
    if len(trials) < len(wanted):
        terminal.warn(f"The weights of {counted(len(wanted) - len(trials), 'trial')} are gone: no external score.")
    if not trials:
        return {}
    trials.sort(key=lambda trial: -plan.matrix.models[trial.model].forward_flops)
    work = ScoringWork(plan, sweep, records, left=set(trials))
    with terminal.counting("Trials scoring the external set", len(trials)) as show:
        supervisor.see_through(work, trials, lambda _: show(len(trials) - len(work.left)))
    causes = {trial: work.causes.get(trial, supervisor.gave_up or "") for trial in work.left}
    return {trial: f"The external set could not be scored. {cause}".strip() for trial, cause in causes.items()}
