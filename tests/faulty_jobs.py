"""Stand-ins for a worker's job that cause a fault and otherwise do the real work."""

import os
import signal
import time

from augsweep.orchestrator.execution.worker import run_job


def greedy(seat, sweep, job):
    """Beside another worker, takes memory until Ray's monitor steps in."""
    if seat.at_once > 1:
        hoard = [b"x" * (100 << 20) for _ in range(25)]
        time.sleep(20)
        del hoard
    run_job(seat, sweep, job)


def killed_by_the_kernel(seat, sweep, job):
    if seat.at_once > 1:
        os.kill(os.getpid(), signal.SIGKILL)
    run_job(seat, sweep, job)


def hanging_once(seat, sweep, job):
    if not (mark := sweep.study.root / "hung").exists():
        mark.touch()
        os.kill(os.getpid(), signal.SIGSTOP)
    run_job(seat, sweep, job)
