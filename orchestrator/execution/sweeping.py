"""The order of a run's work: any features, the trials, those that wait for a lead, and the external test set."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import replace

from ...data.controls import VARIED
from ...data.errors import counted, some
from ...training.lease import Lease
from ..console.live import LiveView
from ..console.terminal import Terminal
from ..planning.missing_features import Piece
from ..planning.planner import Plan
from ..store.records import Failure, Record
from ..store.results import GrowingResults
from ..store.trials import Trial
from .countdown import Countdown
from .external_scoring import score_all
from .extraction import extract_all
from .interrupts import on_interrupt
from .jobs import Job, Sweep, make_jobs
from .resources import Slots
from .supervisor import Supervisor
from .training_work import TrainingWork


def sweep_through(
    plan: Plan,
    queued: list[Trial],
    pieces: list[Piece],
    supervisor: Supervisor,
    records: dict[Trial, Record],
    heard: Callable[[Trial, Record], None],
    terminal: Terminal,
) -> dict[Trial, str]:
    """Do the work, keeping `records` up to date. Returns why, for each trial that fell short."""
    slots = supervisor.slots
    terminal.say(f"Training {counted(len(queued), 'trial')} of {len(records)} on {slots}.", "bold")
    if not slots.gpus:
        _settle_precision(plan, slots, terminal)
    sweep = Sweep.of(plan, slots)
    countdown = Countdown(plan.matrix, make_jobs(plan, queued), records)
    results = GrowingResults(plan.study, plan.matrix, records)
    leads = {trial: lead for trial in queued if (lead := plan.trials[trial].lead)}
    has_external = plan.matrix.external is not None
    with on_interrupt(supervisor.signals.append), closing(supervisor):
        unencoded = extract_all(supervisor, sweep, pieces, terminal)
        with LiveView(terminal, plan.matrix, records, queued, countdown) as view:

            def changed(trial: Trial, before: Record, after: Record) -> None:
                heard(trial, after)
                view.changed(trial, before, after)
                results.is_stale |= after.result is not None

            def tick(slots: int) -> None:
                view.tick(slots)
                results.write_if_due()

            work = TrainingWork(sweep, records, changed)
            jobs = make_jobs(plan, [trial for trial in queued if trial not in leads])
            _fail_without_features(work, jobs, unencoded)
            jobs = [job for job in jobs if job.model not in unencoded]
            supervisor.see_through(work, jobs, tick, more_follows=bool(leads) or has_external)
            led = [trial for trial, lead in leads.items() if records[lead].result]
            supervisor.see_through(work, make_jobs(plan, led), tick, more_follows=has_external)
        reasons = {}
        for trial in queued:
            if failure := records[trial].failure:
                reasons[trial] = failure.cause
            elif not records[trial].result:
                waits = f"{trial.strategy} waits for {VARIED.letter} of the same model and fold to finish."
                reasons[trial] = supervisor.gave_up or waits
        return reasons if supervisor.signals else reasons | score_all(supervisor, sweep, records, terminal)


def _fail_without_features(work: TrainingWork, jobs: list[Job], failures: dict[str, Failure]) -> None:
    if doomed := [job for job in jobs if job.model in failures]:
        lease = Lease.grant(work.sweep.study.leases)
        for job in doomed:
            work.fail(job, failures[job.model], lease)
        lease.revoke()


def _settle_precision(plan: Plan, slots: Slots, terminal: Terminal) -> None:
    """Keep the first answer to whether CPUs use bf16, so that all the study's trials are trained alike."""
    is_available, stamp = all(node.has_bf16 for node in slots.nodes), plan.study.stamp()
    gaining = [name for name, spec in plan.matrix.models.items() if spec.wants_cpu_bf16(plan.matrix.recipe)]
    if stamp.cpu_bf16 is None:
        plan.study.keep_stamp(replace(stamp, cpu_bf16=is_available))
    elif stamp.cpu_bf16 and gaining and not is_available:
        terminal.warn(
            f"This study began in bf16, which not every CPU here has. On those, {some(gaining)} will train in fp32. "
            "The hardware column of results.csv says which was used."
        )
