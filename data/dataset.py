"""A checked data set: readable images with their labels, contents and units, decoded into the pixel cache."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from .cache import fill_caches
from .dataset_summary import PATIENT_OR_SLIDE
from .errors import InputError, counted, some
from .files import digest
from .parallel import Track, silently
from .reading.cells import column_key
from .reading.contents import Contents, read_contents, without_unreadable
from .reading.groups import Grouping
from .reading.listing import Listing, list_images
from .reading.names import PERSON
from .reading.parts import official_test_part
from .reading.source import Remarks, Source
from .splitting.units import blank_is_alone, join
from .stain import Normalisation, normalised_content


@dataclass(frozen=True)
class Dataset:
    images: pd.DataFrame  # path, label, content, unit, fold (from 1; 0 when the manifest gives none), any site
    has_groups: bool
    bits: int = 8  # the depth of its 16-bit images
    root: Path = Path()  # that the paths are relative to
    cells: pd.DataFrame = field(default_factory=pd.DataFrame)  # the manifest's own columns, by path
    groupings: tuple[Grouping, ...] = ()  # their values are by path too

    def with_manifest_columns(self) -> pd.DataFrame:
        """Return `images` with every column of the manifest. One with a name that is taken begins with manifest_."""
        taken = {column_key(name) for name in self.images.columns}
        cells = self.cells.rename(columns=lambda name: f"manifest_{name}" if column_key(name) in taken else name)
        if cells.columns.empty:
            return self.images
        return self.images.join(cells.loc[:, ~cells.columns.duplicated()], on="path")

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
    def site_names(self) -> list[str]:
        return sorted(self.images["site"].unique()) if "site" in self.images else []

    @cached_property
    def sites(self) -> np.ndarray:
        return pd.Categorical(self.images["site"], self.site_names).codes.astype(np.int64)

    @property
    def group_noun(self) -> str:
        """Return the users' word for what its groups are."""
        kinds = [grouping.kind for grouping in self.groupings if grouping.names_patients]
        if PERSON in kinds:
            return "patient"
        return kinds[0] if len(kinds) == 1 and kinds[0] in ("slide", "lesion", "specimen") else PATIENT_OR_SLIDE

    def contents(self, method: Normalisation) -> list[str]:
        """Return the names that the pixel cache has its images under."""
        return [normalised_content(content, method) for content in self.images["content"].tolist()]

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


class Loaded(NamedTuple):
    dataset: Dataset
    test_part: Dataset | None  # the official one, if it is kept out


def load_dataset(source: Source, cache_folder: Path, sizes: Sequence[int], remarks: Remarks | None = None) -> Dataset:
    return load_parts(source, cache_folder, sizes, remarks or Remarks()).dataset


def load_parts(
    source: Source,
    cache_folder: Path,
    sizes: Sequence[int],
    remarks: Remarks,
    track: Track = silently,
    name: str = "images",
    least_bits: int = 8,
) -> Loaded:
    """Read, check and decode the images. Every fault is raised in one InputError."""
    cache_folder.mkdir(parents=True, exist_ok=True)
    listing = list_images(source, cache_folder, remarks)
    paths, memo_file = listing.images["path"].tolist(), cache_folder / f"{name}-contents.json"
    contents = read_contents(listing.root, paths, memo_file, track, least_bits)
    undecodable = fill_caches(cache_folder, sizes, listing.root, contents, track)
    listing = without_unreadable(listing, contents.unreadable_with(undecodable), remarks)
    if listing.groupings:
        remarks.notes.append(f"Images are kept together by {' and '.join(each.title for each in listing.groupings)}.")
    if not (is_test := listing.images["is_test"]).any():
        _note_pooling(listing, remarks)
        return Loaded(_dataset_of(listing, contents, remarks.notes), None)
    remarks.notes.append(
        f"The {counted(int(is_test.sum()), 'image')} of the part {source.test_part!r} stay out of the folds, and are "
        "scored as an external test set."
    )
    return Loaded(
        _dataset_of(listing.only(~is_test), contents, remarks.notes), _dataset_of(listing.only(is_test), contents, [])
    )


def _dataset_of(listing: Listing, contents: Contents, notes: list[str]) -> Dataset:
    images = listing.images[["path", "label"]].astype(str)
    images["content"] = [contents.by_path[path] for path in images["path"].tolist()]
    _note_copies(images, notes)
    first_of_unit = join([images["content"], *(blank_is_alone(each.values) for each in listing.groupings)])
    images["unit"] = _unit_names(images["path"], listing.groupings)[first_of_unit]
    images["fold"] = _number_folds(listing.images["fold"], notes)
    if "site" in listing.images:
        images["site"] = listing.images["site"].astype(str)
    by_path = pd.Index(images["path"])
    return Dataset(
        images,
        has_groups=any(grouping.names_patients and grouping.size for grouping in listing.groupings),
        bits=contents.bits,
        root=listing.root,
        cells=listing.cells.set_axis(by_path),
        groupings=tuple(replace(each, values=each.values.set_axis(by_path)) for each in listing.groupings),
    )


def _unit_names(paths: pd.Series, groupings: list[Grouping]) -> np.ndarray:
    """Name each image after its first group. A later kind of group says its column, so that no two names collide."""
    names = paths
    for position, grouping in reversed(list(enumerate(groupings))):
        own = f"{grouping.entry} " + grouping.values if position else grouping.values
        names = own.where(grouping.values != "", names)
    return names.to_numpy(object)


def _note_pooling(listing: Listing, remarks: Remarks) -> None:
    if not listing.split or len(listing.split.parts) < 2:
        return
    if part := official_test_part(listing.split):
        remarks.cautions.append(
            f"The data set's own test part is pooled with the other images, so these scores can't be compared with "
            f'published ones, and no model of this study may be tested on it. data.test_part = "{part}" keeps it out.'
        )
    else:
        remarks.cautions.append(
            f"The data set's own parts ({some(listing.split.parts)}) are pooled and split anew, so no model of this "
            "study may be tested on them. data.test_part keeps one out."
        )


def _note_copies(images: pd.DataFrame, notes: list[str]) -> None:
    copies = images[images.duplicated("content", keep=False)]
    if len(copies):
        notes.append(f"{len(copies):,} files have an exact copy, and stay together with it: {some(copies['path'])}.")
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
