"""A study's folder: where things are, its format version, and who may write to it."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from filelock import FileLock, Timeout

from ...data.errors import InputError
from ...data.files import read_json, write_json

# 2: families of copies are searched for unless study.toml says otherwise.
# 3: augmentation sets, controls and budgets. Earlier formats need no change, and may gain them.
FORMAT = 3

_CPU_BF16 = "cpu_bf16"

StudyPath = str | os.PathLike[str]


class BusyError(InputError):
    pass


@dataclass(frozen=True)
class Study:
    root: Path

    @classmethod
    def open(cls, path: StudyPath) -> Self:
        root = Path(path).expanduser().resolve()
        study = cls(root.parent if root.name == "study.toml" else root)
        if not study.settings_file.is_file():
            raise InputError(f"{path} is not a study: it has no study.toml. `augsweep init` makes one.")
        if study.format() > FORMAT:
            raise InputError(f"{path} was written by a newer augsweep. Upgrade to open it.")
        return study

    @property
    def settings_file(self) -> Path:
        return self.root / "study.toml"

    @property
    def cache(self) -> Path:
        return self.root / "cache"

    @property
    def models(self) -> Path:
        return self.root / "models"

    @property
    def splits(self) -> Path:
        return self.root / "splits"

    @property
    def trials(self) -> Path:
        return self.root / "trials"

    @property
    def set_aside(self) -> Path:
        return self.root / "set-aside"

    @property
    def images_file(self) -> Path:
        return self.root / "images.parquet"

    @property
    def external_file(self) -> Path:
        return self.root / "external-images.parquet"

    @property
    def screened_file(self) -> Path:
        """Exists once `screen` has looked at the images."""
        return self.splits / "screened.json"

    @property
    def report(self) -> Path:
        return self.root / "report"

    @property
    def leases(self) -> Path:
        return self.root / ".leases"

    @property
    def ray_log(self) -> Path:
        return self.root / "logs" / "ray.log"

    def left_out_cards(self) -> list[str]:
        """Return a sentence for each GPU that the latest `run` is leaving out, or was when it ended."""
        return read_json(self._cards_file) or []

    def note_left_out_cards(self, sentences: list[str]) -> None:
        if sentences != self.left_out_cards():
            self._cards_file.parent.mkdir(exist_ok=True)
            write_json(self._cards_file, sentences, durable=False)

    @property
    def _cards_file(self) -> Path:
        return self.ray_log.with_name("gpus.json")

    def check_still_there(self) -> None:
        if not self.settings_file.exists():
            raise InputError(f"{self.root} was moved or deleted while it ran. Run it again where it is now.")

    def format(self) -> int:
        return (read_json(self.root / "study.json") or {}).get("format", FORMAT)

    def stamp(self) -> dict[str, Any]:
        """The `format`, and the `id` and `name` by which MLflow knows the study wherever it goes. Made on first use."""
        file = self.root / "study.json"
        if (stored := read_json(file)) is None:
            write_json(
                file, stored := {"format": FORMAT, "id": uuid.uuid4().hex, "name": self.root.name} | {_CPU_BF16: None}
            )
        return stored

    def cpu_bf16(self) -> bool | None:
        """Tell whether the study may use bf16 on CPUs. That is open until it first trains on one."""
        stored = read_json(self.root / "study.json")
        return stored.get(_CPU_BF16, False) if stored else None

    def settle_cpu_bf16(self, is_available: bool) -> None:
        """Keep the first answer, so that all the study's trials are trained alike."""
        if self.cpu_bf16() is None:
            write_json(self.root / "study.json", self.stamp() | {_CPU_BF16: is_available})

    @contextmanager
    def exclusively(self, wait_seconds: float = 2.0) -> Iterator[None]:
        """The system drops this lock when its process ends, however it ends. The wait outlasts `live_lease`."""
        lock = FileLock(self.root / ".run.lock")
        try:
            lock.acquire(timeout=wait_seconds)
        except Timeout:
            raise BusyError(f"Another `augsweep run` is working on {self.root}. `augsweep status` shows it.") from None
        try:
            yield
        finally:
            lock.release()

    def live_lease(self) -> str | None:
        """The name of the lease that a `run` in progress has granted."""
        if not (leases := [file.parent.name for file in self.leases.glob("*/go")]):
            return None
        try:
            with self.exclusively(wait_seconds=0):
                return None
        except BusyError:
            return leases[0]
