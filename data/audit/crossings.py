"""What an audit finds, given each row's family, groups, label and part."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from ..errors import counted
from ..splitting.units import join


@dataclass(frozen=True)
class Audit:
    # A row for each image or table row: `family`, `label`, `split` and `fold` (blank where not given), and the groups.
    rows: pd.DataFrame
    group_columns: list[str]
    noun: str  # "image" or "row"

    @cached_property
    def units(self) -> np.ndarray:
        return join(self.rows[name] for name in ["family", *self.group_columns])

    @cached_property
    def partitions(self) -> list[str]:
        return [name for name in ("split", "fold") if (self.rows[name] != "").any()]

    def varies(self, what: str, within: str) -> pd.Series:
        """Tell whether each row's family or group has several values of `what`."""
        return self.rows[what].mask(self.rows[what] == "").groupby(self.rows[within]).transform("nunique") > 1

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
        rows, related = self.rows, self.has_relatives
        said = [f"None of the {counted(len(rows), self.noun)} was found to have a relative."]
        if related.any():
            largest = rows["family"].value_counts().max()
            said = [
                f"{related.sum():,} of {counted(len(rows), self.noun)} have a relative, in "
                f"{_families(rows['family'][related].nunique())} of up to {largest:,}."
            ]
        if (conflicting := self.varies("label", "family")).any():
            said.append(f"Labels conflict in {_families(rows['family'][conflicting].nunique())}.")
        for name in self.group_columns if rows["label"].nunique() > 1 else []:
            if (telling := rows[name].duplicated(keep=False) & ~self.varies("label", name)).any():
                said.append(
                    f"{rows[name][telling].nunique():,} of {counted(rows[name].nunique(), 'group')} of {name} have one "
                    "class only, and so give the label away: a model can score by recognising the group."
                )
        if not self.group_columns:
            said.append("No groups were given, so patient leakage is unchecked.")
        if not self.partitions:
            said.append("No split was given, so nothing can cross one yet.")
        return said

    def table(self) -> pd.DataFrame:
        """Return the rows of families.csv."""
        given = [name for name in self.rows if name not in self.group_columns and (self.rows[name] != "").any()]
        table = self.rows[given].assign(family_size=self.rows.groupby("family")["family"].transform("size"))
        table = table.assign(family_crosses=self.crosses("family"), labels_conflict=self.varies("label", "family"))
        if self.group_columns:
            crossing = np.any([self.crosses(name) for name in self.group_columns], axis=0)
            telling = ~self.varies("label", self.group_columns[0])
            table = table.assign(
                group=self.rows[self.group_columns[0]], group_crosses=crossing, group_has_one_class=telling
            )
        return table


def _families(count: int) -> str:
    return f"{count:,} {'family' if count == 1 else 'families'}"
