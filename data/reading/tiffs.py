"""Reading TIFF files, which microscopes and ImageJ write in many more ways than cameras do."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO

import numpy as np
import tifffile
from PIL import Image
from tifffile import EXTRASAMPLE, PHOTOMETRIC

from ..errors import UnreadableError

_ALPHAS = (EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA)
_COLOUR_MODES: dict[int, str] = {PHOTOMETRIC.SEPARATED: "CMYK", PHOTOMETRIC.YCBCR: "YCbCr", PHOTOMETRIC.CIELAB: "LAB"}
_JPEG_COMPRESSIONS = (6, 7)  # which the codec turns into RGB itself

logging.getLogger("tifffile").addHandler(logging.NullHandler())  # or it prints each flaw that it works around


class Tiff:
    """The file's first picture, with its channels even if each has a page of its own."""

    def __init__(self, opened: tifffile.TiffFile) -> None:
        self._page = page = opened.pages.first
        is_stack = opened.is_imagej or opened.is_ome or (opened.is_shaped and "axes" in page.description)
        series = opened.series[0] if is_stack else None
        self._series = series if series and "C" in series.axes and page.samplesperpixel == 1 else None
        self.pixels = page.imagewidth * page.imagelength
        self.is_deep = page.bitspersample > 8
        self.orientation = page.tags.valueof("Orientation", 1)
        if page.sampleformat == tifffile.SAMPLEFORMAT.IEEEFP:
            raise UnreadableError("its pixels are floating-point, of unknown range; save it with 8 or 16 bits")
        self._check_bands()

    @property
    def was_misread(self) -> bool:
        """Whether studies of format 3 and earlier have wrong pixels for it."""
        page = self._page
        is_planar = page.planarconfig == tifffile.PLANARCONFIG.SEPARATE and page.samplesperpixel > 1
        is_negative = page.photometric == PHOTOMETRIC.MINISWHITE
        lost_planes = is_planar and page.photometric == PHOTOMETRIC.MINISBLACK and page.samplesperpixel > 2
        # Some releases of Pillow made stripes of a turned picture that they could map straight from the disk.
        is_one_block = page.compression == 1 and len(page.dataoffsets) == 1 and not (is_planar or is_negative)
        is_mapped = is_one_block and page.samplesperpixel in ((1,) if self.is_deep else (1, 4))
        is_striped = is_mapped and self.orientation in (5, 6, 7, 8) and page.imagewidth != page.imagelength
        return bool(self._series or lost_planes or is_striped or (self.is_deep and (is_planar or is_negative)))

    def _check_bands(self) -> None:
        page = self._page
        bands = self._series.sizes["channel"] if self._series else page.samplesperpixel
        is_colour = page.photometric in (PHOTOMETRIC.RGB, *_COLOUR_MODES) and not self._series
        if bands - sum(extra in _ALPHAS for extra in page.extrasamples) > (4 if is_colour else 3):
            raise UnreadableError(f"it has {bands} bands; save the three that you want as an RGB image")

    def read(self) -> tuple[np.ndarray, np.ndarray | None]:
        """Return (height, width, 1 or 3) pixels at their own depth, and their alpha if they have one."""
        page = self._page
        stored = self._series or page
        pixels = _channels_last(stored.asarray(maxworkers=1), stored.axes)
        brightest = (1 << page.bitspersample) - 1
        if self._series:
            return _as_colour(pixels), None
        if page.photometric == PHOTOMETRIC.PALETTE and page.colormap is not None:
            colours = page.colormap.T
            return (colours >> 8 if colours.max() > 0xFF else colours).astype(np.uint8)[pixels[..., 0]], None
        alpha = None
        if page.extrasamples and page.extrasamples[-1] in _ALPHAS:
            pixels, alpha = pixels[..., :-1], pixels[..., -1:]
            if page.extrasamples[-1] == EXTRASAMPLE.ASSOCALPHA:
                pixels = (pixels * (brightest / np.maximum(alpha, 1))).round().clip(0, brightest).astype(alpha.dtype)
        is_converted = page.photometric == PHOTOMETRIC.YCBCR and page.compression in _JPEG_COMPRESSIONS
        if page.photometric in _COLOUR_MODES and not is_converted:
            small = np.ascontiguousarray(pixels >> max(0, page.bitspersample - 8), np.uint8)
            picture = Image.frombytes(_COLOUR_MODES[page.photometric], small.shape[1::-1], small)
            return np.asarray(picture.convert("RGB")), None
        if page.photometric not in (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.RGB, PHOTOMETRIC.YCBCR):
            raise UnreadableError("its colours are not grey, RGB or CMYK; save it as RGB")
        if page.photometric == PHOTOMETRIC.MINISWHITE:
            pixels = brightest - pixels.astype(np.uint32)
        if page.bitspersample < 8:
            pixels = pixels.astype(np.uint8) * (255 // brightest)
        return _as_colour(pixels), alpha


@contextmanager
def opened_tiff(file: BinaryIO) -> Iterator[Tiff]:
    with tifffile.TiffFile(file) as opened:
        yield Tiff(opened)


def _channels_last(array: np.ndarray, axes: str) -> np.ndarray:
    """Take the first plane of any depth or time, and put the channels last."""
    array = array[tuple(slice(None) if axis in "YXSC" else 0 for axis in axes)]
    left = [axis for axis in axes if axis in "YXSC"]
    channel = next((place for place, axis in enumerate(left) if axis in "SC"), None)
    return array[..., None] if channel is None else np.moveaxis(array, channel, -1)


def _as_colour(pixels: np.ndarray) -> np.ndarray:
    """Show two channels as red and green."""
    return np.pad(pixels, ((0, 0), (0, 0), (0, 1))) if pixels.shape[2] == 2 else pixels[..., :3]
