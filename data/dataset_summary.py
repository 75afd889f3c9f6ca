"""What a study remembers of its data set without reading it."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple, Self

FamilySource = Literal["search", "supplied", "off"]

PATIENT_OR_SLIDE = "patient or slide"
SITE_CUE = "site"
EXTERNAL_SET, UNNAMED_SET = "external_set", "external"  # the column that names an image's set, and its default
NO_PATIENTS = (
    "No patients or slides are known, so patient leakage is unchecked. If images share them, all scores may be too "
    "high and all intervals too narrow; data.group names them."
)


class Shortcut(NamedTuple):
    """How well something that should be irrelevant tells the label, as an AUC with its interval."""

    cue: str
    auc: float
    low: float | None
    high: float | None

    @property
    def is_strong(self) -> bool:
        """Tell whether it is both beyond chance and large. A slight link is found in most real data."""
        return self.low is not None and self.low > 0.55 and self.auc >= 0.65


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
    cautions: list[str]  # all that planning warned of, for the report
    class_sizes: list[int] = field(default_factory=list)
    group_noun: str = PATIENT_OR_SLIDE
    sites: int = 0
    shortcuts: list[Shortcut] = field(default_factory=list)

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        return replace(cls(**stored), shortcuts=[Shortcut(*each) for each in stored.get("shortcuts", [])])

    @property
    def noun(self) -> str:
        """Return the users' word for a unit."""
        return self.group_noun if self.has_groups else "distinct picture"

    @property
    def nouns(self) -> str:
        return " or ".join(f"{word}s" for word in self.noun.split(" or "))

    @property
    def counted_units(self) -> str:
        return f"{self.units:,} {self.noun if self.units == 1 else self.nouns}"

    @property
    def warnings(self) -> list[str]:
        said = [] if self.has_groups else [NO_PATIENTS]
        if self.copies:
            said.append(
                f"{self.copies:,} images are copies of one another, so strategy B is not truly unaugmented. "
                "data.one_per_family = true makes it so."
            )
        return [*said, *self.cautions]
