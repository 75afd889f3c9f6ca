"""A study of a frozen encoder, beside a careful script: features once, then scikit-learn for each trial."""

import argparse
import json
import os
import sys
import tempfile
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import timm
import torch
from joblib import Parallel, delayed
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from whole_study import seconds

from augsweep.data.cache import PixelCache
from augsweep.data.limits import usable_cores
from augsweep.data.parallel import silently
from augsweep.data.samples import Split
from augsweep.orchestrator.config.settings_file import settings_text
from augsweep.orchestrator.execution.jobs import make_jobs
from augsweep.orchestrator.planning.planner import Plan, make_plan
from augsweep.orchestrator.store.study import Study
from augsweep.training.allocator import KEEP_MEMORY
from augsweep.training.devices import use_cpu
from augsweep.training.processor import cpu_has_bf16
from augsweep.training.recipe import Recipe
from augsweep.training.timing import measure_speed

AUGSWEEP = str(Path(sys.executable).with_name("augsweep"))
BATCH_IMAGES = 2  # with their 8 views


def script_features(plan: Plan, model: str, images: int, bf16: bool) -> tuple[np.ndarray, float]:
    """Return (images, views, features), and the time of the bare passes, with a stream of batches on each core."""
    spec = plan.matrix.models[model]
    pixels = PixelCache(plan.study.cache, spec.image_size).pixels_of(plan.inputs.dataset.images["content"][:images])
    encoder = timm.create_model(model.removeprefix("timm/"), pretrained=True, num_classes=0)
    encoder = encoder.eval().to(memory_format=torch.channels_last)
    mean, std = torch.tensor(spec.mean), torch.tensor(spec.std)

    def encode(batch: torch.Tensor) -> tuple[torch.Tensor, float]:
        batch = (batch / 255 - mean) / std
        views = torch.stack([(batch.flip(2) if view > 3 else batch).rot90(view % 4, (1, 2)) for view in range(8)], 1)
        inputs, started = views.flatten(0, 1).permute(0, 3, 1, 2), time.perf_counter()
        with torch.no_grad(), torch.autocast("cpu", torch.bfloat16, enabled=bf16):
            return encoder(inputs).float().unflatten(0, (-1, 8)), time.perf_counter() - started

    torch.set_num_threads(1)
    with ThreadPoolExecutor(usable_cores()) as pool:
        features, times = zip(*pool.map(encode, torch.from_numpy(pixels).split(BATCH_IMAGES)), strict=True)
    return torch.cat(features).numpy(), sum(times) / usable_cores()


def script_fit(features: np.ndarray, labels: np.ndarray, split: Split) -> np.ndarray:
    """Return whether each original test image was got right."""
    train, _, test = split
    with warnings.catch_warnings(action="ignore"):
        model = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
        model.fit(features[train.images, train.views], labels[train.images])
    return (model.predict(features[test.images, test.views]) == labels[test.images])[test.views == 0]


def script_fits(plan: Plan, features: np.ndarray, first_repeat: int) -> tuple[float, float]:
    """Fit each distinct training part once, on all cores. Returns C's accuracy and the time."""
    dataset = plan.inputs.dataset
    jobs = make_jobs(plan, [trial for trial in plan.trials if trial.repeat >= first_repeat])
    splits, started = [job.twins[0].rule.split(dataset) for job in jobs], time.perf_counter()
    found = Parallel(usable_cores())(delayed(script_fit)(features, dataset.labels, split) for split in splits)
    of_c = [right for job, right in zip(jobs, found, strict=True) if job.trials[0].strategy == "C"]
    return np.concatenate(of_c).mean(), time.perf_counter() - started


def fine_tuning_seconds(plan: Plan, model: str) -> float:
    """Project the paper's recipe on the same matrix, from measured steps, if every trial stops as early as it can."""
    spec, recipe = plan.matrix.models[model], Recipe()
    speed = measure_speed(spec, recipe, use_cpu(wants_bf16=spec.wants_cpu_bf16(recipe)))
    jobs = make_jobs(plan, plan.trials)
    epoch = sum(job.train_samples * speed.fit_seconds + job.validation_samples * speed.score_seconds for job in jobs)
    return (recipe.patience + 1) * epoch / usable_cores()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", type=Path)
    parser.add_argument("--model", default="timm/resnet18.a1_in1k")
    parser.add_argument("--size", type=int, default=224)
    parser.add_argument("--data", type=json.loads, default={}, help='more settings, like {"group": []}')
    options = parser.parse_args()
    if any(os.environ.get(name) != value for name, value in KEEP_MEMORY.items()):  # the script gains by it too
        os.execve(sys.executable, [sys.executable, *sys.argv], os.environ | KEEP_MEMORY)
    with tempfile.TemporaryDirectory() as scratch:
        study, model = Study(Path(scratch)), options.model

        def run(repeats: int) -> tuple[Plan, float]:
            settings = {
                "data": {"images": str(options.images.resolve())} | options.data,
                "matrix": {"models": [model], "repeats": repeats},
                "training": {"layers": "head", "image_size": options.size},
                "resources": {"gpus": 0},
            }
            study.settings_file.write_text(settings_text(settings))
            took = seconds([AUGSWEEP, "run", str(study.root)], {})
            return make_plan(study, silently), took

        plan, ours = run(repeats=1)
        images = plan.matrix.dataset.images
        print(f"55 runs on {images:,} images, from files to report: {ours:.0f} s", flush=True)
        features, bare = script_features(plan, model, images, cpu_has_bf16())
        print(f"the bare passes: {bare:.0f} s; augsweep takes {ours / bare:.2f}x that")
        if cpu_has_bf16():
            plain = 20 * script_features(plan, model, images // 20, bf16=False)[1]
            print(f"in fp32, from a twentieth of them: {plain:.0f} s; augsweep takes {ours / plain:.2f}x that")
        projected = fine_tuning_seconds(plan, model)
        print(f"the paper's recipe: at least {projected:.0f} s, or {projected / ours:.0f}x as long", flush=True)

        plan, ours = run(repeats=6)
        accuracy, theirs = script_fits(plan, features, first_repeat=2)
        runs = pd.read_csv(study.results_file).query("repeat > 1")
        own = runs.query("strategy == 'C' and test_set == 'original'")
        fits = runs.groupby([runs["strategy"].replace({"A": "B", "D": "C"}), "repeat", "fold"])["train_seconds"].max()
        fitting = fits.sum() / usable_cores()
        print(f"5 more repeats: {ours:.0f} s, of which fitting takes {fitting:.0f} s; the script's: {theirs:.0f} s")
        own_accuracy = np.average(own["accuracy"], weights=own["test_samples"])
        print(f"accuracy of C in those: {own_accuracy:.3f}; the script's: {accuracy:.3f}")


if __name__ == "__main__":
    main()
