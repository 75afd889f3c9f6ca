"""A trial's epochs, and the stopping rule that reads them."""

from dataclasses import dataclass, field
from typing import Any, Self

from .recipe import Recipe


class DivergedError(Exception):
    """The loss is no longer a number. Trying again would give the same."""


@dataclass(frozen=True)
class Epoch:
    train_loss: float
    train_accuracy: float
    val_loss: float | None  # None with no validation part
    val_accuracy: float | None
    val_balanced_accuracy: float | None
    fit_seconds: float
    validation_seconds: float
    ended_at: float  # Unix time
    val_auc: float | None = None  # only if it is the stopping metric, and the validation part has two classes


@dataclass
class History:
    epochs: list[Epoch] = field(default_factory=list)

    @classmethod
    def from_json(cls, epochs: list[dict[str, Any]]) -> Self:
        return cls([Epoch(**epoch) for epoch in epochs])

    def to_json(self) -> list[dict[str, Any]]:
        return [
            {key: value for key, value in vars(epoch).items() if key != "val_auc" or value is not None}
            for epoch in self.epochs
        ]

    def __len__(self) -> int:
        return len(self.epochs)

    def best_epoch(self, recipe: Recipe) -> int:
        """Return the best epoch, counted from 1, or 0 before the first. A tie goes to the earlier epoch."""
        metric = recipe.stop_metric
        if metric == "auc" and any(epoch.val_auc is None for epoch in self.epochs):
            metric = "loss"
        sign = -1 if metric == "loss" else 1
        scores = [sign * (getattr(epoch, f"val_{metric}") or 0) for epoch in self.epochs]
        return scores.index(max(scores)) + 1 if scores else 0

    def kept_epoch(self, recipe: Recipe) -> int:
        return self.best_epoch(recipe) if recipe.keep == "best" else len(self)

    def stopped_early(self, recipe: Recipe) -> bool:
        return len(self) - self.best_epoch(recipe) >= recipe.patience

    def is_over(self, recipe: Recipe) -> bool:
        return self.stopped_early(recipe) or len(self) >= recipe.max_epochs
