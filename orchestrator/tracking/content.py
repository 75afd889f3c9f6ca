"""What MLflow should show for a run, given its trial's folder."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ...data.files import digest
from ...data.strategies import EVERY_STRATEGY, WHOLE_BUDGET
from ..store.matrix import Matrix
from ..store.results import circumstances, measures
from ..store.trials import ARTIFACTS, FAILURE_LOG, Record, Trial

_STATUS = {
    "running": "RUNNING",
    "finished": "FINISHED",
    "failed": "FAILED",
    "interrupted": "KILLED",
    "pending": "KILLED",
}
# Params can't change, and these can while a trial stays the same.
_NOT_PARAMS = ("max_epochs", "deterministic")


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
    facts, spec, training = record.facts, matrix.models[trial.model], matrix.settings["training"]
    params: dict[str, Any] = {key: value for key, value in training.items() if key not in _NOT_PARAMS} | trial.axes
    params |= {
        "test_set": test_set,
        "way": f"{trial.strategy} {test_set}",
        "strategy_name": EVERY_STRATEGY[trial.strategy].name,
        "image_size": spec.image_size,
        "pretrained": spec.weights is not None,
        "starting_weights": spec.weights or "random",
        "seed": matrix.settings["matrix"]["seed"],
        "split_by": matrix.settings["matrix"]["split_by"],
        "positive": matrix.positive or "mean of all classes",
        "dataset_digest": matrix.dataset["digest"],
    }
    written = matrix.settings.get("augmentations", {}).get(trial.augmentation, {})
    params |= {f"augmentation.{key}": value for key, value in written.items() if key != "function"}
    if trial.budget != WHOLE_BUDGET:
        params["budget_samples"] = matrix.settings["matrix"]["budget_samples"]
    if "leak" in facts:
        params["leak"] = facts["leak"]
    tags = {"trial": trial.folder_name, "max_epochs": matrix.max_epochs, "augsweep.names": facts.get("names", "")}
    tags |= {f"hardware.{key}": value for key, value in facts.get("hardware", {}).items() if key != "pid"}
    tags |= {f"version.{key}": value for key, value in facts.get("versions", {}).items()}
    tags["failure"] = record.failure["cause"] if record.failure else ""
    outcome = {}
    files = [record.folder / FAILURE_LOG] if record.failure else []
    if record.state == "finished":
        outcome = {key: value for key, value in measures(matrix, facts, test_set).items() if value is not None}
        tags |= circumstances(facts)
        files = [record.folder / name for name in ARTIFACTS]
    return Content(
        key=run_key(trial, test_set),
        name=f"{trial.strategy} {test_set} {str(trial).partition(' ')[2]}",
        status=_STATUS[record.state],
        params={key: str(value) for key, value in params.items()},
        tags={key: str(value) for key, value in tags.items()},
        curve=facts.get("history", []),
        counts=facts.get("counts", {}),
        outcome=outcome,
        files=[file for file in files if file.exists()],
        started_at=facts.get("started_at"),
        ended_at=facts.get("ended_at") if record.state == "finished" else None,
    )
