"""The check that guards CUDA graphs, driven by stand-ins for a capture. tests/gpu has the real ones."""

import numpy as np
import pytest
import torch

from augsweep.training.checkpoints import snapshot
from augsweep.training.devices import use_cpu
from augsweep.training.feed import Feed
from augsweep.training.graphs import fastest_stepper
from augsweep.training.models import build_model, describe
from augsweep.training.recipe import Recipe
from augsweep.training.step import Step, batch_bounds
from helpers import noise


def faithful(step, batches):
    step(batches[0])  # warming up changes the state
    return {len(batch): step for batch in batches}


def stuck_on_its_input(step, batches):
    return {len(static): lambda _, static=static: step(static) for static in batches}


def stuck_on_a_dropout_mask(step, batches):
    return {len(batch): lambda batch: (torch.manual_seed(0), step(batch)) for batch in batches}


def without_batch_norm_statistics(step, batches):
    def replay(batch):
        kept = snapshot(step.state())
        step(batch)
        step.restore(step.state() | {key: tensor for key, tensor in kept.items() if "running_" in key})

    return {len(batch): replay for batch in batches}


def impossible(step, batches):
    step(batches[0])
    raise RuntimeError("called a synchronizing CUDA operation")


@pytest.mark.parametrize(
    ("capture", "said"),
    [
        (faithful, None),
        (stuck_on_its_input, "did not repeat"),
        (stuck_on_a_dropout_mask, "did not repeat"),
        (without_batch_norm_statistics, "did not repeat"),
        (impossible, "can't be captured in a CUDA graph (called a synchronizing"),
    ],
)
def test_only_a_faithful_graph_is_used_and_trying_leaves_no_trace(capture, said):
    spec, recipe = describe("small_cnn", 12), Recipe()
    layers = build_model(spec, 2, 0, None)
    feed = Feed(np.stack([noise(seed) for seed in range(24)]), spec, use_cpu())
    step = Step(torch.nn.Sequential(*layers[:-1], torch.nn.Dropout(0.2), layers[-1]), feed, recipe, np.ones(2))
    before, heard = snapshot(step.state()), []
    samples = np.arange(24)[:, None] % np.array([24, 8, 2])
    stepper = fastest_stepper(step, samples, batch_bounds(24, 10), heard.append, capture)
    assert (stepper is step, len(heard)) == ((True, 1) if said else (False, 0))
    assert not said or said in heard[0]
    assert all(torch.equal(tensor, before[key]) for key, tensor in step.state().items())
