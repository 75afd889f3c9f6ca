"""Two CPU options that augsweep doesn't take: two threads for one trial, and BatchNorm folded for scoring."""

import time

import numpy as np
import torch
from torch.fx.experimental.optimization import fuse

from augsweep.training.devices import use_device
from augsweep.training.feed import Feed
from augsweep.training.models import construct, describe
from augsweep.training.recipe import Recipe
from augsweep.training.scoring import score
from augsweep.training.timing import measure_speed


def main() -> None:
    for name in ("squeezenet1_1", "googlenet"):
        one, two = (measure_speed(describe(name, None), Recipe(), use_device(False, Recipe(), n)) for n in (1, 2))
        print(f"{name}: two threads train {one.fit_seconds / two.fit_seconds:.2f}x as fast as one")
    spec, device, seconds = describe("resnet101", None), use_device(False, Recipe()), []
    feed, model = Feed(np.zeros((1, 224, 224, 3), np.uint8), spec, device), construct(spec, 2).eval()
    for variant in map(device.place, (model, fuse(model))):
        score(variant, feed, np.zeros((4, 3), int))
        started = time.perf_counter()
        score(variant, feed, np.zeros((12, 3), int))
        seconds.append(time.perf_counter() - started)
    print(f"resnet101: folded BatchNorm scores {seconds[0] / seconds[1]:.2f}x as fast, on torch {torch.__version__}")


if __name__ == "__main__":
    main()
