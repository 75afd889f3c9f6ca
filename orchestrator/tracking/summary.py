"""The sibling experiment: a run for each cell of the report, with its intervals, and one with the report itself."""

import math
import re
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from mlflow import MlflowClient
from mlflow.entities import Experiment, Metric, Param, Run, RunTag

from ...analysis.text.wording import MISTAKES_PAGE
from ...data.controls import EVERY_STRATEGY
from ...data.files import digest, share
from ...data.strategies import STRATEGIES, WHOLE_BUDGET, variant_name
from ..store.matrix import Matrix
from ..store.records import Record
from ..store.results import results_table
from ..store.stored_report import Score, StoredReport
from ..store.trials import Trial
from .client import all_runs
from .content import short_name
from .descriptions import describe_answer
from .experiments import DESCRIPTION, SUMMARY, description_tags, find_experiment, set_tags
from .location import Location
from .uploads import UPLOADED, Upload, Uploader
from .views import SUMMARY_KEY, fold_views, summary_views

_SYNCED, _REPORT = "augsweep.synced", "report"
_CELL = ("strategy", "test_set", "model", "augmentation", "budget")
_MEANS = ("val_accuracy", "train_seconds")  # over the cell's trials


@dataclass
class _Wanted:
    params: dict[str, str] = field(default_factory=dict)
    metrics: dict[str, float] = field(default_factory=dict)
    tags: dict[str, str] = field(default_factory=dict)

    def fits(self, run: Run) -> bool:
        """Tell whether the run can show this. MLflow can take back neither a param nor a metric."""
        return run.data.params in ({}, self.params) and run.data.metrics.keys() <= self.metrics.keys()


def sync_summary(
    client: MlflowClient, location: Location, matrix: Matrix, records: dict[Trial, Record], uploader: Uploader
) -> Iterator[None]:
    """Bring it in line with the stored report, and describe both experiments. Yields after each run."""
    report = StoredReport.of(location.study)
    wanted = _by_key(report, matrix, records) if report else {}
    if report:
        wanted[_REPORT] = _Wanted(tags={"answer": report.headline, DESCRIPTION: describe_answer(report, {})})
    experiment, current = find_experiment(client, location, SUMMARY), {}
    for run in all_runs(client, experiment.experiment_id):
        if (key := run.data.tags.get(SUMMARY_KEY)) and run.info.lifecycle_stage == "active":
            if key not in current and key in wanted and wanted[key].fits(run):
                current[key] = run
            else:
                client.delete_run(run.info.run_id)
    for key, content in wanted.items():
        if key not in current:
            current[key] = client.create_run(experiment.experiment_id, tags={SUMMARY_KEY: key}, run_name=key)
        _log(client, current[key], content)
        yield
    links = {}
    if report:
        run = current[_REPORT]
        _attach_report(location, run, report, uploader)
        links["The report"] = f"#/experiments/{experiment.experiment_id}/runs/{run.info.run_id}/artifacts/index.html"
    _describe(client, experiment, find_experiment(client, location), matrix, report, links)


def _log(client: MlflowClient, run: Run, content: _Wanted) -> None:
    tags = {key: value for key, value in content.tags.items() if key != DESCRIPTION}
    if DESCRIPTION in content.tags:
        tags |= description_tags(run.data.tags, content.tags[DESCRIPTION])
    tags[_SYNCED] = digest(content.metrics, content.tags)
    if run.data.tags.get(_SYNCED) != tags[_SYNCED]:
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


def _describe(
    client: MlflowClient,
    summary: Experiment,
    folds: Experiment,
    matrix: Matrix,
    report: StoredReport | None,
    links: dict[str, str],
) -> None:
    for view in summary_views(matrix.scoring.metric):
        set_tags(client, summary, view.tag)
    for experiment, views in ((summary, summary_views(matrix.scoring.metric)), (folds, fold_views(matrix))):
        links = links | {view.title: view.page(experiment.experiment_id) for view in views}
    for experiment in (summary, folds):
        set_tags(client, experiment, description_tags(experiment.tags, describe_answer(report, links)))


def _by_key(report: StoredReport, matrix: Matrix, records: dict[Trial, Record]) -> dict[str, _Wanted]:
    results = results_table(matrix, records).astype(dict.fromkeys(_MEANS, float))
    means_by_cell = results.groupby(list(_CELL))[list(_MEANS)].mean().to_dict("index")
    runs: dict[str, _Wanted] = defaultdict(_Wanted)
    for score in report.scores:
        way, variant = f"{score.strategy} {score.test_set}", variant_name(score.augmentation, score.budget)
        run = runs[_key(score, score.test_set)]
        if not run.params:
            run.params = score.model_dump(include={*_CELL, "leak"}) | {"way": way}
            own = means_by_cell.get(tuple(run.params[name] for name in _CELL), {})
            run.metrics = {str(name): value for name, value in own.items() if not math.isnan(value)}
        run.metrics |= _with_bounds(_metric_name(score.metric), score)
        if score.metric == matrix.scoring.metric:
            run.tags = _shown_as(score, short_name(matrix, score.model, variant))
    for score in report.external_scores:
        name = f"{_metric_name(f'external/{score.test_set}')}/{_metric_name(score.metric)}"
        runs[_key(score, EVERY_STRATEGY[score.strategy].test_sets[0])].metrics |= _with_bounds(name, score)
    return runs


def _key(score: Score, test_set: str) -> str:
    key, variant = f"{score.strategy} {test_set} {score.model}", variant_name(score.augmentation, score.budget)
    return f"{key} ({variant})" if variant else key


def _with_bounds(name: str, score: Score) -> dict[str, float]:
    values = {name: score.estimate, f"{name}_low": score.low, f"{name}_high": score.high}
    return {key: value for key, value in values.items() if value is not None}


def _shown_as(score: Score, model: str) -> dict[str, str]:
    """Put the score and the leak into the run's name, which is the only column beside the charts."""
    is_usual_test = score.test_set == EVERY_STRATEGY[score.strategy].test_sets[0]
    is_main = is_usual_test and score.strategy in STRATEGIES and score.budget == WHOLE_BUDGET
    said = f"{score.strategy} {score.estimate or 0:.0%}"
    if score.low is not None and score.high is not None:
        said += f" ({100 * score.low:.0f}-{100 * score.high:.0f})"
    if score.leak != "none":
        said += " leak"
    name = f"{said} {model}" if is_usual_test else f"{said} {model}, {score.test_set}"
    return {"mlflow.runName": name, "view": "main" if is_main else "further"}


def _metric_name(name: str) -> str:
    """Make the name safe. MLflow allows few characters, and a class may have any."""
    kind, slash, label = name.partition("/")
    safe = re.sub(r"[^A-Za-z0-9_ -]", "_", label)[:200]
    return kind + slash + (safe if safe == label else f"{safe}-{digest(label)[:6]}")


def _attach_report(location: Location, run: Run, report: StoredReport, uploader: Uploader) -> None:
    files = {str(file.relative_to(location.study.report)): file for file in report.paths(location.study)}
    if not location.is_database:
        sent = {place: file for place, file in files.items() if location.with_mistakes or place != MISTAKES_PAGE}
        uploader.add(Upload(run.info.run_id, {**sent}, digest(report.basis, [*sent]), run.data.tags.get(UPLOADED)))
        return
    folder = location.linked_folder(run.info.run_id)
    for stale in folder.rglob("*.*"):
        stale.unlink()
    for place, file in files.items():
        (folder / place).parent.mkdir(parents=True, exist_ok=True)
        share(file, folder / place)
