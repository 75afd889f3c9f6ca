"""`augsweep run`, which is also resume."""

import time
from contextlib import AbstractContextManager, ExitStack, suppress
from dataclasses import dataclass

import pandas as pd

from ...data.errors import InputError, counted
from ..config.settings_file import read_settings
from ..console.displays import show_answer, show_failures, show_remarks
from ..console.score_display import show_results
from ..console.terminal import Terminal, duration
from ..execution.allocation import Allocation
from ..execution.cluster import Address
from ..execution.external_scoring import unscored
from ..execution.interrupts import pass_on
from ..execution.sweeping import sweep_through
from ..planning.adoption import adopt
from ..planning.missing_features import missing_features
from ..planning.planner import Plan, make_plan
from ..planning.selection import Only, parse_only, select
from ..reporting.gathering import has_findings
from ..reporting.notebook import ReportPage
from ..reporting.refresh import discard_stale_report, refresh_report
from ..store.records import Record
from ..store.results import write_results
from ..store.study import Study, StudyPath
from ..store.trials import Trial
from ..tracking.location import Location
from ..tracking.tracker import BEHIND, catch_up, following

_SECONDS_BEFORE_TELLING = 1.0


@dataclass(frozen=True)
class Outcome:
    results: pd.DataFrame  # as in results.csv
    finished: list[Trial]  # by this call
    unfinished: dict[Trial, str]  # of those asked for, with the reason
    report: ReportPage | None = None

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        """Return the results, and each of the report's tables."""
        return {"results": self.results} | (self.report.tables if self.report else {})

    def _repr_html_(self) -> str | None:
        return self.report._repr_html_() if self.report else None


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
    wanted = parse_only(only)
    with ExitStack() as stack:
        with _after_any_report(opened, terminal):
            stack.enter_context(opened.exclusively())
        allocation = Allocation(opened, address, wait, stack)
        with suppress(InputError):  # planning names these faults together with those of the data
            settings = read_settings(opened.settings_file)
            allocation.begin(settings, settings.resources.overridden(gpus=gpus, trials_per_gpu=trials_per_gpu), wanted)
        plan = make_plan(opened, terminal.track)
        asked = plan.settings.resources.overridden(gpus=gpus, trials_per_gpu=trials_per_gpu)
        matrix, location = plan.matrix, Location.of(opened, plan.settings.tracking)
        chosen = plan.with_leads(select(matrix.trials, wanted))
        show_remarks(terminal, plan.notes, plan.warnings + location.differences_from_environment())
        with _after_any_report(opened, terminal):
            records = adopt(plan, terminal.say, may_set_aside=yes)
            discard_stale_report(opened, matrix, records)
        queued = [trial for trial in chosen if not records[trial].result]
        if unfinished_work := [*queued, *unscored(matrix, records)]:
            pieces = missing_features(plan, queued, externally_scored=unfinished_work)
            supervisor = allocation.supervisor(plan, queued, pieces, asked, terminal.say)
            signals = supervisor.signals
            with following(location, matrix, records, terminal.warn, is_stopping=lambda: bool(signals)) as tracker:
                unfinished = sweep_through(plan, queued, pieces, supervisor, records, tracker.update, terminal)
                results = _conclude(plan, records, None if signals else terminal)
        else:
            signals, unfinished = [], {}
            terminal.say("Nothing to run: these trials have finished.")
            results = _conclude(plan, records, terminal)
            if not catch_up(location, matrix, records, terminal.warn):
                terminal.warn(BEHIND)
    if signals:
        terminal.say(f"Stopped. To go on from the checkpoints: augsweep run {study}")
        pass_on(signals[0])

    show_failures(terminal, opened, {trial: records[trial] for trial in chosen})
    for reason in {reason for trial, reason in unfinished.items() if not records[trial].failure}:
        terminal.say(reason, "red")
    terminal.say(f"{counted(len(results), 'run')} in {opened.results_file}. Took {duration(time.monotonic() - began)}.")
    page = ReportPage(opened.report / "index.html") if has_findings(records) else None
    return Outcome(results, [trial for trial in queued if records[trial].result], unfinished, page)


def _after_any_report(study: Study, terminal: Terminal) -> AbstractContextManager[object]:
    try:
        return study.reporting().acquire(timeout=_SECONDS_BEFORE_TELLING)
    except TimeoutError:
        terminal.say("Waiting for a report of this study to be written.")
        return study.reporting().acquire()


def _conclude(plan: Plan, records: dict[Trial, Record], terminal: Terminal | None) -> pd.DataFrame:
    """Write results.csv. Given a `terminal` to show them on, write the report and show the answer too."""
    results = write_results(plan.study, plan.matrix, records)
    if terminal and len(results):
        report = refresh_report(plan.study, plan.matrix, records) if has_findings(records) else None
        show_results(terminal, plan.matrix, records, report.external_scores if report else [])
        if report:
            show_answer(terminal, plan.study, report)
    return results
