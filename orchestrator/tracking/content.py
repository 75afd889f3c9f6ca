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
    files: list[Path]
    started_at: float | None
    ended_at: float | None

    @property
    def fingerprint(self) -> str:
        return digest(self.status, self.tags, self.curve, self.counts, self.outcome, [file.name for file in self.files])


def run_key(trial: Trial, test_set: str) -> str:
    return f"{trial.folder_name}/{test_set}"


def run_content(matrix: Matrix, trial: Trial, test_set: str, record: Record) -> Content:
    progress, result = record.progress, record.result
    outcome = {}
    files = [record.folder / FAILURE_LOG] if record.failure else []
    if result:
        outcome = {key: value for key, value in measures(matrix, result, test_set).items() if value is not None}
        files = [record.folder / name for name in ARTIFACTS]
    return Content(
        key=run_key(trial, test_set),
        name=f"{trial.strategy} {test_set} {trial.model_and_variant} {trial.fold_and_repeat}",
        status=_STATUS[record.state],
        params={key: str(value) for key, value in _params(matrix, trial, test_set, record).items()},
        tags={key: str(value) for key, value in _tags(matrix, trial, record).items()},
        curve=History(record.history).to_json(),
        counts=progress.counts if progress else {},
        outcome=outcome,
        files=[file for file in files if file.exists()],
        started_at=progress.started_at if progress else None,
        ended_at=result.ended_at if result else None,
    )


def _params(matrix: Matrix, trial: Trial, test_set: str, record: Record) -> dict[str, Any]:
    """Leave out what can change while the trial stays the same, since a param can't."""
    spec, settings = matrix.models[trial.model], matrix.settings
    params = settings.training.model_dump(mode="json", exclude={"weights", *CHANGEABLE_SETTINGS}) | trial.axes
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
