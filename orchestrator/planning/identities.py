"""Giving each trial of the grid the rule for its samples, and its identity."""

from dataclasses import asdict, dataclass, replace
from functools import cache
from pathlib import Path

from ...data.augmentations import Augmentation
from ...data.dataset import Dataset
from ...data.files import digest, seed_from
from ...data.splitting.split_rules import Budget, SplitRule
from ...data.splitting.splits import Deal, stored_deals, stored_with_views
from ...data.strategies import BY_IMAGE, DUPLICATES, EVERY_STRATEGY, MORE_IMAGES, VIEWS, WHOLE_BUDGET
from ...training.recipe import ModelSpec, Recipe
from ..config.settings import MatrixSettings
from ..store.trials import Trial


def trial_seed(seed: int, trial: Trial) -> int:
    """Never from the strategy, set or budget: twins must train alike, and the others compare better so."""
    return seed_from(seed, trial.repeat, trial.fold, trial.model)


def set_of(trial: Trial, sets: dict[str, Augmentation]) -> Augmentation | None:
    """None if its views are the paper's."""
    return None if trial.strategy == DUPLICATES.letter else sets.get(trial.augmentation)


@dataclass(frozen=True)
class Identified:
    rules: dict[Trial, SplitRule]
    part_sizes: dict[Trial, tuple[int, ...]]  # samples in training, validation and test
    leads: dict[Trial, Trial]  # for one with no validation part, the trial whose kept epoch it trains to


def identify(
    trials: list[Trial],
    chosen: MatrixSettings,
    dataset: Dataset,
    deals: dict[Path, Deal],
    sets: dict[str, Augmentation],
    models: dict[str, ModelSpec],
    recipe: Recipe,
) -> Identified:
    found, named, folder = Identified({}, {}, {}), {}, next(iter(deals)).parent

    @cache
    def deal_file(repeat: int, views: int, ignores_units: bool) -> Path:
        dealt = deals
        if ignores_units:  # and a manifest's folds, which keep them whole
            loose = replace(dataset, images=dataset.images.assign(fold=0))
            dealt = stored_deals(folder, loose, trials[-1].fold, chosen.repeats, chosen.seed, by_unit=False)
        return stored_with_views(*list(dealt.items())[repeat - 1], dataset, views)

    @cache
    def summary(rule: SplitRule) -> tuple[str, tuple[int, ...]]:
        return rule.digest(dataset), tuple(map(len, rule.split(dataset)))

    for trial in trials:
        strategy, spec, own_set = EVERY_STRATEGY[trial.strategy], models[trial.model], set_of(trial, sets)
        views, budget = sets[trial.augmentation].copies + 1 if trial.augmentation in sets else VIEWS, None
        if trial.budget != WHOLE_BUDGET:
            total, seed = chosen.samples_per_budget, seed_from(chosen.seed, "budget", trial.repeat, trial.fold)
            distinct = 1 if not strategy.augments_training else total if own_set else VIEWS
            views, budget = VIEWS, Budget(int(trial.budget), total, distinct, seed)
        by_unit = chosen.split_by == "unit" and strategy != BY_IMAGE
        rule = SplitRule(deal_file(trial.repeat, views, strategy == BY_IMAGE), strategy, trial.fold, by_unit, budget)
        samples, sizes = summary(rule)
        samples = digest(samples, own_set.chosen) if own_set else samples
        named[trial] = replace(trial, id=_identity(samples, spec, recipe, trial_seed(chosen.seed, trial)))
        found.rules[named[trial]], found.part_sizes[named[trial]] = rule, sizes
        if strategy == MORE_IMAGES:
            found.leads[named[trial]] = named[replace(trial, strategy="C")]
    return found


def _identity(samples: str, spec: ModelSpec, recipe: Recipe, seed: int) -> str:
    """Changing this sets every stored trial aside, so a new setting may enter only when it isn't at its default."""
    settings = {key: value for key, value in asdict(recipe).items() if key not in ("max_epochs", "deterministic")}
    return digest(samples, spec.name, spec.image_size, spec.mean, spec.std, spec.weights, settings, seed)
