"""A study's folder: where things are, its format version, and who may write to it."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

from filelock import BaseFileLock, FileLock, Timeout

from ...data.errors import InputError
from ...data.files import read_json, write_json
from .upgrade import FORMAT, is_newer, upgraded_stamp

StudyPath = str | os.PathLike[str]


class BusyError(InputError):
    pass


@dataclass(frozen=True)
class Stamp:
    """The contents of study.json."""

    format: int
    id: str  # by which, with its first name, MLflow knows the study wherever it goes
    name: str
    cpu_bf16: bool | None = None  # whether it may train in bf16 on CPUs, which is settled when it first trains on one
    families: str = "search"  # what data.families is if study.toml doesn't say
    is_settled: bool = False  # doubts about its data are warned of and not asked, since it has trials from before


@dataclass(frozen=True)
class Study:
    root: Path

    @classmethod
    def open(cls, path: StudyPath) -> Self:
        root = Path(path).expanduser().resolve()
        study = cls(root.parent if root.name == "study.toml" else root)
        if not study.settings_file.is_file():
            raise InputError(f"{path} is not a study: it has no study.toml. `augsweep init` makes one.")
        if is_newer(read_json(study.stamp_file)):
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
    def matrix_file(self) -> Path:
        return self.root / "matrix.json"

    @property
    def related_file(self) -> Path:
        return self.root / "related-images.csv"

    @property
    def results_file(self) -> Path:
        return self.root / "results.csv"

    @property
    def external_file(self) -> Path:
        return self.root / "external-images.parquet"

    @property
    def screened_file(self) -> Path:
        """Return the file that exists once `screen` has looked at the images."""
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

    def stamp(self) -> Stamp:
        """Return what study.json says, or would say of a study that has not run yet."""
        if stored := read_json(self.stamp_file):
            return Stamp(**upgraded_stamp(stored))
        return Stamp(FORMAT, uuid.uuid4().hex, self.root.name)

    def keep_stamp(self, stamp: Stamp | None = None) -> Stamp:
        """Store the stamp in today's format, unless it is stored already, and return it."""
        stamp = stamp or self.stamp()
        if read_json(self.stamp_file) != asdict(stamp):
            write_json(self.stamp_file, asdict(stamp))
        return stamp

    @property
    def stamp_file(self) -> Path:
        return self.root / "study.json"

    @contextmanager
    def exclusively(self, wait_seconds: float = 2.0) -> Iterator[None]:
        """Hold a lock that the system drops however its process ends. The wait outlasts `live_lease`."""
        lock = FileLock(self.root / ".run.lock")
        try:
            lock.acquire(timeout=wait_seconds)
        except Timeout:
            raise BusyError(f"Another `augsweep run` is working on {self.root}. `augsweep status` shows it.") from None
        try:
            yield
        finally:
            lock.release()

    def reporting(self) -> BaseFileLock:
        """Return the lock for making outputs from the trials, and for moving trials. Its holder may take it again."""
        return FileLock(self.root / ".report.lock", is_singleton=True)

    def live_lease(self) -> str | None:
        """Return the name of the lease that a `run` in progress has granted."""
        if not (leases := [file.parent.name for file in self.leases.glob("*/go")]):
            return None
        try:
            with self.exclusively(wait_seconds=0):
                return None
        except BusyError:
            return leases[0]
