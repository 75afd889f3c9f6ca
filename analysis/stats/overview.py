"""A whole study: the findings for each augmentation set and budget, and what they say when put together."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from ...data.controls import CONTROLS
from ...data.strategies import STRATEGIES, WHOLE_BUDGET
from ..evidence import Arm, Evidence, is_augmented
from .arm_scores import ArmScores, Row
from .budgets import Budgets, weigh_budgets
from .control_effects import control_comparisons
from .external import external_comparisons
from .findings import CELL, Findings, analyse
from .sets import against_first_set, choose_set, set_comparisons
from .verdicts import answered

_SITE_CONTROLS = [letter for letter, control in CONTROLS.items() if control.splits_by_site]


@dataclass(frozen=True)
class Overview:
    main: Findings  # of the recommended set, on the largest budget that has copies
    is_set_selected: bool  # by its test scores, over the first set
    parts: dict[tuple[str, str], Findings]  # by (set, budget)
    sets: pd.DataFrame
    controls: dict[str, Findings]  # by set
    control_comparisons: pd.DataFrame
    budgets: Budgets | None
    sets_on_unseen_sites: pd.DataFrame
    external_comparisons: pd.DataFrame

    @property
    def site_comparisons_ran(self) -> bool:
        return any(letter in _SITE_CONTROLS for found in self.controls.values() for letter, _ in found.marks)

    @property
    def fall_on_unseen_sites(self) -> Row | None:
        """Return the comparison of the site control with the usual folds, for the recommended set."""
        rows: list[Any] = self.control_comparisons.to_dict("records")
        own = (row for row in rows if row["augmentation"] == self.main.evidence.augmentation)
        return next((row for row in own if row["strategy"] in _SITE_CONTROLS), None)

    @property
    def by_set(self) -> dict[str, Findings]:
        """Return each set's findings on the main budget."""
        return {name: found for (name, budget), found in self.parts.items() if budget == self.main.evidence.budget}

    @property
    def summary(self) -> pd.DataFrame:
        return self._joined(lambda found: found.summary)

    @property
    def external(self) -> pd.DataFrame:
        return self._joined(lambda found: found.external)

    def _joined(self, table_of: Callable[[Findings], pd.DataFrame]) -> pd.DataFrame:
        every = pd.concat(map(table_of, (*self.parts.values(), *self.controls.values())))
        return every.drop_duplicates([*CELL, "metric", "augmentation", "budget"], ignore_index=True)


def overview(evidence: Evidence) -> Overview:
    known: dict[Arm, ArmScores] = {}
    parts = {
        (name, budget): analyse(evidence.part(name, budget, STRATEGIES), known) for name, budget in _keys(evidence)
    }
    # One that is as large as what it is filled up to has no room for copies, and so nothing to say about them.
    total = str(evidence.design.budget_samples)
    budget = min((budget for _, budget in parts), key=lambda budget: budget == total)
    by_set = {name: found for (name, its_budget), found in parts.items() if its_budget == budget}
    sets = set_comparisons(by_set, {name: found.marks for name, found in by_set.items()}, evidence.units)
    main = by_set[chosen := choose_set(sets, list(by_set))]
    is_set_selected = chosen != next(iter(by_set))
    if main.choice and is_set_selected:
        main = replace(main, choice=replace(main.choice, is_selected=True))

    controlled = evidence.trials.loc[evidence.trials["strategy"].isin(list(CONTROLS)), "augmentation"].unique()
    controls = {name: analyse(evidence.part(name, WHOLE_BUDGET, CONTROLS)) for name in controlled}
    whole = {name: found for (name, its_budget), found in parts.items() if its_budget == WHOLE_BUDGET}
    compared = control_comparisons(controls, whole)
    return Overview(
        main=main,
        is_set_selected=is_set_selected,
        parts=parts,
        sets=sets,
        controls=controls,
        control_comparisons=compared,
        budgets=weigh_budgets(parts),
        sets_on_unseen_sites=_sets_on_unseen_sites(controls, evidence),
        external_comparisons=external_comparisons(by_set),
    )


def _sets_on_unseen_sites(controls: dict[str, Findings], evidence: Evidence) -> pd.DataFrame:
    """Compare the sets under the site control. The question is about other sites, so sites are the evidence."""
    if len(controls) < 2 or not evidence.design.dataset.sites:
        return pd.DataFrame()
    marks = {name: found.marks for name, found in controls.items()}
    return answered([asked for letter in _SITE_CONTROLS for asked in against_first_set(marks, letter)], evidence.sites)


def _keys(evidence: Evidence) -> list[tuple[str, str]]:
    """List the (set, budget) pairs with results, in order. Unaugmented trials make a pair only if alone."""
    keys, trials = [], evidence.trials[evidence.trials["strategy"].isin(list(STRATEGIES))]
    for budget, done in trials.groupby("budget", sort=False):
        names = done.loc[is_augmented(done), "augmentation"].unique().tolist()
        keys += [(name, str(budget)) for name in names or list(evidence.design.sets)[:1]]
    return keys
