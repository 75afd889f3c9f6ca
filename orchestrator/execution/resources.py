"""How many jobs run at once, and on what."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from ...data.errors import InputError, counted
from ...data.limits import usable_cores, usable_memory_bytes
from ...training.cards import Card, refusal
from ...training.processor import cpu_has_bf16
from ...training.recipe import PROCESS_BYTES
from ..config.settings import Resources
from ..scheduler.messages import Node, Pool

# Processes on one GPU take turns, so a second only fills the gaps in which the first builds, saves or tabulates.
_MOST_TRIALS_PER_GPU = 2
_MOST_THREADS_BESIDE_A_GPU = 4


@dataclass(frozen=True)
class Slots:
    count: int
    gpus: int = 0
    trials_per_gpu: int = 1
    threads: int = 1
    nodes: tuple[Node, ...] = ()  # on one machine, that alone, with the cards that are to be used
    is_cluster: bool = False
    job_bytes: float = 0.0  # of its node's memory, that each job books on a cluster
    grows: bool = False  # `count` is no limit: nodes that join are used

    def fewer(self) -> "Slots":
        """Return the slots to go on with after a machine has run out of memory."""
        if self.trials_per_gpu > 1:
            return self._sharing(self.trials_per_gpu // 2)
        if not self.is_cluster:
            return replace(self, count=max(1, self.count // 2))
        # Ray might put a lower count all on one node. Booking more memory thins out every node.
        roomier = self
        while roomier.room() == self.room() > 0:
            roomier = replace(roomier, job_bytes=2 * roomier.job_bytes)
        return replace(roomier, count=min(self.count, roomier.room())) if roomier.room() else self

    def for_jobs(self, jobs: int) -> "Slots":
        """Share no GPU more than these jobs need, so that each may use more of its card's memory."""
        if not self.gpus:
            return self
        return self._sharing(min(self.trials_per_gpu, math.ceil(jobs / self.gpus)))

    def without(self, cards: int) -> "Slots":
        """Return the slots that are left while so many cards can't be used."""
        gpus = max(1, self.gpus - cards)
        return replace(self, gpus=gpus, count=gpus * self.trials_per_gpu) if cards else self

    def on(self, nodes: Iterable[Node]) -> "Slots":
        """Return the slots after nodes have joined or left."""
        if not (usable := tuple(node for node in self.wanted(nodes) if not node.problem)):
            return self
        moved = replace(self, nodes=usable)
        gpus = sum(node.gpus for node in usable) if self.gpus else 0
        return replace(moved, count=max(1, moved.room()), gpus=gpus) if self.grows else moved

    def wanted(self, nodes: Iterable[Node]) -> list[Node]:
        """Pick the nodes that Ray would give a job."""
        return [node for node in nodes if node.gpus or not self.gpus]

    def room(self) -> int:
        """Count the jobs that the nodes hold."""
        return sum(
            min(
                node.cpus // self.threads,
                int(node.memory_bytes / self.job_bytes),
                node.gpus * self.trials_per_gpu if self.gpus else node.cpus,
            )
            for node in self.nodes
        )

    @property
    def cards(self) -> list[Card]:
        return [card for node in self.nodes for card in node.cards]

    def private_pool(self) -> Pool:
        if not self.gpus:
            return Pool(self.count)
        return Pool(self.gpus * self.trials_per_gpu, self.trials_per_gpu, tuple(card.id for card in self.cards))

    def _sharing(self, share: int) -> "Slots":
        return replace(self, trials_per_gpu=share, count=min(self.count, share * self.gpus))

    def __str__(self) -> str:
        where = f", across {counted(len(self.nodes), 'node')}" if self.is_cluster else ""
        if self.gpus:
            return f"{counted(self.gpus, 'GPU')}, {counted(self.trials_per_gpu, 'job')} on each{where}"
        return f"{counted(self.count, 'CPU worker')} of {counted(self.threads, 'thread')}{where}"


@dataclass(frozen=True)
class Load:
    """What the slots are chosen for."""

    needs: tuple[float, ...]  # the bytes that a job of each model needs
    width: float = math.inf  # the jobs' work over the longest one's, which is how many slots they can keep busy

    def largest_within(self, limit_bytes: float) -> float:
        """Return the largest need that can be met. A model that fits nowhere must not hold the others back."""
        return max((need for need in self.needs if need <= limit_bytes), default=min(self.needs))


def likely_pool(asked: Resources, visible: Sequence[str]) -> Pool:
    """Guess the workers from the settings alone, erring on the large side."""
    cards = tuple(visible[: asked.gpus])
    room = max(1, int(usable_memory_bytes() / PROCESS_BYTES))
    if not cards:
        return Pool(asked.cpu_workers or max(1, min(usable_cores() // asked.threads_per_trial, room)))
    seats = asked.trials_per_gpu or max(1, min(_MOST_TRIALS_PER_GPU, min(usable_cores(), room) // len(cards)))
    return Pool(seats * len(cards), seats, cards)


def choose_slots(asked: Resources, load: Load, visible: Sequence[Card]) -> Slots:
    """Choose the slots on this machine. Raises InputError if the GPUs that were asked for are missing or all broken."""
    gpus = len(visible) if asked.gpus is None else asked.gpus
    if gpus > len(visible):
        raise InputError(f"{counted(gpus, 'GPU')} asked for, but torch sees {len(visible)}.")
    least_bytes = min(load.needs)
    best = sorted(visible, key=lambda card: (bool(card.problem), not card.has_room_for(least_bytes)))[:gpus]
    cards = tuple(card for card in visible if card in best)
    here = Node("", "", usable_cores(), gpus, usable_memory_bytes(), cards, cpu_has_bf16())
    if gpus:
        return _gpu_slots(asked, [here], gpus, load)
    fitting = int(here.memory_bytes / load.largest_within(here.memory_bytes))
    workers = asked.cpu_workers or max(1, min(here.cpus // asked.threads_per_trial, fitting))
    return Slots(workers, threads=asked.threads_per_trial, nodes=(here,))


def cluster_slots(asked: Resources, load: Load, nodes: Sequence[Node]) -> Slots:
    """Choose the slots on a cluster. Raises InputError if a node is unfit, or if what was asked for isn't there."""
    offered = sum(node.gpus for node in nodes)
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
        slots = _gpu_slots(asked, slots.wanted(nodes), gpus, load)
    is_limited = asked.gpus if gpus else asked.cpu_workers
    needed = _largest_need(load, slots.wanted(nodes))
    slots = replace(slots, is_cluster=True, job_bytes=needed, grows=not is_limited).on(nodes)
    if slots.room() < (workers := 1 if gpus else asked.cpu_workers or 1):
        each = f"{counted(slots.threads, 'CPU')} and {needed / 1e9:.1f} GB"
        raise InputError(f"The cluster has no room for {counted(workers, 'job')} of {each}: {offer}")
    return slots


def _gpu_slots(asked: Resources, nodes: Sequence[Node], gpus: int, load: Load) -> Slots:
    cards = [card for node in nodes for card in node.cards]
    if all(card.problem for card in cards):
        raise refusal(cards)
    needed = _largest_need(load, nodes)
    room = min(
        # Twice the need, so that sharing a card doesn't cost each trial the room for its pixels.
        *(card.total_bytes / (2 * needed) for card in cards if card.total_bytes),
        *(min(node.memory_bytes / needed, node.cpus) / node.gpus for node in nodes),
        load.width / gpus,  # beyond this, sharing only slows the longest job, which sets the pace
        _MOST_TRIALS_PER_GPU,
    )
    share = asked.trials_per_gpu or max(1, int(room))
    threads = max(1, min(_MOST_THREADS_BESIDE_A_GPU, *(node.cpus // (node.gpus * share) for node in nodes)))
    return Slots(gpus * share, gpus, share, threads, tuple(nodes))


def _largest_need(load: Load, nodes: Sequence[Node]) -> float:
    sizes = [card.total_bytes for node in nodes for card in node.cards] or [node.memory_bytes for node in nodes]
    return load.largest_within(max(sizes, default=0))
