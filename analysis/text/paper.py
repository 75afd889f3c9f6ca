"""This study beside the paper that it repeats."""

from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd

from ...data.strategies import (
    BEFORE_ANY_SPLIT,
    BEFORE_VALIDATION_SPLIT,
    PAPER_AUGMENTATION,
    STRATEGIES,
    TRAIN_AND_VALIDATION,
    TRAIN_ONLY,
    UNAUGMENTED,
    WHOLE_BUDGET,
)
from ...training.recipe import FINE_TUNING_SETTINGS, PAPER_FOLDS, PAPER_SIZES, Recipe
from ..evidence import Evidence
from ..stats.findings import Findings
from ..stats.verdicts import ALPHA
from .wording import difference_in_words, percent, signed

CITATION = "Ameen et al., BMC Bioinformatics 24 (2023), doi 10.1186/s12859-023-05199-y"
_STATED_SETTINGS = (*FINE_TUNING_SETTINGS, "max_epochs", "patience")
_LOWEST_R, _SMALLEST_GAIN = 0.917, 0.04
_UNTESTED = ("not run", "inconclusive")


def beside_the_paper(findings: Findings) -> pd.DataFrame:
    inflation = findings.validation_inflation
    plain_training = findings.comparison(TRAIN_ONLY, UNAUGMENTED)
    leaky_validation = findings.comparison(BEFORE_VALIDATION_SPLIT, TRAIN_AND_VALIDATION)
    claims = {
        "Without augmented training (A, B), 4 to 6 points are lost.": _claim(plain_training, _SMALLEST_GAIN),
        "E is slightly above C and D.": _claim(leaky_validation),
        "E's validation accuracy is inflated.": _claim(
            inflation and inflation._asdict(), label="E's gap minus D's, on the augmented test set"
        ),
        "F is inflated, by up to 2 points.": _claim(findings.comparison(BEFORE_ANY_SPLIT)),
        "Accuracy follows log(training time), with r from 0.917 to 0.969.": _time_claim(
            findings.costs, findings.evidence.design.scoring.metric
        ),
        "Use E, with an augmented test set.": _advice_claim(findings),
    }
    rows = [(claim, found, verdict) for claim, (found, verdict) in claims.items()]
    return pd.DataFrame(rows, columns=["paper", "this_study", "verdict"])


def setting_differences(findings: Findings) -> pd.DataFrame:
    evidence, accuracy = findings.evidence, findings.cells["accuracy"]
    rows = [
        (
            "data",
            "11,759 images of 2 classes",
            f"{len(evidence.images):,} images of {len(evidence.design.classes)} classes",
        ),
        (
            "accuracy over all strategies and models",
            "91.3 to 99.4 %",
            f"{percent(accuracy.min())} to {percent(accuracy.max())} %",
        ),
        *((name, str(theirs), str(ours)) for name, theirs, ours in _settings(evidence) if theirs != ours),
        ("software", "MATLAB", "PyTorch"),
    ]
    return pd.DataFrame(rows, columns=["setting", "paper", "this_study"])


def _settings(evidence: Evidence) -> Iterator[tuple[str, Any, Any]]:
    """Yield each setting's name, the paper's value and this study's. The defaults of `Recipe` are the paper's."""
    design = evidence.design
    recipe, models = design.recipe, design.models
    if design.dataset.has_groups and design.is_split_by_unit:
        yield "split by", "image, as far as is known", "site" if design.is_split_by_site else design.dataset.noun
    yield "strategies", ", ".join(STRATEGIES), ", ".join(design.strategies)
    yield "augmentation", PAPER_AUGMENTATION, evidence.augmentation
    yield "training images", WHOLE_BUDGET, evidence.budget
    yield "folds", PAPER_FOLDS, int(evidence.planned["fold"].max())
    yield "repeats", 1, design.repeats
    yield "models", ", ".join(sorted(PAPER_SIZES)), ", ".join(sorted(models))
    if any(spec.image_size != PAPER_SIZES.get(name) for name, spec in models.items()):
        sizes = ", ".join(map(str, sorted({spec.image_size for spec in models.values()})))
        yield "image size", f"{min(PAPER_SIZES.values())} to {max(PAPER_SIZES.values())} px", f"{sizes} px"
    if scratch := [name for name, spec in models.items() if not spec.weights]:
        yield "starting weights", "ImageNet", f"random for {', '.join(scratch)}"
    yield "layers trained", "all", "only a linear head" if recipe.is_frozen else "all"
    for name in _STATED_SETTINGS:
        yield name.replace("_", " "), getattr(Recipe, name), getattr(recipe, name)
    weights = recipe.class_weights
    if isinstance(weights, tuple):
        weights = {name: weight for name, weight in zip(design.classes, weights, strict=True) if weight != 1}
    yield "class weights", Recipe.class_weights, weights
    yield "stopping rule", "unconfirmed", f"validation {recipe.stop_metric.replace('_', ' ')}, {recipe.keep} weights"


def _claim(row: Mapping[str, Any] | None, at_least: float = 0.0, label: str = "") -> tuple[str, str]:
    """Judge the paper's claim that the difference is positive, and perhaps at least so large."""
    if not row:
        return _UNTESTED
    found = f"{label or row['strategy'] + ' minus ' + row['reference']}: {difference_in_words(row)}"
    if row.get("p_holm", row["p"]) < ALPHA:
        return found, "agrees" if row["difference"] > 0 else "disagrees"
    return found, "disagrees" if at_least and row["low"] < row["high"] < at_least else "inconclusive"


def _time_claim(costs: pd.DataFrame, metric: str) -> tuple[str, str]:
    if not len(fits := costs[costs["metric"] == metric].dropna(subset="r")):
        return _UNTESTED
    found = " to ".join(dict.fromkeys(signed(r, 2) for r in (fits["r"].min(), fits["r"].max())))
    if (fits["low"] > 0).all():
        return f"r = {found}", "agrees"
    return f"r = {found}", "disagrees" if (fits["high"] < _LOWEST_R).all() else "inconclusive"


def _advice_claim(findings: Findings) -> tuple[str, str]:
    advised, choice = BEFORE_VALIDATION_SPLIT.letter, findings.choice
    rows = findings.comparisons[findings.comparisons["strategy"] == advised]
    if not choice or rows.empty or not findings.has_learnt:
        return _UNTESTED
    found = f"recommends {choice.strategy}"
    if choice.strategy == advised and not choice.is_default:
        return found, "agrees"
    return found, "disagrees" if (rows["verdict"] == "lower").any() else "inconclusive"
