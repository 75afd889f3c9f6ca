"""Ray lives in a process of its own.

That keeps its environment, signal handlers and chatter out of the user's program, keeps Ctrl-C from reaching
workers before they have saved, and lets either side clean up when the other is killed.
"""

import json
import os
import pickle
import queue
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from ...training.allocator import KEEP_MEMORY
from .messages import Event, Request
from .private_ray import private_environment

_ENVIRONMENT = {
    "RAY_CHDIR_TO_TRIAL_DIR": "0",
    "RAY_COLOR_PREFIX": "0",
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000000",  # the study folder is the state; Tune's own is never read
    "PYTHONUNBUFFERED": "1",
}


@contextmanager
def scheduling(request: Request, log: Path) -> Iterator["queue.SimpleQueue[Event | None]"]:
    """Run the request's jobs, yielding their events and then None. Leaving the block kills all that is left."""
    log.parent.mkdir(exist_ok=True)
    scratch = tempfile.mkdtemp(prefix="augsweep-", dir="/tmp")  # not TMPDIR: socket paths hold only 107 bytes
    environment = {key: value for key, value in os.environ.items() if not key.startswith(("RAY_AUTH", "RAY_ADDRESS"))}
    environment = KEEP_MEMORY | environment | _ENVIRONMENT | private_environment()
    reading, writing = os.pipe()
    with log.open("ab") as output:
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", f"{__package__}.tuner", str(writing), scratch],
            stdin=subprocess.PIPE,  # stays open: its end tells the scheduler that the driver is gone
            stdout=output,
            stderr=output,
            pass_fds=[writing],
            env=environment,
            cwd=scratch,  # Ray puts it on the workers' import path, where a user's torch.py would shadow torch
            start_new_session=True,
        )
    os.close(writing)
    events: queue.SimpleQueue[Event | None] = queue.SimpleQueue()

    def converse() -> None:
        assert process.stdin
        with suppress(OSError, ValueError):
            pickle.dump(request, process.stdin)
            process.stdin.flush()
        with os.fdopen(reading) as lines:
            for line in lines:
                events.put(Event(**json.loads(line)))
        events.put(None)

    threading.Thread(target=converse, daemon=True).start()
    try:
        yield events
    finally:
        end_session(process.pid, scratch)
        process.wait()
        with suppress(OSError):
            process.communicate()


def end_session(leader: int, scratch: str) -> None:
    """Kill the processes of the scheduler's session, but for the caller. Ray's own shutdown leaves agents behind."""
    killed = {os.getpid()}
    while members := {pid for pid in psutil.pids() if _is_in(pid, leader)} - killed:  # one may just have forked
        for pid in members:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        killed |= members
    shutil.rmtree(scratch, ignore_errors=True)


def _is_in(pid: int, session: int) -> bool:
    try:
        return os.getsid(pid) == session
    except OSError:
        return False
