import contextlib
import os
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from augsweep.data.augmentations import USUAL_STRENGTHS, Augmentation
from augsweep.data.files import seed_from, write_json
from augsweep.training import loop
from augsweep.training.augmenter import Augmenter
from augsweep.training.checkpoints import read_position
from augsweep.training.devices import use_cpu
from augsweep.training.feed import Feed
from augsweep.training.history import DivergedError, Epoch, History
from augsweep.training.lease import Lease, StoppedError
from augsweep.training.loop import Training, Twin, train
from augsweep.training.models import build_model, describe
from augsweep.training.recipe import Recipe
from augsweep.training.step import Step, batch_bounds, loss_weights

SIZE = 16
PIXELS = np.random.default_rng(0).integers(256, size=(30, SIZE, SIZE, 3), dtype=np.uint8)
SPEC = describe("small_cnn", SIZE)
RECIPE = Recipe(learning_rate=0.001, max_epochs=8, patience=2, stop_metric="loss", batch_size=5)


def samples(images, views=1):
    return np.array([(image, view, image % 2) for image in images for view in range(views)])


TRAIN, TEST = samples(range(18)), samples(range(26, 30), 8)
# The second twin validates on training images, so it goes on after the first has stopped.
VALIDATION = {"first": samples(range(18, 26), 8), "second": samples(range(6))}


@pytest.fixture(autouse=True)
def with_dropout(monkeypatch):
    """So that a lost random state shows."""

    def build(*arguments):
        model = build_model(*arguments)
        return torch.nn.Sequential(*model[:-1], torch.nn.Dropout(0.3), model[-1])

    monkeypatch.setattr(loop, "build_model", build)
    monkeypatch.setattr(loop, "HEARTBEAT_SECONDS", 0)


def run(
    folder,
    keys=tuple(VALIDATION),
    recipe=RECIPE,
    stop_after=None,
    window_rows=None,
    reports=None,
    augmenter=None,
    bf16=False,
):
    """What each twin ends with, as plain values. `stop_after` counts progress reports."""
    lease, outcomes, reports = Lease.grant(folder / "leases"), {}, [] if reports is None else reports

    def report(done, saved):
        reports.append(done)
        if len(reports) == stop_after:
            lease.request_stop()

    twins = [Twin(key, VALIDATION[key], TEST, folder / f"{key}.safetensors", report) for key in keys]
    feed = Feed(PIXELS, SPEC, replace(use_cpu(), bf16=bf16), window_rows=window_rows, augmenter=augmenter)
    with contextlib.suppress(StoppedError):
        trained = samples(range(6), 3) if augmenter else TRAIN
        for outcome in train(Training(SPEC, recipe, 2, 7, trained, None), twins, feed, lease):
            outcomes[outcome.twin.key] = {
                "curve": [(e.train_loss, e.train_accuracy, e.val_loss, e.val_accuracy) for e in outcome.history.epochs],
                "weights": {key: tensor.numpy().tobytes() for key, tensor in outcome.weights.items()},
                "logits": outcome.logits.tobytes(),
            }
    return outcomes


@pytest.mark.parametrize("keep", ["best", "last"])
def test_a_twin_equals_its_solo_run(tmp_path, keep):
    recipe = replace(RECIPE, keep=keep)
    together = run(tmp_path / "together", recipe=recipe)
    assert len(together["first"]["curve"]) < len(together["second"]["curve"])
    for key in VALIDATION:
        assert run(tmp_path / key, [key], recipe)[key] == together[key]


def test_twins_train_once(tmp_path, monkeypatch):
    steps, step = [], Step.__call__
    monkeypatch.setattr(Step, "__call__", lambda self, batch: steps.append(len(batch)) or step(self, batch))
    epochs = max(len(outcome["curve"]) for outcome in run(tmp_path).values())
    assert steps == [5, 5, 5, 3] * epochs


@pytest.mark.parametrize("keep", ["best", "last"])
@pytest.mark.parametrize("stop_after", [1, 4, 7, 11, 17])
def test_a_resumed_trial_equals_an_unbroken_one_bit_for_bit(tmp_path, stop_after, keep):
    recipe = replace(RECIPE, keep=keep)
    unbroken, outcomes, stops = run(tmp_path / "unbroken", recipe=recipe), {}, 0
    while len(outcomes) < 2:
        torch.manual_seed(stops)
        outcomes |= run(tmp_path / "broken", [k for k in VALIDATION if k not in outcomes], recipe, stop_after + 3)
        stops += 1
        assert stops < 60
    assert stops > 2
    assert outcomes == unbroken


@pytest.mark.parametrize("optimizer", ["sgd", "adamw"])
@pytest.mark.parametrize("stop_after", [2, 9, 15])
def test_a_schedule_resumes_bit_for_bit(tmp_path, optimizer, stop_after):
    recipe = replace(RECIPE, optimizer=optimizer, schedule="cosine")
    assert run(tmp_path / "broken", recipe=recipe, stop_after=stop_after) == {}
    assert (
        run(tmp_path / "broken", recipe=recipe) == run(tmp_path / "unbroken", recipe=recipe) != run(tmp_path / "plain")
    )


def test_in_bf16_too_twins_and_resumed_trials_agree_bit_for_bit(tmp_path):
    together = run(tmp_path / "together", bf16=True)
    assert run(tmp_path / "solo", ["second"], stop_after=9, bf16=True) == {}
    assert run(tmp_path / "solo", ["second"], bf16=True)["second"] == together["second"]
    assert together != run(tmp_path / "fp32")


def test_twins_that_were_interrupted_apart_still_come_out_right(tmp_path):
    run(tmp_path / "apart", ["second"], stop_after=9)
    assert run(tmp_path / "apart") == run(tmp_path / "together")


def test_raising_max_epochs_goes_on_from_the_cap(tmp_path):
    run(tmp_path / "raised", recipe=replace(RECIPE, max_epochs=2))
    reports = []
    assert run(tmp_path / "raised", reports=reports) == run(tmp_path / "straight")
    assert min(reports) > 2


def test_a_truncated_checkpoint_starts_afresh(tmp_path):
    run(tmp_path / "cut", stop_after=12)
    assert read_position(tmp_path / "cut/first.safetensors").epoch == 1
    os.truncate(tmp_path / "cut/first.safetensors", 20_000)
    assert run(tmp_path / "cut") == run(tmp_path / "whole")


def test_a_long_epoch_is_saved_as_it_goes(tmp_path, monkeypatch):
    monkeypatch.setattr("augsweep.training.checkpoints.MAX_UNSAVED_SECONDS", 0)
    steps, step = [], Step.__call__

    def crash_at_the_third(self, batch):
        steps.append(1 / (2 - len(steps)))
        step(self, batch)

    monkeypatch.setattr(Step, "__call__", crash_at_the_third)
    with pytest.raises(ZeroDivisionError):
        run(tmp_path)
    position = read_position(tmp_path / "first.safetensors")
    assert (position.epoch, position.step) == (0, 2)


def test_the_best_epochs_weights_are_the_ones_tested(tmp_path):
    best = run(tmp_path / "best", ["first"])["first"]
    epoch = 1 + np.argmin([val_loss for _, _, val_loss, _ in best["curve"]])
    assert len(best["curve"]) == epoch + RECIPE.patience
    stopped_there = run(tmp_path / "last", ["first"], replace(RECIPE, keep="last", max_epochs=epoch))["first"]
    assert (best["weights"], best["logits"]) == (stopped_there["weights"], stopped_there["logits"])


def test_streaming_pixels_through_a_window_changes_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr("augsweep.training.feed._CPU_BATCH_PIXELS", 0)
    assert run(tmp_path / "window", window_rows=11) == run(tmp_path / "resident")


def test_the_loop_equals_a_plain_pytorch_loop(tmp_path):
    recipe = replace(RECIPE, max_epochs=2, keep="last", weight_decay=1.0)
    ours = run(tmp_path, ["first"], recipe)["first"]["weights"]
    model = loop.build_model(SPEC, 2, 7, None)
    optimizer = torch.optim.SGD(model.parameters(), 0.001, momentum=0.9, weight_decay=1.0)
    images = (torch.tensor(PIXELS).permute(0, 3, 1, 2) / 255 - 0.5) / 0.25
    for epoch in (1, 2):
        seed = seed_from(7, "epoch", epoch)
        for step, batch in enumerate(torch.tensor(np.random.default_rng(seed).permutation(18)).split(5)):
            torch.manual_seed(seed + step)
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(model(images[batch].contiguous()), batch % 2).backward()
            optimizer.step()
    for key, tensor in model.state_dict().items():
        assert np.frombuffer(ours[key], tensor.numpy().dtype) == pytest.approx(tensor.numpy().ravel(), abs=1e-5), key


def test_a_nan_loss_says_why(tmp_path):
    with pytest.raises(DivergedError, match=r"in epoch 1\. Try a lower training\.learning_rate"):
        run(tmp_path, recipe=replace(RECIPE, learning_rate=1e30))


def test_a_stale_lease_can_neither_write_nor_remove(tmp_path):
    stale, file = Lease.grant(tmp_path / "leases"), tmp_path / "result.json"
    write_json(file, "retry", Lease.grant(tmp_path / "leases").folder)
    assert stale.stop_requested()
    for overwrite in (lambda: write_json(file, "stale", stale.folder), lambda: stale.remove(file)):
        with pytest.raises(FileNotFoundError):
            overwrite()
    assert file.read_text() == '"retry"'


@given(st.integers(2, 500), st.integers(2, 64))
def test_batches_hold_every_sample_and_never_one_alone(count, size):
    bounds = batch_bounds(count, size)
    sizes = np.diff(bounds)
    assert (bounds[0], bounds[-1]) == (0, count)
    assert (sizes[:-1] == size).all() and 2 <= sizes[-1] <= size + 1


def test_class_weights_average_one():
    labels = np.array([0, 0, 0, 1])
    assert loss_weights(Recipe(class_weights="balanced"), labels, 2) == pytest.approx([2 / 3, 2])
    assert loss_weights(Recipe(class_weights=(1.0, 5.0)), labels, 2) == pytest.approx([0.5, 2.5])


@pytest.mark.parametrize(("metric", "best"), [("accuracy", 2), ("loss", 3), ("balanced_accuracy", 1)])
def test_the_stopping_metric_picks_the_epoch(metric, best):
    scores = [(0.9, 0.6, 0.8), (0.8, 0.7, 0.7), (0.1, 0.7, 0.6)]
    history, recipe = (
        History([Epoch(0, 0, *score, 0, 0, 0) for score in scores]),
        Recipe(stop_metric=metric, patience=2),
    )
    assert (history.best_epoch(recipe), history.stopped_early(recipe)) == (best, best == 1)


@pytest.mark.parametrize("stop_after", [1, 3, 5])
def test_an_augmentation_set_resumes_bit_for_bit_within_a_window(tmp_path, stop_after):
    augmenter = Augmenter(Augmentation(flip=True, **USUAL_STRENGTHS), 0, np.arange(30, dtype=np.uint64), tmp_path)
    options = {"keys": ["second"], "recipe": replace(RECIPE, max_epochs=2), "window_rows": 10, "augmenter": augmenter}
    assert run(tmp_path / "broken", stop_after=stop_after, **options) == {}
    assert run(tmp_path / "broken", **options) == run(tmp_path / "unbroken", **options) != {}
