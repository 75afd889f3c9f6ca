"""Giving each trial of the grid its samples, its seed and its identity."""

from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

from ...data.augmentations import Augmentation
from ...data.controls import CONTROLS, EVERY_STRATEGY, VARIED, Control
from ...data.dataset import Dataset
from ...data.errors import concerning
from ...data.files import digest, seed_from
from ...data.renewal import FROZEN_DRAWS, Renewal
from ...data.splitting.split_rules import Budget, SplitRule
from ...data.splitting.splits import stored_deals, stored_site_deals, stored_with_views
from ...data.strategies import PARTS, VIEWS, WHOLE_BUDGET, Strategy
from ...training.recipe import ModelSpec, Recipe
from ..store.trials import Trial
from .inputs import Inputs


@dataclass(frozen=True)
class PlannedTrial:
    trial: Trial
    rule: SplitRule
    counts: dict[str, int]  # of its parts and of what they share, as `count_shared` names them
    augmentation: Augmentation | None  # None if its views are the paper's
    seed: int
    training: str  # a digest of all that decides its training steps, so twins have the same
    lead: Trial | None  # for one with no validation part, the trial whose kept epoch it trains to
    renewal: Renewal | None  # if its training views change with each epoch

    def set_of(self, part: str) -> Augmentation | None:
        """Return the set that the part's views are of. A clean test part has the paper's, so that sets compare."""
        strategy = self.rule.strategy
        has_copies = (strategy.augments_training, strategy.augments_validation, not strategy.has_clean_test)
        return self.augmentation if has_copies[PARTS.index(part)] else None

    def samples_in(self, part: str) -> int:
        return self.counts[f"{part}_samples"]


@dataclass(frozen=True)
class _Sampled:
    """What is the same for every model."""

    digest: str
    counts: dict[str, int]
    training_digest: str
    trains_on_copies: bool


def plan_trials(trials: list[Trial], inputs: Inputs) -> dict[Trial, PlannedTrial]:
    """Return the trials under their identities. Each split is built and proved once."""
    rule_of = _Rules(inputs)
    sampled = cache(partial(_sampled, inputs.dataset))
    recipe = inputs.settings.training.recipe(inputs.dataset.classes)
    planned: dict[Trial, PlannedTrial] = {}  # by the grid's trials
    for trial in trials:
        control, own_set = CONTROLS.get(trial.strategy), inputs.sets.get(trial.augmentation)
        rule = rule_of(trial)
        samples, normalise = sampled(rule), own_set.normalise if own_set else ""
        if control and not control.uses_the_sets_views:
            own_set = None
        # Never from the strategy, set or budget: twins must train alike, and the others compare better so.
        seed = seed_from(inputs.settings.matrix.seed, trial.repeat, trial.fold, trial.model)
        views = digest(samples.digest, own_set.chosen) if own_set else samples.digest
        if normalise and not own_set:
            views = digest(views, normalise)
        identified = replace(trial, id=_identity(views, inputs.models[trial.model], recipe, seed))
        lead = planned[replace(trial, strategy=VARIED.letter)].trial if control and control.is_led else None
        trained_set = own_set.chosen if own_set and samples.trains_on_copies else None
        renewal = None
        if control and control.renews_views:
            draws = min(FROZEN_DRAWS, recipe.max_epochs) if recipe.is_frozen else recipe.max_epochs
            renewal = Renewal(own_set.copies if own_set else None, draws, seed)
        planned[trial] = PlannedTrial(
            trial=identified,
            rule=rule,
            counts=samples.counts,
            augmentation=own_set,
            seed=seed,
            training=digest(
                samples.training_digest, trained_set, trial.model, seed, lead and lead.id, bool(renewal), normalise
            ),
            lead=lead,
            renewal=renewal,
        )
    return {each.trial: each for each in planned.values()}


def _identity(samples: str, spec: ModelSpec, recipe: Recipe, seed: int) -> str:
    """Hash all that decides a result. Any change here sets every stored trial aside."""
    return digest(samples, *spec.identity, recipe.identity, seed)


def _sampled(dataset: Dataset, rule: SplitRule) -> _Sampled:
    split, counts = rule.proved(dataset)
    training_digest = digest(split.train.images.tobytes(), split.train.views.tobytes())
    return _Sampled(rule.digest(dataset), counts, training_digest, trains_on_copies=bool(split.train.views.any()))


class _Rules:
    """It makes each trial's split rule, and stores the further deals that those need."""

    def __init__(self, inputs: Inputs) -> None:
        self._inputs, self._chosen = inputs, inputs.settings.matrix
        self._deal_file = cache(self._store_deal)

    def __call__(self, trial: Trial) -> SplitRule:
        strategy, own_set = EVERY_STRATEGY[trial.strategy], self._inputs.sets.get(trial.augmentation)
        ignores_units = isinstance(strategy, Control) and strategy.ignores_units
        budget = None if trial.budget == WHOLE_BUDGET else self._budget(trial, strategy, own_set)
        views = own_set.copies + 1 if own_set and not budget else VIEWS
        split_by = "image" if ignores_units else self._chosen.split_by
        if isinstance(strategy, Control) and strategy.splits_by_site:
            split_by = "site"
        file = self._deal_file(trial.repeat, views, split_by)
        return SplitRule(file, strategy, trial.fold, split_by != "image", budget, by_site=split_by == "site")

    def _budget(self, trial: Trial, strategy: Strategy, own_set: Augmentation | None) -> Budget:
        samples = self._chosen.samples_per_budget
        distinct_views = samples if own_set else VIEWS  # a set makes as many as are needed
        seed = seed_from(self._chosen.seed, "budget", trial.repeat, trial.fold)
        return Budget(int(trial.budget), samples, distinct_views if strategy.augments_training else 1, seed)

    def _store_deal(self, repeat: int, views: int, split_by: str) -> Path:
        inputs, chosen = self._inputs, self._chosen
        deals = inputs.deals
        if split_by == "site" and chosen.split_by != "site":
            with concerning("matrix.controls"):
                deals = stored_site_deals(
                    inputs.study.splits, inputs.dataset, chosen.folds, chosen.repeats, chosen.seed
                )
        elif split_by != chosen.split_by:  # it ignores units, and so a manifest's folds, which keep them whole
            loose = replace(inputs.dataset, images=inputs.dataset.images.assign(fold=0))
            deals = stored_deals(inputs.study.splits, loose, inputs.folds, chosen.repeats, chosen.seed, by_unit=False)
        file, deal = list(deals.items())[repeat - 1]
        return stored_with_views(file, deal, inputs.dataset, views)
