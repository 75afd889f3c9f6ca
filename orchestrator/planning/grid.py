"""Which trials a study's settings ask for."""

from itertools import product

from ...data.strategies import BUDGETED, CONTROLS, PAPER_AUGMENTATION, WHOLE_BUDGET
from ..config.settings import Settings
from ..store.trials import Trial


def grid(settings: Settings, folds: int) -> list[Trial]:
    """Without their identities."""
    chosen, sets = settings.matrix, settings.set_names
    arms = [
        (letter, PAPER_AUGMENTATION if letter == "B" else name, budget)  # B is the same whatever the set
        for budget, name, letter in product(chosen.budgets, sets, chosen.strategies)
        if budget == WHOLE_BUDGET or letter in BUDGETED
    ]
    arms += [(letter, sets[0], WHOLE_BUDGET) for letter, control in CONTROLS.items() if control.name in chosen.controls]
    others = list(product(chosen.models, range(1, chosen.repeats + 1), range(1, folds + 1)))
    return [
        Trial(letter, model, fold, repeat, "", name, budget)
        for letter, name, budget in dict.fromkeys(arms)
        for model, repeat, fold in others
    ]
