"""The comparisons that cross-validation makes, made again on each external test set."""

from collections.abc import Mapping

import pandas as pd

from .comparisons import all_comparisons
from .findings import Findings
from .sets import set_comparisons


def external_comparisons(by_set: Mapping[str, Findings]) -> pd.DataFrame:
    """Compare the strategies within each augmentation set, and then the sets. Each kind is adjusted among itself."""
    tables = []
    for name, images in next(iter(by_set.values())).evidence.external_sets.items():
        units = pd.factorize(images["unit"])[0]
        marks = {augmentation: found.external_marks.get(name, {}) for augmentation, found in by_set.items()}
        found = [all_comparisons(own, units).assign(augmentation=key) for key, own in marks.items()]
        found.append(
            set_comparisons(by_set, marks, units).drop(columns="is_clean", errors="ignore").assign(augmentation="")
        )
        tables += [
            table.assign(test_set=name).drop(columns="planned", errors="ignore") for table in found if len(table)
        ]
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame()
