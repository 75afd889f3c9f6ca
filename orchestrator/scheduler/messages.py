"""What the driver and the scheduler's process say to each other."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

from ..resources import Node, Slots
from .probe import Needs


@dataclass(frozen=True)
class Cluster:
    address: str
    needs: Needs


@dataclass(frozen=True)
class Request:
    """With no `jobs`, it only reports the cluster's nodes, and shows an autoscaler the demand for `slots`."""

    work: str  # "module:function", which workers call with (shared, job)
    shared: Any
    jobs: Sequence[Any]  # started in this order
    slots: Slots
    cluster: Cluster | None = None  # else a private Ray


@dataclass(frozen=True)
class Event:
    kind: Literal["started", "ended", "died", "aborted", "nodes"]  # the last two are about no job
    job: int = -1
    error: str = ""
    out_of_memory: bool = False
    node_lost: bool = False
    nodes: tuple[Node, ...] = ()  # all that could be given a job, whenever they change

    @property
    def reason(self) -> str:
        """The error's first line, short enough for a message."""
        return self.error.strip().split("\n")[0][:300]

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Self:
        return replace(cls(**fields), nodes=tuple(Node(**node) for node in fields["nodes"]))
