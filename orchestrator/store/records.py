"""What a trial's folder says about it: its progress, its result, or why it failed."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, ValidationError, field_serializer

from ...analysis.stats.metrics import Tally
from ...data.files import look_afresh, read_json, replacing, write_json
from ...data.strategies import Leak
from ...training.history import Epoch, History
from .trials import ARTIFACTS, FAILURE, FAILURE_LOG, PROGRESS, RESULT, WEIGHTS, Trial

State = Literal["pending", "running", "interrupted", "failed", "finished"]
# `memory` is the machine's. `killed` is a death with no traceback, and `card` an error of CUDA's.
FailureKind = Literal["memory", "killed", "crash", "node", "card", "card_memory", "diverged", "error"]


class JsonRecord(BaseModel):
    @classmethod
    def read(cls, file: Path) -> Self | None:
        """Return the record, or None if its file is missing or damaged."""
        return cls.checked(read_json(file))

    @classmethod
    def checked(cls, stored: Any) -> Self | None:
        try:
            return cls.model_validate(stored)
        except ValidationError:
            return None

    def write(self, file: Path, staging: Path | None = None, *, durable: bool = True) -> None:
        write_json(file, self.model_dump(exclude_unset=True), staging, durable=durable)


class Hardware(JsonRecord):
    device: str
    precision: Literal["bf16", "fp32"]
    threads: int
    trials_on_device: int
    gpu: str  # blank on a CPU
    host: str
    pid: int
    eager_because: str = ""  # why it could not use a CUDA graph

    def __str__(self) -> str:
        return f"{self.device} ({self.precision}, {self.trials_on_device} at once)"


class Started(JsonRecord):
    """What progress.json and result.json have in common."""

    trial: Trial
    settings: dict[str, Any]  # only for people to read
    started_at: float
    leak: Leak
    counts: dict[str, int]  # as `count_shared` names them
    names: str  # the digest of the paths and units that its tables have
    hardware: Hardware
    versions: dict[str, str]
    epochs_done: int | float  # with the part of an epoch that is under way
    history: list[Epoch]  # only the epochs that are safe on disk

    @field_serializer("history")
    def _as_checkpoints_have_it(self, epochs: list[Epoch]) -> list[dict[str, Any]]:
        return History(epochs).to_json()


class Progress(Started):
    lease: str


class Result(Started):
    kept_epoch: int
    stopped_early: bool
    test_seconds: float
    trained_on: list[str]
    tests: dict[str, Tally]  # by test set
    file_bytes: dict[str, int]
    ended_at: float
    thresholds: list[float | None] = []  # of each class's log-odds, chosen on validation; earlier releases chose none
    lead_epochs: int | None = None  # those of the trial whose kept epoch it trained to

    def is_final(self, max_epochs: int) -> bool:
        """Tell whether training would have ended there under this cap too."""
        return self.stopped_early or (self.lead_epochs or self.epochs_done) >= max_epochs


@dataclass(frozen=True)
class Failure:
    kind: FailureKind
    cause: str
    log: str = ""

    def write(self, folder: Path, staging: Path) -> None:
        folder.mkdir(exist_ok=True)
        with replacing(folder / FAILURE_LOG, staging, durable=False) as scratch:
            scratch.write_text(f"{self.cause}\n{self.log}\n", encoding="utf-8")
        write_json(folder / FAILURE, {"kind": self.kind, "cause": self.cause}, staging)


@dataclass(frozen=True)
class Record:
    """A trial's folder, as read at one moment."""

    folder: Path
    state: State
    progress: Progress | Result | None = None  # an unfinished trial has a Result if it reached an earlier cap
    failure: Failure | None = None

    @property
    def result(self) -> Result | None:
        return self.progress if self.state == "finished" and isinstance(self.progress, Result) else None

    @property
    def history(self) -> list[Epoch]:
        return self.progress.history if self.progress else []

    @property
    def epochs_done(self) -> float:
        return self.progress.epochs_done if self.progress else 0


def results_of(records: Mapping[Trial, Record]) -> dict[Trial, Result]:
    """Pick the finished trials, each with its result."""
    return {trial: record.result for trial, record in records.items() if record.result}


def read_record(folder: Path, max_epochs: int | None, live_lease: str | None = None) -> Record:
    """Read a trial's folder. With `max_epochs`, a trial that stopped at a lower cap is not finished."""
    look_afresh(folder.parent, folder)
    result = Result.read(folder / RESULT)
    if result and _is_whole(folder, result):
        if result.is_final(max_epochs or 0):
            return Record(folder, "finished", result)
        if not (folder / FAILURE).exists():
            return Record(folder, "pending", result)
    progress = Progress.read(folder / PROGRESS) or result
    if failure := read_json(folder / FAILURE):
        return Record(folder, "failed", progress, Failure(**failure))
    if not progress:
        return Record(folder, "pending")
    is_running = isinstance(progress, Progress) and progress.lease == live_lease
    return Record(folder, "running" if is_running else "interrupted", progress)


def _is_whole(folder: Path, result: Result) -> bool:
    for name in result.file_bytes.keys() & set(ARTIFACTS):
        try:
            if (folder / name).stat().st_size != result.file_bytes[name]:
                return False
        except FileNotFoundError:
            if name != WEIGHTS:  # which people delete to make room
                return False
    return True
