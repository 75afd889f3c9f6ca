import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

from augsweep.data.augmentations import Augmentation
from augsweep.data.feature_cache import MISSING, FeatureCache, sample_keys
from augsweep.data.renewal import Renewal
from augsweep.data.samples import Samples
from augsweep.training.devices import use_cpu
from augsweep.training.head import FeatureFeed
from augsweep.training.lease import Lease
from augsweep.training.loop import Training, Twin, train
from augsweep.training.recipe import ModelSpec, Recipe

LABELS = np.arange(1500) % 3
SAMPLES = np.column_stack([np.arange(1500), np.zeros(1500, int), LABELS])
TRAIN, VALIDATION, TEST = np.split(SAMPLES, [600, 800])


def features_of(width):
    generator = np.random.default_rng(0)
    hidden = generator.normal(size=(len(LABELS), 12)) + 1.5 * np.eye(3, 12)[LABELS]
    return (hidden @ generator.normal(size=(12, width)) + generator.normal(size=(len(LABELS), width))).astype("f")


def trained(features, folder):
    spec = ModelSpec("any", 8, (), (), None, features=features.shape[1])
    training = Training(spec, Recipe(layers="head"), 3, 0, TRAIN, None)
    twin = Twin("only", VALIDATION, TEST, folder / "checkpoint.safetensors")
    [outcome] = train(training, [twin], FeatureFeed(features, use_cpu()), Lease.grant(folder / "leases"))
    return outcome


@pytest.mark.parametrize(("width", "scale", "offset"), [(16, 1, 0), (512, 1e-4, 0), (512, 100, 1e5), (2560, 1, 3)])
def test_a_head_does_as_well_as_logistic_regression_at_any_width_and_scale(tmp_path, width, scale, offset):
    features = features_of(width) * np.float32(scale) + np.float32(offset)
    features[:, 0] = 0  # a dead one
    scaled = StandardScaler().fit(features[:600]).transform(features)
    rival = LogisticRegression(max_iter=500).fit(scaled[:600], LABELS[:600]).score(scaled[800:], LABELS[800:])
    assert (trained(features, tmp_path).logits.argmax(axis=1) == LABELS[800:]).mean() > max(0.6, rival - 0.02)


def test_nothing_of_a_head_is_fitted_to_the_test_part(tmp_path):
    features = features_of(16)
    changed = features.copy()
    changed[800:] = 50 * changed[800:] + 7
    torch.testing.assert_close(
        trained(changed, tmp_path / "a").weights, trained(features, tmp_path / "b").weights, atol=0, rtol=0
    )


@given(st.lists(st.integers(0, 2**64 - 1), min_size=2, max_size=20, unique=True), st.integers(0, 11))
def test_a_cache_cut_short_by_a_crash_keeps_its_whole_rows_and_grows_again(tmp_path_factory, numbers, lost_bytes):
    cache, keys = FeatureCache(tmp_path_factory.mktemp("cache"), "any", 3), np.array(numbers, np.uint64)
    values = np.arange(3 * len(keys), dtype="f").reshape(-1, 3)
    cache.append(keys, values)
    with next(cache.folder.glob("*.f32")).open("r+b") as file:
        file.truncate(values.nbytes - lost_bytes - 1)
    assert cache.rows_of(keys).tolist() == [*range(len(keys) - 1), MISSING]
    cache.append(keys[-1:], values[-1:])
    np.testing.assert_array_equal(cache.features()[cache.rows_of(keys)], values)


def test_samples_share_a_key_only_if_they_share_their_pixels():
    images, views = np.repeat(np.arange(50, dtype=np.uint64), 8), np.tile(np.arange(8), 50)
    blur, paper = Augmentation(blur=0.01), sample_keys(images, views, None, 0)
    blurred = sample_keys(images, views, blur, 0)
    assert len({*paper}) == 400 and (paper == sample_keys(images, views, None, 1)).all()
    assert (blurred == sample_keys(images, views, Augmentation(blur=0.01, copies=20), 0)).all()
    for other in (paper, sample_keys(images, views, blur, 1), sample_keys(images, views, Augmentation(blur=0.02), 0)):
        assert ((blurred == other) == (views == 0)).all()


@given(st.none() | st.integers(1, 9), st.integers(2, 6))
def test_renewed_views_keep_the_steps_and_change_with_each_epoch(copies, draws):
    views = (copies or 7) + 1
    fixed, renewal = Samples(np.repeat(np.arange(30), views), np.tile(np.arange(views), 30)), Renewal(copies, draws, 0)
    epochs = [renewal.samples_of(fixed, epoch) for epoch in range(1, draws + 1)]
    assert all((each.images == fixed.images).all() and each.views.max() < renewal.view_count for each in epochs)
    assert len({each.views.tobytes() for each in epochs}) == draws
    if copies:
        assert len(np.unique([each.views for each in epochs])) == 1 + copies * draws
