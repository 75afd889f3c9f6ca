"""Uploading runs' files in a thread of their own, so that one which fails or is slow holds up no score."""

import math
import queue
import re
import threading
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from ...data.errors import first_line
from .location import Location

UPLOADED = "augsweep.uploaded"  # the tag that says which version of a run's files the server has
_PARTLY = " in part"
_FAILURES_TO_GIVE_UP = 3
_WITHOUT_WEIGHTS = "or set tracking.weights = false"
_CURES = {
    r"\b413\b": f"Ask for a higher limit on uploads (in nginx: client_max_body_size), {_WITHOUT_WEIGHTS}.",
    "No module named": "Install that package; the server's store needs it. For S3: pip install boto3.",
    "(?i)timed? ?out": f"Raise MLFLOW_HTTP_REQUEST_TIMEOUT and the proxy's time limit, {_WITHOUT_WEIGHTS}.",
    "": "Ask the server's admin whether you may write to its artifact store.",
}


@dataclass(frozen=True)
class Upload:
    run_id: str
    files: dict[str, Path | str]  # by their place among the run's artifacts: a file, or its text
    version: str
    uploaded: str | None  # the run's tag


class Uploader:
    def __init__(self, location: Location, warn: Callable[[str], None]) -> None:
        self._location, self._warn = location, warn
        self._queue: queue.Queue[Upload] = queue.Queue()
        self._asked: set[tuple[str, str]] = set()
        self._said: set[str] = set()
        self._refused_bytes, self._failures_in_a_row = math.inf, 0
        self._thread: threading.Thread | None = None
        self.is_abandoned = False

    def add(self, upload: Upload) -> None:
        """Queue it, unless the server has it or it has been tried."""
        if upload.files and upload.uploaded != upload.version and (upload.run_id, upload.version) not in self._asked:
            self._asked.add((upload.run_id, upload.version))
            self._queue.put(upload)
            if not (self._thread and self._thread.is_alive()):
                self._thread = threading.Thread(target=self._work, name="augsweep-uploader", daemon=True)
                self._thread.start()

    @property
    def runs_waiting(self) -> int:
        return self._queue.unfinished_tasks

    def close(self) -> None:
        self.is_abandoned = True
        self._queue.put(Upload("", {}, "", None))  # which wakes the thread

    def _work(self) -> None:
        while (upload := self._queue.get()) and not self.is_abandoned:
            try:
                if self._failures_in_a_row < _FAILURES_TO_GIVE_UP:
                    self._upload(upload)
            except Exception as error:
                self._note_failure("The runs' files", error)
            self._queue.task_done()

    def _upload(self, upload: Upload) -> None:
        from mlflow import MlflowClient

        client, is_whole = MlflowClient(self._location.uri), True
        # Files of an older version may have the same sizes, so only then is what is there of no use.
        is_same_version = upload.uploaded in (None, upload.version + _PARTLY)
        present = (
            {file.path: file.file_size for file in client.list_artifacts(upload.run_id)} if is_same_version else {}
        )
        sizes = {place: _size(file) for place, file in upload.files.items()}
        for place in sorted((place for place in sizes if present.get(place) != sizes[place]), key=sizes.__getitem__):
            if self.is_abandoned or sizes[place] >= self._refused_bytes:
                is_whole = False
                break
            try:
                if isinstance(file := upload.files[place], str):
                    client.log_text(upload.run_id, file, place)
                else:
                    client.log_artifact(upload.run_id, str(file), PurePosixPath(place).parent.name or None)
                self._failures_in_a_row = 0
            except Exception as error:
                if not self._note_failure(place, error):
                    self._refused_bytes = sizes[place]
                is_whole = False
                break
        client.set_tag(upload.run_id, UPLOADED, upload.version + ("" if is_whole else _PARTLY), synchronous=True)

    def _note_failure(self, what: str, error: Exception) -> bool:
        """Say each cause once. Returns whether a file as large is worth trying."""
        cure = next(cure for pattern, cure in _CURES.items() if re.search(pattern, str(error)))
        self._failures_in_a_row += 1
        if cure not in self._said:
            self._said.add(cure)
            self._warn(
                f"{what} could not be uploaded to MLflow ({first_line(self._location.redact(str(error)))}). The scores "
                f"are there, and the files are safe in the study. {cure} Then `augsweep report` tries again."
            )
        return _WITHOUT_WEIGHTS not in cure


def _size(file: Path | str) -> int:
    return len(file.encode()) if isinstance(file, str) else file.stat().st_size
