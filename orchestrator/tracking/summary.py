"""The sibling experiment: a run for each cell of the report, with its intervals, and one with the report itself."""

import re
import time
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from mlflow import MlflowClient
from mlflow.entities import Metric, Param, Run, RunTag

from ...data.files import digest, share
from ...data.strategies import variant_name
from ..store.stored_report import Score, StoredReport
from .client import SUMMARY, all_runs, find_experiment
from .location import Location

_KEY, _SYNCED, _REPORT = "augsweep.summary", "augsweep.synced", "report"
_PARAMS = ("strategy", "test_set", "model", "leak", "augmentation", "budget")


@dataclass
class _Wanted:
    params: dict[str, str] = field(default_factory=dict)
    metrics: dict[str, float] = field(default_factory=dict)

    def fits(self, run: Run) -> bool:
        """Tell whether the run can show this. MLflow can take back neither a param nor a metric."""
        return run.data.params in ({}, self.params) and run.data.metrics.keys() <= self.metrics.keys()


def sync_summary(client: MlflowClient, location: Location) -> None:
    report = StoredReport.of(location.study)
    wanted = _by_run_name(report.scores) | {_REPORT: _Wanted()} if report else {}
    experiment = find_experiment(client, location, SUMMARY)
    current: dict[str, Run] = {}
    for run in all_runs(client, experiment):
        if (name := run.data.tags.get(_KEY)) and run.info.lifecycle_stage == "active":
            if name not in current and name in wanted and wanted[name].fits(run):
                current[name] = run
            else:
                client.delete_run(run.info.run_id)
    for name, content in wanted.items():
        assert report
        run = current.get(name) or client.create_run(experiment, tags={_KEY: name}, run_name=name)
        tags = {_SYNCED: digest(content.metrics)}
        if name == _REPORT:
            tags = {"answer": report.headline, _SYNCED: report.basis}
        is_synced = run.data.tags.get(_SYNCED) == tags[_SYNCED]
        if name == _REPORT and (location.is_database or not is_synced):
            _attach_report(client, location, run.info.run_id, report.paths(location.study))
        if not is_synced:
            now = int(1000 * time.time())
            client.log_batch(
                run.info.run_id,
                metrics=[Metric(key, value, now, 0) for key, value in content.metrics.items()],
                params=[Param(key, value) for key, value in content.params.items()],
                tags=[RunTag(key, value) for key, value in tags.items()],
                synchronous=True,
            )
        if run.info.status != "FINISHED":
            client.set_terminated(run.info.run_id)


def _by_run_name(scores: list[Score]) -> dict[str, _Wanted]:
    runs: dict[str, _Wanted] = defaultdict(_Wanted)
    for score in scores:
        way, variant = f"{score.strategy} {score.test_set}", variant_name(score.augmentation, score.budget)
        run = runs[f"{way} {score.model} ({variant})" if variant else f"{way} {score.model}"]
        run.params |= score.model_dump(include=set(_PARAMS)) | {"way": way}
        name = _metric_name(score.metric)
        values = {name: score.estimate, f"{name}_low": score.low, f"{name}_high": score.high}
        run.metrics |= {key: value for key, value in values.items() if value is not None}
    return runs


def _metric_name(name: str) -> str:
    """Make the name safe. MLflow allows few characters, and a class may have any."""
    kind, slash, label = name.partition("/")
    safe = re.sub(r"[^A-Za-z0-9_ -]", "_", label)[:200]
    return kind + slash + (safe if safe == label else f"{safe}-{digest(label)[:6]}")


def _attach_report(client: MlflowClient, location: Location, run_id: str, files: list[Path]) -> None:
    folder = location.linked_folder(run_id)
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
