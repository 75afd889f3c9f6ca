"""A whole study in a baseline's way, on Ray Tune with its MLflow callback. whole_study.py starts this."""

import json
import sys
from pathlib import Path
from typing import Any

import numpy as np
from ray import tune
from ray.air.integrations.mlflow import MLflowLoggerCallback

from augsweep.data.limits import usable_cores
from augsweep.orchestrator.scheduler.private_ray import start_private_ray


def trial(config: dict[str, Any], work: dict[str, Any], pixels: np.ndarray | None) -> None:
    import torch
    from baselines import Learner, by_hand_loader, expert_loader

    device, expert = torch.device("cpu"), pixels is not None
    load = expert_loader(pixels, device) if expert else by_hand_loader(work["paths"], work["size"])
    learner = Learner(work["model"], work["classes"], load, device, expert, work["bf16"])
    train, validation, test = map(np.array, work["splits"][config["split"]])
    for _ in range(work["epochs"]):
        metrics = learner.epoch(train, validation)
        tune.report(metrics)
    torch.save(learner.best_weights, Path(work["folder"]) / f"{config['split']}.pt")
    tune.report(metrics | learner.test(test))


def main(work_file: str, way: str, scratch: str) -> None:
    work, pixels = json.loads(Path(work_file).read_text()) | {"folder": scratch}, None
    work["bf16"], is_expert = way == "expert_bf16", way.startswith("expert")
    if is_expert:
        from baselines import decode_once

        pixels = decode_once(work["paths"], work["size"])
    # The expert also starts the longest trials first.
    order = sorted(work["splits"], key=lambda name: -sum(map(len, work["splits"][name][:2])) if is_expert else 0)
    start_private_ray(usable_cores(), 0, Path(scratch))
    tracking = MLflowLoggerCallback(f"sqlite:///{scratch}/mlflow.db", experiment_name=way)
    results = tune.Tuner(
        tune.with_parameters(trial, work=work, pixels=pixels),
        param_space={"split": tune.grid_search(order)},
        tune_config=tune.TuneConfig(reuse_actors=is_expert),
        run_config=tune.RunConfig(storage_path=scratch, verbose=0, callbacks=[tracking]),
    ).fit()
    sys.exit(results.num_errors)


if __name__ == "__main__":
    main(*sys.argv[1:])
