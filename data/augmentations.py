"""Augmentation sets, as plain values, and the random numbers that fix their views."""

from dataclasses import dataclass, field, fields
from functools import cache
from typing import Any, Literal

import numpy as np

from .stain import Normalisation
from .strategies import VIEWS

Fill = Literal["mirror", "black", "white"]


@dataclass(frozen=True)
class Declaration:
    """What study.toml needs to know of one of a set's settings."""

    description: str
    example: Any  # for a strength, also what `true` stands for
    least: float | None = None
    most: float | None = None
    view: int | None = None  # the paper's view that a flip or turn makes
    prose: str = ""  # what follows "with random" in a paper, with a field for its value


def _declared(default: Any, declaration: Declaration) -> Any:
    return field(default=default, metadata={Declaration: declaration})


def _turn(description: str, prose: str, *, view: int) -> Any:
    return _declared(False, Declaration(description, example=True, view=view, prose=prose))


def _strength(description: str, prose: str, *, usual: float, most: float) -> Any:
    return _declared(0.0, Declaration(description, example=usual, least=0, most=most, prose=prose))


@dataclass(frozen=True)
class Augmentation:
    """An augmentation set. View 0 is the original, and each copy gets every transform.

    study.toml, `screen` and the report know of a transform from its line here. training/augmenter.py makes it.
    """

    copies: int = _declared(VIEWS - 1, Declaration("of each image, beside the original", VIEWS - 1, least=1, most=100))
    normalise: Normalisation = _declared("", Declaration('the stain of every image, first; or "reinhard"', "macenko"))  # noqa: RUF009
    flip: bool = _turn("left to right", "horizontal flips", view=4)
    vertical_flip: bool = _turn("top to bottom", "vertical flips", view=6)
    half_turn: bool = _turn("by 180 degrees", "half turns", view=2)
    quarter_turn: bool = _turn("by 90, 180 and 270 degrees", "quarter turns", view=1)
    shift: float = _strength(
        "by whole pixels, up to this share of the side", "shifts of up to {:.0%}", usual=0.1, most=0.5
    )
    rotate: float = _strength(
        "by up to this many degrees either way", "rotations of up to {:g} degrees", usual=180.0, most=180
    )
    crop: float = _strength(
        "crop or pad the side by up to this share, then resize", "crops of up to {:.0%}", usual=0.2, most=0.9
    )
    fill: Fill = _declared("mirror", Declaration('what those three uncover; or "black", "white"', "mirror"))  # noqa: RUF009
    stain: float = _strength(
        "up to this share more or less haematoxylin, and eosin",
        "changes in each stain of up to {:.0%}",
        usual=0.3,
        most=1,
    )
    channel_brightness: float = _strength(
        "the same for red, green and blue", "changes in each colour of up to {:.0%}", usual=0.1, most=1
    )
    colour_jitter: float = _strength(
        "the same for brightness, contrast and saturation, and hue", "colour jitter of up to {:.0%}", usual=0.2, most=1
    )
    blur: float = _strength(
        "Gaussian, with a deviation up to this share of the side",
        "blur of up to {:.1%} of the side",
        usual=0.01,
        most=0.1,
    )
    erase: float = _strength(
        "a rectangle of up to this share of the area", "erasing of up to {:.0%}", usual=0.2, most=0.9
    )
    trivial_augment: float = _strength(
        "one of 14 changes at random, up to this share of its range",
        "changes by TrivialAugment at {:.0%} of its range",
        usual=1.0,
        most=1,
    )
    # Workers get "DIGEST:NAME", of the study's own copy of the file.
    function: str = _declared("", Declaration("your own, applied last", "mine.py:name", prose="changes of our own"))

    @property
    def chosen(self) -> dict[str, Any]:
        """Return the settings that aren't at their defaults, so that a transform added later changes no identity."""
        return {each.name: value for each in fields(self) if (value := getattr(self, each.name)) != each.default}

    @property
    def has_transforms(self) -> bool:
        return not self.chosen.keys().isdisjoint([*TURNS, *USUAL_STRENGTHS, "function"])

    @property
    def turns(self) -> tuple[int, ...]:
        """Return the paper's views that its flips and turns make together, starting with 0."""
        return _generated(tuple(view for name, view in TURNS.items() if getattr(self, name)))


DECLARATIONS: dict[str, Declaration] = {each.name: each.metadata[Declaration] for each in fields(Augmentation)}
TURNS = {name: declared.view for name, declared in DECLARATIONS.items() if declared.view}
USUAL_STRENGTHS: dict[str, float] = {
    each.name: DECLARATIONS[each.name].example for each in fields(Augmentation) if each.type is float
}


def in_words(augmentation: Augmentation | None) -> str:
    """Describe the copies that a set makes of an image. None stands for the paper's set."""
    if augmentation is None:
        return f"its {VIEWS - 1} flips and quarter turns"
    named = [
        name.replace("_", " ") + ("" if value is True else f" {value}")
        for name, value in augmentation.chosen.items()
        if name not in ("copies", "normalise")
    ]
    text = f"{augmentation.copies} {'copy' if augmentation.copies == 1 else 'copies'} with {', '.join(named)}"
    if augmentation.normalise:
        text += f", after {augmentation.normalise.title()} stain normalisation of all images"
    return text


def in_prose(augmentation: Augmentation | None) -> str:
    """Say the same for a paper's Methods."""
    if augmentation is None:
        return "its seven other flips and quarter turns"
    named = [
        DECLARATIONS[name].prose.format(value)
        for name, value in augmentation.chosen.items()
        if DECLARATIONS[name].prose
    ]
    text = f"{augmentation.copies} {'copy' if augmentation.copies == 1 else 'copies'} with random {', '.join(named)}"
    if augmentation.normalise:
        text += (
            ", after normalising the stain of all images to a fixed reference by "
            f"{augmentation.normalise.title()}'s method"
        )
    return text


@cache
def _generated(views: tuple[int, ...]) -> tuple[int, ...]:
    def then(first: int, second: int) -> int:  # a flip reverses the turns before it
        flip = (first ^ second) & 4
        quarter_turns = (second + (-first if second & 4 else first)) % 4
        return flip | quarter_turns

    found = {0}
    while more := {then(first, second) for first in found for second in views} - found:
        found |= more
    return tuple(sorted(found))


def draws(keys: np.ndarray, stream: int | np.ndarray, count: int = 1) -> np.ndarray:
    """Draw (keys, count) numbers in [0, 1) that depend only on the key and the stream, in any NumPy."""
    state = mixed(keys ^ mixed(np.broadcast_to(stream, keys.shape).astype(np.uint64)))
    return (mixed(state[:, None] + np.arange(count, dtype=np.uint64)) >> np.uint64(11)) / 2.0**53


def mixed(state: np.ndarray) -> np.ndarray:
    """Take one step of SplitMix64."""
    state = state + np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        state = (state ^ state >> np.uint64(shift)) * np.uint64(factor)
    return state ^ state >> np.uint64(31)
