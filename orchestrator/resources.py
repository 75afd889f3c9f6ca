"""How many jobs run at once, and on what."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import psutil

from ..data.errors import InputError, counted
from ..data.parallel import usable_cores
from ..training.recipe import ModelSpec
from .settings import Resources

_WORKER_BYTES = 700e6  # Python, torch and Ray, before any model
_WEIGHT_COPIES = 8  # weights, gradients, momentum, two twins' best, and a checkpoint on its way to the disk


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
            share = self.trials_per_gpu // 2
            return replace(self, trials_per_gpu=share, count=min(self.count, share * self.gpus))
        return replace(self, count=max(1, self.count // 2))

    def __str__(self) -> str:
        if self.gpus:
            return f"{counted(self.gpus, 'GPU')}, {counted(self.trials_per_gpu, 'job')} on each"
        return f"{counted(self.count, 'CPU worker')} of {counted(self.threads, 'thread')}"


def choose_slots(asked: Resources, models: Iterable[ModelSpec], batch_size: int) -> Slots:
    visible = 0 if asked.gpus == 0 else _visible_gpus()
    if (gpus := visible if asked.gpus is None else asked.gpus) > visible:
        raise InputError(f"{counted(gpus, 'GPU')} asked for, but torch sees {visible}.")
    if gpus:
        share = asked.trials_per_gpu or 1
        return Slots(gpus * share, gpus, share, max(1, min(4, usable_cores() // (gpus * share))), uses_cuda=True)
    needed = _WORKER_BYTES + max(job_bytes(spec, batch_size) for spec in models)
    fitting = min(usable_cores() // asked.threads_per_trial, int(psutil.virtual_memory().available / needed))
    return Slots(asked.cpu_workers or max(1, fitting), threads=asked.threads_per_trial)


def job_bytes(spec: ModelSpec, batch_size: int) -> float:
    return 4 * _WEIGHT_COPIES * spec.parameters + 1.5 * batch_size * spec.activation_bytes


def _visible_gpus() -> int:
    import torch

    return torch.cuda.device_count()
