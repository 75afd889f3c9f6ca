"""How the report's intervals and tests do on real images, in many small studies drawn from one data set.

Each study takes some of the patients, cross-validates augsweep's own heads on their frozen features, and is analysed as
a report would be. The truth is the score of those heads on all the other patients, averaged over the studies.
"""

import argparse
import tempfile
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas as pd

from augsweep.analysis.stats.cases import Cases
from augsweep.analysis.stats.comparisons import all_comparisons
from augsweep.analysis.stats.intervals import estimate_counts
from augsweep.analysis.stats.marks import Marks
from augsweep.analysis.stats.metrics import Scoring, pooled_score, tally
from augsweep.analysis.stats.verdicts import DIFFERENT
from augsweep.data.dataset import Dataset
from augsweep.data.errors import InputError
from augsweep.data.feature_cache import FeatureCache, sample_keys
from augsweep.data.parallel import silently
from augsweep.data.samples import Samples
from augsweep.data.splitting.splits import make_deal
from augsweep.data.strategies import STRATEGIES
from augsweep.orchestrator import run
from augsweep.orchestrator.config.settings_file import settings_text
from augsweep.orchestrator.planning.planner import make_plan
from augsweep.orchestrator.store.feature_files import feature_cache
from augsweep.orchestrator.store.study import Study
from augsweep.training.devices import use_cpu
from augsweep.training.head import FeatureFeed
from augsweep.training.lease import Lease
from augsweep.training.loop import Training, Twin, train
from augsweep.training.recipe import ModelSpec, Recipe

MODEL, FOLDS = "timm/mobilenetv3_small_100.lamb_in1k", 5
RECIPE = Recipe(layers="head", class_weights="balanced", stop_metric="balanced_accuracy")
SCORING = Scoring("balanced_accuracy")


@dataclass(frozen=True)
class Population:
    dataset: Dataset
    spec: ModelSpec
    cache: FeatureCache

    def table(self, dataset: Dataset, samples: Samples) -> np.ndarray:
        rows = self.cache.rows_of(sample_keys(dataset.keys[samples.images], samples.views, None, 0))
        return np.column_stack([rows, samples.views, dataset.labels[samples.images]])


def one_study(population: Population, patients: int, repeats: int, seed: int) -> pd.DataFrame | None:
    """Return the comparisons and C's score, each beside its value on the other patients, after each repeat."""
    whole = population.dataset
    is_drawn = np.isin(whole.units, np.random.default_rng(seed).permutation(whole.units.max() + 1)[:patients])
    dataset = replace(whole, images=whole.images[is_drawn].reset_index(drop=True))
    others = np.flatnonzero(~is_drawn)
    rest = population.table(whole, Samples(others, np.zeros_like(others)))
    feed, found = FeatureFeed(population.cache.features(), use_cpu()), {letter: [] for letter in "ABCDE"}
    elsewhere = {letter: [] for letter in found}
    for repeat in range(1, repeats + 1):
        try:
            deal = make_deal(dataset, FOLDS, 1000 * seed + repeat, by_unit=True)
        except InputError:
            return None
        for fold, letters in ((fold, letters) for fold in range(1, FOLDS + 1) for letters in ("AB", "CD", "E")):
            splits = {letter: deal.split(dataset, STRATEGIES[letter], fold) for letter in letters}
            images = splits[letters[0]].test.images[::8]
            tested = np.vstack([population.table(dataset, Samples(images, 0 * images)), rest])
            samples = population.table(dataset, splits[letters[0]].train)
            training = Training(
                population.spec, RECIPE, len(whole.classes), 1000 * seed + 10 * repeat + fold, samples, None
            )
            with tempfile.TemporaryDirectory() as scratch:
                twins = [
                    Twin(letter, population.table(dataset, split.validation), tested, Path(scratch, letter))
                    for letter, split in splits.items()
                ]
                for trained in train(training, twins, feed, Lease.grant(Path(scratch))):
                    own, outside = np.split(trained.logits, [len(images)])
                    axes = (
                        0 * images,
                        dataset.labels[images],
                        dataset.units[images],
                        0 * images + repeat,
                        0 * images + fold,
                    )
                    found[trained.twin.key].append((images, *axes, own))
                    elsewhere[trained.twin.key].append(tally(rest[:, 2], outside))
    cases = {letter: Cases(*map(np.concatenate, zip(*parts, strict=True))) for letter, parts in found.items()}
    truths = {letter: pooled_score(tallies, SCORING) for letter, tallies in elsewhere.items()}
    return pd.concat(analysed(cases, truths, dataset, count) for count in dict.fromkeys([1, repeats]))


def analysed(cases: dict[str, Cases], truths: dict[str, float], dataset: Dataset, repeats: int) -> pd.DataFrame:
    cases = {letter: each.where(each.repeat <= repeats) for letter, each in cases.items()}
    marks = {(letter, ""): Marks.of(each, repeats, len(dataset.labels), SCORING) for letter, each in cases.items()}
    table = all_comparisons(marks, dataset.units).query("planned")
    table = table.assign(what=table["strategy"] + " - " + table["reference"])
    table["truth"] = table["strategy"].map(truths) - table["reference"].map(truths)
    score = estimate_counts(cases["C"], None)[0][SCORING.metric]
    own = {"what": "C", "difference": score.estimate, "low": score.low, "high": score.high, "truth": truths["C"]}
    return pd.concat([table, pd.DataFrame([own])]).assign(repeats=repeats)


def summarised(rows: pd.DataFrame) -> pd.DataFrame:
    """`found` and `wrong` count the verdicts in the truth's direction, and against it."""
    truth = rows.groupby("what")["truth"].transform("mean")
    is_found = rows["verdict"].isin(DIFFERENT)
    shares = {
        "truth": truth,
        "estimate": rows["difference"],
        "width": rows["high"] - rows["low"],
        "covers": (rows["low"] <= truth) & (truth <= rows["high"]) | (rows["verdict"] == "identical"),
        "found": is_found & (rows["difference"] * truth > 0),
        "wrong": is_found & (rows["difference"] * truth <= 0),
    }
    return 100 * pd.DataFrame(shares).groupby([rows["repeats"], rows["what"]]).mean()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", type=Path)
    for name, default in (("patients", 30), ("studies", 100), ("repeats", 3)):
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--keep", type=Path, help="a folder in which the features stay for another time")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        (study := Study(options.keep or Path(scratch))).root.mkdir(exist_ok=True)
        settings = {
            "data": {"images": str(options.images.resolve())},
            "matrix": {"models": [MODEL], "strategies": ["D"]},
            "training": {"layers": "head", "image_size": 128},
        }
        study.settings_file.write_text(settings_text(settings))
        run(study.root, quiet=True)
        inputs = make_plan(study, silently).inputs
        population = Population(
            inputs.dataset, inputs.models[MODEL], feature_cache(study, inputs.models[MODEL], "auto")
        )
        with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
            draw = partial(one_study, population, options.patients, options.repeats)
            studies = [rows for rows in pool.map(draw, range(options.studies), chunksize=5) if rows is not None]
    rows = pd.concat(studies, ignore_index=True)
    if options.keep:
        rows.to_csv(options.keep / "studies.csv")
    print(f"{len(studies)} studies of {options.patients} of {inputs.summary.units} units; balanced accuracy, in %")
    print(summarised(rows).round(1).to_string())


if __name__ == "__main__":
    main()
