"""Why a job failed."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from ...data.errors import first_line
from ...data.files import replacing, write_json
from ...training.cards import is_card_error, is_out_of_card_memory
from ...training.history import DivergedError
from ..store.trials import FAILURE, FAILURE_LOG

# `memory` is the machine's. `killed` is a death with no traceback, and `card` an error of CUDA's.
Kind = Literal["memory", "killed", "crash", "node", "card", "card_memory", "diverged", "error"]


@dataclass(frozen=True)
class Failure:
    kind: Kind
    cause: str
    log: str = ""

    def record(self, folder: Path, staging: Path) -> None:
        folder.mkdir(exist_ok=True)
        with replacing(folder / FAILURE_LOG, staging, durable=False) as scratch:
            scratch.write_text(f"{self.cause}\n{self.log}\n", encoding="utf-8")
        write_json(folder / FAILURE, {"kind": self.kind, "cause": self.cause}, staging)


def diagnose(error: Exception, log: str) -> Failure:
    said = first_line(error)
    if isinstance(error, DivergedError):
        return Failure("diverged", str(error), log)
    if is_out_of_card_memory(error):
        return Failure("card_memory", f"The GPU ran out of memory ({said.partition('. GPU ')[0]}).", log)
    if isinstance(error, MemoryError) or "can't allocate memory" in said:
        return Failure("memory", f"The machine ran out of memory ({said}).", log)
    return Failure("card" if is_card_error(error) else "error", f"{type(error).__name__}: {said}.", log)
