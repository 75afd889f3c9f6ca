"""Ray lives in a process, and a session, of its own.

That keeps its environment, signal handlers and chatter out of the user's program, keeps Ctrl-C from reaching
workers before they have saved, and lets either side clean up when the other is killed.
"""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import psutil


@contextmanager
def spawned(module: str, arguments: Sequence[str], **options: Any) -> Iterator["subprocess.Popen[Any]"]:
    """Run a sibling module in a scratch folder. Leaving the block kills all that is left of it."""
    scratch = tempfile.mkdtemp(prefix="augsweep-", dir="/tmp")  # not TMPDIR: socket paths hold only 107 bytes
    process = subprocess.Popen(
        [sys.executable, "-P", "-m", f"{__package__}.{module}", *arguments],
        stdin=subprocess.PIPE,  # stays open: its end tells the child that we are gone
        cwd=scratch,  # Ray puts it on the workers' import path, where a user's torch.py would shadow torch
        start_new_session=True,
        **options,
    )
    try:
        yield process
    finally:
        end_session(process.pid, Path(scratch))
        process.wait()
        with suppress(OSError):
            process.communicate()


@contextmanager
def as_spawned() -> Iterator[Path]:
    """Yield the child's scratch folder, and end its session with the block or with the parent."""
    scratch = Path.cwd()
    if os.getsid(0) != os.getpid() or not scratch.name.startswith("augsweep-"):
        raise RuntimeError("Only augsweep itself may start this module.")

    def leave() -> None:
        end_session(os.getpid(), scratch)
        os._exit(0)

    def follow_parent() -> None:
        os.read(sys.stdin.fileno(), 1)
        leave()

    threading.Thread(target=follow_parent, daemon=True).start()
    try:
        yield scratch
    finally:
        leave()


def end_session(leader: int, scratch: Path) -> None:
    """Kill the session's processes, but for the caller. Ray's own shutdown leaves agents behind."""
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
