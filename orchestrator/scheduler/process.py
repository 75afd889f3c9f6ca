"""The driver's side of the scheduler's process."""

import json
import os
import pickle
import queue
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ...training.allocator import KEEP_MEMORY
from .messages import Event, Request
from .private_ray import cluster_environment, private_environment
from .session import spawned

_POLL_SECONDS = 0.25
_ENVIRONMENT = {
    "RAY_CHDIR_TO_TRIAL_DIR": "0",
    "RAY_COLOR_PREFIX": "0",
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000000",  # the study folder is the state; Tune's own is never read
    "PYTHONUNBUFFERED": "1",
}


@contextmanager
def scheduling(request: Request, log: Path) -> Iterator[Iterator[Event | None]]:
    """Run the request's jobs, yielding their events, and None after each quiet moment. Leaving the block ends them."""
    log.parent.mkdir(exist_ok=True)
    environment = KEEP_MEMORY | (cluster_environment() if request.cluster else private_environment()) | _ENVIRONMENT
    reading, writing = os.pipe()
    lines: queue.Queue[str] = queue.Queue()  # a SimpleQueue can lose its timeout to a signal, and block for good

    def converse() -> None:
        assert process.stdin
        with suppress(OSError, ValueError):
            pickle.dump(request, process.stdin)
            process.stdin.flush()
        with os.fdopen(reading) as pipe:
            for line in pipe:
                lines.put(line)
        lines.put("")

    def events() -> Iterator[Event | None]:
        while True:
            try:
                line = lines.get(timeout=_POLL_SECONDS)
            except queue.Empty:
                yield None
                continue
            if not line.endswith("\n"):
                return
            yield Event.from_json(json.loads(line))

    with (
        log.open("ab") as output,
        spawned("tuner", [str(writing)], stdout=output, stderr=output, pass_fds=[writing], env=environment) as process,
    ):
        os.close(writing)
        threading.Thread(target=converse, daemon=True).start()
        yield events()
