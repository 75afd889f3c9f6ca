"""One training step: gather, view, normalise, forward, backward, update."""

import numpy as np
import torch
from torch import nn

from .feed import LABEL, AnyFeed
from .optimizers import Optimizer
from .recipe import Recipe


def batch_bounds(samples: int, batch_size: int) -> list[int]:
    """Return where batches start and end. A lone last sample joins the batch before: BatchNorm can't train on one."""
    starts = list(range(0, samples, batch_size))
    if batch_size > 1 and len(starts) > 1 and samples % batch_size == 1:
        starts.pop()
    return [*starts, samples]


def loss_weights(recipe: Recipe, labels: np.ndarray, classes: int) -> np.ndarray:
    """Return class weights that average 1 over the training samples, so that the learning rate keeps its sense."""
    sizes = np.bincount(labels, minlength=classes)
    if recipe.class_weights == "none":
        return np.ones(classes)
    weights = 1 / np.maximum(sizes, 1) if recipe.class_weights == "balanced" else np.array(recipe.class_weights)
    return weights / np.average(weights, weights=sizes)


class Step:
    """It holds everything that a step changes, and changes it only in place."""

    def __init__(
        self, model: nn.Module, feed: AnyFeed, recipe: Recipe, class_weights: np.ndarray, steps_per_epoch: int = 1
    ) -> None:
        self.feed, self.device = feed, feed.device
        self.model = self.device.place(model)
        self._weights = torch.tensor(class_weights, dtype=torch.float32, device=self.device.where)
        self._recipe = recipe
        self._optimizer = Optimizer(self.model, recipe, steps_per_epoch)
        self.totals = torch.zeros(2, dtype=torch.float64, device=self.device.where)  # loss, samples got right

    @property
    def classes(self) -> int:
        return len(self._weights)

    def __call__(self, batch: torch.Tensor) -> None:
        with self.device.tuning(is_worthwhile=len(batch) == self._recipe.batch_size):
            self._learn(batch)

    def _learn(self, batch: torch.Tensor) -> None:
        labels = batch[:, LABEL]
        with self.device.autocast():
            logits = self.model(self.feed.inputs(batch))
        # Not cross_entropy's own weighting, which rescales each batch and so undoes part of it.
        loss = (nn.functional.cross_entropy(logits.float(), labels, reduction="none") * self._weights[labels]).sum()
        (loss / len(batch)).backward()
        with torch.no_grad():
            self._optimizer.update()
            self.totals += torch.stack([loss, (logits.argmax(dim=1) == labels).sum()])

    def state(self) -> dict[str, torch.Tensor]:
        """Return the live tensors: weights, BatchNorm statistics, the optimizer's and the epoch's totals."""
        state = {f"model/{key}": tensor for key, tensor in self.model.state_dict().items()}
        return state | self._optimizer.state() | {"totals": self.totals}

    def restore(self, saved: dict[str, torch.Tensor]) -> None:
        for key, tensor in self.state().items():
            tensor.copy_(saved[key])
        self.model.zero_grad()  # a step that failed midway has left some gradients, which the next would add to
