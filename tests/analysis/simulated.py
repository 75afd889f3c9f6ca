"""The evidence of a simulated study."""

from dataclasses import replace

import numpy as np
import pandas as pd
from simulations import SCENARIOS, simulate

from augsweep.analysis.evidence import Design, Evidence
from augsweep.analysis.stats.metrics import Scoring
from augsweep.data.dataset_summary import DatasetSummary
from augsweep.data.strategies import PARTS, STRATEGIES
from augsweep.training.recipe import ModelSpec, Recipe

CLASSES = ["=cmd|'/c calc'!A1", "<script>$x_1$ & 50% \\input{x}"]
COUNTS = [
    f"{part}_{kind}"
    for part in (*PARTS, "shared_train_test", "shared_train_validation")
    for kind in ("samples", "images", "units")
]
SECONDS = {"A": 20, "B": 10, "C": 80, "D": 90, "E": 95, "F": 95}
SUMMARY = DatasetSummary(
    family_source="search",
    copies=0,
    overlapping=0,
    cautions=[],
    units_before_families=0,
    images=0,
    units=0,
    has_groups=True,
    has_given_folds=False,
    bits=8,
    digest="",
    names="",
)


def evidence(gains, models=("model",), patients=90, change=lambda cases: cases, metric="accuracy", scenario="usual"):
    by_model = {model: simulate(SCENARIOS[scenario], patients, 0, gains) for model in models}
    first = next(iter(by_model[models[0]].values())).test_set("original")
    paths = np.array([f"{number}.png" for number in first.image])
    images = pd.DataFrame(
        {"path": paths, "label": np.array(CLASSES)[first.label], "unit": [f"@p{u}" for u in first.unit]}
    )

    def predictions(arm):
        cases = change(by_model[arm.model][arm.strategy])
        logits = {f"logit_{name}": column for name, column in zip(CLASSES, cases.logits.T, strict=True)}
        return pd.DataFrame({"path": paths[cases.image], "view": cases.view, "repeat": 1, "fold": cases.fold} | logits)

    trials = pd.DataFrame(
        [{"strategy": s, "model": m, "repeat": 1, "fold": f} for s in gains for m in models for f in range(1, 6)]
    ).assign(augmentation="flips_turns", budget="all")
    ways = pd.DataFrame(
        {
            "strategy": s,
            "test_set": name,
            "leak": STRATEGIES[s].leak,
            "train_seconds": SECONDS[s],
            "accuracy": 0.85 + gains[s],
        }
        for s in gains
        for name in STRATEGIES[s].test_sets
    )
    runs = trials.merge(ways).assign(epochs=2, hardware="a CPU")
    runs["val_accuracy"] = (
        runs["accuracy"] + 0.001 * runs["fold"] + (0.08 + 0.002 * runs["fold"]) * (runs["strategy"] == "E")
    )
    runs = runs.assign(
        balanced_accuracy=runs["accuracy"], auc=runs["accuracy"], val_balanced_accuracy=runs["val_accuracy"]
    )
    curves = trials.merge(pd.DataFrame({"epoch": [1, 2]}), how="cross")
    return Evidence(
        name="<b>study</b>",
        design=Design(
            classes=CLASSES,
            positive=CLASSES[1],
            dataset=replace(SUMMARY, images=len(images), units=patients, class_sizes=np.bincount(first.label).tolist()),
            models={model: ModelSpec(model, 64, (), (), "pretrained") for model in models},
            recipe=Recipe(learning_rate=0.003),
            sets={"flips_turns": None},
            strategies=tuple(STRATEGIES),
            repeats=1,
            seed=0,
            is_split_by_unit=True,
            budget_samples=0,
            one_per_family=False,
            scoring=Scoring(metric, 1),
        ),
        images=images,
        planned=trials,
        runs=runs,
        trials=trials.assign(augsweep="1", torch="2", **dict.fromkeys(COUNTS, 1)),
        epochs=curves.assign(
            train_loss=0.5, train_accuracy=0.8, val_loss=0.6, val_accuracy=0.7, val_balanced_accuracy=0.7
        ),
        predictions=predictions,
    )
