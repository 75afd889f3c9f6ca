"""Turning an image file into upright 8-bit RGB."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from ..errors import UnreadableError, first_line
from ..parallel import Item, Output
from .folders import WHOLE_SLIDE_SUFFIXES

if TYPE_CHECKING:
    from .tiffs import Tiff

MAX_PIXELS = 80_000_000
_FORMATS = ("JPEG", "PNG", "BMP", "WEBP", "GIF", "AVIF", "JPEG2000", "PPM", "QOI")
_TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_TOO_LARGE = f"it is over the limit of {MAX_PIXELS // 10**6} megapixels; cut it into tiles first"
# A large JPEG is decoded at 1/2, 1/4 or 1/8 scale, but to no side shorter than this. The bound is fixed so
# that an image's pixels at one size never depend on which other sizes the study needs.
_REDUCED_SIDE = 512
# What makes a picture upright, by its orientation tag.
_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}

warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)  # MAX_PIXELS is lower


class Depth(NamedTuple):
    peak: int  # the brightest value of an image with more than 8 bits a channel, else 0
    was_misread: bool  # by studies of format 3 and earlier, whose trials must then not pass for today's


def or_why(read: Callable[[Item], Output]) -> Callable[[Item], Output | UnreadableError]:
    """Return the error instead of raising it, so that one pass finds every unreadable image."""

    def attempt(item: Item) -> Output | UnreadableError:
        try:
            return read(item)
        except UnreadableError as error:
            return error

    return attempt


def read_depth(path: Path) -> Depth:
    """Check the image's header, and read its pixels only if they have more than 8 bits."""
    with _opened(path) as image:
        was_misread = not isinstance(image, Image.Image) and image.was_misread
        if not _is_deep(image):
            return Depth(0, was_misread)
        pixels, alpha = _full_pixels(path, image)
        is_see_through = alpha is not None and bool((_opacity(alpha) < 1).any())
        return Depth(int(pixels.max()) if pixels.dtype != np.uint8 else 0, was_misread or is_see_through)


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
        if not isinstance(image, Image.Image) or _is_deep(image):
            pixels, alpha = _full_pixels(path, image)
            if _is_deep(image) and pixels.dtype != np.uint8:
                pixels = (pixels.astype(np.float32) * (255 / ((1 << bits) - 1))).round().clip(0, 255)
            if alpha is not None:
                pixels = np.dstack([pixels, (255 * _opacity(alpha)).round()])
            picture = Image.fromarray(pixels.astype(np.uint8)[..., 0 if pixels.shape[2] == 1 else slice(None)])
        else:
            image.draft(None, (shortest_side, shortest_side))
            image.load()
            picture = image
        picture = _to_rgb(picture)
        turn = _UPRIGHT.get(_orientation(image))
        return picture if turn is None else picture.transpose(turn)


@contextmanager
def _opened(path: Path) -> Iterator["Image.Image | Tiff"]:
    if path.suffix.lower() in WHOLE_SLIDE_SUFFIXES:
        raise UnreadableError("it is a whole-slide image; cut it into tiles first")
    try:
        with path.open("rb") as file, ExitStack() as stack:
            if file.peek(4)[:4] in _TIFF_SIGNATURES:
                from .tiffs import opened_tiff

                image = stack.enter_context(opened_tiff(file))
                pixels = image.pixels
            else:
                image = stack.enter_context(Image.open(file, formats=_FORMATS))
                pixels = image.width * image.height
            if pixels > MAX_PIXELS:
                raise UnreadableError(_TOO_LARGE)
            yield image
    except (UnreadableError, MemoryError):
        raise
    except Image.DecompressionBombError as error:
        raise UnreadableError(_TOO_LARGE) from error
    except UnidentifiedImageError as error:
        raise UnreadableError("it is not a JPEG, PNG, TIFF or other image that augsweep reads") from error
    except Exception as error:  # each codec has errors of its own
        raise UnreadableError(f"it can't be read ({getattr(error, 'strerror', None) or first_line(error)})") from error


def _is_deep(image: "Image.Image | Tiff") -> bool:
    if not isinstance(image, Image.Image):
        return image.is_deep
    # Pillow calls 16-bit colour "RGB" and keeps the high byte; only the decoder's raw mode shows it.
    raw_modes = str([tile.args for tile in getattr(image, "tile", [])[:1]])
    return image.mode.startswith(("I", "F")) or (image.format == "PNG" and ";16" in raw_modes)


def _full_pixels(path: Path, image: "Image.Image | Tiff") -> tuple[np.ndarray, np.ndarray | None]:
    """Return (height, width, 1 or 3) pixels at their own depth, and their alpha if they have one."""
    if not isinstance(image, Image.Image):
        pixels, alpha = image.read()
    elif image.mode.startswith(("I", "F")):
        pixels, alpha = np.asarray(image)[..., None], None
    else:
        import imagecodecs

        pixels = imagecodecs.png_decode(path.read_bytes())
        pixels, alpha = (pixels, None) if pixels.shape[2] == 3 else (pixels[..., :-1], pixels[..., -1:])
    if pixels.dtype.kind == "f" or pixels.min() < 0 or pixels.max() > 0xFFFF:
        raise UnreadableError("its pixels don't fit 16 bits; save it with 8 or 16 bits")
    return pixels, alpha


def _opacity(alpha: np.ndarray) -> np.ndarray:
    """Return the alpha from 0 to 1. A 12-bit camera's file may be opaque at 4095."""
    peak = int(alpha.max())
    return alpha / (peak if peak == (1 << bit_depth(peak)) - 1 else np.iinfo(alpha.dtype).max)


def _orientation(image: "Image.Image | Tiff") -> int:
    tag = image.getexif().get(ExifTags.Base.Orientation, 1) if isinstance(image, Image.Image) else image.orientation
    return int(tag) if isinstance(tag, int) or str(tag).isdigit() else 1


def _to_rgb(image: Image.Image) -> Image.Image:
    if image.has_transparency_data:  # shown on white, like an empty slide
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")
