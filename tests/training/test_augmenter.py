from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from torchvision.transforms.v2 import functional

from augsweep.data.augmentations import TURNS, USUAL_STRENGTHS, Augmentation, draws
from augsweep.data.errors import InputError
from augsweep.data.views import make_views, view_table
from augsweep.training.augmenter import Augmenter
from augsweep.training.functions import check_function
from augsweep.training.trivial_augment import CHANGES
from helpers import noise

SIZE, KEYS = 20, np.arange(10, 14, dtype=np.uint64)
PIXELS = np.stack([noise(seed, SIZE) for seed in range(len(KEYS))])
EVERYTHING = dict.fromkeys(TURNS, True) | USUAL_STRENGTHS
STORED_PIXELS = [
    *(102, 180, 101, 166, 192, 155, 113, 159, 118, 131, 129, 169, 104, 170, 128, 98, 142, 94),
    *(97, 148, 119, 189, 177, 91, 96, 129, 89, 159, 128, 103, 132, 142, 121, 79, 89, 113),
    *(34, 98, 144, 90, 78, 96, 201, 111, 133, 228, 7, 205, 200, 74, 57, 220, 162, 62),
]
sets = st.sets(st.sampled_from(sorted(EVERYTHING)), min_size=1).map(lambda names: {n: EVERYTHING[n] for n in names})


def made(rows, views, seed=0, pixels=PIXELS, keys=KEYS, folder=Path(), **transforms):
    rows, views = np.broadcast_arrays(np.atleast_1d(rows), views)
    return Augmenter(Augmentation(**transforms), seed, keys, folder)(
        torch.from_numpy(pixels[rows]), rows, views
    ).numpy()


def flat(colour):
    return np.full((1, SIZE, SIZE, 3), colour, np.uint8)


@given(sets, st.integers(0, 99))
def test_a_view_depends_only_on_the_seed_the_image_and_its_number(transforms, seed):
    rows, views = np.divmod(np.arange(12), 3)
    together = made(rows, views, seed, **transforms)
    assert np.array_equal(together[views == 0], PIXELS)
    torch.manual_seed(seed + 1)
    alone = made(0, 2, seed, PIXELS[2:], KEYS[2:], **transforms)  # in another row and batch
    assert np.abs(alone[0].astype(int) - together[8]).max() <= 1


@pytest.mark.parametrize("name", USUAL_STRENGTHS)
def test_each_random_transform_varies_by_view_image_and_seed(name):
    same = np.stack([PIXELS[0]] * 4)
    options = {"pixels": same, name: USUAL_STRENGTHS[name]}
    for views in (made(0, np.arange(1, 5), **options), made(np.arange(4), 1, **options)):
        assert len({view.tobytes() for view in [PIXELS[0], *views]}) >= 4
    assert not np.array_equal(made(np.arange(4), 1, 0, **options), made(np.arange(4), 1, 1, **options))


@given(st.sets(st.sampled_from(sorted(TURNS)), min_size=1))
def test_flips_and_turns_make_each_of_their_combinations_once(names):
    moves = {
        "flip": np.fliplr,
        "vertical_flip": np.flipud,
        "half_turn": lambda a: a[::-1, ::-1],
        "quarter_turn": np.rot90,
    }
    expected = {PIXELS[1].tobytes(): PIXELS[1]}
    for _ in range(4):
        expected |= {moves[name](a).tobytes(): moves[name](a) for a in expected.values() for name in names}
    views = made(1, np.arange(len(expected)), **dict.fromkeys(names, True))
    assert sorted(view.tobytes() for view in views) == sorted(expected)


def test_flips_with_quarter_turns_are_the_papers_views():
    papers = make_views(torch.from_numpy(PIXELS[[0] * 8]), torch.arange(8), view_table(SIZE, torch.device("cpu")))
    assert {v.tobytes() for v in made(0, np.arange(8), flip=True, quarter_turn=True)} == {
        v.tobytes() for v in papers.numpy()
    }


@pytest.mark.parametrize(
    ("fill", "pad"), [("black", {}), ("white", {"constant_values": 255}), ("mirror", {"mode": "reflect"})]
)
def test_a_shift_moves_by_whole_pixels_and_never_by_none(fill, pad):
    padded = np.pad(PIXELS[0], ((1, 1), (1, 1), (0, 0)), **pad)
    expected = {padded[y : y + SIZE, x : x + SIZE].tobytes() for y in range(3) for x in range(3) if (y, x) != (1, 1)}
    assert {view.tobytes() for view in made(0, np.arange(1, 100), shift=0.01, fill=fill)} == expected


def test_a_rotation_is_pillows_at_an_angle_within_the_limit():
    smooth = Image.fromarray(noise(0, 4)).resize((SIZE, SIZE), Image.Resampling.BICUBIC)
    angles = np.arange(-45, 45, 0.5)
    turned = np.stack([smooth.rotate(angle, Image.Resampling.BILINEAR) for angle in angles])[:, 5:-5, 5:-5].astype(int)
    views = made(0, np.arange(1, 60), pixels=np.array(smooth)[None], rotate=30)[:, None, 5:-5, 5:-5]
    errors = np.abs(views - turned).mean(axis=(2, 3, 4))
    found = angles[errors.argmin(axis=1)]
    assert errors.min(axis=1).max() < 1 and -30.5 <= found.min() < -20 and 20 < found.max() <= 30.5


def test_crop_and_pad_go_both_ways_within_the_limit():
    kept = made(0, np.arange(1, 200), pixels=flat(255), crop=0.25, fill="black").mean(axis=(1, 2, 3)) / 255
    assert kept.min() == pytest.approx(1 / 1.25**2, abs=0.03) and 0.3 < (kept > 0.97).mean() < 0.7


def test_stain_jitter_scales_each_stain_and_leaves_glass_white():
    assert (made(0, np.arange(1, 9), pixels=flat(255), stain=0.5) == 255).all()
    for stain in np.array([[0.65, 0.70, 0.29], [0.07, 0.99, 0.11]]):
        views = made(0, np.arange(1, 100), pixels=flat(np.round(255 * np.exp(-stain))), stain=0.3)
        densities = -np.log(views[:, 0, 0] / 255)
        amounts = densities @ stain / (stain @ stain)
        assert densities == pytest.approx(np.outer(amounts, stain), abs=0.02)
        assert (amounts.min(), amounts.max()) == pytest.approx((0.7, 1.3), abs=0.03)


def test_brightness_moves_each_channel_apart_and_jitter_keeps_grey_grey():
    channels = made(0, np.arange(1, 100), pixels=flat(100), channel_brightness=0.2)[:, 0, 0].astype(int)
    assert (channels.min(), channels.max()) == pytest.approx((80, 120), abs=1)
    assert np.abs(np.corrcoef(channels.T)[0, 1:]).max() < 0.3
    assert np.ptp(made(0, np.arange(1, 30), pixels=flat(100), colour_jitter=0.3), axis=-1).max() <= 1


def test_blur_keeps_the_mean_and_erasing_takes_one_rectangle():
    blurred = made(0, np.arange(1, 30), blur=0.1)
    assert blurred.mean() == pytest.approx(PIXELS[0].mean(), abs=2) and blurred.std() < PIXELS[0].std() / 2
    for view in made(0, np.arange(1, 50), erase=0.3):
        changed = (view != PIXELS[0]).any(axis=-1)
        assert (
            np.array_equal(changed, np.outer(changed.any(axis=1), changed.any(axis=0))) and 0.05 < changed.mean() < 0.35
        )


def test_draws_are_uniform_and_fixed_for_all_time():
    drawn = draws(np.arange(4000, dtype=np.uint64), 1, 3)
    assert np.abs(np.sort(drawn, axis=0) - np.linspace(0, 1, 4000)[:, None]).max() < 0.03
    assert np.abs(np.corrcoef(drawn.T)[0, 1:]).max() < 0.05

    def mixed(state):  # SplitMix64, on Python's own integers
        state = (state + 0x9E3779B97F4A7C15) % 2**64
        state = (state ^ state >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        state = (state ^ state >> 27) * 0x94D049BB133111EB % 2**64
        return state ^ state >> 31

    assert drawn[7, 2] == (mixed(mixed(7 ^ mixed(1)) + 2) >> 11) / 2**53


def test_a_users_function_gets_draws_of_its_own_for_each_view(tmp_path):
    (tmp_path / "copy.py").write_text(
        "def grey(images, draws):\n    return 0 * images + draws[:, 15, None, None, None]"
    )
    views = made(0, np.arange(5), folder=tmp_path, function="copy:grey")
    assert np.array_equal(views[0], PIXELS[0]) and len(np.unique(views[1:])) == 4


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("return images * torch.rand(1)", "another result the second time"),
        ("return images.flip(3) if random.random() < 0.5 else images", "another result the second time"),
        ("return images.roll(1, 0)", "another result the second time"),
        ("return images[:, :, 1:]", "shape"),
        ("images += 1", "float tensor"),
        ("return images * 255", "from 0 to 1"),
        ("return images / 0 * 0", "from 0 to 1"),
        ("return imagez", "mine.py, line 3: NameError"),
        ("return (", "SyntaxError"),
    ],
)
def test_a_function_whose_views_would_not_be_fixed_is_refused(body, message):
    with pytest.raises(InputError, match=message):
        check_function(f"import random, torch\ndef mine(images, draws):\n    {body}\n", "mine.py", "mine", 8)


def test_the_views_of_stored_trials_do_not_move_with_kornia():
    """Raise Kornia's bound only while this passes. The values are the corners and middles of two views."""
    views = made(0, np.array([1, 2]), **EVERYTHING | {"trivial_augment": 0})
    assert views[:, ::9, ::9].ravel().tolist() == pytest.approx(STORED_PIXELS, abs=1)


@pytest.mark.parametrize(
    ("change", "theirs"),
    [
        (6, lambda image: functional.adjust_brightness(image, 1.495)),
        (7, lambda image: functional.adjust_saturation(image, 1.495)),
        (8, lambda image: functional.adjust_contrast(image, 1.495)),
        (9, lambda image: functional.adjust_sharpness(image, 1.495)),
        (10, lambda image: functional.posterize(image, 5)),
        (11, lambda image: functional.solarize(image, 128)),
        (12, functional.autocontrast),
        (13, functional.equalize),
    ],
)
def test_trivial_augments_changes_of_colour_equal_torchvisions(change, theirs):
    images = torch.from_numpy(PIXELS).permute(0, 3, 1, 2) // 2 + 60
    ours = CHANGES[change](images / 255, torch.full((len(images),), 0.5)).clamp(0, 1) * 255
    assert (ours - theirs(images)).abs().mean() < 1
