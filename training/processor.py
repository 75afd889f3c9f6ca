"""What this machine's CPU is, without importing torch."""

import platform
import re
from functools import cache
from pathlib import Path


def cpu_name() -> str:
    return _described("model name") or platform.processor() or "CPU"


def cpu_has_bf16() -> bool:
    """Tell whether the CPU has instructions for bf16. Without them torch emulates it, more slowly than fp32."""
    return "avx512_bf16" in _described("flags").split()


@cache
def _described(field: str) -> str:
    info = Path("/proc/cpuinfo")
    match = re.search(rf"^{field}\s*: (.+)", info.read_text(), re.MULTILINE) if info.exists() else None
    return match[1] if match else ""
