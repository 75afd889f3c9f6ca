"""Which model a study keeps, and why."""

from dataclasses import dataclass

from ...data.controls import CONTROLS, VARIED
from ...data.errors import InputError
from ...data.strategies import BEFORE_ANY_SPLIT, STRATEGIES
from ..stats.findings import Findings, best_model
from ..stats.overview import Overview
from . import answer
from .variants import set_sentences
from .wording import SCORE_NAMES


@dataclass(frozen=True)
class ModelChoice:
    findings: Findings  # of its augmentation set
    strategy: str
    model: str
    why: str
    is_selected: bool  # by test scores, which are then a little too high


def choose_model(
    study: Overview, strategy: str | None = None, model: str | None = None, augmentation: str | None = None
) -> ModelChoice:
    """Take what is named, and otherwise what the study recommends."""
    if strategy in CONTROLS:
        raise InputError(f"{strategy} is a control, which is only there to be compared with. Export {VARIED.letter}.")
    if not (findings := study.by_set.get(augmentation) if augmentation else study.main):
        raise InputError(f"No trial with the augmentation set {augmentation} has finished.")
    if strategy:
        reasons, is_selected = [f"Strategy {strategy} was asked for."], False
    elif findings.choice:
        strategy = findings.choice.strategy
        reasons, is_selected = [answer.reason(findings)], not findings.choice.is_default
    else:
        leaky = BEFORE_ANY_SPLIT.letter
        raise InputError(f"Only {leaky} has results, and it leaks. To export it all the same, add --strategy {leaky}.")
    models = set(findings.cells.loc[findings.cells["strategy"] == strategy, "model"])
    if not models or (model and model not in models):
        raise InputError(f"No trial of strategy {strategy}{f' with {model}' if model else ''} has finished.")
    if not model:
        model = best_model(findings.cells, strategy)
        if len(models) > 1:
            reasons.append(
                f"Of its {len(models)} models, {model} had the best "
                f"{SCORE_NAMES[findings.evidence.design.scoring.metric]}."
            )
            is_selected = True
    if not augmentation and STRATEGIES[strategy].is_augmented:
        reasons += set_sentences(study.sets, list(study.by_set))[:1]
        is_selected |= study.is_set_selected
    return ModelChoice(findings, strategy, model, " ".join(reasons), is_selected)
