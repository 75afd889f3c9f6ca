"""The evidence of a simulated study."""

import numpy as np
import pandas as pd
from simulations import SCENARIOS, simulate

from augsweep.analysis.evidence import Evidence
from augsweep.data.strategies import PARTS, STRATEGIES
from augsweep.orchestrator.config.settings import Settings

CLASSES = ["=cmd|'/c calc'!A1", "<script>$x_1$ & 50% \\input{x}"]
COUNTS = [
    f"{part}_{kind}"
    for part in (*PARTS, "shared_train_test", "shared_train_validation")
    for kind in ("samples", "images", "units")
]
SECONDS = {"A": 20, "B": 10, "C": 80, "D": 90, "E": 95, "F": 95}


def evidence(gains, models=("model",), patients=90, change=lambda cases: cases):
    by_model = {model: simulate(SCENARIOS["usual"], patients, 0, gains) for model in models}
    first = next(iter(by_model[models[0]].values())).test_set("original")
    paths = np.array([f"{number}.png" for number in first.image])
    images = pd.DataFrame(
        {"path": paths, "label": np.array(CLASSES)[first.label], "unit": [f"@p{u}" for u in first.unit]}
    )

    def predictions(strategy, model, *_):
        cases = change(by_model[model][strategy])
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
    curves = trials.merge(pd.DataFrame({"epoch": [1, 2]}), how="cross")
    return Evidence(
        name="<b>study</b>",
        settings=Settings(data={"images": "x"}, training={"learning_rate": 0.003}).decisive(),
        models={model: {"image_size": 64, "pretrained": True} for model in models},
        classes=CLASSES,
        positive=CLASSES[1],
        has_groups=True,
        has_given_folds=False,
        family_source="search",
        copies=0,
        images=images,
        planned=trials,
        runs=runs,
        trials=trials.assign(augsweep="1", torch="2", **dict.fromkeys(COUNTS, 1)),
        epochs=curves.assign(train_loss=0.5, train_accuracy=0.8, val_loss=0.6, val_accuracy=0.7),
        predictions=predictions,
    )
