"""This study beside the paper that it repeats."""

from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd

from ...data.strategies import PAPER_AUGMENTATION, WHOLE_BUDGET
from ..evidence import Evidence
from ..stats.comparisons import ALPHA
from ..stats.findings import Findings
from .wording import difference_in_words, percent, signed

CITATION = "Ameen et al., BMC Bioinformatics 24 (2023), doi 10.1186/s12859-023-05199-y"
_SIZES = {"inception_v3": 299, "resnet101": 224, "googlenet": 224, "squeezenet1_1": 227}
_TRAINING = {
    "learning_rate": 1e-4,
    "momentum": 0.9,
    "weight_decay": 1e-4,
    "batch_size": 10,
    "max_epochs": 50,
    "patience": 5,
}
_LOWEST_R, _SMALLEST_GAIN = 0.917, 0.04
_UNTESTED = ("not run", "inconclusive")


def beside_the_paper(findings: Findings) -> pd.DataFrame:
    inflation = findings.validation_inflation
    rows = [
        (
            "Without augmented training (A, B), 4 to 6 points are lost.",
            *_claim(findings.comparison("C", "B"), _SMALLEST_GAIN),
        ),
        ("E is slightly above C and D.", *_claim(findings.comparison("E", "D"))),
        ("E's validation accuracy is inflated.", *_claim(inflation and inflation._asdict(), label="E's gap minus D's")),
        ("F is inflated, by up to 2 points.", *_claim(findings.comparison("F"))),
        ("Accuracy follows log(training time), with r from 0.917 to 0.969.", *_time_claim(findings.costs)),
        ("Use E, with an augmented test set.", *_advice_claim(findings)),
    ]
    return pd.DataFrame(rows, columns=["paper", "this_study", "verdict"])


def setting_differences(findings: Findings) -> pd.DataFrame:
    evidence, accuracy = findings.evidence, findings.cells["accuracy"]
    rows = [
        ("data", "11,759 images of 2 classes", f"{len(evidence.images):,} images of {len(evidence.classes)} classes"),
        ("accuracy over all cells", "91.3 to 99.4 %", f"{percent(accuracy.min())} to {percent(accuracy.max())} %"),
        *((name, str(theirs), str(ours)) for name, theirs, ours in _settings(evidence) if theirs != ours),
        ("software", "MATLAB", "PyTorch"),
    ]
    return pd.DataFrame(rows, columns=["setting", "paper", "this_study"])


def _settings(evidence: Evidence) -> Iterator[tuple[str, Any, Any]]:
    matrix, training, models = evidence.settings["matrix"], evidence.settings["training"], evidence.models
    if evidence.has_groups and matrix["split_by"] == "unit":
        yield "split by", "image, as far as is known", "unit"
    yield "strategies", "A, B, C, D, E, F", ", ".join(matrix["strategies"])
    yield "augmentation", PAPER_AUGMENTATION, evidence.augmentation
    yield "training images", WHOLE_BUDGET, evidence.budget
    yield "folds", 5, int(evidence.planned["fold"].max())
    yield "repeats", 1, matrix["repeats"]
    yield "models", ", ".join(sorted(_SIZES)), ", ".join(sorted(models))
    if any(model["image_size"] != _SIZES.get(name) for name, model in models.items()):
        sizes = sorted({model["image_size"] for model in models.values()})
        yield "image size", "224 to 299 px", f"{', '.join(map(str, sizes))} px"
    if scratch := [name for name, model in models.items() if not model["pretrained"]]:
        yield "starting weights", "ImageNet", f"random for {', '.join(scratch)}"
    yield from ((name.replace("_", " "), theirs, training[name]) for name, theirs in _TRAINING.items())
    yield "class weights", "none", training["class_weights"]
    yield (
        "stopping rule",
        "unconfirmed",
        f"validation {training['stop_metric'].replace('_', ' ')}, {training['keep']} weights",
    )


def _claim(row: Mapping[str, Any] | None, at_least: float = 0.0, label: str = "") -> tuple[str, str]:
    """The paper says that the difference is positive, and perhaps how large."""
    if not row:
        return _UNTESTED
    found = f"{label or row['strategy'] + ' minus ' + row['reference']}: {difference_in_words(row)}"
    if row.get("p_holm", row["p"]) < ALPHA:
        return found, "agrees" if row["difference"] > 0 else "disagrees"
    return found, "disagrees" if at_least and row["low"] < row["high"] < at_least else "inconclusive"


def _time_claim(costs: pd.DataFrame) -> tuple[str, str]:
    if not len(fits := costs[costs["metric"] == "accuracy"].dropna(subset="r")):
        return _UNTESTED
    found = " to ".join(dict.fromkeys(signed(r, 2) for r in (fits["r"].min(), fits["r"].max())))
    verdict = (
        "agrees" if (fits["low"] > 0).all() else "disagrees" if (fits["high"] < _LOWEST_R).all() else "inconclusive"
    )
    return f"r = {found}", verdict


def _advice_claim(findings: Findings) -> tuple[str, str]:
    if not findings.choice or not (rows := findings.comparisons.query("strategy == 'E'")).size:
        return _UNTESTED
    verdict = "disagrees" if (rows["verdict"] == "lower").any() else "inconclusive"
    return (
        f"recommends {findings.choice.strategy}",
        "agrees" if findings.choice.strategy == "E" and not findings.choice.is_default else verdict,
    )
