"""What a study remembers of its data set without reading it."""

from dataclasses import dataclass
from typing import Literal

FamilySource = Literal["search", "supplied", "off"]


@dataclass(frozen=True, kw_only=True)
class DatasetSummary:
    family_source: FamilySource
    copies: int  # images that have a copy among the others
    overlapping: int  # images that share some of their tissue with another
    units_before_families: int
    images: int
    units: int
    has_groups: bool
    has_given_folds: bool
    bits: int  # the depth of its 16-bit images, or 8
    digest: str  # of the images' contents and labels
    names: str  # a digest of their paths and units
    cautions: list[str]  # about how it was read, for the report
