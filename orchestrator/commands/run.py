"""`augsweep run`, which is also resume."""

import math
import shutil
import time
from dataclasses import dataclass

import pandas as pd

from ...data.errors import InputError, counted
from ...data.files import remove_leftovers
from ...data.strategies import MORE_IMAGES
from ...training.lease import Lease
from ..cluster import Address, survey
from ..displays import show_answer, show_failures, show_results
from ..estimates import Countdown, disk_bytes
from ..evidence import has_findings
from ..external_scoring import score_all, unscored
from ..interrupts import on_interrupt, pass_on
from ..jobs import make_jobs, width
from ..live import Progress
from ..matrix import Matrix, Only, select
from ..planning import Plan, make_plan
from ..renaming import rename_in_tables
from ..reporting import discard_stale_report, refresh_report
from ..resources import Slots, choose_slots, cluster_slots
from ..results import write_results
from ..settings import Resources
from ..shelving import describe_change, displaced, shelve
from ..study import Study, StudyPath
from ..supervisor import Supervisor
from ..terminal import Terminal, duration, size
from ..tracking.location import Location
from ..tracking.tracker import BEHIND, Tracker, catch_up
from ..trial_tables import write_table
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
    ray: str | None = None,
    wait: float = 0.0,
    yes: bool = False,
    quiet: bool = False,
) -> Outcome:
    """Run the trials that are missing, interrupted or failed, and write results.csv and the report.

    `only` is like `{"strategy": ["C", "E"], "fold": 3}` or `["fold=3"]`. `yes` allows finished trials to be set
    aside. `ray` is the address of a cluster's head, which has `wait` seconds to offer what is asked for.
    Bad input raises InputError; Ctrl-C raises KeyboardInterrupt once the checkpoints are written.
    """
    terminal, opened, began = Terminal(quiet=quiet), Study.open(study), time.monotonic()
    address = None if ray is None else Address.parse(ray)
    with opened.exclusively():
        plan = make_plan(opened, terminal.track)
        matrix, location = plan.matrix, Location.of(opened, plan.settings.tracking)
        wanted = select(matrix.trials, only)
        wanted = list(dict.fromkeys([*(plan.leads[trial] for trial in wanted if trial in plan.leads), *wanted]))
        asked = plan.settings.resources.overridden(gpus=gpus, trials_per_gpu=trials_per_gpu)
        for note in plan.notes:
            terminal.say(note)
        for warning in plan.warnings:
            terminal.warn(warning)
        records = _adopt(plan, terminal, yes)
        queued = [trial for trial in wanted if records[trial].state != "finished"]
        has_work = queued or unscored(plan, records)
        slots = _slots_for(plan, queued, asked, address, wait) if has_work else None
        tracker = Tracker(location, matrix, records, terminal.warn) if slots else None
        signals: list[int] = []
        wait_seconds = _TRACKING_SECONDS_WHEN_STOPPING
        try:
            if slots and tracker:
                unfinished = _work(plan, queued, slots, address, records, tracker, terminal, signals)
            else:
                unfinished = {}
                terminal.say("Nothing to run: these trials have finished.")
            results = write_results(opened, matrix, records)
            if len(results) and not signals:
                if has_findings(records):
                    show_answer(terminal, opened, refresh_report(opened, matrix, records))
                show_results(terminal, results, matrix.trials)
            wait_seconds = wait_seconds if signals else math.inf
        finally:
            if tracker and not tracker.close(limit_seconds=wait_seconds):
                terminal.warn(BEHIND)
        if not tracker and not catch_up(location, matrix, records, terminal.warn):
            terminal.warn(BEHIND)
    if signals:
        terminal.say(f"Stopped. To go on from the checkpoints: augsweep run {study}")
        pass_on(signals[0])

    show_failures(terminal, opened, {trial: records[trial] for trial in wanted})
    for reason in {reason for trial, reason in unfinished.items() if not records[trial].failure}:
        terminal.say(reason, "red")
    took = duration(time.monotonic() - began)
    terminal.say(f"{counted(len(results), 'run')} in {opened.root / 'results.csv'}. Took {took}.")
    return Outcome(results, [trial for trial in queued if records[trial].state == "finished"], unfinished)


def _adopt(plan: Plan, terminal: Terminal, yes: bool) -> dict[Trial, Record]:
    """Make the plan's matrix the study's current one."""
    study, matrix = plan.study, plan.matrix
    Lease.revoke_all(study.leases)  # first, in case workers outlived their driver
    for folder in (study.root, study.cache, study.models, study.splits):
        remove_leftovers(folder)
    leaving = displaced(study, matrix)
    if change := describe_change(Matrix.load(study), matrix, leaving):
        if not yes:
            raise InputError(f"{change} Run again with --yes to go on; their results are kept in set-aside/.")
        terminal.say(change.replace("would be set aside", "moved to set-aside/"))
    (study.root / "results.csv").unlink(missing_ok=True)  # it must never show another matrix's runs
    if returned := shelve(study, matrix, leaving):
        terminal.say(f"{counted(returned, 'trial')} came back from set-aside/.")
    study.stamp()
    write_table(plan.dataset.images, study.images_file)
    if plan.external:
        write_table(plan.external.images, study.external_file)
    matrix.save(study)
    records = matrix.records(study)
    for trial, record in records.items():
        if record.state == "finished" and record.facts["names"] != matrix.dataset["names"]:
            rename_in_tables(plan, trial, record)
            records[trial] = matrix.record(study, trial)
    write_results(study, matrix, records)
    discard_stale_report(study, matrix, records)
    return records


def _slots_for(plan: Plan, queued: list[Trial], asked: Resources, address: Address | None, wait: float) -> Slots:
    jobs, models = make_jobs(queued, plan.part_sizes), plan.matrix.models
    work = (models.values(), plan.recipe.batch_size, width(jobs, models))
    if address:
        slots = survey(plan, address, asked, lambda nodes: cluster_slots(asked, nodes, *work), wait)
    else:
        slots = choose_slots(asked, *work)
    needed, _ = disk_bytes(plan, jobs, slots)
    if needed > (free := shutil.disk_usage(plan.study.root).free):
        raise InputError(
            f"These trials need at least {size(needed)} of disk, but {plan.study.root} has {size(free)} free."
        )
    return slots


def _work(
    plan: Plan,
    queued: list[Trial],
    slots: Slots,
    address: Address | None,
    records: dict[Trial, Record],
    tracker: Tracker,
    terminal: Terminal,
    signals: list[int],
) -> dict[Trial, str]:
    """Train the queued trials, then score the external set. Returns why, for each trial that fell short."""
    terminal.say(f"Training {counted(len(queued), 'trial')} of {len(records)} on {slots}.", "bold")
    countdown = Countdown(plan, make_jobs(queued, plan.part_sizes), records)
    with on_interrupt(signals.append):
        with Progress(terminal, records, queued, countdown) as progress:

            def changed(trial: Trial, before: Record, after: Record) -> None:
                tracker.update(trial, after)
                progress.changed(trial, before, after)

            supervisor = Supervisor(plan, slots, records, changed, terminal.say, progress.tick, signals, address)
            supervisor.see_through([trial for trial in queued if trial not in plan.leads])
            led = [trial for trial in queued if trial in plan.leads]
            supervisor.see_through([trial for trial in led if records[plan.leads[trial]].state == "finished"])
        left = [trial for trial in queued if records[trial].state != "finished"]
        otherwise = supervisor.gave_up or f"{MORE_IMAGES.letter} waits for C of the same model and fold to finish."
        reasons = {trial: (records[trial].failure or {}).get("cause", otherwise) for trial in left}
        return reasons if signals else reasons | score_all(supervisor, terminal)
