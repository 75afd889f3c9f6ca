"""`augsweep run`, which is also resume."""

import math
import shutil
import time
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass

import pandas as pd

from ...data.errors import InputError, counted, some
from ...data.files import remove_leftovers
from ...data.strategies import MORE_IMAGES
from ...training.cards import Card, check_cards, visible_cards
from ...training.lease import Lease
from ..config.settings import Resources
from ..config.settings_file import read_settings
from ..console.displays import show_answer, show_failures, show_results
from ..console.live import LiveView
from ..console.terminal import Terminal, duration, size
from ..execution.cluster import Address, Remote, survey
from ..execution.external_scoring import score_all, unscored
from ..execution.head_start import HeadStart, start_early
from ..execution.interrupts import on_interrupt, pass_on
from ..execution.jobs import Job, load_of, make_jobs, make_sweep
from ..execution.resources import Slots, choose_slots, cluster_slots
from ..execution.supervisor import Supervisor
from ..execution.training_work import TrainingWork
from ..planning.adoption import rename_in_tables
from ..planning.estimates import Countdown, disk_bytes
from ..planning.planner import Plan, make_plan
from ..reporting.gathering import has_findings
from ..reporting.refresh import discard_stale_report, refresh_report
from ..store.matrix import Matrix, Only, select
from ..store.parquet import write_parquet
from ..store.results import write_results
from ..store.shelving import describe_change, displaced, shelve
from ..store.study import Study, StudyPath
from ..store.trials import Record, Trial
from ..tracking.location import Location
from ..tracking.tracker import BEHIND, Tracker, catch_up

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
    only = only if isinstance(only, Mapping | str) else list(only)
    with opened.exclusively(), ExitStack() as stack:
        options = {"gpus": gpus, "trials_per_gpu": trials_per_gpu}
        early = None if address else _start_early(opened, options, only, stack)
        checks = ThreadPoolExecutor(1)
        cards = checks.submit(check_cards, visible_cards()) if early and early.pool.cards else None
        checks.shutdown(wait=False)
        plan = make_plan(opened, terminal.track)
        matrix, location = plan.matrix, Location.of(opened, plan.settings.tracking)
        wanted = select(matrix.trials, only)
        wanted = list(dict.fromkeys([*(plan.leads[trial] for trial in wanted if trial in plan.leads), *wanted]))
        asked = plan.settings.resources.overridden(**options)
        for note in plan.notes:
            terminal.say(note)
        for warning in plan.warnings:
            terminal.warn(warning)
        records = _adopt(plan, terminal, yes)
        queued = [trial for trial in wanted if records[trial].state != "finished"]
        has_work = queued or unscored(plan, records)
        remote = Remote.of(plan, address) if address and has_work else None
        slots = _slots_for(plan, queued, asked, remote, wait, cards) if has_work else None
        tracker = Tracker(location, matrix, records, terminal.warn) if slots else None
        signals: list[int] = []
        wait_seconds = _TRACKING_SECONDS_WHEN_STOPPING
        try:
            if slots and tracker:
                supervisor = Supervisor(opened, slots, terminal.say, signals, remote, early)
                unfinished = _work(plan, queued, supervisor, records, tracker, terminal)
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
    write_parquet(plan.dataset.images, study.images_file)
    if plan.external:
        write_parquet(plan.external.images, study.external_file)
    matrix.save(study)
    records = matrix.records(study)
    for trial, record in records.items():
        if record.state == "finished" and record.facts["names"] != matrix.dataset["names"]:
            rename_in_tables(plan, trial, record)
            records[trial] = matrix.record(study, trial)
    write_results(study, matrix, records)
    discard_stale_report(study, matrix, records)
    return records


def _start_early(study: Study, options: dict[str, int | None], only: Only, stack: ExitStack) -> HeadStart | None:
    try:
        settings = read_settings(study.settings_file)
    except InputError:  # planning names these faults together with those of the data
        return None
    return start_early(study, settings, settings.resources.overridden(**options), only, stack)


def _slots_for(
    plan: Plan,
    queued: list[Trial],
    asked: Resources,
    remote: Remote | None,
    wait: float,
    checked: Future[list[Card]] | None,
) -> Slots:
    jobs = make_jobs(queued, plan.part_sizes)
    load = load_of(jobs, plan)
    if remote:
        slots = survey(plan.study, remote, asked, lambda nodes: cluster_slots(asked, load, nodes), wait)
    else:
        cards = checked.result() if checked else check_cards([] if asked.gpus == 0 else visible_cards())
        slots = choose_slots(asked, load, cards)
    needed, _ = disk_bytes(plan, jobs, slots)
    if needed > (free := shutil.disk_usage(plan.study.root).free):
        raise InputError(
            f"These trials need at least {size(needed)} of disk, but {plan.study.root} has {size(free)} free."
        )
    return slots


def _work(
    plan: Plan,
    queued: list[Trial],
    supervisor: Supervisor,
    records: dict[Trial, Record],
    tracker: Tracker,
    terminal: Terminal,
) -> dict[Trial, str]:
    """Train the queued trials, then score the external set. Returns why, for each trial that fell short."""
    slots, signals = supervisor.slots, supervisor.signals
    terminal.say(f"Training {counted(len(queued), 'trial')} of {len(records)} on {slots}.", "bold")
    if not slots.gpus:
        _settle_precision(plan, slots, terminal)
    countdown, sweep = Countdown(plan, make_jobs(queued, plan.part_sizes), records), make_sweep(plan, slots)

    def longest_first(trials: list[Trial]) -> list[Job]:
        jobs = make_jobs(trials, plan.part_sizes)
        return sorted(jobs, key=lambda job: -job.epoch_flops(plan.matrix.models[job.model]))

    with on_interrupt(signals.append):
        with LiveView(terminal, records, queued, countdown) as progress:

            def changed(trial: Trial, before: Record, after: Record) -> None:
                tracker.update(trial, after)
                progress.changed(trial, before, after)

            work = TrainingWork(plan, sweep, records, changed)
            supervisor.see_through(work, longest_first([t for t in queued if t not in plan.leads]), progress.tick)
            led = [t for t in queued if t in plan.leads and records[plan.leads[t]].state == "finished"]
            supervisor.see_through(work, longest_first(led), progress.tick)
        left = [trial for trial in queued if records[trial].state != "finished"]
        otherwise = supervisor.gave_up or f"{MORE_IMAGES.letter} waits for C of the same model and fold to finish."
        reasons = {trial: (records[trial].failure or {}).get("cause", otherwise) for trial in left}
        return reasons if signals else reasons | score_all(supervisor, plan, sweep, records, terminal)


def _settle_precision(plan: Plan, slots: Slots, terminal: Terminal) -> None:
    is_available = all(node.has_bf16 for node in slots.nodes)
    plan.study.settle_cpu_bf16(is_available)
    gaining = [name for name, spec in plan.matrix.models.items() if spec.wants_cpu_bf16(plan.recipe)]
    if gaining and plan.study.cpu_bf16() and not is_available:
        terminal.warn(
            f"This study began in bf16, which not every CPU here has. On those, {some(gaining)} will train in fp32. "
            "The hardware column of results.csv says which was used."
        )
