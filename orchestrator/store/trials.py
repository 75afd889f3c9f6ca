"""Trials, and what their folders say about them."""

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from ...data.files import look_afresh, read_json
from ...data.strategies import EVERY_STRATEGY, PAPER_AUGMENTATION, WHOLE_BUDGET, variant_name

State = Literal["pending", "running", "interrupted", "failed", "finished"]

PROGRESS, RESULT, FAILURE, FAILURE_LOG = "progress.json", "result.json", "failure.json", "failure.log"
SAMPLES, PREDICTIONS = "samples.parquet", "predictions.parquet"
WEIGHTS, CHECKPOINT = "weights.safetensors", "checkpoint.safetensors"
EXTERNAL = "external.parquet"
ARTIFACTS = (SAMPLES, PREDICTIONS, WEIGHTS)

AXES = ("strategy", "model", "fold", "repeat", "augmentation", "budget")


@dataclass(frozen=True)
class Trial:
    strategy: str
    model: str
    fold: int
    repeat: int
    id: str = ""  # a hash of all that decides the result
    augmentation: str = PAPER_AUGMENTATION
    budget: str = WHOLE_BUDGET

    @property
    def axes(self) -> dict[str, Any]:
        return {axis: getattr(self, axis) for axis in AXES}

    @property
    def test_sets(self) -> tuple[str, ...]:
        return EVERY_STRATEGY[self.strategy].test_sets

    @property
    def variant(self) -> str:
        return variant_name(self.augmentation, self.budget)

    @cached_property
    def folder_name(self) -> str:
        model = re.sub(r"[^\w.]+", "_", self.model)[:60]
        variant = re.sub(r"\W+", "_", self.variant)
        return f"{self.strategy}-{model}{variant and '-'}{variant}-r{self.repeat}-f{self.fold}-{self.id[:12]}"

    def __str__(self) -> str:
        named = f"{self.model} ({self.variant})" if self.variant else self.model
        return f"{self.strategy} {named} fold {self.fold}" + (f" repeat {self.repeat}" if self.repeat > 1 else "")


@dataclass(frozen=True)
class Record:
    """A trial's folder, as read at one moment."""

    folder: Path
    state: State
    # result.json when finished; else progress.json, which has the same keys but for the outcome; else empty.
    facts: dict[str, Any]
    failure: dict[str, str] | None = None

    @property
    def epochs_done(self) -> float:
        return self.facts.get("epochs_done", 0)


def read_record(folder: Path, max_epochs: int | None, live_lease: str | None = None) -> Record:
    """With `max_epochs`, a trial that stopped at a lower cap is not finished."""
    look_afresh(folder.parent, folder)
    result = read_json(folder / RESULT)
    if result and _is_whole(folder, result):
        if result["stopped_early"] or result.get("lead_epochs", result["epochs_done"]) >= (max_epochs or 0):
            return Record(folder, "finished", result)
        if not (folder / FAILURE).exists():
            return Record(folder, "pending", result)
    progress = read_json(folder / PROGRESS) or result or {}
    if failure := read_json(folder / FAILURE):
        return Record(folder, "failed", progress, failure)
    if not progress:
        return Record(folder, "pending", {})
    return Record(folder, "running" if live_lease and progress.get("lease") == live_lease else "interrupted", progress)


def _is_whole(folder: Path, result: dict[str, Any]) -> bool:
    for name in result["file_bytes"].keys() & set(ARTIFACTS):
        try:
            if (folder / name).stat().st_size != result["file_bytes"][name]:
                return False
        except FileNotFoundError:
            if name != WEIGHTS:  # which people delete to make room
                return False
    return True
