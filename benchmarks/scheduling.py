"""The Supervisor and the scheduler alone, with stand-in jobs that sleep."""

import argparse
import os
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, NamedTuple

import numpy as np

from augsweep.orchestrator.execution.resources import Slots
from augsweep.orchestrator.execution.supervisor import Supervisor
from augsweep.orchestrator.execution.work import Seat
from augsweep.orchestrator.store.records import Failure
from augsweep.orchestrator.store.study import Study
from augsweep.training.lease import Lease

# An epoch of each of the paper's CNNs, relative to the slowest, and of each job, relative to D's.
MODELS, JOBS, FOLDS = (1.0, 0.75, 0.2, 0.06), (1.0, 1.0, 1.0, 0.22), 5


class Nap(NamedTuple):
    number: int
    seconds: float
    model: str = "stand-in"


@dataclass(frozen=True)
class Napping:
    folder: Path
    function: ClassVar[str] = "scheduling:stand_in"

    def arguments(self, job: Nap) -> tuple[Path, float]:
        return self.folder / str(job.number), job.seconds

    def need_bytes(self, job: Nap) -> float:
        return 0.0

    def look_in(self, job: Nap, lease: Lease | None) -> Nap | None:
        return job if lease or not (self.folder / str(job.number)).exists() else None

    def fail(self, job: Nap, failure: Failure, lease: Lease) -> None:
        raise SystemExit(failure.cause)


def stand_in(seat: Seat, file: Path, seconds: float) -> None:
    started = time.time()
    time.sleep(seconds)
    file.write_text(f"{started} {time.time()}")


def spans(seconds: list[float], workers: int) -> np.ndarray:
    """Return when each job began and ended."""
    os.environ["PYTHONPATH"] = os.pathsep.join([str(Path(__file__).resolve().parent), os.environ.get("PYTHONPATH", "")])
    with tempfile.TemporaryDirectory() as scratch:
        study = Study(Path(scratch))
        study.settings_file.touch()
        naps = [Nap(number, length) for number, length in enumerate(seconds)]
        Supervisor(study, Slots(workers), print).see_through(Napping(study.root), naps)
        return np.array([np.loadtxt(study.root / str(nap.number)) for nap in naps])


def in_order(seconds: np.ndarray, workers: int) -> float:
    """The span if each job in turn took the next free worker at once."""
    ends = np.zeros(workers)
    for job in seconds:
        ends[ends.argmin()] += job
    return ends.max()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", type=int, default=4)
    parser.add_argument("--longest", type=float, default=4.0, help="seconds of a typical job of the slowest model")
    options = parser.parse_args()
    for count in (80, 800):
        print(f"{count} empty jobs on one worker: {np.ptp(spans([0.0] * count, 1)) / count:.3f} s each", flush=True)

    # Longest first by what can be known beforehand; early stopping then makes each up to half as long again, or less.
    expected = np.sort(np.repeat(np.outer(MODELS, JOBS).ravel(), FOLDS))[::-1] * options.longest
    seconds = expected * np.random.default_rng(0).uniform(0.5, 1.5, len(expected))
    for gpus in (4, 8, 16, 24, 32, 64):
        print(f"With no overhead, {gpus} GPUs are {seconds.sum() / in_order(seconds, gpus):.1f} times as fast as one")
    times = spans(seconds.tolist(), options.workers)
    span, most = np.ptp(times), max(((times[:, 0] <= start) & (start < times[:, 1])).sum() for start in times[:, 0])
    ideal, busy = in_order(seconds, options.workers), seconds.sum() / options.workers / span
    print(f"The paper's 80 jobs on {options.workers} workers: {span:.1f} s against {ideal:.1f} s with no overhead")
    print(f"{busy:.1%} busy, at most {most} at once; the longest job takes {seconds.max():.1f} s")


if __name__ == "__main__":
    main()
