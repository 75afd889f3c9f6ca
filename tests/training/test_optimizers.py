import copy
import math
from dataclasses import replace

import pytest
import torch

from augsweep.training.optimizers import Optimizer
from augsweep.training.recipe import Recipe

STEPS_PER_EPOCH, EPOCHS = 10, 3


def warmed_cosine(step):
    return (step + 1) / 3 if step < 3 else (1 + math.cos(math.pi * (step - 2) / 28)) / 2


@pytest.mark.parametrize("schedule", ["constant", "cosine"])
@pytest.mark.parametrize("name", ["sgd", "adamw"])
def test_updates_equal_those_of_torchs_own_classes(name, schedule):
    torch.manual_seed(0)
    ours = torch.nn.Linear(5, 3)
    theirs = copy.deepcopy(ours)
    recipe = Recipe(optimizer=name, schedule=schedule, learning_rate=0.05, weight_decay=0.1, max_epochs=EPOCHS)
    optimizer = Optimizer(ours, recipe, STEPS_PER_EPOCH)
    if name == "sgd":
        reference = torch.optim.SGD(theirs.parameters(), 0.05, momentum=0.9, weight_decay=0.1)
    else:
        groups = [{"params": [theirs.weight]}, {"params": [theirs.bias], "weight_decay": 0}]
        reference = torch.optim.AdamW(groups, 0.05, weight_decay=0.1)
    rates = torch.optim.lr_scheduler.LambdaLR(reference, warmed_cosine if schedule == "cosine" else lambda _: 1)
    for inputs in torch.randn(STEPS_PER_EPOCH * EPOCHS, 4, 5):
        for model in (ours, theirs):
            model(inputs).square().mean().backward()
        optimizer.update()
        reference.step()
        reference.zero_grad()
        rates.step()
        torch.testing.assert_close(ours.state_dict(), theirs.state_dict())


def test_max_epochs_enters_the_identity_only_with_a_schedule():
    assert Recipe(max_epochs=3).identity == Recipe().identity
    scheduled = Recipe(schedule="cosine")
    assert replace(scheduled, max_epochs=3).identity != scheduled.identity
