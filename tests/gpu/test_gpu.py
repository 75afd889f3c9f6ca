"""Needs a GPU, and of augsweep only data/ and training/."""

import contextlib
from dataclasses import replace

import numpy as np
import pytest
import torch

from augsweep.data.augmentations import USUAL_STRENGTHS, Augmentation
from augsweep.data.cache import PixelCache
from augsweep.data.dataset import load_dataset
from augsweep.data.listing import Source
from augsweep.data.synthetic import write_tiles
from augsweep.training import loop
from augsweep.training.augmenter import Augmenter
from augsweep.training.checkpoints import snapshot
from augsweep.training.devices import use_device
from augsweep.training.feed import Feed
from augsweep.training.graphs import fastest_stepper
from augsweep.training.lease import Lease
from augsweep.training.models import build_model, describe
from augsweep.training.recipe import PAPER_MODELS, Recipe
from augsweep.training.step import Step, batch_bounds

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")

EXACT = Recipe(learning_rate=0.001, deterministic=True, max_epochs=3)


def random_data(count, size):
    pixels = np.random.default_rng(0).integers(256, size=(count, size, size, 3), dtype=np.uint8)
    return pixels, np.arange(count)[:, None] % np.array([count, 8, 2])


def stepped(model, spec, recipe, graphed, window_rows=None, augmenter=None):
    """The state after an epoch with a short last batch, and why it went eager."""
    pixels, samples = random_data(47, spec.image_size)
    feed, bounds, heard = (
        Feed(pixels, spec, use_device(True, recipe), window_rows=window_rows, augmenter=augmenter),
        batch_bounds(47, 10),
        [],
    )
    feed.reserve(11)
    step = Step(model, feed, recipe, np.ones(2))
    stepper = fastest_stepper(step, samples, bounds, heard.append) if graphed else step
    for number, batch in enumerate(feed.batches(samples, bounds)):
        feed.device.seed(number)
        stepper(batch)
    return snapshot(step.state()), heard


@pytest.mark.parametrize("precision", ["auto", "fp32"])
@pytest.mark.parametrize("name", PAPER_MODELS)
def test_graphed_steps_match_eager_ones(name, precision):
    spec, recipe = describe(name, 96), replace(EXACT, precision=precision)
    eager, _ = stepped(build_model(spec, 2, 0, None), spec, recipe, graphed=False)
    graphed, heard = stepped(build_model(spec, 2, 0, None), spec, recipe, graphed=True, window_rows=25)
    assert heard == []
    torch.testing.assert_close(graphed, eager)


def test_a_model_that_syncs_trains_eagerly_and_says_so():
    class Branching(torch.nn.Dropout):
        def forward(self, inputs):
            return super().forward(inputs) if inputs.sum().item() else inputs

    spec = describe("small_cnn", 32)
    eager, _ = stepped(torch.nn.Sequential(Branching(), build_model(spec, 2, 0, None)), spec, EXACT, graphed=False)
    fallen, heard = stepped(torch.nn.Sequential(Branching(), build_model(spec, 2, 0, None)), spec, EXACT, graphed=True)
    assert "can't be captured" in heard[0]
    torch.testing.assert_close(fallen, eager)


def trained(folder, spec, recipe, pixels, parts, seed=0, stop_after=None):
    lease, reports = Lease.grant(folder / "leases"), []

    def report(done, saved):
        reports.append(done)
        if len(reports) == stop_after:
            lease.request_stop()

    twin = loop.Twin("twin", parts[1], parts[2], folder / "checkpoint.safetensors", report)
    training = loop.Training(spec, recipe, 2, seed, parts[0], None, goes_eager=pytest.fail)
    with contextlib.suppress(loop.StoppedError):
        [outcome] = loop.train(training, [twin], Feed(pixels, spec, use_device(True, recipe)), lease)
        return outcome


def test_a_resumed_trial_matches_an_unbroken_one(tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "HEARTBEAT_SECONDS", 0)
    spec, recipe = describe("googlenet", 64), replace(EXACT, keep="last")
    pixels, samples = random_data(47, 64)
    unbroken = trained(tmp_path / "unbroken", spec, recipe, pixels, [samples] * 3)
    assert trained(tmp_path / "broken", spec, recipe, pixels, [samples] * 3, stop_after=8) is None
    torch.testing.assert_close(
        trained(tmp_path / "broken", spec, recipe, pixels, [samples] * 3).weights, unbroken.weights
    )


def test_bf16_reaches_fp32s_accuracy_within_seed_noise(tmp_path):
    dataset = load_dataset(Source(write_tiles(tmp_path / "tiles", 50, 20, 32)), tmp_path, [32], [])
    cache = PixelCache(tmp_path, 32)
    rows = dataset.images["content"].map(cache.rows()).to_numpy()
    every = np.array([(row, view, label) for row, label in zip(rows, dataset.labels, strict=True) for view in range(8)])
    patient = np.repeat(dataset.units, 8) % 5
    parts = [every[patient > 1], every[patient == 1], every[patient == 0]]

    def accuracy(precision, seed):
        recipe = Recipe(learning_rate=0.001, max_epochs=3, precision=precision)
        outcome = trained(
            tmp_path / f"{precision}{seed}", describe("small_cnn", 32), recipe, cache.pixels(), parts, seed
        )
        return (outcome.logits.argmax(axis=1) == parts[2][:, 2]).mean()

    fp32, bf16 = (np.array([accuracy(precision, seed) for seed in range(5)]) for precision in ("fp32", "auto"))
    assert fp32.mean() > 0.65
    assert abs(bf16.mean() - fp32.mean()) < max(0.01, 2 * fp32.std(ddof=1))


def test_an_augmentation_set_makes_the_cpus_views_and_keeps_the_graph(tmp_path):
    pytest.importorskip("kornia")
    chosen, (pixels, samples) = Augmentation(flip=True, **USUAL_STRENGTHS), random_data(47, 96)
    on_cpu, on_gpu = (Augmenter(chosen, 0, np.arange(47, dtype=np.uint64), tmp_path) for _ in range(2))
    expected = on_cpu(torch.from_numpy(pixels), samples[:, 0], samples[:, 1])
    found = on_gpu(torch.from_numpy(pixels).cuda(), samples[:, 0], samples[:, 1])
    assert (found.cpu().int() - expected).abs().max() <= 2
    spec = describe("small_cnn", 96)
    (eager, _), (graphed, heard) = (
        stepped(build_model(spec, 2, 0, None), spec, EXACT, graphed, 25, on_gpu) for graphed in (False, True)
    )
    assert heard == []
    torch.testing.assert_close(graphed, eager)
