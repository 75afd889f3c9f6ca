"""The cores and memory that this process may use, which a container, systemd or Slurm may have narrowed."""

import math
import os
from collections.abc import Iterator
from functools import cache
from pathlib import Path

_OWN_GROUPS = Path("/proc/self/cgroup")
_GROUPS_ROOT = Path("/sys/fs/cgroup")
# For versions 2 and 1 of control groups: the limit, the use, and the part of the use that is only cached files.
_MEMORY_FILES = (
    ("memory.max", "memory.current", ("active_file", "inactive_file")),
    ("memory.limit_in_bytes", "memory.usage_in_bytes", ("total_active_file", "total_inactive_file")),
)


@cache
def usable_cores() -> int:
    """Count the cores that this process may run on and has the quota to keep busy."""
    limits = [len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1]
    limits += _slurm("SLURM_CPUS_ON_NODE")
    for group in _control_groups("cpu"):
        quota = _numbers(group / "cpu.max") + _numbers(group / "cpu.cfs_quota_us", group / "cpu.cfs_period_us")
        if len(quota) == 2:  # with no limit, only the period is a number
            limits.append(math.ceil(quota[0] / quota[1]))
    return min(limits)


def usable_memory_bytes() -> int:
    """Return how much more memory this process and its children can take."""
    import psutil

    limits = [psutil.virtual_memory().available]
    limits += [megabytes << 20 for megabytes in _slurm("SLURM_MEM_PER_NODE")]
    limits += [megabytes * usable_cores() << 20 for megabytes in _slurm("SLURM_MEM_PER_CPU")]
    for group in _control_groups("memory"):
        for limit_file, usage_file, cached_kinds in _MEMORY_FILES:
            if limit := _numbers(group / limit_file):
                statistics = _words(group / "memory.stat")
                amounts = dict(zip(statistics[::2], statistics[1::2], strict=True))
                cached = sum(int(amounts.get(kind, 0)) for kind in cached_kinds)
                limits.append(limit[0] - sum(_numbers(group / usage_file)) + cached)
    return max(0, min(limits))


def _slurm(variable: str) -> list[int]:
    """Return the job's allowance, if it has one. Some sites grant one without enforcing it; 0 means everything."""
    value = os.environ.get(variable, "")
    return [int(value)] if value.isdigit() and int(value) else []


def _control_groups(controller: str) -> Iterator[Path]:
    """Yield this process's group and all above it, since Slurm and systemd set their limits on an ancestor."""
    lines = _OWN_GROUPS.read_text().splitlines() if _OWN_GROUPS.exists() else []
    for _, controllers, path in (line.split(":", 2) for line in lines):
        if not controllers or controller in controllers.split(","):
            mount = _GROUPS_ROOT / controller if controllers else _GROUPS_ROOT
            own = Path(path.lstrip("/"))
            yield from (mount / group for group in (own, *own.parents))


def _numbers(*files: Path) -> list[int]:
    return [int(word) for file in files for word in _words(file) if word.isdigit()]


def _words(file: Path) -> list[str]:
    try:
        return file.read_text().split()
    except OSError:  # a container sees only its own part of the tree
        return []
