"""What MLflow should show for a run, given its trial's folder."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ...data.controls import EVERY_STRATEGY
from ...data.files import digest
from ...data.strategies import WHOLE_BUDGET
from ...training.history import History
from ...training.recipe import CHANGEABLE_SETTINGS
from ..store.matrix import Matrix
from ..store.records import Record
from ..store.results import circumstances, measures
from ..store.trials import ARTIFACTS, FAILURE_LOG, Trial
from .descriptions import confusion_csv, describe_run

CONFUSION = "confusion.csv"
_STATUS = {
    "running": "RUNNING",
    "finished": "FINISHED",
    "failed": "FAILED",
    "interrupted": "KILLED",
    "pending": "KILLED",
}


@dataclass(frozen=True)
class Content:
    key: str  # finds the run again
    name: str
    status: str
    params: dict[str, str]
    tags: dict[str, str]
    curve: list[dict[str, float]]  # only epochs that are safe on disk, so that a crash never takes one back
    counts: dict[str, int]
    outcome: dict[str, float]
    description: str
    files: dict[str, Path | str]  # by name: a file, or its text
    started_at: float | None
    ended_at: float | None

    @property
    def fingerprint(self) -> str:
        return digest(self.status, self.tags, self.curve, self.counts, self.outcome, self.name, [*self.files])

    @property
    def files_version(self) -> str:
        return digest(self.ended_at, self.tags["failure"], [*self.files])


def run_key(trial: Trial, test_set: str) -> str:
    return f"{trial.folder_name}/{test_set}"


def short_name(matrix: Matrix, model: str, variant: str) -> str:
    """Drop a model's library and tag, unless they tell it from another: the UI cuts names off."""
    short = {name: name.rpartition("/")[2].partition(".")[0] for name in matrix.models}
    name = short[model] if list(short.values()).count(short.get(model, "")) == 1 else model
    return f"({variant}) {name}" if variant else name


def run_content(matrix: Matrix, trial: Trial, test_set: str, record: Record) -> Content:
    progress, result = record.progress, record.result
    outcome, description, texts = {}, "", {}
    names = [FAILURE_LOG] if record.failure else []
    if result:
        outcome = {key: value for key, value in measures(matrix, result, test_set).items() if value is not None}
        names, confusion = ARTIFACTS, result.tests[test_set].confusion
        description = describe_run(trial, test_set, result, matrix.classes)
        texts = {CONFUSION: confusion_csv(matrix.classes, confusion)}
    return Content(
        key=run_key(trial, test_set),
        name=f"{trial.strategy} {test_set} {trial.fold_and_repeat} {short_name(matrix, trial.model, trial.variant)}",
        status=_STATUS[record.state],
        params={key: str(value) for key, value in _params(matrix, trial, test_set, record).items()},
        tags={key: str(value) for key, value in _tags(matrix, trial, record).items()},
        curve=History(record.history).to_json(),
        counts=progress.counts if progress and (result or record.failure) else {},  # last, as the UI lists them
        outcome=outcome,
        description=description,
        files=texts | {name: file for name in names if (file := record.folder / name).exists()},
        started_at=progress.started_at if progress else None,
        ended_at=result.ended_at if result else None,
    )


def _params(matrix: Matrix, trial: Trial, test_set: str, record: Record) -> dict[str, Any]:
    """Leave out what can change while the trial stays the same, since a param can't."""
    spec, settings = matrix.models[trial.model], matrix.settings
    unlogged = {"weights", "arguments", *CHANGEABLE_SETTINGS, *settings.training.unused}
    params = settings.training.model_dump(mode="json", exclude=unlogged) | trial.axes
    params |= {
        "test_set": test_set,
        "way": f"{trial.strategy} {test_set}",
        "strategy_name": EVERY_STRATEGY[trial.strategy].name,
        "image_size": spec.image_size,
        "pretrained": spec.weights is not None,
        "starting_weights": spec.weights or "random",
        "seed": settings.matrix.seed,
        "split_by": settings.matrix.split_by,
        "positive": matrix.positive or "mean of all classes",
        "dataset_digest": matrix.dataset.digest,
    }
    if own_set := settings.own_sets.get(trial.augmentation):
        params |= {f"augmentation.{key}": value for key, value in own_set.chosen.items() if key != "function"}
    if trial.budget != WHOLE_BUDGET:
        params["budget_samples"] = settings.matrix.samples_per_budget
    if record.progress:
        params["leak"] = record.progress.leak
    return params


def _tags(matrix: Matrix, trial: Trial, record: Record) -> dict[str, Any]:
    tags = {"trial": trial.folder_name, "max_epochs": matrix.max_epochs, "augsweep.names": ""}
    if progress := record.progress:
        hardware = progress.hardware.model_dump(exclude={"pid"}, exclude_unset=True)
        tags["augsweep.names"] = progress.names
        tags |= {f"hardware.{key}": value for key, value in hardware.items()}
        tags |= {f"version.{key}": value for key, value in progress.versions.items()}
    tags["failure"] = record.failure.cause if record.failure else ""
    return tags | circumstances(record.result) if record.result else tags
