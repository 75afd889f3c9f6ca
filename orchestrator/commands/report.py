"""`augsweep report`."""

from ..config.settings_file import read_settings
from ..console.displays import show_answer
from ..console.terminal import Terminal
from ..reporting.gathering import has_findings, nothing_finished
from ..reporting.notebook import ReportPage
from ..reporting.outputs import refresh_outputs
from ..reporting.refresh import refresh_report
from ..store.matrix import Matrix
from ..store.study import Study, StudyPath
from ..tracking.location import Location
from ..tracking.tracker import BEHIND


def report(study: StudyPath, *, quiet: bool = False) -> ReportPage:
    """Write STUDY/report/ from the trials that have finished, and return the path of its page.

    It is safe beside a `run`. In a notebook the path shows the answer, and its `tables` are DataFrames.
    """
    terminal, opened = Terminal(quiet=quiet), Study.open(study)
    settings = read_settings(opened.settings_file)
    location = Location.of(opened, settings.tracking)
    with opened.reporting():
        matrix = Matrix.load(opened)
        records = matrix.records(opened, opened.live_lease()) if matrix else {}
        if matrix and has_findings(records):
            show_answer(terminal, opened, refresh_report(opened, matrix, records, always=True))
        if matrix and not refresh_outputs(location, matrix, records, terminal.warn):
            terminal.warn(BEHIND)
    if not (matrix and has_findings(records)):
        raise nothing_finished(opened, records)
    if changed := matrix.changes_to(settings):
        terminal.warn(f"The report is of the last run. study.toml has changed since: {'; '.join(changed)}.")
    if settings.data.external and not matrix.external:
        terminal.warn("data.external has not been scored yet. `augsweep run` does that, with no retraining.")
    return ReportPage(opened.report / "index.html")
