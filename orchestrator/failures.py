"""Recording why a trial failed."""

from pathlib import Path
from typing import Literal

from ..data.files import replacing, write_json
from .trials import FAILURE, FAILURE_LOG

# "memory" and "crash" may pass, so the same `run` tries them again. The others would only fail again.
Kind = Literal["memory", "crash", "diverged", "error"]
PASSING: tuple[Kind, ...] = ("memory", "crash")


def record_failure(folder: Path, staging: Path, kind: Kind, cause: str, log: str) -> None:
    folder.mkdir(exist_ok=True)
    with replacing(folder / FAILURE_LOG, staging, durable=False) as scratch:
        scratch.write_text(log, encoding="utf-8")
    write_json(folder / FAILURE, {"kind": kind, "cause": cause}, staging)
