"""Trials, and the names of their folders and files."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from ...data.controls import EVERY_STRATEGY
from ...data.strategies import PAPER_AUGMENTATION, WHOLE_BUDGET, variant_name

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
        pieces = (self.strategy, model, variant, f"r{self.repeat}", f"f{self.fold}", self.id[:12])
        return "-".join(filter(None, pieces))

    @property
    def model_and_variant(self) -> str:
        return f"{self.model} ({self.variant})" if self.variant else self.model

    @property
    def fold_and_repeat(self) -> str:
        return f"fold {self.fold} repeat {self.repeat}" if self.repeat > 1 else f"fold {self.fold}"

    def __str__(self) -> str:
        return f"{self.strategy} {self.model_and_variant} {self.fold_and_repeat}"
