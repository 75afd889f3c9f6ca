"""Whether bf16 is as accurate as fp32 on real tiles, and how widely the graph check separates right from wrong."""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import torch

from augsweep.orchestrator import run
from augsweep.orchestrator.config.settings_file import settings_text
from augsweep.training.devices import Device
from augsweep.training.feed import Feed
from augsweep.training.graphs import replay_errors
from augsweep.training.models import build_model, describe
from augsweep.training.recipe import Recipe
from augsweep.training.step import Step


def accuracy(options: argparse.Namespace) -> None:
    """Train B in each precision, on the same folds and seeds."""
    found = {}
    for precision in ("fp32", "auto"):
        training = {"image_size": 64, "max_epochs": 8, "learning_rate": 0.003, "precision": precision}
        settings = {
            "data": {"images": str(options.tiles.resolve()), "find_manifest": False},
            "matrix": {"models": [options.model], "strategies": ["B"], "folds": 3, "repeats": options.seeds},
            "training": training,
            "resources": {"gpus": 0},
        }
        with tempfile.TemporaryDirectory() as study:
            Path(study, "study.toml").write_text(settings_text(settings))
            results = run(study, quiet=True).results.query("test_set == 'augmented'")
        found[precision] = scores = 100 * results.groupby("repeat")["accuracy"].mean()
        print(
            f"{results['hardware'].iloc[0]}: {scores.mean():.1f} %, deviation between seeds {scores.std():.1f}, "
            f"{results['train_seconds'].sum():.0f} s of training"
        )
    gaps = found["auto"] - found["fp32"]
    print(f"bf16 - fp32: {gaps.mean():+.1f} points, standard error {gaps.sem():.1f}")


def graph_check(options: argparse.Namespace) -> None:
    """A faithful replay gets the last-digit noise in its gradients that a card's kernels would give it."""
    pixels = np.random.default_rng(0).integers(256, size=(40, 96, 96, 3), dtype=np.uint8)
    samples = np.arange(40)[:, None] % np.array([40, 8, 2])
    for name in ("inception_v3", "resnet101"):
        spec, faithful, stuck = describe(name, 96), [], []
        for seed in range(options.seeds):
            feed = Feed(pixels, spec, Device(torch.device("cpu"), bf16=True))
            step = Step(build_model(spec, 2, seed, None), feed, Recipe(), np.ones(2))
            step(first := torch.tensor(samples[:10]))

            def noisy(batch: torch.Tensor, step: Step = step) -> None:
                hooks = [each.register_hook(_off_by_a_digit) for each in list(step.model.parameters())[::10]]
                step(batch)
                for hook in hooks:
                    hook.remove()

            faithful.append(max(replay_errors(step, noisy, samples, [10]), default=0.0))
            stuck.append(max(replay_errors(step, lambda _, step=step, first=first: step(first), samples, [10])))
        print(f"{name}: faithful replays differ by up to {max(faithful):.4f}, stuck ones by at least {min(stuck):.2f}")


def _off_by_a_digit(gradient: torch.Tensor) -> torch.Tensor:
    return gradient * (1 + torch.finfo(torch.bfloat16).eps * torch.randint_like(gradient, -1, 2))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tiles", type=Path, help="class folders")
    parser.add_argument("--model", default="timm/resnet18.a1_in1k")
    parser.add_argument("--seeds", type=int, default=5)
    options = parser.parse_args()
    accuracy(options)
    graph_check(options)


if __name__ == "__main__":
    main()
