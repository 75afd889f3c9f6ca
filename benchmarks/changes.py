"""Ways to copy a picture, and pictures to copy, for the audit's benchmark and tests."""

import io
from collections.abc import Callable

import numpy as np
from PIL import Image, ImageEnhance, ImageFilter, ImageOps

Change = Callable[[Image.Image, np.random.Generator], Image.Image]


def texture(rng: np.random.Generator, size: int) -> np.ndarray:
    """A stained-looking picture with detail at every scale, quick enough to make by the hundred thousand."""
    layers = (
        Image.fromarray(rng.standard_normal((side, side), np.float32)).resize((size, size), Image.Resampling.BICUBIC)
        for side in (max(3, size // 24), max(6, size // 8), max(12, size // 3))
    )
    density = np.clip(0.8 + 0.25 * np.sum([np.asarray(layer) for layer in layers], axis=0), 0, None)
    return (245 * np.exp(-density[..., None] * np.float32([0.68, 1.1, 0.33]))).astype(np.uint8)


def cropped(image: Image.Image, rng: np.random.Generator, width: float, height: float) -> Image.Image:
    left, top = rng.random(2) * [1 - width, 1 - height]
    box = np.array([left, top, left + width, top + height]) * np.tile(image.size, 2)
    return image.resize(image.size, Image.Resampling.BICUBIC, tuple(box))


def recompressed(image: Image.Image, quality: int) -> Image.Image:
    image.save(encoded := io.BytesIO(), "JPEG", quality=quality)
    return Image.open(encoded)


def turned(image: Image.Image, rng: np.random.Generator, **options: object) -> Image.Image:
    return image.rotate(rng.uniform(10, 350), Image.Resampling.BILINEAR, **options)


def recoloured(image: Image.Image, rng: np.random.Generator) -> Image.Image:
    shares = (np.asarray(image) / 255 * rng.uniform(0.7, 1.2, 3)).clip(0, 1) ** rng.uniform(0.6, 1.6)
    return Image.fromarray((255 * shares).astype(np.uint8))


CHANGES: dict[str, Change] = {
    "flip or quarter turn": lambda image, rng: image.transpose(rng.integers(7)),
    "any angle, black corners": turned,
    "any angle, mirrored, on white": lambda image, rng: turned(
        ImageOps.mirror(image), rng, expand=True, fillcolor="white"
    ),
    "crop to 80 % a side": lambda image, rng: cropped(image, rng, 0.8, 0.8),
    "crop to 50 % a side": lambda image, rng: cropped(image, rng, 0.5, 0.5),
    "crop and stretch by 4:3": lambda image, rng: cropped(image, rng, 0.9, 0.675),
    "half size": lambda image, rng: image.reduce(2),
    "JPEG quality 25": lambda image, rng: recompressed(image, 25),
    "blur of 1.5 px": lambda image, rng: image.filter(ImageFilter.GaussianBlur(1.5)),
    "half as bright": lambda image, rng: ImageEnhance.Brightness(image).enhance(0.5),
    "colour and gamma": recoloured,
    "turn, crop, colour and JPEG": lambda image, rng: recompressed(
        recoloured(cropped(turned(image, rng), rng, 0.75, 0.75), rng), 60
    ),
}
