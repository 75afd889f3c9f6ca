"""The sibling experiment: a run for each cell of the report, with its intervals, and one with the report itself."""

import csv
import re
import time
from collections import defaultdict

from mlflow import MlflowClient
from mlflow.entities import Metric, Param, RunTag

from ...data.files import digest, share
from ...data.strategies import variant_name
from ..reporting.refresh import read_report, report_files
from .client import SUMMARY, all_runs, find_experiment
from .location import Location

_KEY, _SYNCED, _REPORT = "augsweep.summary", "augsweep.synced", "report"
_PARAMS = ("strategy", "test_set", "model", "leak", "augmentation", "budget")

Wanted = dict[str, tuple[dict[str, str], dict[str, float]]]  # by run name: params, metrics


def sync_summary(client: MlflowClient, location: Location) -> None:
    stored = read_report(location.study)
    wanted = _cells(location) | {_REPORT: ({}, {})} if stored else {}
    experiment, current = find_experiment(client, location, SUMMARY), {}
    for run in all_runs(client, experiment):
        if (name := run.data.tags.get(_KEY)) and run.info.lifecycle_stage == "active":
            params, metrics = wanted.get(name, (None, {}))
            # MLflow can take back neither a param nor a metric.
            if (
                name not in current
                and params is not None
                and run.data.params in ({}, params)
                and run.data.metrics.keys() <= metrics.keys()
            ):
                current[name] = run
            else:
                client.delete_run(run.info.run_id)
    for name, (params, metrics) in wanted.items():
        assert stored
        run = current.get(name) or client.create_run(experiment, tags={_KEY: name}, run_name=name)
        run_id, mark = run.info.run_id, stored["basis"] if name == _REPORT else digest(metrics)
        is_synced = run.data.tags.get(_SYNCED) == mark
        if name == _REPORT and (location.is_database or not is_synced):
            _attach_report(client, location, run_id)
        if not is_synced:
            now, note = int(1000 * time.time()), {"answer": stored["headline"]} if name == _REPORT else {}
            points = [Metric(key, value, now, 0) for key, value in metrics.items()]
            tags = [RunTag(*tag) for tag in (note | {_SYNCED: mark}).items()]
            client.log_batch(run_id, points, [Param(*param) for param in params.items()], tags, synchronous=True)
        if run.info.status != "FINISHED":
            client.set_terminated(run_id)


def _cells(location: Location) -> Wanted:
    cells: Wanted = defaultdict(lambda: ({}, {}))
    with (location.study.report / "summary.csv").open(encoding="utf-8", newline="") as file:
        for row in csv.DictReader(file):
            way, variant = f"{row['strategy']} {row['test_set']}", variant_name(row["augmentation"], row["budget"])
            params, metrics = cells[f"{way} {row['model']}" + (f" ({variant})" if variant else "")]
            params |= {key: row[key] for key in _PARAMS} | {"way": way}
            name = _metric_name(row["metric"])
            values = {name: row["estimate"], f"{name}_low": row["low"], f"{name}_high": row["high"]}
            metrics |= {key: float(value) for key, value in values.items() if value}
    return cells


def _metric_name(name: str) -> str:
    """MLflow allows few characters, and a class may have any."""
    kind, slash, label = name.partition("/")
    safe = re.sub(r"[^A-Za-z0-9_ -]", "_", label)[:200]
    return kind + slash + (safe if safe == label else f"{safe}-{digest(label)[:6]}")


def _attach_report(client: MlflowClient, location: Location, run_id: str) -> None:
    folder, files = location.linked_folder(run_id), report_files(location.study)
    if location.is_database:
        for stale in folder.rglob("*.*"):
            stale.unlink()
    for file in files:
        place = file.relative_to(location.study.report)
        if location.is_database:
            (folder / place).parent.mkdir(parents=True, exist_ok=True)
            share(file, folder / place)
        else:
            client.log_artifact(run_id, str(file), place.parent.name or None)
