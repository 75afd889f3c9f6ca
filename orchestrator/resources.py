"""How many jobs run at once, and on what."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import psutil

from ..data.errors import InputError, counted
from ..data.parallel import usable_cores
from ..training.recipe import ModelSpec
from .settings import Resources

# Processes on one GPU take turns, so a second only fills the gaps in which the first builds, saves or tabulates.
_MOST_TRIALS_PER_GPU = 2


@dataclass(frozen=True)
class Node:
    id: str
    name: str
    cpus: int
    gpus: int
    memory_bytes: float
    gpu_bytes: float  # of its smallest card
    problem: str = ""  # why it can't take jobs


@dataclass(frozen=True)
class Slots:
    count: int
    gpus: int = 0
    trials_per_gpu: int = 1
    threads: int = 1
    uses_cuda: bool = False  # False with `gpus` places jobs on cards that Ray is only told about
    # On a cluster:
    nodes: tuple[Node, ...] = ()
    job_bytes: float = 0.0  # of its node's memory, that each job books
    grows: bool = False  # `count` is no limit: nodes that join are used

    def fewer(self) -> "Slots":
        """After running out of memory."""
        if self.trials_per_gpu > 1:
            return self._sharing(self.trials_per_gpu // 2)
        if not self.nodes:
            return replace(self, count=max(1, self.count // 2))
        # Ray might put a lower count all on one node. Booking more memory thins out every node.
        roomier = self
        while roomier.room() == self.room() > 0:
            roomier = replace(roomier, job_bytes=2 * roomier.job_bytes)
        return replace(roomier, count=min(self.count, roomier.room())) if roomier.room() else self

    def for_jobs(self, jobs: int) -> "Slots":
        """Share no GPU more than these jobs need, since Ray fills one card before it takes the next."""
        return self._sharing(min(self.trials_per_gpu, math.ceil(jobs / self.gpus))) if self.gpus else self

    def on(self, nodes: Iterable[Node]) -> "Slots":
        """After nodes have joined or left."""
        if not (usable := tuple(node for node in self.wanted(nodes) if not node.problem)):
            return self
        moved = replace(self, nodes=usable)
        gpus = sum(node.gpus for node in usable) if self.gpus else 0
        return replace(moved, count=max(1, moved.room()), gpus=gpus) if self.grows else moved

    def wanted(self, nodes: Iterable[Node]) -> list[Node]:
        """Those that Ray would give a job."""
        return [node for node in nodes if node.gpus or not self.gpus]

    def room(self) -> int:
        """How many jobs the nodes hold."""
        return sum(
            min(
                node.cpus // self.threads,
                int(node.memory_bytes / self.job_bytes),
                node.gpus * self.trials_per_gpu if self.gpus else node.cpus,
            )
            for node in self.nodes
        )

    def _sharing(self, share: int) -> "Slots":
        return replace(self, trials_per_gpu=share, count=min(self.count, share * self.gpus))

    def __str__(self) -> str:
        where = f", across {counted(len(self.nodes), 'node')}" if self.nodes else ""
        if self.gpus:
            return f"{counted(self.gpus, 'GPU')}, {counted(self.trials_per_gpu, 'job')} on each{where}"
        return f"{counted(self.count, 'CPU worker')} of {counted(self.threads, 'thread')}{where}"


def choose_slots(asked: Resources, models: Iterable[ModelSpec], batch_size: int, width: float = math.inf) -> Slots:
    """On this machine. `width` is the jobs' work over the longest one's: how many slots they can keep busy."""
    visible = 0 if asked.gpus == 0 else _visible_gpus()
    if (gpus := visible if asked.gpus is None else asked.gpus) > visible:
        raise InputError(f"{counted(gpus, 'GPU')} asked for, but torch sees {visible}.")
    needed = max(spec.job_bytes(batch_size) for spec in models)
    here = Node("", "", usable_cores(), gpus, psutil.virtual_memory().available, _smallest_gpu_bytes(gpus))
    if gpus:
        return _gpu_slots(asked, [here], gpus, needed, width)
    workers = asked.cpu_workers or max(1, min(here.cpus // asked.threads_per_trial, int(here.memory_bytes / needed)))
    return Slots(workers, threads=asked.threads_per_trial)


def cluster_slots(
    asked: Resources, nodes: Sequence[Node], models: Iterable[ModelSpec], batch_size: int, width: float = math.inf
) -> Slots:
    """The same on a cluster. Raises InputError if a node is unfit, or if what was asked for isn't there."""
    offered, needed = sum(node.gpus for node in nodes), max(spec.job_bytes(batch_size) for spec in models)
    gpus = offered if asked.gpus is None else asked.gpus
    slots = Slots(asked.cpu_workers or 0, gpus, threads=asked.threads_per_trial)
    if problems := [f"The node {node.name} {node.problem}" for node in slots.wanted(nodes) if node.problem]:
        raise InputError(*problems)
    has = "; ".join(
        f"{node.name} has {counted(node.gpus, 'GPU')}, {counted(node.cpus, 'CPU')}, {node.memory_bytes / 1e9:.1f} GB"
        for node in nodes
    )
    offer = f"{has or 'no node has a CPU for jobs'}. If nodes are still to come, add --wait SECONDS."
    if gpus > offered:
        raise InputError(f"{counted(gpus, 'GPU')} asked for, but the cluster has {offered}: {offer}")
    if gpus:
        slots = _gpu_slots(asked, slots.wanted(nodes), gpus, needed, width)
    is_limited = asked.gpus if gpus else asked.cpu_workers
    slots = replace(slots, job_bytes=needed, grows=not is_limited).on(nodes)
    if slots.room() < (workers := 1 if gpus else asked.cpu_workers or 1):
        each = f"{counted(slots.threads, 'CPU')} and {needed / 1e9:.1f} GB"
        raise InputError(f"The cluster has no room for {counted(workers, 'job')} of {each}: {offer}")
    return slots


def _gpu_slots(asked: Resources, nodes: Sequence[Node], gpus: int, needed: float, width: float) -> Slots:
    room = min(
        # Twice the need, so that sharing a card doesn't cost each trial the room for its pixels.
        *(min(n.gpu_bytes / (2 * needed), n.memory_bytes / needed / n.gpus, n.cpus / n.gpus) for n in nodes),
        width / gpus,  # beyond this, sharing only slows the longest job, which sets the pace
        _MOST_TRIALS_PER_GPU,
    )
    share = asked.trials_per_gpu or max(1, int(room))
    threads = max(1, min(4, *(node.cpus // (node.gpus * share) for node in nodes)))
    return Slots(gpus * share, gpus, share, threads, uses_cuda=True)


def _smallest_gpu_bytes(gpus: int) -> float:
    if not gpus:
        return 0.0
    import torch

    # Not the free memory: asking for that would leave a CUDA context of the driver's on every card.
    return min(torch.cuda.get_device_properties(index).total_memory for index in range(gpus))


def _visible_gpus() -> int:
    import torch

    return torch.cuda.device_count()
