"""A checked data set: readable images with their labels, contents and units, decoded into the pixel cache."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from .cache import fill_caches
from .errors import InputError, some
from .files import digest
from .parallel import Track, silently
from .reading.contents import read_contents, without_unreadable
from .reading.listing import Source, list_images
from .splitting.units import join


@dataclass(frozen=True)
class Dataset:
    images: pd.DataFrame  # path, label, content, unit, fold (from 1; 0 when the manifest gives none)
    has_groups: bool
    bits: int = 8  # the depth of its 16-bit images
    root: Path = Path()  # that the paths are relative to

    @cached_property
    def files(self) -> dict[str, Path]:
        """Return a file for each content."""
        return {content: self.root / path for path, content in self.images[["path", "content"]].to_numpy()}

    @cached_property
    def classes(self) -> list[str]:
        return sorted(self.images["label"].unique())

    @cached_property
    def labels(self) -> np.ndarray:
        return pd.Categorical(self.images["label"], self.classes).codes.astype(np.int64)

    @cached_property
    def units(self) -> np.ndarray:
        return pd.factorize(self.images["unit"])[0]

    @cached_property
    def keys(self) -> np.ndarray:
        """Return a number for each image's content, from which its random choices are drawn."""
        hashes = (hashlib.blake2b(content.encode(), digest_size=8) for content in self.images["content"].tolist())
        return np.frombuffer(b"".join(found.digest() for found in hashes), "<u8")

    @cached_property
    def given_folds(self) -> int:
        """Return how many folds the manifest's own column has, or 0."""
        return int(self.images["fold"].max())

    @cached_property
    def by_content(self) -> np.ndarray:
        """Return the images' positions in an order that renaming and moving files doesn't change."""
        return self.images.sort_values(["content", "label"], kind="stable").index.to_numpy()

    @cached_property
    def digest(self) -> str:
        """Hash the images' contents and labels."""
        ordered = self.images.iloc[self.by_content]
        return digest(ordered["content"].tolist(), ordered["label"].tolist())


def load_dataset(
    source: Source,
    cache_folder: Path,
    sizes: Sequence[int],
    notes: list[str],
    track: Track = silently,
    name: str = "images",
) -> Dataset:
    """Read, check and decode the images. Every fault is raised in one InputError; remarks go to `notes`."""
    listing = list_images(source, notes)
    cache_folder.mkdir(parents=True, exist_ok=True)
    contents = read_contents(listing.root, listing.images["path"].tolist(), cache_folder / f"{name}.json", track)
    undecodable = fill_caches(cache_folder, sizes, listing.root, contents, track)
    unreadable = contents.unreadable_with(undecodable)
    images = without_unreadable(listing.images, unreadable, source.skip_unreadable, listing.problems, notes)
    images["content"] = [contents.by_path[path] for path in images["path"].tolist()]
    _note_copies(images, notes)
    first_of_unit = join(images[column] for column in ["content", *listing.group_columns])
    images["unit"] = images[[*listing.group_columns, "path"][0]].to_numpy()[first_of_unit]
    images["fold"] = _number_folds(images["fold"], notes)
    columns = ["path", "label", "content", "unit", "fold"]
    return Dataset(images[columns], bool(listing.group_columns), contents.bits, listing.root)


def _note_copies(images: pd.DataFrame, notes: list[str]) -> None:
    copies = images[images.duplicated("content", keep=False)]
    if len(copies):
        notes.append(f"{len(copies):,} files have an exact copy, and share a unit with it: {some(copies['path'])}.")
    if len(conflicting := copies[copies.groupby("content")["label"].transform("nunique") > 1]):
        notes.append(f"Exact copies have different labels: {some(conflicting.sort_values('content')['path'])}.")


def _number_folds(given: pd.Series, notes: list[str]) -> pd.Series:
    if (given == "").all():
        return pd.Series(0, index=given.index)
    given = given.str.replace(r"^0*(\d+)(\.0+)?$", r"\1", regex=True)
    names = sorted(given.unique(), key=lambda name: re.sub(r"\d+", lambda digits: digits[0].zfill(12), name))
    if len(names) < 2:
        raise InputError(
            f'The manifest\'s fold column holds only {names[0]!r}. Set data.fold_column = "" to ignore it.'
        )
    numbers = {name: number for number, name in enumerate(names, 1)}
    renamed = [f"{name} is fold {number}" for name, number in numbers.items() if name != str(number)]
    notes.append(f"The manifest gives the {len(names)} test folds{': ' if renamed else ''}{some(renamed)}.")
    return given.map(numbers)
