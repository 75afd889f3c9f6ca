import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from torchstain.numpy.normalizers import NumpyMacenkoNormalizer, NumpyReinhardNormalizer

from augsweep.data.stain import REFERENCE_DEVIATIONS, REFERENCE_MEANS, normalise
from augsweep.data.synthetic import write_tiles
from helpers import noise

METHODS = ["macenko", "reinhard"]


def stained(seed, haematoxylin=1.0, eosin=1.0):
    """A tile that is tissue throughout."""
    amounts = np.random.default_rng(seed).gamma(3, 0.2, (64, 64, 2)) + 0.3
    density = amounts * [haematoxylin, eosin] @ np.array([[0.65, 0.70, 0.29], [0.2, 0.9, 0.4]])
    return (240 * np.exp(-density)).astype(np.uint8)


def distance(one, other):
    return np.abs(one.astype(float) - other).mean()


@pytest.mark.parametrize("seed", range(3))
def test_both_agree_with_torchstain(seed, tmp_path):
    tile = np.array(Image.open(next(write_tiles(tmp_path, 1, 1, 64, seed).parent.glob("*/*.png"))))
    for image in (stained(seed), tile):
        assert distance(normalise(image, "macenko"), NumpyMacenkoNormalizer().normalize(image, stains=False)[0]) < 1
    theirs = NumpyReinhardNormalizer()
    theirs.target_means, theirs.target_stds = REFERENCE_MEANS, REFERENCE_DEVIATIONS
    assert distance(normalise(stained(seed), "reinhard"), theirs.normalize(stained(seed))) < 1.5


@pytest.mark.parametrize("method", METHODS)
def test_two_stainings_of_one_tile_come_closer(method):
    one, other = stained(0), stained(0, haematoxylin=0.6, eosin=0.8)
    assert distance(normalise(one, method), normalise(other, method)) < distance(one, other) / 4


@pytest.mark.parametrize("method", METHODS)
def test_glass_stays_glass(method):
    blank = 225 + noise(0, 64) // 10
    assert (normalise(blank, method) == blank).all()
    half = np.concatenate([np.full((32, 64, 3), 242, np.uint8), stained(0)[32:]])
    assert normalise(half, method)[:32].min() > 235


@pytest.mark.filterwarnings("error")
@given(st.sampled_from(METHODS), st.tuples(*[st.integers(0, 255)] * 3), st.integers(0, 64), st.booleans())
def test_no_flat_grey_or_nearly_blank_tile_breaks_it(method, colour, tissue_pixels, is_grey):
    image = np.full((64, 3), colour, np.uint8)
    image[:tissue_pixels] = noise(0, 8).reshape(-1, 3)[:tissue_pixels, [0, 0, 0] if is_grey else [0, 1, 2]]
    found = normalise(image.reshape(8, 8, 3), method)
    assert (found.shape, found.dtype) == ((8, 8, 3), np.uint8)
