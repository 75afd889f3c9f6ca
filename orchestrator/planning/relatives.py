"""Keeping copies of one picture together in a study, and out of its external test set."""

from dataclasses import replace

import pandas as pd

from ...data.dataset import Dataset
from ...data.dataset_summary import DatasetSummary
from ...data.errors import InputError, counted, some
from ...data.families import family_of, searched_families, supplied_families
from ...data.files import digest
from ...data.parallel import Track
from ...data.splitting.units import join
from ..config.settings import DataSettings, resolve_path
from ..store.study import Study


def family_source(study: Study, data: DataSettings) -> str:
    return data.families or study.stamp().families


def with_families(
    study: Study, data: DataSettings, dataset: Dataset, notes: list[str], track: Track
) -> tuple[Dataset, DatasetSummary]:
    """Return the data set with each family in one unit, and what was found."""
    images, source = dataset.images, family_source(study, data)
    if source == "off":
        notes.append('Turned, cropped or recoloured copies were not looked for. data.families = "search" does that.')
        family = images["content"]
    elif source == "search":
        found = searched_families(dataset.files, dataset.bits, study.splits, track)
        family = family_of(images["content"], found)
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
    joined = replace(dataset, images=images)
    by_content = images.iloc[joined.by_content]
    return joined, DatasetSummary(
        family_source=source if source in ("off", "search") else "supplied",
        copies=int(related.sum()),
        units_before_families=dataset.images["unit"].nunique(),
        images=len(images),
        units=images["unit"].nunique(),
        has_groups=joined.has_groups,
        has_given_folds=bool(joined.given_folds),
        bits=joined.bits,
        digest=joined.digest,
        names=digest(by_content["path"].tolist(), by_content["unit"].tolist()),
    )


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
    """Tell which external images the study has too, or has a copy of."""
    ours, theirs = dataset.images["content"], external.images["content"]
    if family_source(study, data) == "off":
        return theirs.isin(ours)
    # A search of its own, so that an external set can't change the study's families, and so its splits.
    found = searched_families(dataset.files | external.files, max(dataset.bits, external.bits), study.splits, track)
    return family_of(theirs, found).isin(family_of(ours, found))
