"""Turning an image file into upright 8-bit RGB."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from ..errors import InputError
from ..parallel import Item, Output
from .folders import WHOLE_SLIDE_SUFFIXES

MAX_PIXELS = 80_000_000
_FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "WEBP")
_TOO_LARGE = f"it is over the limit of {MAX_PIXELS // 10**6} megapixels; cut it into tiles first"
# A large JPEG is decoded at 1/2, 1/4 or 1/8 scale, but to no side shorter than this. The bound is fixed so
# that an image's pixels at one size never depend on which other sizes the study needs.
_REDUCED_SIDE = 512

warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)  # MAX_PIXELS is lower


class UnreadableError(InputError):
    pass


def or_why(read: Callable[[Item], Output]) -> Callable[[Item], Output | UnreadableError]:
    """Return the error instead of raising it, so that one pass finds every unreadable image."""

    def attempt(item: Item) -> Output | UnreadableError:
        try:
            return read(item)
        except UnreadableError as error:
            return error

    return attempt


def deep_peak(path: Path) -> int:
    """Check the header; return the brightest value of an image with more than 8 bits a channel, else 0."""
    with _opened(path) as image:
        return int(_deep_pixels(path, image)[..., :3].max()) if _is_deep(image) else 0


def bit_depth(peak: int) -> int:
    """Return the camera depth that a data set's brightest value implies: 12-bit data often comes in 16-bit files."""
    return next(bits for bits in (8, 10, 12, 14, 16) if peak < 1 << bits)


def decode_squares(path: Path, sizes: Sequence[int], bits: int) -> list[np.ndarray]:
    """Return the image as a (size, size, 3) array for each size: resized, not cropped."""
    decoded = {side: decode(path, bits, side) for side in {max(size, _REDUCED_SIDE) for size in sizes}}
    return [
        np.asarray(decoded[max(size, _REDUCED_SIDE)].resize((size, size), Image.Resampling.BICUBIC)) for size in sizes
    ]


def decode(path: Path, bits: int, shortest_side: int) -> Image.Image:
    with _opened(path) as image:
        if _is_deep(image):
            pixels = _deep_pixels(path, image).astype(np.float32) * (255 / ((1 << bits) - 1))
            return _to_rgb(Image.fromarray(pixels.round().clip(0, 255).astype(np.uint8).squeeze()))
        image.draft(None, (shortest_side, shortest_side))
        image.load()
        ImageOps.exif_transpose(image, in_place=True)
        return _to_rgb(image)


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    if path.suffix.lower() in WHOLE_SLIDE_SUFFIXES:
        raise UnreadableError("it is a whole-slide image; cut it into tiles first")
    try:
        with Image.open(path, formats=_FORMATS) as image:
            if image.width * image.height > MAX_PIXELS:
                raise UnreadableError(_TOO_LARGE)
            yield image
    except Image.DecompressionBombError as error:
        raise UnreadableError(_TOO_LARGE) from error
    except UnidentifiedImageError as error:
        raise UnreadableError("it is not a JPEG, PNG, TIFF, BMP or WebP image") from error
    except (OSError, ValueError, SyntaxError, EOFError) as error:
        raise UnreadableError(f"it can't be read ({getattr(error, 'strerror', None) or error})") from error


def _is_deep(image: Image.Image) -> bool:
    # Pillow calls 16-bit colour "RGB" and keeps the high byte; only the decoder's raw mode shows it.
    raw_modes = str([tile.args for tile in getattr(image, "tile", [])[:1]])
    return image.mode.startswith(("I", "F")) or (image.format in ("PNG", "TIFF") and ";16" in raw_modes)


def _deep_pixels(path: Path, image: Image.Image) -> np.ndarray:
    """Return the upright pixels at full depth, shaped (height, width, 1 or 3)."""
    if image.mode == "F":
        raise UnreadableError("its pixels are floating-point, of unknown range; save it with 8 or 16 bits")
    if image.mode.startswith("I"):
        pixels = np.asarray(ImageOps.exif_transpose(image))[..., None]
        if pixels.min() < 0 or pixels.max() > 0xFFFF:
            raise UnreadableError("its pixels don't fit 16 bits; save it with 8 or 16 bits")
        return pixels
    import cv2

    pixels = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_ANYDEPTH | cv2.IMREAD_COLOR)
    if pixels is None:
        raise UnreadableError("its 16-bit pixels can't be decoded")
    return pixels[..., ::-1]


def _to_rgb(image: Image.Image) -> Image.Image:
    if image.has_transparency_data:  # shown on white, like an empty slide
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")
