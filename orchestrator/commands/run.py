"""`augsweep run`, which is also resume."""

import shutil
import time
from dataclasses import dataclass

import pandas as pd

from ...data.errors import InputError, counted
from ...training.lease import Lease
from ..displays import show_failures, show_results
from ..estimates import Countdown, disk_bytes
from ..interrupts import on_interrupt, pass_on
from ..jobs import make_jobs
from ..live import Progress
from ..matrix import Matrix, Only, select
from ..planning import Plan, make_plan
from ..renaming import rename_in_tables
from ..resources import Slots, choose_slots
from ..results import write_results
from ..settings import Resources
from ..shelving import describe_change, displaced, shelve
from ..study import Study, StudyPath
from ..supervisor import Supervisor
from ..terminal import Terminal, duration, size
from ..tracking.location import Location
from ..tracking.tracker import Tracker
from ..trials import Record, Trial

_TRACKING_SECONDS_WHEN_STOPPING = 3.5


@dataclass(frozen=True)
class Outcome:
    results: pd.DataFrame  # as in results.csv
    finished: list[Trial]  # by this call
    unfinished: dict[Trial, str]  # of those asked for, with the reason


def run(
    study: StudyPath,
    *,
    only: Only = (),
    gpus: int | None = None,
    trials_per_gpu: int | None = None,
    yes: bool = False,
    quiet: bool = False,
) -> Outcome:
    """Run the trials that are missing, interrupted or failed, and write results.csv.

    `only` is like `{"strategy": ["C", "E"], "fold": 3}` or `["fold=3"]`. `yes` allows finished trials to be set
    aside. Bad input raises InputError; Ctrl-C raises KeyboardInterrupt once the checkpoints are written.
    """
    terminal, opened, began = Terminal(quiet=quiet), Study.open(study), time.monotonic()
    with opened.exclusively():
        plan = make_plan(opened, terminal.track)
        matrix, location = plan.matrix, Location.of(opened, plan.settings.tracking)
        wanted = select(matrix.trials, only)
        asked = plan.settings.resources.overridden(gpus=gpus, trials_per_gpu=trials_per_gpu)
        for note in plan.notes:
            terminal.say(note)
        for warning in plan.warnings:
            terminal.warn(warning)
        records = _adopt(plan, terminal, yes)
        queued = [trial for trial in wanted if records[trial].state != "finished"]
        slots = _slots_for(plan, queued, asked) if queued else None

        tracker = Tracker(location, matrix, records, terminal.warn)
        signals: list[int] = []
        try:
            gave_up = None
            if slots:
                terminal.say(f"Running {counted(len(queued), 'trial')} of {len(matrix.trials)} on {slots}.", "bold")
                gave_up = _sweep(plan, queued, slots, records, tracker, terminal, signals)
            else:
                terminal.say("Nothing to run: these trials have finished.")
            results = write_results(opened, matrix, records)
        finally:
            if not (tracker.close(limit_seconds=_TRACKING_SECONDS_WHEN_STOPPING) if signals else tracker.close()):
                terminal.warn("MLflow is behind the study. The next `run` or `ui` brings it up to date.")
    if signals:
        terminal.say(f"Stopped. To go on from the checkpoints: augsweep run {study}")
        pass_on(signals[0])

    if len(results):
        show_results(terminal, results, matrix.trials)
    show_failures(terminal, opened, {trial: records[trial] for trial in wanted})
    if gave_up:
        terminal.say(gave_up, "red")
    terminal.say(
        f"{counted(len(results), 'run')} in {opened.root / 'results.csv'}. Took {duration(time.monotonic() - began)}."
    )
    finished = [trial for trial in queued if records[trial].state == "finished"]
    reasons = {
        t: (records[t].failure or {}).get("cause", gave_up or "") for t in queued if records[t].state != "finished"
    }
    return Outcome(results, finished, reasons)


def _adopt(plan: Plan, terminal: Terminal, yes: bool) -> dict[Trial, Record]:
    """Make the plan's matrix the study's current one."""
    study, matrix = plan.study, plan.matrix
    Lease.revoke_all(study.leases)  # first, in case workers outlived their driver
    leaving = displaced(study, matrix)
    if change := describe_change(Matrix.load(study), matrix, leaving):
        if not yes:
            raise InputError(f"{change} Run again with --yes to go on; their results are kept in set-aside/.")
        terminal.say(change.replace("would be set aside", "moved to set-aside/"))
    (study.root / "results.csv").unlink(missing_ok=True)  # it must never show another matrix's runs
    if returned := shelve(study, matrix, leaving):
        terminal.say(f"{counted(returned, 'trial')} came back from set-aside/.")
    study.stamp()
    matrix.save(study)
    records = matrix.records(study)
    for trial, record in records.items():
        if record.state == "finished" and record.facts["names"] != matrix.dataset["names"]:
            rename_in_tables(plan, trial, record)
            records[trial] = matrix.record(study, trial)
    write_results(study, matrix, records)
    return records


def _slots_for(plan: Plan, queued: list[Trial], asked: Resources) -> Slots:
    slots = choose_slots(asked, plan.matrix.models.values(), plan.recipe.batch_size)
    needed, _ = disk_bytes(plan, make_jobs(queued, plan.part_sizes), slots)
    if needed > (free := shutil.disk_usage(plan.study.root).free):
        raise InputError(
            f"These trials need at least {size(needed)} of disk, but {plan.study.root} has {size(free)} free."
        )
    return slots


def _sweep(
    plan: Plan,
    queued: list[Trial],
    slots: Slots,
    records: dict[Trial, Record],
    tracker: Tracker,
    terminal: Terminal,
    signals: list[int],
) -> str | None:
    """Returns why it gave up, if it did."""
    countdown = Countdown(plan, make_jobs(queued, plan.part_sizes), records)
    with on_interrupt(signals.append), Progress(terminal, records, queued, countdown) as progress:

        def changed(trial: Trial, before: Record, after: Record) -> None:
            tracker.update(trial, after)
            progress.changed(trial, before, after)

        supervisor = Supervisor(plan, slots, records, changed, terminal.say, progress.tick, signals)
        supervisor.see_through(queued)
    return supervisor.gave_up
