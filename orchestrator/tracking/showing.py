"""What `ui` points to: the views' addresses, on the lab's server or on one that it starts."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from subprocess import Popen
from typing import NamedTuple

from ..store.matrix import Matrix
from ..store.trials import WEIGHTS
from .app import START_PATH, start_page
from .client import all_runs, connect
from .experiments import SUMMARY, find_experiment
from .location import Location
from .server import serving
from .views import fold_views, summary_views


class Shown(NamedTuple):
    strategies: str
    folds: str
    server: Popen[bytes] | None  # if one was started


@contextmanager
def showing(location: Location, matrix: Matrix, port: int | None) -> Iterator[Shown]:
    client = connect(location)
    summary, folds = (find_experiment(client, location, suffix).experiment_id for suffix in (SUMMARY, ""))
    views = {summary: summary_views(matrix.scoring.metric)[0], folds: fold_views(matrix)[0]}
    if not location.is_database:
        address = location.redact(location.uri).rstrip("/")
        yield Shown(f"{address}/{views[summary].page(summary)}", f"{address}/{views[folds].page(folds)}", None)
        return
    active = (run for run in all_runs(client, folds) if run.info.lifecycle_stage == "active")
    trials = {run.info.run_id: run.data.tags.get("trial") for run in active}
    with lending_weights(location, matrix, trials), serving(location, port, start_page(views)) as (address, server):
        yield Shown(address + START_PATH, f"{address}{START_PATH}#{folds}", server)


@contextmanager
def lending_weights(location: Location, matrix: Matrix, trials: dict[str, str | None]) -> Iterator[None]:
    """Link each run's weights only while they are served, so that deleting them from trials/ frees the disk."""
    files = {trial.folder_name: location.study.trials / trial.folder_name / WEIGHTS for trial in matrix.trials}
    links = {location.linked_folder(run) / WEIGHTS: files[trial] for run, trial in trials.items() if trial in files}
    try:
        for link, file in links.items():
            with suppress(OSError):  # the trial has none, or the disk has no hard links
                link.hardlink_to(file)
        yield
    finally:
        for link in links:
            link.unlink(missing_ok=True)
