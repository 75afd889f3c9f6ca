"""Bringing results.csv, the report and MLflow in line with the trials, outside a `run`."""

from collections.abc import Callable
from contextlib import suppress

from ..store.matrix import Matrix
from ..store.records import Record
from ..store.results import write_results
from ..store.study import BusyError
from ..store.trials import Trial
from ..tracking.location import Location
from ..tracking.tracker import catch_up
from .gathering import has_findings
from .refresh import discard_stale_report, refresh_report


def refresh_outputs(
    location: Location, matrix: Matrix, records: dict[Trial, Record], warn: Callable[[str], None]
) -> bool:
    """Return whether MLflow could be written to. The caller holds `Study.reporting`."""
    study = location.study
    with suppress(BusyError), study.exclusively(wait_seconds=0):  # else that `run` keeps them up to date
        write_results(study, matrix, records)
        if has_findings(records):
            refresh_report(study, matrix, records)
        else:
            discard_stale_report(study, matrix, records)
        return catch_up(location, matrix, records, warn)
    return True
