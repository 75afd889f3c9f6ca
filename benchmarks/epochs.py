"""Training and validation alone, for the paper's four CNNs at full size. Needs only data/ and training/.

On a CPU: an epoch of each of the six strategies, augsweep against the expert and by hand, one core each.
On a GPU: the second epoch of D, which has no set-up, against the expert's.
"""

import argparse
import multiprocessing
import os
import statistics
import tempfile
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch
from baselines import Learner, by_hand_loader, expert_loader

from augsweep.data.cache import PixelCache
from augsweep.data.dataset import load_dataset
from augsweep.data.limits import usable_cores
from augsweep.data.reading.source import Source
from augsweep.data.strategies import STRATEGIES, VIEWS
from augsweep.data.synthetic import write_tiles
from augsweep.training import loop
from augsweep.training.allocator import KEEP_MEMORY
from augsweep.training.devices import use_cpu, use_gpu
from augsweep.training.feed import Feed
from augsweep.training.lease import Lease
from augsweep.training.models import describe
from augsweep.training.processor import cpu_has_bf16, cpu_name
from augsweep.training.recipe import PAPER_MODELS, Recipe
from augsweep.training.weights import Origin, prepare_model

JOBS = ("CD", "E", "F", "AB")
PAPER_IMAGES, FOLDS = 11_759, 5


@dataclass(frozen=True)
class Work:
    folder: Path
    paths: list[str]
    train_images: int
    gpu: bool
    epochs: int
    size: int | None

    def parts(self, letter: str) -> tuple[np.ndarray, np.ndarray]:
        """Samples in the numbers that the strategy has; which images they are doesn't change the time."""
        strategy, images = STRATEGIES[letter], range(len(self.paths))
        train, validation = (
            np.array([(image, view, image % 2) for image in part for view in range(VIEWS if augmented else 1)])
            for part, augmented in (
                (images[: self.train_images], strategy.augments_training),
                (images[self.train_images :], strategy.augments_validation),
            )
        )
        return train, validation


def our_epoch(work: Work, name: str, letters: str) -> float:
    recipe = Recipe(max_epochs=work.epochs, patience=work.epochs)
    spec = prepare_model(name, work.size, Origin(pretrained=False), work.folder)
    device = use_gpu(recipe) if work.gpu else use_cpu(wants_bf16=spec.wants_cpu_bf16(recipe))
    feed = Feed(PixelCache(work.folder, spec.image_size).pixels(), spec, device)
    with tempfile.TemporaryDirectory() as scratch:
        twins = [loop.Twin(s, work.parts(s)[1], work.parts(s)[1][:1], Path(scratch) / s) for s in letters]
        training = loop.Training(spec, recipe, 2, 0, work.parts(letters[0])[0], None, goes_eager=print)
        outcomes = loop.train(training, twins, feed, Lease.grant(Path(scratch) / "lease"))
        last = [outcome.history.epochs[-1] for outcome in outcomes]
    return last[0].fit_seconds + sum(epoch.validation_seconds for epoch in last)


def their_epoch(work: Work, name: str, letter: str, *, expert: bool, bf16: bool) -> float:
    torch.set_num_threads(4 if work.gpu else 1)
    size, device = describe(name, work.size).image_size, torch.device("cuda" if work.gpu else "cpu")
    pixels = PixelCache(work.folder, size).pixels()
    load = expert_loader(pixels, device) if expert else by_hand_loader(work.paths, size)
    learner = Learner(name, 2, load, device, expert, bf16)
    for _ in range(work.epochs):
        started = time.perf_counter()
        learner.epoch(*work.parts(letter))
    return time.perf_counter() - started


def in_processes(epoch: Callable[..., float], work: Work, jobs: Iterable[str]) -> dict[str, float]:
    """Add up each model's jobs, which run on a core each."""
    os.environ["GLIBC_TUNABLES"] = KEEP_MEMORY["GLIBC_TUNABLES"] if epoch is our_epoch else ""
    with ProcessPoolExecutor(min(4, usable_cores()), multiprocessing.get_context("spawn")) as pool:
        futures = {name: [pool.submit(epoch, work, name, job) for job in jobs] for name in PAPER_MODELS}
        return {name: sum(future.result() for future in each) for name, each in futures.items()}


def compare(their_name: str, timings: Iterable[tuple[str, float, float]]) -> dict[str, float]:
    """Print each model's line as soon as it is known. Returns our seconds."""
    print(f"\n{'':15}{their_name:>12}{'augsweep':>10}")
    ratios, ours = [], {}
    for name, theirs, ours[name] in timings:
        ratios.append(theirs / ours[name])
        print(f"{name:15}{theirs:11.2f}s{ours[name]:9.2f}s{ratios[-1]:7.2f}x", flush=True)
    print(f"geometric mean {statistics.geometric_mean(ratios):29.2f}x", flush=True)
    return ours


def on_cpu(work: Work) -> None:
    ours = in_processes(our_epoch, work, JOBS)
    rivals = {"expert, bf16": (True, True)} if cpu_has_bf16() else {}
    for rival, (expert, bf16) in (rivals | {"expert, fp32": (True, False), "by hand": (False, False)}).items():
        theirs = in_processes(partial(their_epoch, expert=expert, bf16=bf16), work, "CDEFAB")
        compare(rival, ((name, theirs[name], ours[name]) for name in PAPER_MODELS))


def on_gpu(work: Work, compiled: bool) -> None:
    def with_compiler(name: str) -> float:
        build = loop.build_model
        with patch.object(loop, "build_model", lambda *arguments: torch.compile(build(*arguments))):
            return our_epoch(work, name, "D")

    bf16 = use_gpu(Recipe()).bf16
    rival = with_compiler if compiled else partial(their_epoch, work, letter="D", expert=True, bf16=bf16)
    timings = ((name, rival(name), our_epoch(work, name, "D")) for name in PAPER_MODELS)
    ours = compare("compiled" if compiled else "expert", timings)
    # A fold's six strategies train 25 views of its training images an epoch, against D's 8.
    hours = sum(ours.values()) * 25 / 8 * 0.6 * PAPER_IMAGES / work.train_images * FOLDS / 3600
    print(f"The paper's matrix would take about {hours:.2f} GPU-hours for each epoch that its trials average.")


def main() -> None:
    gpu = torch.cuda.is_available()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--train-images", type=int, default=150 if gpu else 5)
    parser.add_argument("--size", type=int, help="instead of each model's own")
    parser.add_argument("--compile", action="store_true", help="on a GPU, try torch.compile, which takes minutes")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder, count = Path(scratch), round(options.train_images * 4 / 3)
        sizes = sorted({describe(name, options.size).image_size for name in PAPER_MODELS})
        dataset = load_dataset(Source(write_tiles(folder / "tiles", 1, count, 150)), folder, sizes)
        paths = [str(folder / "tiles" / path) for path in dataset.images["path"]]
        work = Work(folder, paths, options.train_images, gpu, 2 if gpu else 1, options.size)
        device = torch.cuda.get_device_name() if gpu else cpu_name()
        print(f"torch {torch.__version__} on {device}, {count} images", flush=True)
        if gpu:
            on_gpu(work, options.compile)
        else:
            on_cpu(work)


if __name__ == "__main__":
    main()
