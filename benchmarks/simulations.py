"""How often the report's intervals hold the truth, and its comparisons raise false alarms or find a real gain.

A sample is right when its margin is positive. The margin adds normal effects of the patient, the image and the view,
of the fold's model, and of how a strategy suits that patient and image, so that the true accuracy is known exactly.
"""

import argparse
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from augsweep.analysis.stats.cases import Cases
from augsweep.analysis.stats.comparisons import Marks, all_comparisons
from augsweep.analysis.stats.intervals import estimate_auc, estimate_counts

FOLDS, VIEWS = 5, 8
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


def simulate(scenario: Scenario, patients: int, seed: int, gains: dict[str, float], model: int = 0) -> dict[str, Cases]:
    """One model's cases for each strategy in `gains`, whose true accuracy is the scenario's plus its gain."""
    rng = np.random.default_rng([seed, patients])
    sizes = 1 + (scenario.images_per_patient * rng.lognormal(0, scenario.size_spread, patients)).astype(int)
    image = np.repeat(np.arange(sizes.sum()), VIEWS)
    unit, view = np.repeat(np.arange(patients), sizes)[image], np.arange(len(image)) % VIEWS
    label = unit % 2 if scenario.one_class_patients else rng.integers(2, size=sizes.sum())[image]
    shared = rng.normal(0, scenario.patient, patients)[unit] + rng.normal(0, IMAGE, sizes.sum())[image]
    unit_fold, found = rng.permutation(patients) % FOLDS, {}
    rng = np.random.default_rng([seed, patients, model]) if model else rng
    for strategy, gain in gains.items():
        fold = rng.permutation(len(image)) % FOLDS if strategy == "F" else unit_fold[unit]
        margin = ndtri(scenario.accuracy + gain) * scenario.deviation + shared + rng.normal(0, VIEW, len(image))
        margin += (
            rng.normal(0, scenario.model, FOLDS)[fold] + rng.normal(0, scenario.strategy_by_patient, patients)[unit]
        )
        margin += rng.normal(0, STRATEGY_BY_IMAGE, sizes.sum())[image]
        found[strategy] = Cases(
            image, view, label, unit, np.ones_like(fold), fold + 1, np.eye(2)[label] * margin[:, None]
        )
    return found


def verdicts(scenario: Scenario, patients: int, seed: int, gains: dict[str, float]) -> dict[str, str]:
    by_model = [simulate(scenario, patients, seed, gains, model) for model in range(scenario.models)]
    units = by_model[0]["C"].unit[::VIEWS]
    marks = {(s, str(m)): Marks.of(found[s], 1, len(units)) for m, found in enumerate(by_model) for s in gains}
    table = all_comparisons(marks, units)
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
        verdict != "inconclusive" for verdict in verdicts(scenario, patients, seed, equal).values()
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
    print(pd.DataFrame(rates).round(1).to_string())


if __name__ == "__main__":
    main()
