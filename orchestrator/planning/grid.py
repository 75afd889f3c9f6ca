"""Which trials a study's settings ask for."""

from itertools import product

from ...data.strategies import PAPER_AUGMENTATION, STRATEGIES, WHOLE_BUDGET
from ..config.settings import Settings
from ..store.trials import Trial


def grid(settings: Settings, folds: int, sites: int = 0) -> list[Trial]:
    """List the trials, which have no identities yet. The number of sites may limit some trials' folds."""
    chosen, sets = settings.matrix, settings.set_names
    arms = []
    for budget, set_name, letter in product(chosen.budgets, sets, chosen.strategies):
        strategy = STRATEGIES[letter]
        if budget == WHOLE_BUDGET or strategy.takes_budgets:
            arms.append((letter, set_name if strategy.is_augmented else PAPER_AUGMENTATION, budget))
    for control in chosen.chosen_controls:
        arms += [(control.letter, name, WHOLE_BUDGET) for name in (sets if control.runs_with_each_set else sets[:1])]
    by_site = {
        control.letter: min(sites or folds, chosen.folds)
        for control in chosen.chosen_controls
        if control.splits_by_site
    }
    return [
        Trial(letter, model, fold, repeat, augmentation=set_name, budget=budget)
        for letter, set_name, budget in dict.fromkeys(arms)
        for model, repeat, fold in product(
            chosen.models, range(1, chosen.repeats + 1), range(1, by_site.get(letter, folds) + 1)
        )
    ]
