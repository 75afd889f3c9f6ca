"""What an augmentation set costs of ResNet-18's training speed, beside torchvision's transforms on each sample."""

import argparse
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from torchvision.transforms import v2

from augsweep.data.augmentations import USUAL_STRENGTHS, Augmentation
from augsweep.training.augmenter import Augmenter
from augsweep.training.devices import use_cpu, use_gpu
from augsweep.training.feed import Feed
from augsweep.training.graphs import fastest_stepper
from augsweep.training.models import build_model, describe
from augsweep.training.recipe import Recipe
from augsweep.training.step import Step, batch_bounds

EVERYTHING = Augmentation(flip=True, quarter_turn=True, **USUAL_STRENGTHS)
SETS = {
    "stain": Augmentation(stain=0.3),
    "shift, rotate, crop": Augmentation(shift=0.1, rotate=180, crop=0.2),
    "every transform": EVERYTHING,
}


def usual_transforms(size: int) -> v2.Compose:
    """As many of EVERYTHING's as torchvision has: all but the stain and the brightness per channel."""
    return v2.Compose(
        [
            v2.RandomHorizontalFlip(),
            v2.RandomAffine(180, (0.1, 0.1), (0.8, 1.2), interpolation=v2.InterpolationMode.BILINEAR),
            v2.ColorJitter(0.2, 0.2, 0.2, 0.05),
            v2.GaussianBlur(2 * int(np.ceil(2.5 * max(1, size / 100))) + 1),
            v2.RandomErasing(1.0),
        ]
    )


def measure(size: int, count: int, gpu: bool, laps: int) -> None:
    recipe, spec = Recipe(), describe("timm/resnet18", size)
    device, bounds = use_gpu(recipe) if gpu else use_cpu(), batch_bounds(count, Recipe.batch_size)
    pixels = np.random.default_rng(0).integers(256, size=(count, size, size, 3), dtype=np.uint8)
    samples = np.column_stack([np.arange(count), 1 + np.arange(count) % 7, np.arange(count) % 2])  # no originals

    def feed_of(chosen: Augmentation | None) -> Feed:
        augmenter = chosen and Augmenter(chosen, 0, np.arange(count, dtype=np.uint64), Path())
        return Feed(pixels, spec, device, augmenter=augmenter)

    def epoch(chosen: Augmentation | None) -> Callable[[], object]:
        feed = feed_of(chosen)
        feed.reserve(recipe.batch_size + 1)
        step = Step(build_model(spec, 2, 0, None), feed, recipe, np.ones(2))
        stepper = fastest_stepper(step, samples, bounds, print)
        return lambda: [stepper(batch) for batch in feed.batches(samples, bounds)]

    views, usual = feed_of(EVERYTHING), usual_transforms(size)
    work = {name: epoch(chosen) for name, chosen in ({"flips_turns": None} | SETS).items()}
    work["ours"] = lambda: list(views.batches(samples, bounds))
    work["theirs"] = lambda: [usual(image) for image in torch.from_numpy(pixels).permute(0, 3, 1, 2)]
    seconds: dict[str, list[float]] = {name: [] for name in work}
    for _ in range(1 + laps):  # in turns, so that the machine's drift hits all alike
        for name, run in work.items():
            started = time.perf_counter()
            run()
            device.wait()
            seconds[name].append((time.perf_counter() - started) / count)
    each = {name: float(np.median(times[1:])) for name, times in seconds.items()}
    costs = "; ".join(f"{name} costs {1 - each['flips_turns'] / each[name]:.1%}" for name in SETS)
    print(f"{size} px: {1 / each['flips_turns']:.1f} images/s with flips_turns; {costs}")
    print(f"  a view with every transform: {1e3 * each['ours']:.2f} ms; torchvision {1e3 * each['theirs']:.2f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gpu", action="store_true")
    options = parser.parse_args()
    for size, count in ((64, 100), (224, 20)):
        measure(size, 2000 if options.gpu else count, options.gpu, laps=3 if options.gpu else 7)


if __name__ == "__main__":
    main()
