"""A whole study: the findings for each augmentation set and budget, and what they say when put together."""

from dataclasses import dataclass, replace

import pandas as pd

from ...data.strategies import CONTROLS, STRATEGIES, WHOLE_BUDGET
from ..evidence import Evidence
from .budgets import Budgets, weigh_budgets
from .control_effects import control_comparisons
from .findings import CELL, Findings, analyse
from .sets import choose_set, set_comparisons


@dataclass(frozen=True)
class Overview:
    main: Findings  # of the recommended set, on the largest budget that has copies
    parts: dict[tuple[str, str], Findings]  # by (set, budget)
    sets: pd.DataFrame
    controls: Findings | None
    control_comparisons: pd.DataFrame
    budgets: Budgets | None

    @property
    def by_set(self) -> dict[str, Findings]:
        """On the main budget."""
        return {name: found for (name, budget), found in self.parts.items() if budget == self.main.evidence.budget}

    @property
    def summary(self) -> pd.DataFrame:
        every = [found.summary for found in (*self.parts.values(), self.controls) if found]
        return pd.concat(every).drop_duplicates([*CELL, "metric", "augmentation", "budget"], ignore_index=True)


def overview(evidence: Evidence) -> Overview:
    parts = {key: analyse(evidence.part(*key, STRATEGIES)) for key in _keys(evidence)}
    # One that is as large as what it is filled up to has no room for copies, and so nothing to say about them.
    total = str(evidence.settings["matrix"].get("budget_samples"))
    budget = min((budget for _, budget in parts), key=lambda budget: budget == total)
    by_set = {name: found for (name, its_budget), found in parts.items() if its_budget == budget}
    sets = set_comparisons(by_set)
    main = by_set[chosen := choose_set(sets, list(by_set))]
    if main.choice and chosen != next(iter(by_set)):
        main = replace(main, choice=replace(main.choice, is_selected=True))

    controls, compared = None, pd.DataFrame()
    if len(done := evidence.trials[evidence.trials["strategy"].isin(list(CONTROLS))]):
        key = (done["augmentation"].iloc[0], WHOLE_BUDGET)
        controls = analyse(evidence.part(*key, CONTROLS))
        compared = control_comparisons(controls, parts.get(key))
    return Overview(main, parts, sets, controls, compared, weigh_budgets(parts))


def _keys(evidence: Evidence) -> list[tuple[str, str]]:
    """The (set, budget) pairs with results, in the matrix's order. B is in every set, but makes one only if alone."""
    keys, trials = [], evidence.trials[evidence.trials["strategy"].isin(list(STRATEGIES))]
    for budget, done in trials.groupby("budget", sort=False):
        names = done.loc[done["strategy"] != "B", "augmentation"].unique().tolist()
        keys += [(name, str(budget)) for name in names or evidence.set_names[:1]]
    return keys
