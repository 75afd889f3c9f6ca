"""Training and validation alone, for the paper's four CNNs at full size. Needs only data/ and training/.

On a CPU: an epoch of each of the six strategies, augsweep against by hand, one core each.
On a GPU: an epoch of D against the expert; then all six strategies, at several trials to the card.
"""

import argparse
import multiprocessing
import os
import statistics
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from baselines import Learner, by_hand_loader, expert_loader

from augsweep.data.cache import PixelCache
from augsweep.data.dataset import load_dataset
from augsweep.data.listing import Source
from augsweep.data.strategies import STRATEGIES, VIEWS
from augsweep.data.synthetic import write_tiles
from augsweep.training import loop
from augsweep.training.allocator import KEEP_MEMORY
from augsweep.training.devices import use_device
from augsweep.training.feed import Feed
from augsweep.training.history import History
from augsweep.training.lease import Lease
from augsweep.training.models import describe
from augsweep.training.recipe import PAPER_MODELS, Recipe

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


def ours(work: Work, name: str, letters: str, sharing: int = 1, compiled: bool = False) -> list[History]:
    spec, recipe = describe(name, work.size), Recipe(max_epochs=work.epochs, patience=work.epochs)
    feed = Feed(PixelCache(work.folder, spec.image_size).pixels(), spec, use_device(work.gpu, recipe, 1, sharing))
    if compiled:
        build = loop.build_model
        loop.build_model = lambda *arguments: torch.compile(build(*arguments))
    with tempfile.TemporaryDirectory() as scratch:
        twins = [loop.Twin(s, work.parts(s)[1], work.parts(s)[1][:1], Path(scratch) / s) for s in letters]
        training = loop.Training(spec, recipe, 2, 0, work.parts(letters[0])[0], None, goes_eager=print)
        return [outcome.history for outcome in loop.train(training, twins, feed, Lease.grant(Path(scratch) / "lease"))]


def our_epoch(work: Work, name: str, letters: str, compiled: bool = False) -> float:
    last = [history.epochs[-1] for history in ours(work, name, letters, compiled=compiled)]
    return last[0].fit_seconds + sum(epoch.validation_seconds for epoch in last)


def their_epoch(work: Work, name: str, letter: str) -> float:
    torch.set_num_threads(4 if work.gpu else 1)
    size, device = describe(name, work.size).image_size, torch.device("cuda" if work.gpu else "cpu")
    pixels = PixelCache(work.folder, size).pixels()
    load = expert_loader(pixels, device) if work.gpu else by_hand_loader(work.paths, size)
    learner = Learner(name, 2, load, device, expert=work.gpu)
    for _ in range(work.epochs):
        started = time.perf_counter()
        learner.epoch(*work.parts(letter))
    return time.perf_counter() - started


def in_processes(workers: int, calls: list[Callable[[], object]], *, as_augsweep: bool) -> tuple[list, float]:
    """Each call's result, and the time for all of them once the workers have started."""
    os.environ["GLIBC_TUNABLES"] = KEEP_MEMORY["GLIBC_TUNABLES"] if as_augsweep else ""
    with ProcessPoolExecutor(workers, multiprocessing.get_context("spawn")) as pool:
        list(pool.map(time.sleep, [1] * workers))
        started = time.perf_counter()
        return [future.result() for future in [pool.submit(call) for call in calls]], time.perf_counter() - started


def compare(title: str, their_name: str, theirs: dict[str, float], mine: dict[str, float]) -> None:
    print(f"\n{title}\n{'':15}{their_name:>10}{'augsweep':>10}")
    for name in mine:
        print(f"{name:15}{theirs[name]:9.2f}s{mine[name]:9.2f}s{theirs[name] / mine[name]:7.2f}x")
    print(f"geometric mean {statistics.geometric_mean(theirs[name] / mine[name] for name in mine):27.2f}x", flush=True)


def per_model(
    function: Callable[..., float], work: Work, jobs: tuple[str, ...] | str, workers: int
) -> dict[str, float]:
    calls = [partial(function, work, name, job) for name in PAPER_MODELS for job in jobs]
    seconds, _ = in_processes(workers, calls, as_augsweep=function is our_epoch)
    return dict(zip(PAPER_MODELS, np.reshape(seconds, (len(PAPER_MODELS), -1)).sum(axis=1), strict=True))


def on_gpu(work: Work, compiled: bool) -> None:
    mine = per_model(our_epoch, work, "D", 1)
    compare("The second epoch of D", "expert", per_model(their_epoch, work, "D", 1), mine)
    # A fold's six strategies train 25 views of its training images an epoch, against D's 8.
    hours = sum(mine.values()) * 25 / 8 * 0.6 * PAPER_IMAGES / work.train_images * FOLDS / 3600
    print(f"The paper's matrix would take about {hours:.2f} GPU-hours for each epoch that its trials average.")
    if compiled:
        calls = {name: [partial(our_epoch, work, name, "D", True)] for name in PAPER_MODELS}
        with_compile = {name: in_processes(1, call, as_augsweep=True)[0][0] for name, call in calls.items()}
        compare("The same with torch.compile", "compiled", with_compile, mine)
        return
    work = replace(work, epochs=1)
    calls = [partial(their_epoch, work, name, letter) for name in PAPER_MODELS for letter in STRATEGIES]
    _, expert = in_processes(1, calls, as_augsweep=False)
    print(f"\nOne fold of the matrix, one epoch, with each job's set-up\nexpert, 1 at once   {expert:7.1f}s")
    for sharing in (1, 2, 4):
        calls = [partial(ours, work, name, job, sharing) for job in JOBS for name in PAPER_MODELS]
        _, seconds = in_processes(sharing, calls, as_augsweep=True)
        print(f"augsweep, {sharing} at once {seconds:7.1f}s{expert / seconds:7.2f}x", flush=True)


def main() -> None:
    gpu = torch.cuda.is_available()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--train-images", type=int, default=240 if gpu else 5)
    parser.add_argument("--size", type=int, help="instead of each model's own")
    parser.add_argument("--compile", action="store_true", help="on a GPU, try torch.compile, which takes minutes")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder, count = Path(scratch), round(options.train_images * 4 / 3)
        sizes = sorted({describe(name, options.size).image_size for name in PAPER_MODELS})
        dataset = load_dataset(Source(write_tiles(folder / "tiles", 1, count, 150)), folder, sizes, [])
        paths = [str(folder / "tiles" / path) for path in dataset.images["path"]]
        work = Work(folder, paths, options.train_images, gpu, 2 if gpu else 1, options.size)
        print(f"torch {torch.__version__} on {use_device(gpu, Recipe()).name()}, {count} images", flush=True)
        if gpu:
            on_gpu(work, options.compile)
        else:
            cores = min(4, len(os.sched_getaffinity(0)))
            mine = per_model(our_epoch, work, JOBS, cores)
            compare("An epoch of all six strategies", "by hand", per_model(their_epoch, work, "CDEFAB", cores), mine)


if __name__ == "__main__":
    main()
