"""How often the report's intervals hold the truth, and its comparisons raise false alarms or find a real gain.

A sample is right when its margin is positive. The margin adds normal effects of the patient, the image and the view,
of the fold's model, and of how a strategy suits that patient and image, so that the true accuracy is known exactly.
"""

import argparse
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from augsweep.analysis.stats.cases import Cases
from augsweep.analysis.stats.comparisons import all_comparisons
from augsweep.analysis.stats.intervals import estimate_auc, estimate_counts
from augsweep.analysis.stats.marks import Marks
from augsweep.analysis.stats.metrics import Metric, Scoring

VIEWS = 8
TWINS = {"B": "A", "D": "C"}
OTHER_EPOCH = 0.4  # how far a twin that keeps another epoch strays, as a share of a new training's noise
IMAGE, VIEW, STRATEGY_BY_IMAGE = 1.0, 0.5, 0.5  # deviations of the margin


@dataclass(frozen=True)
class Scenario:
    accuracy: float
    patient: float  # deviations of the margin
    model: float
    strategy_by_patient: float
    size_spread: float  # of log(images per patient)
    one_class_patients: bool
    images_per_patient: int = 30
    models: int = 1
    patient_counts: tuple[int, ...] = (6, 10, 30, 90)
    folds: int = 5
    repeats: int = 1
    has_twins: bool = False  # A shares B's training, and D shares C's
    noisy: str = ""  # the strategies whose folds' models vary three times as much
    positive_share: float = 0.5
    metric: Metric = "accuracy"

    @property
    def deviation(self) -> float:
        effects = (self.patient, self.model, self.strategy_by_patient, IMAGE, VIEW, STRATEGY_BY_IMAGE)
        return float(np.linalg.norm(effects))


SCENARIOS = {
    "usual": Scenario(
        0.85, patient=0.5, model=0.08, strategy_by_patient=0.1, size_spread=0.5, one_class_patients=False
    ),
    "harsh": Scenario(0.92, patient=1.0, model=0.25, strategy_by_patient=0.3, size_spread=1.0, one_class_patients=True),
}
# The usual noise, with the paper's four models and its 130 images for each slide.
SCENARIOS["paper-sized"] = replace(SCENARIOS["usual"], images_per_patient=130, models=4, patient_counts=(30,))
_VARIANTS: dict[str, dict[str, Any]] = {
    "twins": {"has_twins": True},
    "noisy B": {"noisy": "B"},
    "noisy E": {"noisy": "E"},
    "noisy twins": {"has_twins": True, "noisy": "AB"},
    "3 folds": {"folds": 3},
    "3 repeats": {"repeats": 3},
    "uneven": {"positive_share": 0.15, "metric": "balanced_accuracy"},
    "uneven, AUC": {"positive_share": 0.15, "metric": "auc"},
}
SCENARIOS |= {name: replace(SCENARIOS["usual"], patient_counts=(30, 90), **own) for name, own in _VARIANTS.items()}
SCENARIOS["harsh, 3 repeats"] = replace(SCENARIOS["harsh"], repeats=3, patient_counts=(30, 90))
SCENARIOS["harsh, balanced"] = replace(SCENARIOS["harsh"], metric="balanced_accuracy", patient_counts=(10, 30))


def simulate(scenario: Scenario, patients: int, seed: int, gains: dict[str, float], model: int = 0) -> dict[str, Cases]:
    """Return one model's cases for each strategy in `gains`, whose true accuracy is the scenario's plus its gain."""
    rng, folds = np.random.default_rng([seed, patients]), scenario.folds
    sizes = 1 + (scenario.images_per_patient * rng.lognormal(0, scenario.size_spread, patients)).astype(int)
    images, repeats = sizes.sum(), scenario.repeats
    repeat, image, view = np.indices((repeats, images, VIEWS)).reshape(3, -1)
    unit = np.repeat(np.arange(patients), sizes)[image]
    label = unit % 2 if scenario.one_class_patients else (rng.random(images) < scenario.positive_share)[image] * 1
    shared = rng.normal(0, scenario.patient, patients)[unit] + rng.normal(0, IMAGE, images)[image]
    clean_fold = np.array([rng.permutation(patients) % folds for _ in range(repeats)])[repeat, unit]
    rng = np.random.default_rng([seed, patients, model]) if model else rng
    found, noises = {}, {}
    for strategy, gain in gains.items():
        fold = rng.permutation(len(image)) % folds if strategy == "F" else clean_fold
        loudness = 3 if strategy in list(scenario.noisy) else 1
        # Only the first two change from one repeat to the next.
        noise = rng.normal(0, loudness * scenario.model, (repeats, folds))[repeat, fold]
        noise += rng.normal(0, VIEW, len(image))
        noise += rng.normal(0, scenario.strategy_by_patient, patients)[unit]
        noise += rng.normal(0, STRATEGY_BY_IMAGE, images)[image]
        if scenario.has_twins and TWINS.get(strategy) in noises:
            strays = OTHER_EPOCH * (rng.random((repeats, folds)) < 0.5)[repeat, fold]
            noise = np.sqrt(1 - strays**2) * noises[TWINS[strategy]] + strays * noise
        noises[strategy] = noise
        deviation = np.sqrt(scenario.deviation**2 + (loudness**2 - 1) * scenario.model**2)
        # Scaled so that a noisy strategy has the same true accuracy as the others.
        margin = ndtri(scenario.accuracy + gain) * deviation + shared + noise
        found[strategy] = Cases(image, view, label, unit, repeat + 1, fold + 1, np.eye(2)[label] * margin[:, None])
    return found


def marks_of(scenario: Scenario, patients: int, seed: int, gains: dict[str, float]) -> tuple[dict, np.ndarray]:
    """Return the marks by strategy and model, and each image's patient."""
    by_model = [simulate(scenario, patients, seed, gains, model) for model in range(scenario.models)]
    units = by_model[0]["C"].unit[by_model[0]["C"].repeat == 1][::VIEWS]
    marks = {
        (strategy, str(model)): Marks.of(found[strategy], scenario.repeats, len(units), Scoring(scenario.metric, 1))
        for model, found in enumerate(by_model)
        for strategy in gains
    }
    return marks, units


def verdicts(scenario: Scenario, patients: int, seed: int, gains: dict[str, float]) -> dict[str, str]:
    table = all_comparisons(*marks_of(scenario, patients, seed, gains))
    return dict(zip(table["strategy"] + table["reference"], table["verdict"], strict=True))


def one_study(scenario: Scenario, patients: int, seed: int) -> dict[str, float]:
    equal = dict.fromkeys("ABCDEF", 0.0)
    every = simulate(scenario, patients, seed, equal)["C"]
    # Two samples of one fold, from different patients: their margins share the model's effect.
    spread = np.sqrt(2 * scenario.deviation**2 + 2 * scenario.model**2)
    true_auc, found = float(ndtr(2 * ndtri(scenario.accuracy) * scenario.deviation / spread)), {}
    for test_set in ("original", "augmented"):
        cases = every.test_set(test_set)
        metrics = estimate_counts(cases, 1)[0] | {"auc": estimate_auc(cases, 1)}
        for name in ("accuracy", "sensitivity", "auc"):
            _, low, high = metrics[name]
            truth = true_auc if name == "auc" else scenario.accuracy
            found[f"{name}, {test_set}"] = np.nan if np.isnan(low) else low <= truth <= high
    found["any false positive"] = any(
        verdict in ("higher", "lower") for verdict in verdicts(scenario, patients, seed, equal).values()
    )
    worse_without = verdicts(scenario, patients, seed, equal | dict.fromkeys("AB", -0.05))
    return found | {"power, 5 points": worse_without["CB"] == "higher"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=1000)
    parser.add_argument("scenarios", nargs="*", default=list(SCENARIOS))
    options = parser.parse_args()
    studies, rates = options.studies, {}
    with ProcessPoolExecutor() as pool:
        for name in options.scenarios:
            for patients in SCENARIOS[name].patient_counts:
                found = pool.map(partial(one_study, SCENARIOS[name], patients), range(studies), chunksize=25)
                rates[name, patients] = 100 * pd.DataFrame(found).astype(float).mean()
    print(f"Coverage, false positives and power in %, over {studies:,} studies, by scenario and patients")
    print(pd.DataFrame(rates).T.round(1).to_string())


if __name__ == "__main__":
    main()
