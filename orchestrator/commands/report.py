"""`augsweep report`."""

from contextlib import suppress
from pathlib import Path

from ..config.settings_file import read_settings
from ..console.displays import show_answer
from ..console.terminal import Terminal
from ..reporting.gathering import load_finished
from ..reporting.refresh import refresh_report
from ..store.results import write_results
from ..store.study import BusyError, Study, StudyPath
from ..tracking.location import Location
from ..tracking.tracker import BEHIND, catch_up


def report(study: StudyPath, *, quiet: bool = False) -> Path:
    """Write STUDY/report/ from the trials that have finished, and return its page. Safe beside a `run`."""
    terminal, opened = Terminal(quiet=quiet), Study.open(study)
    settings = read_settings(opened.settings_file)
    matrix, records = load_finished(opened)
    show_answer(terminal, opened, refresh_report(opened, matrix, records, always=True))
    if changed := matrix.settings.changes_to(settings):
        terminal.warn(f"The report is of the last run. study.toml has changed since: {'; '.join(changed)}.")
    if settings.data.external and not matrix.external:
        terminal.warn("data.external has not been scored yet. `augsweep run` does that, with no retraining.")
    with suppress(BusyError), opened.exclusively(wait_seconds=0):  # else that `run` keeps these up to date
        write_results(opened, matrix, records)
        if not catch_up(Location.of(opened, settings.tracking), matrix, records, terminal.warn):
            terminal.warn(BEHIND)
    return opened.report / "index.html"
