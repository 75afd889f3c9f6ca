"""Scores in a terminal: those so far, those at the end, and the first signs that a model is not learning."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from ...analysis.stats.metrics import only_class_called, pooled_score
from ...analysis.text.cures import cure_for
from ...analysis.text.wording import METRIC_NAMES, SCORE_NAMES
from ...data.controls import EVERY_STRATEGY
from ...data.strategies import STRATEGIES, furthest_leak, variant_name
from ..store.matrix import Matrix
from ..store.records import Record, Result, results_of
from ..store.stored_report import Score
from ..store.trials import Trial
from .terminal import Terminal, table

_TEST_SETS = ("original", "augmented")
_COLLAPSES_TO_WARN_OF = 2


@dataclass(frozen=True)
class ScoresSoFar:
    name: str
    by_model: dict[str, dict[str, float]]  # by model with its variant, and then by strategy

    @classmethod
    def of(cls, matrix: Matrix, records: Mapping[Trial, Record]) -> Self:
        tallies = defaultdict(lambda: defaultdict(list))
        for trial, result in results_of(records).items():
            tallies[trial.model_and_variant][trial.strategy].append(result.tests[trial.test_sets[0]])
        by_model = {
            model: {strategy: pooled_score(own, matrix.scoring) for strategy, own in row.items()}
            for model, row in tallies.items()
        }
        return cls(f"{SCORE_NAMES[matrix.scoring.metric]} so far", by_model)


def score_of(matrix: Matrix, trial: Trial, result: Result) -> float | None:
    score = pooled_score([result.tests[trial.test_sets[0]]], matrix.scoring)
    return None if math.isnan(score) else score


def collapse_warning(matrix: Matrix, model: str, records: Mapping[Trial, Record]) -> str | None:
    """Say so if several of the model's finished trials gave every image one class."""
    finished = [result for trial, result in results_of(records).items() if trial.model == model]
    called = [only_class_called(np.array(result.tests["augmented"].confusion)) for result in finished]
    stuck = Counter(matrix.classes[label] for label in called if label is not None)
    if stuck.total() < _COLLAPSES_TO_WARN_OF:
        return None
    what = f'called nearly every image "{next(iter(stuck))}"' if len(stuck) == 1 else "gave nearly all images one class"
    cure = cure_for(matrix.recipe, matrix.dataset.class_sizes, bool(matrix.models[model].weights))
    return (
        f"In {stuck.total()} of its {len(finished)} finished trials, {model} {what}. Such scores mean nothing. {cure}"
    )


def arm_name(strategy: str, augmentation: str, budget: str) -> str:
    name = f"{strategy} {STRATEGIES[strategy].name}" if strategy in STRATEGIES else strategy
    return f"{name} ({variant})" if (variant := variant_name(augmentation, budget)) else name


def show_results(
    terminal: Terminal, matrix: Matrix, records: Mapping[Trial, Record], external: Sequence[Score]
) -> None:
    """Show a table for each model, with each strategy's score on each test set."""
    scoring, arms = matrix.scoring, defaultdict(lambda: defaultdict(list))
    for trial, record in records.items():
        arms[trial.model][trial.strategy, trial.augmentation, trial.budget].append(record.result)
    outside = {
        (score.model, score.strategy, score.augmentation, score.budget, score.test_set): score.estimate
        for score in external
        if score.metric == scoring.metric and score.estimate is not None
    }
    sets = list(dict.fromkeys(key[-1] for key in outside))
    terminal.say(
        f"\n{METRIC_NAMES[scoring.metric]} on each test set, over all folds. A leak flatters the part that it names.",
        "bold",
    )
    for model, own in arms.items():
        grid = table("strategy", "leak", *_TEST_SETS, *sets, left=2)
        for arm, planned in own.items():
            if results := list(filter(None, planned)):
                leak, progress = furthest_leak(result.leak for result in results), f" ({len(results)}/{len(planned)})"
                scores = [
                    f"{pooled_score([result.tests[name] for result in results], scoring):.3f}"
                    if name in EVERY_STRATEGY[arm[0]].test_sets
                    else "-"
                    for name in _TEST_SETS
                ]
                scores += [f"{outside[key]:.3f}" if (key := (model, *arm, name)) in outside else "-" for name in sets]
                name = arm_name(*arm) + (progress if len(results) < len(planned) else "")
                grid.add_row(name, leak, *scores, style="" if leak == "none" else "yellow")
        if grid.rows:
            terminal.say(f"\n{model}", "bold")
            terminal.show(grid)
