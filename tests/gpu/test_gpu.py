"""The GPU code, on a card or else on its stand-in. Of augsweep it needs only data/ and training/."""

import contextlib
import os
import time
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch._subclasses import FakeTensorMode

from augsweep.data.augmentations import USUAL_STRENGTHS, Augmentation
from augsweep.data.cache import PixelCache
from augsweep.data.dataset import load_dataset
from augsweep.data.reading.source import Source
from augsweep.data.synthetic import write_tiles
from augsweep.data.views import view_table
from augsweep.training import graphs, loop, timing
from augsweep.training.augmenter import Augmenter
from augsweep.training.cards import check_cards, visible_cards
from augsweep.training.checkpoints import snapshot
from augsweep.training.devices import Device, borrowing_torch, use_cpu, use_gpu
from augsweep.training.features import Encoder
from augsweep.training.feed import Feed
from augsweep.training.graphs import fastest_stepper
from augsweep.training.lease import Lease, StoppedError
from augsweep.training.models import build_model, construct, describe, frozen_model
from augsweep.training.optimizers import Optimizer
from augsweep.training.recipe import PAPER_MODELS, Recipe
from augsweep.training.step import Step, batch_bounds

HAS_CARD = torch.cuda.is_available()
EXACT = Recipe(learning_rate=0.001, deterministic=True, max_epochs=3)


def random_data(count, size):
    pixels = np.random.default_rng(0).integers(256, size=(count, size, size, 3), dtype=np.uint8)
    return pixels, np.arange(count)[:, None] % np.array([count, 8, 2])


def stepped(model, spec, recipe, graphed, window_rows=None, augmenter=None):
    """Return the state after an epoch with a short last batch, and why it went eager."""
    pixels, samples = random_data(27, spec.image_size)
    feed = Feed(pixels, spec, use_gpu(recipe), window_rows=window_rows, augmenter=augmenter)
    bounds, heard = batch_bounds(len(samples), 10), []
    feed.reserve(11)
    step = Step(model, feed, recipe, np.ones(2))
    stepper = fastest_stepper(step, samples, bounds, heard.append) if graphed else step
    for number, batch in enumerate(feed.batches(samples, bounds)):
        feed.device.seed(number)
        stepper(batch)
    return snapshot(step.state()), heard


@pytest.mark.parametrize("precision", ["auto", "fp32"])
@pytest.mark.parametrize("name", PAPER_MODELS if HAS_CARD else PAPER_MODELS[2:])
def test_graphed_steps_match_eager_ones(name, precision):
    spec, recipe = describe(name, 96 if HAS_CARD else 75), replace(EXACT, precision=precision)
    eager, _ = stepped(build_model(spec, 2, 0, None), spec, recipe, graphed=False)
    graphed, heard = stepped(build_model(spec, 2, 0, None), spec, recipe, graphed=True, window_rows=20)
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
    with contextlib.suppress(StoppedError):
        [outcome] = loop.train(training, [twin], Feed(pixels, spec, use_gpu(recipe)), lease)
        return outcome


@pytest.mark.parametrize("optimizer", ["sgd", "adamw"])
def test_a_graph_follows_the_schedule(optimizer):
    spec, recipe = describe("small_cnn", 32), replace(EXACT, optimizer=optimizer, schedule="cosine")
    eager, _ = stepped(build_model(spec, 2, 0, None), spec, recipe, graphed=False)
    graphed, heard = stepped(build_model(spec, 2, 0, None), spec, recipe, graphed=True)
    assert heard == [] and graphed["steps"] == 3
    torch.testing.assert_close(graphed, eager)


def test_a_planted_rate_that_the_graph_freezes_is_caught(monkeypatch):
    def counted_in_python(optimizer):
        optimizer._steps.add_(1)
        optimizer.calls = getattr(optimizer, "calls", 0) + 1
        return 0.01 / optimizer.calls

    monkeypatch.setattr(Optimizer, "_next_rate", counted_in_python)
    with pytest.raises(AssertionError):
        test_a_graph_follows_the_schedule("sgd")


def test_an_encoder_gives_the_cpus_features():
    spec, (pixels, samples) = describe("torchvision/resnet18", 32), random_data(21, 32)
    on_cpu, on_card = (
        Encoder(frozen_model(spec, None), spec, device).features(pixels, samples[:, 0], samples[:, 1])
        for device in (use_cpu(), use_gpu(Recipe(precision="fp32")))
    )
    np.testing.assert_allclose(on_card, on_cpu, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("modern", [{}, {"optimizer": "adamw", "schedule": "cosine"}])
def test_a_resumed_trial_matches_an_unbroken_one(tmp_path, monkeypatch, modern):
    monkeypatch.setattr(loop, "HEARTBEAT_SECONDS", 0)
    spec, recipe = describe("googlenet", 64), replace(EXACT, keep="last", **modern)
    pixels, samples = random_data(47, 64)
    unbroken = trained(tmp_path / "unbroken", spec, recipe, pixels, [samples] * 3)
    assert trained(tmp_path / "broken", spec, recipe, pixels, [samples] * 3, stop_after=8) is None
    torch.testing.assert_close(
        trained(tmp_path / "broken", spec, recipe, pixels, [samples] * 3).weights, unbroken.weights
    )


def test_bf16_reaches_fp32s_accuracy_within_seed_noise(tmp_path):
    dataset = load_dataset(Source(write_tiles(tmp_path / "tiles", 50, 20 if HAS_CARD else 6, 32)), tmp_path, [32])
    cache = PixelCache(tmp_path, 32)
    rows = dataset.images["content"].map(cache.rows()).to_numpy()
    every = np.array([(row, view, label) for row, label in zip(rows, dataset.labels, strict=True) for view in range(8)])
    patient = np.repeat(dataset.units, 8) % 5
    parts = [every[patient > 1], every[patient == 1], every[patient == 0]]

    def accuracy(precision, seed):
        recipe = Recipe(learning_rate=0.001, max_epochs=3 if HAS_CARD else 2, precision=precision)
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
    found = on_gpu(torch.from_numpy(pixels).to(use_gpu(EXACT).where), samples[:, 0], samples[:, 1])
    assert (found.cpu().int() - expected).abs().max() <= 2
    spec = describe("small_cnn", 96)
    (eager, _), (graphed, heard) = (
        stepped(build_model(spec, 2, 0, None), spec, EXACT, graphed, 20, on_gpu) for graphed in (False, True)
    )
    assert heard == []
    torch.testing.assert_close(graphed, eager)


def test_a_deterministic_transformer_repeats_itself_without_fused_attention():
    spec = describe("torchvision/vit_b_32" if HAS_CARD else "timm/test_vit", 64)
    first, second = (stepped(build_model(spec, 2, 0, None), spec, EXACT, graphed=True)[0] for _ in range(2))
    torch.testing.assert_close(first, second, rtol=0, atol=0)
    backends = torch.backends.cuda
    assert not (backends.flash_sdp_enabled() or backends.mem_efficient_sdp_enabled() or backends.cudnn_sdp_enabled())


def test_cudnn_tunes_only_for_whole_batches():
    spec, tuning = describe("small_cnn", 16), {}
    model = build_model(spec, 2, 0, None)
    model.register_forward_pre_hook(lambda _, inputs: tuning.update({len(inputs[0]): torch.backends.cudnn.benchmark}))
    stepped(model, spec, Recipe(), graphed=True)
    assert tuning == {10: True, 7: False}


def test_a_warm_up_that_fails_midway_leaves_no_gradients():
    def fail_once(gradient):
        if not failed:
            failed.append(True)
            raise RuntimeError("called a synchronizing CUDA operation")

    spec, failed = describe("small_cnn", 16), []
    eager, _ = stepped(build_model(spec, 2, 0, None), spec, EXACT, graphed=False)
    model = build_model(spec, 2, 0, None)
    model[0].weight.register_hook(fail_once)  # by then the later layers have their gradients
    fallen, heard = stepped(model, spec, EXACT, graphed=True)
    assert "can't be captured" in heard[0]
    torch.testing.assert_close(fallen, eager)


def test_tuning_is_timed_apart_from_each_jobs_set_up(monkeypatch):
    def build_slowly_at_first(*arguments):
        time.sleep(0 if built else 2)
        built.append(True)
        return build_model(*arguments)

    built = []
    monkeypatch.setattr(timing, "build_model", build_slowly_at_first)
    speed = timing.measure_speed(describe("small_cnn", 16), Recipe(), use_gpu(Recipe()))
    assert speed.tuning_seconds > speed.setup_seconds


def test_borrowing_a_card_leaves_torch_as_it_was():
    def settings():
        backends = torch.backends
        flags = backends.cudnn.benchmark, backends.cudnn.allow_tf32, backends.cuda.flash_sdp_enabled()
        return *flags, torch.get_deterministic_debug_mode(), torch.get_num_threads(), dict(os.environ)

    before = settings()
    for recipe in (Recipe(), replace(EXACT, precision="fp32")):
        with borrowing_torch(0):
            use_gpu(recipe, threads=3)
        assert settings() == before


def test_every_tensor_of_a_forward_pass_is_on_the_card():
    spec, (pixels, samples) = describe("small_cnn", 16), random_data(10, 16)
    with contextlib.nullcontext() if HAS_CARD else FakeTensorMode(allow_non_fake_inputs=True):
        card = torch.device("cuda", 0)
        feed = Feed(pixels, spec, Device(card, bf16=False, is_gpu=True))
        with card:
            model = construct(spec, 2)
        [batch] = feed.batches(samples, [0, 10])
        with torch.no_grad():
            assert model(feed.inputs(batch)).device == card


@pytest.mark.skipif(not HAS_CARD, reason="needs a GPU")
def test_the_card_passes_its_check():
    [card] = check_cards(visible_cards()[:1])
    assert card.problem == "" and 0 < card.free_bytes <= card.total_bytes


def _never_copying_the_batch(step, static, stream, pool, capture_one=graphs._capture_one):
    replay = capture_one(step, static, stream, pool)
    return lambda batch: replay(static)


def _reading_the_loss(step, batch, learn=Step._learn):
    learn(step, batch)
    step.totals[0].item()


def _rebinding_the_totals(step, batch, learn=Step._learn):
    step.totals = step.totals.clone()
    learn(step, batch)


def _moving_the_window(feed, batch_size, reserve=Feed.reserve):
    reserve(feed, batch_size)
    feed._store = feed._store.clone()


@pytest.mark.parametrize(
    ("owner", "name", "fault"),
    [
        (graphs, "_capture_one", _never_copying_the_batch),
        (graphs, "_undone", lambda step: contextlib.nullcontext()),
        (Step, "_learn", _reading_the_loss),
        (Step, "_learn", _rebinding_the_totals),
        (Feed, "reserve", _moving_the_window),
    ],
)
def test_a_planted_fault_in_the_graph_is_caught(monkeypatch, owner, name, fault):
    test_graphed_steps_match_eager_ones("small_cnn", "fp32")
    monkeypatch.setattr(owner, name, fault)
    with pytest.raises(AssertionError):
        test_graphed_steps_match_eager_ones("small_cnn", "fp32")


def test_a_planted_tensor_on_the_wrong_device_is_caught(monkeypatch):
    monkeypatch.setattr("augsweep.training.feed.view_table", lambda size, _: view_table(size, torch.device("cpu")))
    with pytest.raises(RuntimeError, match="device"):
        test_every_tensor_of_a_forward_pass_is_on_the_card()
