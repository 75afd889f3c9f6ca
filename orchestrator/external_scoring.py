"""Scoring the external test set with finished trials' kept weights, on the same workers as training."""

import queue
from collections.abc import Iterator

from ..data.errors import counted
from ..training.lease import Lease
from .external import is_scored
from .jobs import make_sweep
from .planning import Plan
from .resources import Slots
from .scheduler.messages import Request
from .scheduler.process import scheduling
from .terminal import Terminal
from .trials import WEIGHTS, Record, Trial

WORK = f"{__package__}.worker:score_external"


def unscored(plan: Plan, records: dict[Trial, Record]) -> list[Trial]:
    finished = (trial for trial, record in records.items() if plan.external and record.state == "finished")
    return [trial for trial in finished if not is_scored(plan.matrix, records[trial])]


def score_all(
    plan: Plan, records: dict[Trial, Record], slots: Slots, terminal: Terminal, signals: list[int]
) -> dict[Trial, str]:
    """Returns why, for each trial that should have been scored and wasn't."""
    wanted = unscored(plan, records)
    trials = [trial for trial in wanted if (records[trial].folder / WEIGHTS).exists()]
    if len(trials) < len(wanted):
        terminal.warn(f"The weights of {counted(len(wanted) - len(trials), 'trial')} are gone: no external score.")
    if not trials:
        return {}
    trials.sort(key=lambda trial: -plan.matrix.models[trial.model].forward_flops)
    lease = Lease.grant(plan.study.leases)
    with scheduling(Request(WORK, make_sweep(plan, lease, slots), trials, slots), plan.study.ray_log) as events:

        def ended() -> Iterator[None]:
            while not signals:
                try:
                    if (event := events.get(timeout=0.25)) is None:
                        return
                except queue.Empty:
                    continue
                if event.kind != "started":
                    yield

        for _ in terminal.track(ended(), "Trials scoring the external set", len(trials)):
            pass
    lease.revoke()
    cause = f"It could not score the external set. See {plan.study.ray_log}."
    return {trial: cause for trial in trials if not is_scored(plan.matrix, records[trial])}
