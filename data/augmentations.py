"""Augmentation sets, as plain values, and the random numbers that fix their views."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import cache
from typing import Any, Literal

import numpy as np

from .strategies import VIEWS

Fill = Literal["mirror", "black", "white"]

# The paper's view that each of these makes.
TURNS = {"flip": 4, "vertical_flip": 6, "half_turn": 2, "quarter_turn": 1}
# What `true` stands for.
USUAL_STRENGTHS = {
    "shift": 0.1,
    "rotate": 180.0,
    "crop": 0.2,
    "stain": 0.3,
    "channel_brightness": 0.1,
    "colour_jitter": 0.2,
    "blur": 0.01,
    "erase": 0.2,
}


@dataclass(frozen=True)
class Augmentation:
    """study.toml's [augmentations.NAME] documents each. View 0 is the original; each copy gets every transform."""

    copies: int = VIEWS - 1
    flip: bool = False
    vertical_flip: bool = False
    half_turn: bool = False
    quarter_turn: bool = False
    shift: float = 0.0
    rotate: float = 0.0
    crop: float = 0.0
    fill: Fill = "mirror"
    stain: float = 0.0
    channel_brightness: float = 0.0
    colour_jitter: float = 0.0
    blur: float = 0.0
    erase: float = 0.0
    function: str = ""  # "DIGEST:NAME", of the study's own copy of the file

    @property
    def chosen(self) -> dict[str, Any]:
        """What isn't at its default, so that a transform added later changes no identity."""
        return {f.name: value for f in fields(self) if (value := getattr(self, f.name)) != f.default}

    @property
    def turns(self) -> tuple[int, ...]:
        """The paper's views that its flips and turns make together, starting with 0."""
        return _generated(tuple(view for name, view in TURNS.items() if getattr(self, name)))


def in_words(written: Mapping[str, Any] | None) -> str:
    """A set as study.toml has it, or with None the paper's."""
    if written is None:
        return f"its {VIEWS - 1} flips and quarter turns"
    copies = written.get("copies", Augmentation.copies)
    named = [
        name.replace("_", " ") + ("" if value is True else f" {value}")
        for name, value in written.items()
        if name != "copies"
    ]
    return f"{copies} {'copy' if copies == 1 else 'copies'} with {', '.join(named)}"


@cache
def _generated(views: tuple[int, ...]) -> tuple[int, ...]:
    def then(first: int, second: int) -> int:  # a flip reverses the turns before it
        return (first ^ second) & 4 | (second + (-first if second & 4 else first)) % 4

    found = {0}
    while more := {then(first, second) for first in found for second in views} - found:
        found |= more
    return tuple(sorted(found))


def draws(keys: np.ndarray, stream: int | np.ndarray, count: int = 1) -> np.ndarray:
    """(keys, count) numbers in [0, 1) that depend on nothing but the key and the stream, in any release of NumPy."""
    state = _mixed(keys ^ _mixed(np.broadcast_to(stream, keys.shape).astype(np.uint64)))
    return (_mixed(state[:, None] + np.arange(count, dtype=np.uint64)) >> np.uint64(11)) / 2.0**53


def _mixed(state: np.ndarray) -> np.ndarray:
    """SplitMix64's step."""
    state = state + np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        state = (state ^ state >> np.uint64(shift)) * np.uint64(factor)
    return state ^ state >> np.uint64(31)
