"""Keeping copies of one picture together in a study, and out of its external test set."""

from dataclasses import replace

import numpy as np
import pandas as pd

from ...data.dataset import Dataset
from ...data.dataset_summary import DatasetSummary
from ...data.errors import InputError, counted, some
from ...data.families import family_of, searched_families, supplied_families
from ...data.files import digest
from ...data.parallel import Track
from ...data.splitting.units import blank_is_alone, join
from ...data.spreadsheets import write_csv
from ..config.settings import DataSettings, resolve_path
from ..store.study import Study


def family_source(study: Study, data: DataSettings) -> str:
    return data.families or study.stamp().families


def with_families(
    study: Study, data: DataSettings, dataset: Dataset, notes: list[str], track: Track
) -> tuple[Dataset, DatasetSummary]:
    """Return the data set with each family in one unit, and what was found."""
    images, source = dataset.images, family_source(study, data)
    family, picture = _relatives(study, source, dataset, track)
    images = images.assign(unit=images["unit"].to_numpy()[join([images["unit"], family])])
    is_copy = picture.duplicated(keep=False)
    is_overlapping = picture.groupby(family).transform("nunique") > 1
    if source == "off":
        notes.append('Turned, cropped or recoloured copies were not looked for. data.families = "search" does that.')
    else:
        notes += _describe(study, images.assign(family=family, has_copy=is_copy, overlaps=is_overlapping), picture)
    if data.one_per_family:
        # Overlapping tiles each show tissue of their own, but a settled study's trials were made without them.
        is_extra = (family if study.stamp().is_settled else picture).duplicated()
        notes.append(f"One copy of each picture is used, which leaves out {counted(int(is_extra.sum()), 'image')}.")
        images, is_copy = images[~is_extra].reset_index(drop=True), is_copy & False
        is_overlapping = family[~is_extra].duplicated(keep=False)
    joined = replace(dataset, images=images)
    by_content = images.iloc[joined.by_content]
    return joined, DatasetSummary(
        family_source=source if source in ("off", "search") else "supplied",
        copies=int(is_copy.sum()),
        overlapping=int(is_overlapping.sum()),
        units_before_families=dataset.images["unit"].nunique(),
        images=len(images),
        units=images["unit"].nunique(),
        has_groups=joined.has_groups,
        has_given_folds=bool(joined.given_folds),
        bits=joined.bits,
        digest=joined.digest,
        names=digest(by_content["path"].tolist(), by_content["unit"].tolist()),
        cautions=[],
        class_sizes=np.bincount(joined.labels).tolist(),
        group_noun=joined.group_noun,
        sites=len(joined.site_names),
    )


def _relatives(study: Study, source: str, dataset: Dataset, track: Track) -> tuple[pd.Series, pd.Series]:
    """Number each image's family, and its picture, which only true copies share."""
    contents = dataset.images["content"]
    if source == "off":
        family = picture = contents
    elif source == "search":
        found = searched_families(dataset.files, dataset.bits, study.splits, track)
        family, picture = family_of(contents, found.family), family_of(contents, found.picture)
    else:
        given = supplied_families(resolve_path(study.root, source), dataset.root, dataset.images["path"])
        family, picture = (pd.Series(join([contents, blank_is_alone(names)])) for names in given)
    return pd.Series(pd.factorize(family)[0] + 1), pd.Series(picture.groupby([family, picture]).ngroup())


def _describe(study: Study, images: pd.DataFrame, picture: pd.Series) -> list[str]:
    """Say what was found, and list it in a file."""
    related = images[images["has_copy"] | images["overlaps"]]
    if related.empty:
        study.related_file.unlink(missing_ok=True)
        return ["No image was found to be a copy of another, or to overlap one."]
    write_csv(
        related.sort_values("family", kind="stable")[["path", "label", "family", "has_copy", "overlaps"]],
        study.related_file,
    )
    said = []
    if copies := int(images["has_copy"].sum()):
        said.append(f"{copies:,} images are copies of {counted(picture[images['has_copy']].nunique(), 'picture')}.")
    if overlapping := int(images["overlaps"].sum()):
        said.append(f"{overlapping:,} images overlap a neighbour.")
    said = [f"{' '.join(said)} They stay together in every clean split. {study.related_file.name} lists them."]
    if (conflicting := images["label"].groupby(picture).transform("nunique") > 1).any():
        said.append(f"Copies of one picture have different labels: {some(images['path'][conflicting])}.")
    return said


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
    return family_of(theirs, found.family).isin(family_of(ours, found.family))
