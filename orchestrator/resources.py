"""How many jobs run at once, and on what."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace

import psutil

from ..data.errors import InputError, counted
from ..data.parallel import usable_cores
from ..training.recipe import ModelSpec
from .settings import Resources

# Processes on one GPU take turns, so a second only fills the gaps in which the first builds, saves or tabulates.
_MOST_TRIALS_PER_GPU = 2


@dataclass(frozen=True)
class Slots:
    count: int
    gpus: int = 0
    trials_per_gpu: int = 1
    threads: int = 1
    uses_cuda: bool = False  # False with `gpus` places jobs on cards that Ray is only told about

    def fewer(self) -> "Slots":
        """After running out of memory."""
        if self.trials_per_gpu > 1:
            return self._sharing(self.trials_per_gpu // 2)
        return replace(self, count=max(1, self.count // 2))

    def for_jobs(self, jobs: int) -> "Slots":
        """Share no GPU more than these jobs need, since Ray fills one card before it takes the next."""
        return self._sharing(min(self.trials_per_gpu, math.ceil(jobs / self.gpus))) if self.gpus else self

    def _sharing(self, share: int) -> "Slots":
        return replace(self, trials_per_gpu=share, count=min(self.count, share * self.gpus))

    def __str__(self) -> str:
        if self.gpus:
            return f"{counted(self.gpus, 'GPU')}, {counted(self.trials_per_gpu, 'job')} on each"
        return f"{counted(self.count, 'CPU worker')} of {counted(self.threads, 'thread')}"


def choose_slots(asked: Resources, models: Iterable[ModelSpec], batch_size: int) -> Slots:
    visible = 0 if asked.gpus == 0 else _visible_gpus()
    if (gpus := visible if asked.gpus is None else asked.gpus) > visible:
        raise InputError(f"{counted(gpus, 'GPU')} asked for, but torch sees {visible}.")
    needed = max(spec.job_bytes(batch_size) for spec in models)
    fitting = int(psutil.virtual_memory().available / needed)
    if gpus:
        # Twice the need, so that sharing a card doesn't cost each trial the room for its pixels.
        room = min(int(_smallest_gpu_bytes(gpus) / (2 * needed)), min(fitting, usable_cores()) // gpus)
        share = asked.trials_per_gpu or max(1, min(room, _MOST_TRIALS_PER_GPU))
        return Slots(gpus * share, gpus, share, max(1, min(4, usable_cores() // (gpus * share))), uses_cuda=True)
    workers = asked.cpu_workers or max(1, min(usable_cores() // asked.threads_per_trial, fitting))
    return Slots(workers, threads=asked.threads_per_trial)


def _smallest_gpu_bytes(gpus: int) -> int:
    import torch

    # Not the free memory: asking for that would leave a CUDA context of the driver's on every card.
    return min(torch.cuda.get_device_properties(index).total_memory for index in range(gpus))


def _visible_gpus() -> int:
    import torch

    return torch.cuda.device_count()
