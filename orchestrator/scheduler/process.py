"""The driver's side of the scheduler's process."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from pathlib import Path

from ...training.allocator import KEEP_MEMORY
from .messages import Demand, Event, Order, Pool
from .private_ray import cluster_environment, private_environment
from .session import spawned

POLL_SECONDS = 0.25
_ENVIRONMENT = {
    "RAY_CHDIR_TO_TRIAL_DIR": "0",
    "RAY_COLOR_PREFIX": "0",
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000000",  # the study folder is the state; Tune's own is never read
    "TUNE_MAX_PENDING_TRIALS_PG": "1000",  # the driver's demand is the limit
    "PYTHONUNBUFFERED": "1",
}


class Scheduler:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def send(self, message: Pool | Demand | Order) -> None:
        with suppress(OSError):  # `events` tells that it has gone
            self._connection.send(message)

    def events(self) -> Iterator[Event | None]:
        """Yield its events, and None after each quiet moment, until it ends. It waits for the order after `ready`."""
        with suppress(EOFError, OSError):
            while True:
                yield self._connection.recv() if self._connection.poll(POLL_SECONDS) else None


@contextmanager
def scheduling(log: Path, *, on_cluster: bool) -> Iterator[Scheduler]:
    """Start a scheduler, which then waits to be sent a `Pool`. Leaving the block ends it and all its workers."""
    log.parent.mkdir(exist_ok=True)
    environment = KEEP_MEMORY | (cluster_environment() if on_cluster else private_environment()) | _ENVIRONMENT
    ours, theirs = Pipe()
    descriptor = theirs.fileno()
    with (
        ours,
        log.open("ab") as output,
        spawned("tuner", [str(descriptor)], stdout=output, stderr=output, pass_fds=[descriptor], env=environment),
    ):
        theirs.close()
        yield Scheduler(ours)
