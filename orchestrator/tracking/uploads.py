"""Uploading runs' files in a thread of their own, so that one which fails or is slow holds up no score."""

import math
import queue
import re
import threading
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING

from ...data.errors import first_line
from .location import Location

if TYPE_CHECKING:
    from mlflow import MlflowClient

UPLOADED = "augsweep.uploaded"  # the tag that says which version of a run's files the server has
_PARTLY = " in part"
_FAILURES_TO_GIVE_UP = 3
_WITHOUT_WEIGHTS = "or set tracking.weights = false"
_TOO_LARGE = r"\b413\b"
_CURES = {
    _TOO_LARGE: f"Ask for a higher limit on uploads (in nginx: client_max_body_size), {_WITHOUT_WEIGHTS}.",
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
        self._queue: queue.Queue[Upload | None] = queue.Queue()
        self._taken: set[tuple[str, str]] = set()  # the runs and versions that are queued or done
        self._cures_said: set[str] = set()
        self._refused_bytes, self._failures_in_a_row = math.inf, 0
        self._is_closed = False
        threading.Thread(target=self._work, name="augsweep-uploader", daemon=True).start()

    def add(self, upload: Upload) -> None:
        if upload.files and upload.uploaded != upload.version and (upload.run_id, upload.version) not in self._taken:
            self._taken.add((upload.run_id, upload.version))
            self._queue.put(upload)

    def start_over(self) -> None:
        """Give a server that may have been mended another chance."""
        self._failures_in_a_row = 0

    @property
    def runs_waiting(self) -> int:
        return self._queue.unfinished_tasks

    def close(self) -> None:
        self._is_closed = True
        self._queue.put(None)

    def _work(self) -> None:
        while (upload := self._queue.get()) and not self._is_closed:
            is_whole = False
            try:
                is_whole = self._failures_in_a_row < _FAILURES_TO_GIVE_UP and self._upload(upload)
            except Exception as error:
                self._note_failure("The runs' files", error)
            if not is_whole:
                self._taken.discard((upload.run_id, upload.version))
            self._queue.task_done()

    def _upload(self, upload: Upload) -> bool:
        """Send what the server lacks, the smallest file first. Returns whether it has them all now."""
        from mlflow import MlflowClient

        client, present = MlflowClient(self._location.uri), {}
        if upload.uploaded in (None, upload.version + _PARTLY):  # another version's files may have the same sizes
            present = {file.path: file.file_size for file in client.list_artifacts(upload.run_id)}
        sizes = {place: _size(file) for place, file in upload.files.items()}
        lacking = sorted((place for place in sizes if present.get(place) != sizes[place]), key=sizes.__getitem__)
        is_whole = all(self._send(client, upload, place) for place in lacking)
        client.set_tag(upload.run_id, UPLOADED, upload.version + ("" if is_whole else _PARTLY), synchronous=True)
        return is_whole

    def _send(self, client: "MlflowClient", upload: Upload, place: str) -> bool:
        file = upload.files[place]
        if self._is_closed or _size(file) >= self._refused_bytes:
            return False
        try:
            if isinstance(file, str):
                client.log_text(upload.run_id, file, place)
            else:
                client.log_artifact(upload.run_id, str(file), PurePosixPath(place).parent.name or None)
        except Exception as error:
            if not self._note_failure(place, error):
                self._refused_bytes = _size(file)
            return False
        self._failures_in_a_row = 0
        return True

    def _note_failure(self, what: str, error: Exception) -> bool:
        """Say each cause once. Returns whether a file as large is worth trying."""
        cure = next(cure for pattern, cure in _CURES.items() if re.search(pattern, str(error)))
        self._failures_in_a_row += 1
        if cure not in self._cures_said:
            self._cures_said.add(cure)
            self._warn(
                f"{what} could not be uploaded to MLflow ({first_line(self._location.redact(str(error)))}). The scores "
                f"are there, and the files are safe in the study. {cure} Then `augsweep report` tries again."
            )
        return cure != _CURES[_TOO_LARGE]


def _size(file: Path | str) -> int:
    return len(file.encode()) if isinstance(file, str) else file.stat().st_size
