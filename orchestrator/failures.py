"""Recording why a trial failed."""

from pathlib import Path
from typing import Literal

from ..data.files import replacing, write_json
from .trials import FAILURE, FAILURE_LOG

Kind = Literal["memory", "crash", "node", "diverged", "error"]
# How often one `run` tries a trial whose fault may pass. The other kinds would only fail again.
ATTEMPTS = {"memory": 3, "crash": 3, "node": 20}


def record_failure(folder: Path, staging: Path, kind: Kind, cause: str, log: str) -> None:
    folder.mkdir(exist_ok=True)
    with replacing(folder / FAILURE_LOG, staging, durable=False) as scratch:
        scratch.write_text(log, encoding="utf-8")
    write_json(folder / FAILURE, {"kind": kind, "cause": cause}, staging)
