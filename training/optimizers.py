"""Updating the weights. All that changes from step to step lives on the device, where a CUDA graph can change it too.

These call the functions behind torch.optim's classes, which would import torch's compiler and so take seconds.
"""

import math

import torch
from torch import nn
from torch.optim.adamw import adamw
from torch.optim.sgd import sgd

from .recipe import WARM_UP_SHARE, Recipe

_SQUARES_DECAY, _EPSILON = 0.999, 1e-8  # AdamW's usual ones


class Optimizer:
    def __init__(self, model: nn.Module, recipe: Recipe, steps_per_epoch: int) -> None:
        self._recipe, self._steps_per_epoch = recipe, steps_per_epoch
        self._parameters = dict(model.named_parameters())
        where = next(iter(self._parameters.values())).device
        self._momentum = {name: torch.zeros_like(parameter) for name, parameter in self._parameters.items()}
        adapted = self._parameters if recipe.optimizer == "adamw" else {}
        self._squares = {name: torch.zeros_like(parameter) for name, parameter in adapted.items()}
        self._updates = {name: torch.zeros((), device=where) for name in adapted}
        self._steps = torch.zeros((), dtype=torch.int64, device=where)

    def state(self) -> dict[str, torch.Tensor]:
        """Return the live tensors."""
        kinds = {"momentum": self._momentum, "squares": self._squares, "updates": self._updates}
        state = {f"{kind}/{name}": tensor for kind, tensors in kinds.items() for name, tensor in tensors.items()}
        return state if self._recipe.schedule == "constant" else state | {"steps": self._steps}

    def update(self) -> None:
        """Use up the gradients."""
        gradients = {name: each.grad for name, each in self._parameters.items() if each.grad is not None}
        rate = self._next_rate()
        if self._recipe.optimizer == "sgd":
            self._sgd(gradients, rate)
        else:
            # As is usual, biases and the scales of normalisation don't decay.
            for decays in (True, False):
                group = {name: gradient for name, gradient in gradients.items() if (gradient.ndim > 1) == decays}
                self._adamw(group, rate, self._recipe.weight_decay if decays else 0.0)
        for name in gradients:
            self._parameters[name].grad = None

    def _next_rate(self) -> float | torch.Tensor:
        recipe = self._recipe
        if recipe.schedule == "constant":
            return recipe.learning_rate
        step = self._steps.add_(1).double()
        if recipe.schedule == "inverse":
            return (recipe.learning_rate / (1 + step / self._steps_per_epoch)).float()
        total = recipe.max_epochs * self._steps_per_epoch
        warm_up = math.ceil(WARM_UP_SHARE * total)
        decayed = (step - warm_up).clamp(min=0) / (total - warm_up + 1)
        return (recipe.learning_rate * (step / warm_up).clamp(max=1) * (1 + torch.cos(math.pi * decayed)) / 2).float()

    def _sgd(self, gradients: dict[str, torch.Tensor], rate: float | torch.Tensor) -> None:
        sgd(
            [self._parameters[name] for name in gradients],
            list(gradients.values()),
            [self._momentum[name] for name in gradients],
            lr=rate,  # pyright: ignore[reportArgumentType]
            momentum=self._recipe.momentum,
            weight_decay=self._recipe.weight_decay,
            dampening=0.0,
            nesterov=False,
            maximize=False,
            fused=True,
        )

    def _adamw(self, gradients: dict[str, torch.Tensor], rate: float | torch.Tensor, weight_decay: float) -> None:
        adamw(
            [self._parameters[name] for name in gradients],
            list(gradients.values()),
            [self._momentum[name] for name in gradients],
            [self._squares[name] for name in gradients],
            [],
            [self._updates[name] for name in gradients],
            lr=rate,
            beta1=self._recipe.momentum,
            beta2=_SQUARES_DECAY,
            eps=_EPSILON,
            weight_decay=weight_decay,
            amsgrad=False,
            maximize=False,
            fused=True,
        )
