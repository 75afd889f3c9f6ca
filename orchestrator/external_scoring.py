"""Scoring the external test set with finished trials' kept weights, on the same workers as training."""

from itertools import takewhile

from ..data.errors import counted
from ..data.files import look_afresh
from ..training.lease import Lease
from .external import is_scored
from .failures import ATTEMPTS
from .planning import Plan
from .scheduler.process import scheduling
from .supervisor import Supervisor
from .terminal import Terminal
from .trials import WEIGHTS, Record, Trial

WORK = f"{__package__}.worker:score_external"


def unscored(plan: Plan, records: dict[Trial, Record]) -> list[Trial]:
    finished = (trial for trial, record in records.items() if plan.external and record.state == "finished")
    return [trial for trial in finished if not is_scored(plan.matrix, records[trial])]


def score_all(supervisor: Supervisor, terminal: Terminal) -> dict[Trial, str]:
    """Returns why, for each trial that should have been scored and wasn't."""
    plan, records = supervisor.plan, supervisor.records
    wanted = unscored(plan, records)
    trials = [trial for trial in wanted if (records[trial].folder / WEIGHTS).exists()]
    if len(trials) < len(wanted):
        terminal.warn(f"The weights of {counted(len(wanted) - len(trials), 'trial')} are gone: no external score.")
    trials.sort(key=lambda trial: -plan.matrix.models[trial.model].forward_flops)
    for _ in range(ATTEMPTS["crash"]):
        if not trials or supervisor.signals or not supervisor.has_ray():
            break
        lease = Lease.grant(plan.study.leases)
        with scheduling(supervisor.request(WORK, trials, lease), plan.study.ray_log) as events:
            until_stopped = takewhile(lambda _: not supervisor.signals, events)
            ends = (event for event in until_stopped if event and event.kind in ("ended", "died"))
            for _ in terminal.track(ends, "Trials scoring the external set", len(trials)):
                pass
        lease.revoke()
        look_afresh(*(records[trial].folder for trial in trials))
        trials = [trial for trial in trials if not is_scored(plan.matrix, records[trial])]
    return dict.fromkeys(trials, f"It could not score the external set. See {plan.study.ray_log}.")
