"""What an audit finds, given each row's family, groups, label and part."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from ..errors import counted
from ..splitting.units import blank_is_alone, join


@dataclass(frozen=True)
class Audit:
    # A row for each image or table row: its `family`, `picture` (which only true copies share) and `label`, and a
    # column for each group and partition. What is not given is blank.
    rows: pd.DataFrame
    group_columns: list[str]
    partitions: list[str]
    noun: str  # "image" or "row"
    knows_patients: bool

    @cached_property
    def units(self) -> np.ndarray:
        return join(blank_is_alone(self.rows[name]) for name in ["family", *self.group_columns])

    def varies(self, what: str, within: str) -> pd.Series:
        """Tell whether each row's family or group has several values of `what`."""
        values = self.rows[what].mask(self.rows[what] == "")
        return (values.groupby(self.rows[within]).transform("nunique") > 1) & (self.rows[within] != "")

    @cached_property
    def verdict(self) -> str:
        """Say in a sentence what was found. Only a split whose patients were checked too has no leak."""
        if self.leaks:
            return "The split leaks."
        if not self.partitions:
            return "No split was found, so none was checked. If there is one, name its column with --split."
        if self.knows_patients:
            return "No leak was found."
        related = "copies or overlapping images" if self.noun == "image" else "related rows"
        return f"No {related} cross the split, but patients were not checked. Name them with --group."

    def crosses(self, within: str) -> pd.Series:
        crossing = pd.Series(False, self.rows.index)
        for partition in self.partitions:
            crossing |= self.varies(partition, within)
        return crossing

    @cached_property
    def has_relatives(self) -> pd.Series:
        return self.rows["family"].duplicated(keep=False)

    @cached_property
    def leaks(self) -> list[str]:
        """Return a sentence for each kind of leak; none if the split is clean, or there is no split."""
        said = []
        for partition in self.partitions:
            for within in ["family", *self.group_columns]:
                if (crossing := self.varies(partition, within)).any():
                    count = self.rows[within][crossing].nunique()
                    what = _families(count) if within == "family" else f"{counted(count, 'group')} of {within}"
                    sizes = crossing.groupby(self.rows[partition]).agg(["sum", "size"]).drop("", errors="ignore")
                    where = "; ".join(f"{n:,} of {of:,} in {name}" for name, (n, of) in sizes.head(10).iterrows())
                    said.append(
                        f"{what} cross{'es' if count == 1 else ''} the {partition}, with these {self.noun}s: {where}."
                    )
        return said

    @cached_property
    def remarks(self) -> list[str]:
        rows, said = self.rows, self._relatives()
        if (conflicting := self.varies("label", "picture")).any():
            said.append(f"Labels conflict in {_families(rows['picture'][conflicting].nunique())}.")
        for name in self.group_columns if rows["label"].nunique() > 1 else []:
            if (telling := rows[name].duplicated(keep=False) & (rows[name] != "") & ~self.varies("label", name)).any():
                said.append(
                    f"{rows[name][telling].nunique():,} of {counted(rows[name].nunique(), 'group')} of {name} have one "
                    "class only, and so give the label away: a model can score by recognising the group."
                )
        if not self.knows_patients:
            said.append("No patients or slides are known, so patient leakage is unchecked.")
        elif unknown := int((rows[self.group_columns] == "").all(axis=1).sum()):
            said.append(f"The patient of {counted(unknown, self.noun)} is unknown, so those were not checked for it.")
        for partition in self.partitions:
            if outside := int((rows[partition] == "").sum()):
                said.append(
                    f"The {partition} says nothing of {counted(outside, self.noun)}, so those were not checked."
                )
        return said

    @cached_property
    def overlaps(self) -> pd.Series:
        return self.varies("picture", "family")

    def _relatives(self) -> list[str]:
        total, pictures = counted(len(self.rows), self.noun), self.rows["picture"]
        if not self.has_relatives.any():
            return [f"None of the {total} was found to have a relative."]
        said = []
        if (is_copy := pictures.duplicated(keep=False)).any():
            families, largest = _families(pictures[is_copy].nunique()), pictures.value_counts().max()
            relative = "a copy" if self.noun == "image" else "a relative"
            said.append(f"{is_copy.sum():,} of {total} have {relative}, in {families} of up to {largest:,}.")
        if self.overlaps.any():
            said.append(f"{self.overlaps.sum():,} of {total} overlap a neighbour. They need only stay in one part.")
        return said

    def table(self) -> pd.DataFrame:
        """Return the rows of families.csv."""
        given = [name for name in self.rows if name not in self.group_columns and (self.rows[name] != "").any()]
        table = self.rows[given].assign(family_size=self.rows.groupby("family")["family"].transform("size"))
        table = table.assign(family_crosses=self.crosses("family"), labels_conflict=self.varies("label", "picture"))
        table = table.assign(overlaps=self.overlaps) if self.noun == "image" else table.drop(columns="picture")
        if self.group_columns:
            crossing = np.any([self.crosses(name) for name in self.group_columns], axis=0)
            telling = ~self.varies("label", self.group_columns[0])
            table = table.assign(
                group=self.rows[self.group_columns[0]], group_crosses=crossing, group_has_one_class=telling
            )
        return table


def _families(count: int) -> str:
    return f"{count:,} {'family' if count == 1 else 'families'}"
