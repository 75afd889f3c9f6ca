"""What the driver and the scheduler's process say to each other.

Ray can't be told which GPU a job must or must not get. So Tune is only asked for workers, each of which says where it
is, and the driver answers with an order.
"""

from dataclasses import dataclass
from typing import Literal

from ...training.cards import Card
from .probe import Needs


@dataclass(frozen=True)
class Node:
    id: str
    name: str
    cpus: int
    gpus: int
    memory_bytes: float
    cards: tuple[Card, ...] = ()  # if they were checked
    has_bf16: bool = False  # in its CPU
    problem: str = ""  # why it can't take jobs


@dataclass(frozen=True)
class Place:
    """Where a worker is. A private Ray's one node has a blank id, and a worker on the CPU a blank card."""

    node: str = ""
    card: str = ""


@dataclass(frozen=True)
class Cluster:
    address: str
    needs: Needs
    checks_cards: bool
    threads: int = 1  # that each worker books
    job_bytes: float = 0.0  # of its node's memory, that each worker books
    wish: int = 0  # if any, no worker is started, and an autoscaler is only shown the demand for so many


@dataclass(frozen=True)
class Pool:
    """The first message, which says what workers there may be."""

    workers: int  # the most on a private Ray
    seats_per_card: int = 0  # none for workers on the CPU
    cards: tuple[str, ...] = ()  # of a private Ray
    cluster: Cluster | None = None

    def can_serve_as(self, other: "Pool") -> bool:
        is_large_enough = self.workers >= other.workers and self.seats_per_card >= other.seats_per_card
        return is_large_enough and (self.cards, self.cluster) == (other.cards, other.cluster)


@dataclass(frozen=True)
class Demand:
    workers: int  # that Tune should have started or waiting for room
    preload: tuple[str, ...] = ()  # modules that new ones import before they ask for an order


@dataclass(frozen=True)
class Order:
    """The answer to `ready`. After `leave` Tune may use the worker again, but `retire` ends its process."""

    kind: Literal["call", "wait", "leave", "retire"]
    call: bytes = b""  # a pickled function, so that the scheduler needn't import what it is made of


@dataclass(frozen=True)
class Event:
    kind: Literal["ready", "returned", "died", "aborted", "nodes"]  # the last two are about no worker
    worker: str = ""  # blank for one that died before it was ready
    place: Place = Place()
    value: bytes = b""  # what the call returned, pickled
    error: str = ""
    out_of_memory: bool = False
    node_lost: bool = False
    nodes: tuple[Node, ...] = ()  # all that could be given a job, whenever they change
