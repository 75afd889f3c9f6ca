"""A whole study: the findings for each augmentation set and budget, and what they say when put together."""

from dataclasses import dataclass, replace

import pandas as pd

from ...data.controls import CONTROLS
from ...data.strategies import STRATEGIES, WHOLE_BUDGET
from ..evidence import Arm, Evidence, is_augmented
from .arm_scores import ArmScores
from .budgets import Budgets, weigh_budgets
from .control_effects import control_comparisons
from .findings import CELL, Findings, analyse
from .sets import choose_set, set_comparisons


@dataclass(frozen=True)
class Overview:
    main: Findings  # of the recommended set, on the largest budget that has copies
    is_set_selected: bool  # by its test scores, over the first set
    parts: dict[tuple[str, str], Findings]  # by (set, budget)
    sets: pd.DataFrame
    controls: dict[str, Findings]  # by set
    control_comparisons: pd.DataFrame
    budgets: Budgets | None

    @property
    def by_set(self) -> dict[str, Findings]:
        """Return each set's findings on the main budget."""
        return {name: found for (name, budget), found in self.parts.items() if budget == self.main.evidence.budget}

    @property
    def summary(self) -> pd.DataFrame:
        every = [found.summary for found in (*self.parts.values(), *self.controls.values())]
        return pd.concat(every).drop_duplicates([*CELL, "metric", "augmentation", "budget"], ignore_index=True)


def overview(evidence: Evidence) -> Overview:
    known: dict[Arm, ArmScores] = {}
    parts = {
        (name, budget): analyse(evidence.part(name, budget, STRATEGIES), known) for name, budget in _keys(evidence)
    }
    # One that is as large as what it is filled up to has no room for copies, and so nothing to say about them.
    total = str(evidence.design.budget_samples)
    budget = min((budget for _, budget in parts), key=lambda budget: budget == total)
    by_set = {name: found for (name, its_budget), found in parts.items() if its_budget == budget}
    sets = set_comparisons(by_set)
    main = by_set[chosen := choose_set(sets, list(by_set))]
    is_set_selected = chosen != next(iter(by_set))
    if main.choice and is_set_selected:
        main = replace(main, choice=replace(main.choice, is_selected=True))

    controlled = evidence.trials.loc[evidence.trials["strategy"].isin(list(CONTROLS)), "augmentation"].unique()
    controls = {name: analyse(evidence.part(name, WHOLE_BUDGET, CONTROLS)) for name in controlled}
    whole = {name: found for (name, its_budget), found in parts.items() if its_budget == WHOLE_BUDGET}
    compared = control_comparisons(controls, whole)
    return Overview(main, is_set_selected, parts, sets, controls, compared, weigh_budgets(parts))


def _keys(evidence: Evidence) -> list[tuple[str, str]]:
    """List the (set, budget) pairs with results, in order. Unaugmented trials make a pair only if alone."""
    keys, trials = [], evidence.trials[evidence.trials["strategy"].isin(list(STRATEGIES))]
    for budget, done in trials.groupby("budget", sort=False):
        names = done.loc[is_augmented(done), "augmentation"].unique().tolist()
        keys += [(name, str(budget)) for name in names or list(evidence.design.sets)[:1]]
    return keys
