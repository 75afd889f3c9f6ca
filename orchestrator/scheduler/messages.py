"""What the driver and the scheduler's process say to each other."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from ..resources import Slots


@dataclass(frozen=True)
class Request:
    work: str  # "module:function", which workers call with (shared, job)
    shared: Any
    jobs: Sequence[Any]  # started in this order
    slots: Slots


@dataclass(frozen=True)
class Event:
    kind: Literal["started", "ended", "died", "aborted"]  # "aborted" is about the whole request
    job: int = -1
    error: str = ""
    out_of_memory: bool = False
