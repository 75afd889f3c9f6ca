"""Keeping copies of one picture together in a study, and out of its external test set."""

from dataclasses import replace
from typing import Any

import pandas as pd

from ...data.dataset import Dataset
from ...data.errors import InputError, counted, some
from ...data.families import searched_families, supplied_families
from ...data.parallel import Track
from ...data.splitting.units import join
from ..config.settings import DataSettings, resolve_path
from ..store.study import Study


def family_source(study: Study, data: DataSettings) -> str:
    """A study of format 1 made its splits with no search, and keeps them unless it asks for one."""
    return data.families or ("off" if study.format() == 1 else "search")


def with_families(
    study: Study, data: DataSettings, dataset: Dataset, notes: list[str], track: Track
) -> tuple[Dataset, dict[str, Any]]:
    """The data set with each family in one unit, and what was found."""
    images, source = dataset.images, family_source(study, data)
    if source == "off":
        notes.append('Turned, cropped or recoloured copies were not looked for. data.families = "search" does that.')
        family = images["content"]
    elif source == "search":
        found = searched_families(dataset.files, dataset.bits, study.splits, track)
        family = _family_of(images["content"], found)
    else:
        given = supplied_families(resolve_path(study.root, source), dataset.root, images["path"].tolist())
        named = images["path"].map(lambda path: f"family {given[str(path)]}" if path in given else f"alone {path}")
        family = pd.Series(join([images["content"], named]))
    related = family.duplicated(keep=False)
    images = images.assign(unit=images["unit"].to_numpy()[join([images["unit"], family])])
    families = int(family[related].nunique())
    if families and source != "off":
        notes.append(
            f"{related.sum():,} images are copies of {counted(families, 'picture')}. Each such family is in one unit."
        )
        if (conflicting := images["label"].groupby(family).transform("nunique") > 1).any():
            notes.append(f"Copies of one picture have different labels: {some(images['path'][conflicting])}.")
    elif source == "search":
        notes.append("No image was found to be a copy of another.")
    if data.one_per_family:
        notes.append(f"One image of each family is used, which leaves out {family.duplicated().sum():,}.")
        images, related = images[~family.duplicated()].reset_index(drop=True), related & False
    about = {"family_source": source if source in ("off", "search") else "supplied", "copies": int(related.sum())}
    return replace(dataset, images=images), about | {"units_before_families": int(dataset.units.max()) + 1}


def explain_chaining(error: InputError, dataset: Dataset, units_before: int) -> InputError:
    """Add to a refused split that families, not groups, made the units so few."""
    if (units := int(dataset.units.max()) + 1) == units_before:
        return error
    largest = dataset.images["unit"].value_counts().max()
    return InputError(
        *error.problems,
        f"Copies or overlaps chain {units_before:,} units into {units:,}, the largest of {counted(largest, 'image')}. "
        "`augsweep audit` shows them. Remove the images that link them, or give corrected families in data.families.",
    )


def known_to_study(study: Study, data: DataSettings, dataset: Dataset, external: Dataset, track: Track) -> pd.Series:
    """Which external images the study has too, or has a copy of."""
    ours, theirs = dataset.images["content"], external.images["content"]
    if family_source(study, data) == "off":
        return theirs.isin(ours)
    # A search of its own, so that an external set can't change the study's families, and so its splits.
    found = searched_families(dataset.files | external.files, max(dataset.bits, external.bits), study.splits, track)
    return _family_of(theirs, found).isin(_family_of(ours, found))


def _family_of(contents: pd.Series, found: dict[str, str]) -> pd.Series:
    return contents.map(lambda content: found.get(str(content), content))
