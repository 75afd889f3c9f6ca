"""Steady training steps on one card when several jobs share it: as processes, as streams, and under a private MPS."""

import argparse
import multiprocessing
import os
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from threading import Barrier

import numpy as np
import torch
from baselines import BATCH, Learner, expert_loader

from augsweep.training.devices import use_gpu
from augsweep.training.feed import Feed
from augsweep.training.graphs import fastest_stepper
from augsweep.training.models import build_model, describe
from augsweep.training.recipe import PAPER_MODELS, Recipe
from augsweep.training.step import Step

LAP_SECONDS, STEPS_PER_SYNC = 1.0, 10
TWINS_GAIN = 34 / 25  # the six strategies train on 34 views of an image, and their four jobs on 25
_MPS_CONTROL = "nvidia-cuda-mps-control"
_SAMPLES = np.arange(BATCH)[:, None] % np.array([BATCH, 8, 2])


def pixels_for(name: str) -> np.ndarray:
    size = describe(name, None).image_size
    return np.random.default_rng(0).integers(256, size=(BATCH, size, size, 3), dtype=np.uint8)


def our_step(name: str) -> Callable[[], None]:
    spec, recipe = describe(name, None), Recipe()
    feed = Feed(pixels_for(name), spec, use_gpu(recipe))
    step = Step(build_model(spec, 2, 0, None), feed, recipe, np.ones(2))
    stepper = fastest_stepper(step, _SAMPLES, [0, BATCH], print)
    [batch] = feed.batches(_SAMPLES, [0, BATCH])
    return lambda: stepper(batch)


def steps_per_second(steps: Sequence[Callable[[], object]], start: Callable[[], object] = lambda: None) -> float:
    """Run each step over and over on a stream of its own. The clock starts after a warm-up and `start`."""
    streams = [torch.cuda.Stream() for _ in steps]

    def lap() -> None:
        for _ in range(STEPS_PER_SYNC):
            for step, stream in zip(steps, streams, strict=True):
                with torch.cuda.stream(stream):
                    step()
        torch.cuda.synchronize()

    torch.cuda.synchronize()
    lap()
    start()
    began, laps = time.perf_counter(), 0
    while (seconds := time.perf_counter() - began) < LAP_SECONDS:
        lap()
        laps += 1
    return laps * STEPS_PER_SYNC * len(steps) / seconds


def expert(names: Sequence[str]) -> list[float]:
    device, rates = use_gpu(Recipe()), []
    where = device.where
    for name in names:
        learner = Learner(name, 2, expert_loader(pixels_for(name), where), where, expert=True, bf16=device.bf16)
        epoch = np.tile(_SAMPLES, (STEPS_PER_SYNC, 1))
        rates.append(STEPS_PER_SYNC * steps_per_second([lambda learner=learner, epoch=epoch: learner.fit(epoch)]))
    return rates


def as_streams(names: Sequence[str], most: int) -> dict[int, list[float]]:
    """The graphs share one random generator here, which a product would have to mend, but which costs no time."""
    rates: dict[int, list[float]] = {count: [] for count in (1, 2, most)}
    for name in names:
        steps = [our_step(name) for _ in range(most)]
        for count, found in rates.items():
            found.append(steps_per_second(steps[:count]))
    return rates


def _one_of_several(names: Sequence[str], together: Barrier) -> list[float]:
    return [steps_per_second([our_step(name)], lambda: together.wait(60)) for name in names]


def as_processes(names: Sequence[str], count: int) -> list[float]:
    spawning = multiprocessing.get_context("spawn")
    with spawning.Manager() as manager, ProcessPoolExecutor(count, spawning) as pool:
        rates = pool.map(_one_of_several, [names] * count, [manager.Barrier(count)] * count)
        return np.sum(list(rates), axis=0).tolist()


@contextmanager
def private_mps() -> Iterator[None]:
    """Run a daemon that only this command's children find. It changes no setting of the card."""
    with tempfile.TemporaryDirectory() as folder:
        own = {"CUDA_MPS_PIPE_DIRECTORY": folder, "CUDA_MPS_LOG_DIRECTORY": folder}
        os.environ.update(own)
        with subprocess.Popen([_MPS_CONTROL, "-f"], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as daemon:
            try:
                while not Path(folder, "control").exists():
                    if daemon.poll() is not None:
                        raise SystemExit("The MPS daemon did not start.")
                    time.sleep(0.1)
                yield
            finally:
                subprocess.run([_MPS_CONTROL], input="quit\n", text=True, timeout=20)
                daemon.terminate()
                for name in own:
                    del os.environ[name]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=PAPER_MODELS)
    parser.add_argument("--jobs", type=int, default=4, help="the most that share the card")
    options = parser.parse_args()
    names, theirs = options.models, expert(options.models)

    def show(title: str, rates: list[float]) -> None:
        ratio = statistics.harmonic_mean(rates) / statistics.harmonic_mean(theirs)  # each model has as many steps
        cells = "".join(f"{rate:15.1f}" for rate in rates)
        with_twins = 1.0 if rates is theirs else ratio * TWINS_GAIN
        print(f"{title:22}{cells}{ratio:8.2f}x{with_twins:12.2f}x", flush=True)

    print(f"{'steps a second':22}{''.join(f'{name:>15}' for name in names)}{'steps':>9}{'with twins':>13}")
    show("expert", theirs)
    for count, rates in as_streams(names, options.jobs).items():
        show(f"{count} in one process", rates)
    show("2 processes", as_processes(names, 2))
    if not shutil.which(_MPS_CONTROL):
        print(f"MPS is skipped: there is no {_MPS_CONTROL}.")
        return
    with private_mps():
        show(f"{options.jobs} processes under MPS", as_processes(names, options.jobs))


if __name__ == "__main__":
    main()
