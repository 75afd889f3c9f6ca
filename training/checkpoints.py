"""A job's whole state in one safetensors file, which each of its twins' folders holds under a name of its own."""

import json
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save_file

from ..data.files import replacing, share
from .history import History
from .lease import Lease

Tensors = dict[str, torch.Tensor]

MAX_UNSAVED_SECONDS = 120.0
_TRAINING_PER_SAVING = 30  # at an epoch's end, save only if that costs under 1/30 of the time since the last save
_ASSUMED_BYTES_PER_SECOND = 300e6


@dataclass
class Position:
    """How far a job has come. No random state is needed: every step is seeded from where it is."""

    histories: dict[str, History]  # by trial
    epoch: int = 0  # complete epochs
    step: int = 0  # complete steps of the next one
    fit_seconds: float = 0.0  # spent on those steps
    hardware: list[str] = field(default_factory=list)

    def to_json(self) -> str:
        return json.dumps(vars(self) | {"histories": {key: past.to_json() for key, past in self.histories.items()}})


def read_position(file: Path) -> Position | None:
    """Return how far the checkpoint has come, or None if it is missing or cut short."""
    try:
        with safe_open(file, "pt") as checkpoint:
            saved = json.loads(checkpoint.metadata()["position"])
    except (FileNotFoundError, SafetensorError):
        return None
    histories = {key: History.from_json(epochs) for key, epochs in saved.pop("histories").items()}
    return Position(histories, **saved)


def read_tensors(file: Path) -> Tensors:
    return load_file(file)


def snapshot(tensors: Mapping[str, torch.Tensor]) -> Tensors:
    """Copy the tensors to the CPU, where training can't change them any more."""
    return {key: tensor.to("cpu", copy=True, memory_format=torch.contiguous_format) for key, tensor in tensors.items()}


def under(prefix: str, tensors: Tensors) -> Tensors:
    return {key.removeprefix(prefix): tensor for key, tensor in tensors.items() if key.startswith(prefix)}


def save_tensors(tensors: Tensors, file: Path, metadata: dict[str, str] | None = None) -> None:
    save_file(tensors, file, metadata)
    with suppress(OSError):  # SMB and exFAT refuse this, and give every file the same mode anyway
        file.chmod(file.parent.stat().st_mode & 0o666)  # safetensors ignores the umask


def write_tensors(tensors: Tensors, files: Sequence[Path], lease: Lease, position: str | None = None) -> None:
    with replacing(files[0], lease.folder) as scratch:
        save_tensors(tensors, scratch, {"position": position} if position else None)
    for file in files[1:]:
        share(files[0], file, lease.folder)


class Saver:
    """It writes checkpoints beside training, one at a time, and knows when the next is due."""

    def __init__(self, lease: Lease, checkpoint_bytes: int) -> None:
        self._lease = lease
        self._cost_seconds = checkpoint_bytes / _ASSUMED_BYTES_PER_SECOND
        self._saved_at = time.monotonic()
        self._thread = ThreadPoolExecutor(1)
        self._writing: Future[None] | None = None

    def is_due(self, *, at_epoch_end: bool) -> bool:
        worthwhile = max(1.0, _TRAINING_PER_SAVING * self._cost_seconds) if at_epoch_end else MAX_UNSAVED_SECONDS
        return time.monotonic() - self._saved_at >= min(worthwhile, MAX_UNSAVED_SECONDS)

    def save(self, tensors: Tensors, position: Position, files: Sequence[Path], then: Callable[[], None]) -> None:
        self.wait()
        self._saved_at, text = time.monotonic(), position.to_json()

        def write() -> None:
            write_tensors(tensors, files, self._lease, text)
            self._cost_seconds = time.monotonic() - self._saved_at
            then()

        self._writing = self._thread.submit(write)

    def wait(self) -> None:
        """Wait until the last checkpoint is on disk, and raise whatever stopped it."""
        writing, self._writing = self._writing, None
        if writing:
            writing.result()

    def close(self) -> None:
        self._thread.shutdown()
