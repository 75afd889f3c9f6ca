"""The settings that `init` proposes for a data set, from what reading it found."""

from dataclasses import replace
from typing import Any

import pandas as pd

from ...data.reading.cells import without_decimals
from ...data.reading.groups import units_of
from ...data.reading.labels import names_for_truth_values
from ...data.reading.listing import Listing
from ...data.reading.parts import official_test_part
from ...data.reading.source import Source
from ...training.recipe import PAPER_FOLDS
from ..config.settings import DataSettings


def proposed_source(listing: Listing, notes: list[str]) -> Source:
    """Add the choices that only a new study makes: names for True and False, and an official test part to keep out."""
    found = replace(listing.found, finds_test_part=False, finds_site=False)
    if found.label_column and len(found.label_column) == 1:
        found = replace(
            found, label_names=names_for_truth_values(found.label_column[0], listing.images["label"].unique())
        )
    if (split := listing.split) and (part := official_test_part(split)):
        if obstacle := _obstacle(listing, split.values == part):
            notes.append(f"The part {part!r} can't serve as an external test set, since {obstacle}. It is pooled.")
        else:
            found = replace(found, test_part=part, split_column=split.column)
    return found


def data_settings(source: Source) -> dict[str, Any]:
    """Return the settings of [data] that differ from their defaults, but for `images`."""
    plain, chosen = Source(source.images), {}
    for name in DataSettings.model_fields:
        if (value := getattr(source, name, None)) != getattr(plain, name, None):
            chosen[name] = value[0] if name == "label_column" and value and len(value) == 1 else value
    return chosen


def given_folds(listing: Listing, source: Source) -> int:
    """Count the folds that the manifest gives, outside the test part."""
    folds = listing.images["fold"]
    if source.test_part and listing.split:
        folds = folds[listing.split.values != source.test_part]
    return len(set(map(without_decimals, folds.unique())) - {""})


def obstacle_to_site_folds(listing: Listing) -> str | None:
    """Say why known sites can't each be tested on a model of the others."""
    if "site" not in listing.images:
        return None
    is_dealt = ~listing.images["is_test"]
    sites, units = listing.images["site"][is_dealt], pd.Series(units_of(listing.groupings, len(is_dealt)))[is_dealt]
    if sites.nunique() < 2:
        return "all images are from one site"
    if units.nunique() - units.groupby(sites).nunique().max() < 2:
        return "nearly all patients have images at the same site"
    return None


def _obstacle(listing: Listing, is_test: pd.Series) -> str | None:
    labels, units = listing.images["label"], pd.Series(units_of(listing.groupings, len(is_test)))
    if units[is_test].isin(units[~is_test]).all():
        return "all its patients are in the other parts too"
    if not set(labels[is_test]) <= set(labels[~is_test]):
        return "it has classes that the other parts lack"
    if units[~is_test].nunique() < PAPER_FOLDS:
        return "too few patients would be left for the folds"
    return None
