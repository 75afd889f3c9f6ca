"""The search for copies, on generated tiles."""

import numpy as np
import pytest
from changes import CHANGES, recompressed, texture
from PIL import Image, ImageDraw
from sklearn.datasets import load_digits

from augsweep.data.audit.search import find_families
from augsweep.data.parallel import silently


def families(images, folder):
    files = {name: folder / f"{number}.png" for number, name in enumerate(images)}
    for name, image in images.items():
        image.save(files[name])
    found = find_families(files, 8, folder, silently).family
    return {frozenset(name for name in found if found[name] == first) for first in found.values()}


def pictures(count, size):
    return [Image.fromarray(texture(np.random.default_rng(seed), size)) for seed in range(count)]


@pytest.mark.parametrize("mode", ["RGB", "L"])
def test_every_kind_of_copy_is_found_and_nothing_else(tmp_path, mode):
    originals = [picture.convert(mode) for picture in pictures(len(CHANGES) + 15, 200)]
    images = {str(number): picture for number, picture in enumerate(originals)}
    rng = np.random.default_rng(0)
    images |= {
        name: change(originals[n].convert("RGB"), rng).convert(mode) for n, (name, change) in enumerate(CHANGES.items())
    }
    assert families(images, tmp_path) == {frozenset([str(number), name]) for number, name in enumerate(CHANGES)}


def test_tiny_tiles_are_found_in_all_eight_views(tmp_path):
    images = {str(number): picture for number, picture in enumerate(pictures(20, 24))}
    images |= {f"view {view}": images[str(view)].transpose(view) for view in range(7)}
    assert families(images, tmp_path) == {frozenset([str(view), f"view {view}"]) for view in range(7)}


def test_shared_corners_frames_and_labels_join_nothing(tmp_path):
    rng, images = np.random.default_rng(0), {}
    blank = [Image.fromarray(rng.normal(235, 1.5, (160, 160, 3)).astype(np.uint8)) for _ in range(6)]
    for number, picture in enumerate(pictures(6, 160) + blank):
        labelled = picture.transpose(Image.Transpose.TRANSPOSE).copy() if number % 2 else picture.rotate(30)
        if number % 2:
            draw = ImageDraw.Draw(labelled)
            draw.rectangle((0, 0, 159, 159), outline="black", width=4)
            draw.text((12, 135), "100 um |----|  Lab 7", fill="black")
        images[str(number)] = labelled
    assert families(images, tmp_path) == set()


@pytest.mark.parametrize("size", [8, 28, 128])
def test_simple_shapes_that_look_alike_are_not_copies(tmp_path, size):
    digits = load_digits()
    ones = (Image.fromarray((15 * digit).astype(np.uint8)) for digit in digits.images[digits.target < 2][:120])
    images = {str(number): one.resize((size, size), Image.Resampling.BICUBIC) for number, one in enumerate(ones)}
    assert families(images, tmp_path) == set()


def test_nearly_bare_glass_is_found_after_hard_compression_but_not_joined_by_a_speck(tmp_path):
    def glass(seed):
        mottling = texture(np.random.default_rng(seed), 160)[..., 0].astype(float)
        return Image.fromarray((228 + 2.5 * (mottling - mottling.mean()) / mottling.std()).round().astype(np.uint8))

    images = {str(seed): glass(seed) for seed in range(30)}
    images |= {f"copy {seed}": recompressed(glass(seed), 25) for seed in range(8)}
    for number in range(10):
        images[f"speck {number}"] = Image.new("L", (160, 160), 240)
        ImageDraw.Draw(images[f"speck {number}"]).ellipse((40 + 7 * number, 60, 46 + 8 * number, 70), fill=225)
    assert families(images, tmp_path) == {frozenset([str(seed), f"copy {seed}"]) for seed in range(8)}
