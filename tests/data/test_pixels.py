import os
import struct
import zlib

import cv2
import numpy as np
import pytest
import tifffile
import torch
from PIL import Image

from augsweep.data import cache as cache_module
from augsweep.data.cache import PixelCache
from augsweep.data.dataset import load_dataset
from augsweep.data.errors import UnreadableError
from augsweep.data.reading.decoding import decode, decode_squares, read_depth
from augsweep.data.reading.source import Source
from augsweep.data.views import make_views, view_table
from helpers import noise, write_images

COLOUR = noise(0)
GREY = np.repeat(COLOUR[..., :1], 3, axis=2)


def cached(root, tmp_path, sizes=(12,)):
    dataset = load_dataset(Source(root), tmp_path / "cache", sizes)
    cache = PixelCache(tmp_path / "cache", sizes[0])
    rows = cache.rows()
    return {
        path: np.array(cache.pixels()[rows[content]]) for path, content in dataset.images[["path", "content"]].values
    }


def test_formats_and_modes_give_the_same_pixels(tmp_path):
    root = tmp_path / "images"
    (root / "colour").mkdir(parents=True)
    (root / "grey").mkdir()
    image = Image.fromarray(COLOUR)
    for name in ("a.PNG", "a.bmp", "a.Tif", "a.webp"):
        image.save(root / "colour" / name, lossless=True)
    image.convert("RGBA").save(root / "colour/alpha.png")
    image.convert("CMYK").save(root / "colour/cmyk.tiff")
    image.convert("P", palette=Image.Palette.ADAPTIVE).save(root / "colour/palette.png")
    exif = Image.Exif()
    exif[0x0112] = 6
    for name in ("turned.png", "turned.tif"):
        image.rotate(90).save(root / "colour" / name, exif=exif)
    for mode in ("L", "LA"):
        Image.fromarray(GREY[..., 0]).convert(mode).save(root / f"grey/{mode}.png")
    for path, pixels in cached(root, tmp_path).items():
        assert (pixels == (GREY if path.startswith("grey") else COLOUR)).all(), path


@pytest.mark.parametrize("bits", [8, 12, 16])
def test_deep_images_are_scaled_by_the_data_sets_depth(tmp_path, bits):
    expected = {"a/colour.png": COLOUR, "a/colour.tif": COLOUR, "b/grey.png": GREY, "b/dark.tif": GREY // 20}
    for path, pixels in expected.items():
        (tmp_path / "images" / path).parent.mkdir(parents=True, exist_ok=True)
        deep = (pixels * ((2**bits - 1) / 255)).round().astype(np.uint16)
        cv2.imwrite(tmp_path / "images" / path, deep[..., ::-1] if path.startswith("a") else deep[..., 0])
    for path, pixels in cached(tmp_path / "images", tmp_path).items():
        assert (pixels == expected[path]).all(), path


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [10_000, 100_000])
def test_huge_images_are_refused_from_their_header(tmp_path, side):
    def chunk(kind, body):
        return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0))
    (tmp_path / "bomb.png").write_bytes(b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", b""))
    with pytest.raises(UnreadableError, match="limit of 80 megapixels"):
        read_depth(tmp_path / "bomb.png")


def test_a_large_jpeg_at_one_size_does_not_depend_on_the_others(tmp_path):
    image = Image.fromarray(noise(1, 40)).resize((3136, 2352), Image.Resampling.BICUBIC)
    image.save(tmp_path / "large.jpg", quality=95)
    [alone] = decode_squares(tmp_path / "large.jpg", [224], 8)
    assert (decode_squares(tmp_path / "large.jpg", [700, 299, 224], 8)[2] == alone).all()
    in_full = np.asarray(Image.open(tmp_path / "large.jpg").resize((224, 224), Image.Resampling.BICUBIC))
    assert np.abs(alone.astype(int) - in_full).mean() < 1


def test_each_image_is_decoded_once_per_size_and_damage_is_mended(tmp_path, monkeypatch):
    decoded = []

    def counting(path, sizes, bits):
        decoded.append((path.name, sizes))
        return decode_squares(path, sizes, bits)

    def newly_decoded(*sizes):
        decoded.clear()
        pixels = cached(root, tmp_path, sizes)
        assert all((image == np.asarray(Image.open(root / path))).all() for path, image in pixels.items())
        return sorted(decoded)

    monkeypatch.setattr(cache_module, "decode_squares", counting)
    root = write_images(tmp_path / "images", ["a/1.bmp", "b/2.bmp"])
    assert newly_decoded(12) == [("1.bmp", [12]), ("2.bmp", [12])]
    assert newly_decoded(12) == []
    write_images(root, ["a/1.bmp", "b/2.bmp", "b/3.bmp"])
    assert newly_decoded(12, 8) == [("1.bmp", [8]), ("2.bmp", [8]), ("3.bmp", [12, 8])]
    os.truncate(tmp_path / "cache/pixels-12.u8", 2 * 12 * 12 * 3 + 5)
    assert newly_decoded(12) == [("3.bmp", [12])]
    before = (root / "a/1.bmp").stat()
    Image.fromarray(noise(9)).save(root / "a/1.bmp")
    os.utime(root / "a/1.bmp", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert newly_decoded(12) == [("1.bmp", [12])]


def test_views_are_the_eight_flips_and_turns():
    views = make_views(torch.tensor(np.stack([COLOUR] * 8)), torch.arange(8), view_table(12, torch.device("cpu")))
    expected = [np.rot90(image, turns) for image in (COLOUR, COLOUR[:, ::-1]) for turns in range(4)]
    assert (views.numpy() == np.stack(expected)).all()


PICTURE = noise(1, 16)[:10]
DEEP = PICTURE.astype(np.uint16) * 257
ITS_GREY = PICTURE[..., [0, 0, 0]]
TURNED = {"extratags": [(274, "H", 1, 6, True)]}


@pytest.mark.parametrize(
    ("stored", "options", "expected"),
    [
        (np.moveaxis(DEEP, 2, 0), {"photometric": "rgb", "planarconfig": "separate"}, PICTURE),
        (np.moveaxis(DEEP, 2, 0), {"photometric": "rgb", "planarconfig": "separate", "compression": "lzw"}, PICTURE),
        (np.rot90(PICTURE[..., 0]), TURNED, ITS_GREY),
        (np.rot90(DEEP[..., 0]), TURNED, ITS_GREY),
        (65535 - DEEP[..., 0], {"photometric": "miniswhite"}, ITS_GREY),
        (np.dstack([DEEP, 0 * DEEP[..., 0]]), {"photometric": "rgb", "extrasamples": [2]}, np.full_like(PICTURE, 255)),
        (np.moveaxis(DEEP, 2, 0), {"imagej": True, "metadata": {"axes": "CYX"}}, PICTURE),
        (np.moveaxis(PICTURE, 2, 0), {"ome": True, "photometric": "minisblack", "metadata": {"axes": "CYX"}}, PICTURE),
    ],
    ids=["planar", "planar-lzw", "turned", "turned-16", "white-is-zero", "alpha", "imagej", "ome"],
)
def test_scientific_tiffs_show_their_picture_and_do_not_pass_for_what_was_read_before(
    tmp_path, stored, options, expected
):
    tifffile.imwrite(tmp_path / "x.tif", stored, **options)
    assert np.array_equal(decode(tmp_path / "x.tif", 16, 512), expected)
    assert read_depth(tmp_path / "x.tif").was_misread


@pytest.mark.parametrize("mode", ["1", "L", "P", "RGB", "RGBA", "CMYK", "LAB"])
def test_ordinary_tiffs_keep_their_pixels_and_their_identity(tmp_path, mode):
    Image.fromarray(PICTURE).convert(mode).save(tmp_path / "x.tif", compression="tiff_lzw")
    with Image.open(tmp_path / "x.tif") as image:
        assert np.array_equal(decode(tmp_path / "x.tif", 8, 512), image.convert("RGB"))
    assert read_depth(tmp_path / "x.tif") == (0, False)


def test_a_tiff_with_many_bands_is_refused_by_their_number(tmp_path):
    tifffile.imwrite(
        tmp_path / "x.tif", np.zeros((8, 8, 13), np.uint16), photometric="minisblack", planarconfig="contig"
    )
    with pytest.raises(UnreadableError, match="it has 13 bands"):
        read_depth(tmp_path / "x.tif")


def test_a_16_bit_png_is_shown_over_white(tmp_path):
    cv2.imwrite(tmp_path / "x.png", np.array([[[0, 0, 65535, 65535], [0, 0, 0, 0]]], np.uint16))
    assert np.asarray(decode(tmp_path / "x.png", 16, 512)).tolist() == [[[255, 0, 0], [255, 255, 255]]]


def test_a_badly_typed_exif_tag_does_not_stop_a_jpeg_from_turning(tmp_path):
    turned, text_for_a_fraction = struct.pack("<HHII", 274, 3, 1, 6), struct.pack("<HHI4s", 282, 2, 3, b"72\0\0")
    exif = b"Exif\0\0II*\0" + struct.pack("<IH", 8, 2) + turned + text_for_a_fraction + bytes(4)
    Image.fromarray(PICTURE).save(tmp_path / "x.jpg", exif=exif)
    assert decode(tmp_path / "x.jpg", 8, 512).size == (10, 16)
