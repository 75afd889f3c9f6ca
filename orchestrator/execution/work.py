"""What the Supervisor needs to know of any kind of job, and how a worker carries one out."""

import faulthandler
import pkgutil
import sys
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Protocol, TypeVar

from ...training.lease import Lease, StoppedError
from ..store.records import Failure
from .failures import diagnose

_BEAT_SECONDS = 1.0


class AnyJob(Protocol):
    @property
    def model(self) -> str: ...


JobType = TypeVar("JobType", bound=AnyJob)


@dataclass
class Seat:
    """What one job is given to work with."""

    lease: Lease
    pulse: Path  # its time is the job's last sign of life, and a crash leaves its traceback there
    threads: int
    card: str  # blank on the CPU
    at_once: int  # jobs on its card, or on the CPU in all
    _next_beat: float = 0.0

    def beat(self) -> None:
        """Show that the job is alive. It may be called for every batch."""
        if time.monotonic() >= self._next_beat:
            self._next_beat = time.monotonic() + _BEAT_SECONDS
            self.pulse.touch()

    def beat_or_stop(self) -> None:
        """Do the same for a job that has nothing to save, and end it if a stop has been asked for."""
        if time.monotonic() >= self._next_beat and self.lease.stop_requested():
            raise StoppedError
        self.beat()


class Work(Protocol[JobType]):
    """A kind of job. The study's folder, not the worker's word, says how far each has come."""

    function: ClassVar[str]  # "module:function", which a worker calls with the seat and the job's `arguments`

    def arguments(self, job: JobType) -> tuple[Any, ...]: ...

    def need_bytes(self, job: JobType) -> float: ...

    def look_in(self, job: JobType, lease: Lease | None) -> JobType | None:
        """Take note of the job's progress, and return what is left of it. It is running if there is a `lease`."""
        ...

    def fail(self, job: JobType, failure: Failure, lease: Lease) -> None:
        """Record that the job has been given up."""
        ...


def perform(function: str, seat: Seat, *arguments: Any) -> Failure | None:
    """Run a job in this worker, and return why it failed, if it did."""
    try:
        with _crashes_recorded(seat.pulse):
            pkgutil.resolve_name(function)(seat, *arguments)
    except StoppedError:
        pass
    except Exception as error:
        return diagnose(error, traceback.format_exc())
    return None


@contextmanager
def _crashes_recorded(file: Path) -> Iterator[None]:
    """Ray can't tell a segmentation fault from a kill for lack of memory. Only the first leaves a traceback."""
    with file.open("w") as opened:
        faulthandler.enable(opened)
        try:
            yield
        finally:
            faulthandler.enable(sys.__stderr__ or opened)
