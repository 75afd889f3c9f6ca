"""Bringing MLflow in line with the study folder. Every step can be cut short and done again."""

import json
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from mlflow.entities import Dataset, DatasetInput, Metric, Param, RunTag

from ...data.files import digest, share
from ..store.matrix import Matrix
from ..store.records import Record
from ..store.trials import ARTIFACTS, FAILURE_LOG, WEIGHTS, Trial
from .client import all_runs, connect
from .content import CONFUSION, Content, run_content, run_key
from .experiments import description_tags, find_experiment, set_tags
from .location import Location
from .summary import sync_summary
from .uploads import UPLOADED, Upload, Uploader
from .views import fold_views

# Tags that find a run again, and say what has been logged to it.
_KEY, _SYNCED, _CURVE, _COUNTS = "augsweep.run", "augsweep.synced", "augsweep.curve", "augsweep.counts"
_AT_STEP_0 = "augsweep.scores_at_step_0"
_POINTS_PER_REQUEST = 800
_FILE_NAMES = {*ARTIFACTS, FAILURE_LOG, CONFUSION}


@dataclass
class _Run:
    id: str
    active: bool
    status: str
    params: dict[str, str]
    tags: dict[str, str]
    has_dataset: bool = False

    @property
    def epochs_logged(self) -> int:
        return int(self.tags.get(_CURVE, "0:").partition(":")[0])

    def can_show(self, content: Content) -> bool:
        """Tell whether it can. MLflow lets neither a param nor a point of a curve be taken back."""
        same_params = all(content.params.get(key, value) == value for key, value in self.params.items())
        return same_params and self.tags.get(_CURVE) in (None, _curve_mark(content.curve[: self.epochs_logged]))


class Projection:
    def __init__(self, location: Location, matrix: Matrix, uploader: Uploader) -> None:
        self._location, self._matrix, self._uploader = location, matrix, uploader
        self._client = connect(location)
        found = find_experiment(self._client, location)
        for view in fold_views(matrix):
            set_tags(self._client, found, view.tag)
        self.experiment = found.experiment_id
        self._runs: dict[str, list[_Run]] = defaultdict(list)
        for run in all_runs(self._client, self.experiment):
            if key := run.data.tags.get(_KEY):  # runs that people add themselves are theirs
                info, has_dataset = run.info, bool(run.inputs and run.inputs.dataset_inputs)
                active = info.lifecycle_stage == "active"
                self._runs[key].append(
                    _Run(info.run_id, active, info.status, run.data.params, run.data.tags, has_dataset)
                )

    def retire_others(self) -> None:
        """Delete the runs of trials that were set aside. They are restored if their trials return."""
        current = {run_key(trial, test_set) for trial in self._matrix.trials for test_set in trial.test_sets}
        for key in self._runs.keys() - current:
            self._keep_only(key, None)
        if self._location.is_database:  # links that no run shows would keep deleted weights on the disk
            shown = {run.id for runs in self._runs.values() for run in runs if run.active}
            for name in _FILE_NAMES:
                for link in self._location.artifacts.glob(f"*/*/artifacts/{name}"):
                    if name == WEIGHTS or link.parent.parent.name not in shown:
                        link.unlink(missing_ok=True)

    def sync(self, trial: Trial, record: Record) -> None:
        for test_set in trial.test_sets:
            if not (record.progress or record.failure):
                self._keep_only(run_key(trial, test_set), None)
                continue
            content = run_content(self._matrix, trial, test_set, record)
            run = self._run_for(content)
            if self._location.is_database:
                self._link_files(run, content)
            if run.tags.get(_SYNCED) != content.fingerprint:
                self._log(run, content)
            if run.status != content.status:
                if content.status == "RUNNING":
                    self._client.update_run(run.id, status="RUNNING")
                else:
                    self._client.set_terminated(run.id, content.status, _milliseconds(content.ended_at))
                run.status = content.status
            if not self._location.is_database:
                # A trial's two runs have the same weights.
                self._upload_files(run, content, self._location.with_weights and test_set == trial.test_sets[0])

    def sync_summary(self, records: dict[Trial, Record]) -> Iterator[None]:
        """Yield after each step."""
        return sync_summary(self._client, self._location, self._matrix, records, self._uploader)

    def _run_for(self, content: Content) -> _Run:
        usable = [run for run in self._runs[content.key] if run.can_show(content)]
        run = max(usable, key=lambda run: (run.active, run.epochs_logged), default=None)
        self._keep_only(content.key, run)
        if run is None:
            tags = {_KEY: content.key, _AT_STEP_0: "true", "mlflow.source.name": "augsweep"}
            created = self._client.create_run(self.experiment, _milliseconds(content.started_at), tags, content.name)
            self._runs[content.key].append(run := _Run(created.info.run_id, True, "RUNNING", {}, tags))
        elif not run.active:
            self._client.restore_run(run.id)
            run.active = True
        return run

    def _keep_only(self, key: str, kept: _Run | None) -> None:
        for run in self._runs[key]:
            if run.active and run is not kept:
                if run.status == "RUNNING":
                    self._client.set_terminated(run.id, "KILLED")
                    run.status = "KILLED"
                self._client.delete_run(run.id)
                run.active = False

    def _log(self, run: _Run, content: Content) -> None:
        if not run.has_dataset:
            about = self._matrix.dataset
            profile = json.dumps({"images": about.images, "units": about.units})
            dataset = Dataset(self._location.study.stamp().name, about.digest, "code", "{}", None, profile)
            self._client.log_inputs(run.id, [DatasetInput(dataset)])
            run.has_dataset = True
        # Times come from the folder, because MLflow drops a repeated point only if its time is the same too.
        points = [
            Metric(f"epoch/{name}", value, _milliseconds(epoch["ended_at"]), number)
            for number, epoch in enumerate(content.curve[run.epochs_logged :], run.epochs_logged + 1)
            for name, value in epoch.items()
            if name != "ended_at" and value is not None
        ]
        # The UI draws a score at step 0 as a bar. But a run's score is that of its highest step, so none may fall.
        ended_at, step = _milliseconds(content.ended_at), 0 if _AT_STEP_0 in run.tags else len(content.curve)
        points = [Metric(name, value, ended_at, step) for name, value in content.outcome.items()] + points
        marks = {_CURVE: _curve_mark(content.curve), _COUNTS: digest(content.counts), _SYNCED: content.fingerprint}
        if run.tags.get(_COUNTS) != marks[_COUNTS]:
            points += [Metric(f"split/{name}", value, _milliseconds(None), 0) for name, value in content.counts.items()]
        shown = content.tags | {"mlflow.runName": content.name} | description_tags(run.tags, content.description)
        tags = {key: value for key, value in (shown | marks).items() if run.tags.get(key, "") != value}
        params = [Param(key, value) for key, value in content.params.items() if key not in run.params]
        # MLflow writes a batch's tags last, so they vouch for the rest; but only within one request.
        while len(points) > _POINTS_PER_REQUEST:
            self._client.log_batch(run.id, points[:_POINTS_PER_REQUEST], synchronous=True)
            points = points[_POINTS_PER_REQUEST:]
        self._client.log_batch(run.id, points, params, [RunTag(*tag) for tag in tags.items()], synchronous=True)
        run.params, run.tags = run.params | content.params, run.tags | tags

    def _link_files(self, run: _Run, content: Content) -> None:
        """Leave the weights to `lending_weights`: a lasting link would keep deleted ones on the disk."""
        folder = self._location.linked_folder(run.id)
        folder.mkdir(parents=True, exist_ok=True)
        for stale in _FILE_NAMES - content.files.keys():
            (folder / stale).unlink(missing_ok=True)
        for name, file in content.files.items():
            if name == WEIGHTS or (run.tags.get(_SYNCED) == content.fingerprint and (folder / name).exists()):
                continue
            if isinstance(file, str):
                (folder / name).write_text(file, encoding="utf-8")
            else:
                share(file, folder / name)

    def _upload_files(self, run: _Run, content: Content, with_weights: bool) -> None:
        files = {name: file for name, file in content.files.items() if with_weights or name != WEIGHTS}
        self._uploader.add(Upload(run.id, files, digest(content.files_version, [*files]), run.tags.get(UPLOADED)))


def _curve_mark(curve: list[dict[str, float]]) -> str:
    return f"{len(curve)}:{digest(curve)}"


def _milliseconds(seconds: float | None) -> int:
    return int(1000 * (time.time() if seconds is None else seconds))
