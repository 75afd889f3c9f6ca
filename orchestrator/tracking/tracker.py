"""The one writer to MLflow: a thread that training never waits for."""

import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ...data.errors import counted
from ..store.matrix import Matrix
from ..store.records import Record
from ..store.trials import Trial
from .location import Location
from .seal import is_sealed, seal
from .uploads import Uploader

_RETRY_SECONDS = 3.0
_SETTLE_SECONDS = 1.0  # gathers changes, so that a trial of a second is written once
_HOLD_BACK_SECONDS = 30.0
_SECONDS_WHEN_STOPPING = 3.5
_SECONDS_BEFORE_TELLING = 20.0
BEHIND = "MLflow is behind the study. The next `run`, `report` or `ui` brings it up to date."


def catch_up(location: Location, matrix: Matrix, records: dict[Trial, Record], warn: Callable[[str], None]) -> bool:
    """Bring MLflow in line once; returns whether that worked. The seal can save importing it at all."""
    return is_sealed(location, matrix, records) or Tracker(location, matrix, records, warn).close()


@contextmanager
def following(
    location: Location,
    matrix: Matrix,
    records: dict[Trial, Record],
    warn: Callable[[str], None],
    is_stopping: Callable[[], bool],
) -> Iterator["Tracker"]:
    """Keep MLflow in line while the block runs. After a stop or an error, it gets only moments to catch up."""
    tracker = Tracker(location, matrix, records, warn)
    limit_seconds = _SECONDS_WHEN_STOPPING
    try:
        yield tracker
        if not is_stopping():
            limit_seconds = math.inf
    finally:
        if not tracker.close(limit_seconds=limit_seconds):
            warn(BEHIND)


class Tracker:
    """After any error it starts over from what MLflow then holds, so a server may be down, slow or wiped."""

    def __init__(
        self, location: Location, matrix: Matrix, records: dict[Trial, Record], warn: Callable[[str], None]
    ) -> None:
        self._location, self._matrix, self._warn = location, matrix, warn
        self._records, self._uploader = dict(records), Uploader(location, warn)
        self._behind = dict.fromkeys(records)  # an ordered set
        self._lock = threading.Lock()
        self._closing, self._abandoned = threading.Event(), False
        self._progress_at = time.monotonic()
        self._in_line = False
        self._has_news = threading.Event()
        self._thread = threading.Thread(target=self._follow, name="augsweep-tracker", daemon=True)
        self._thread.start()

    def update(self, trial: Trial, record: Record) -> None:
        with self._lock:
            before, self._records[trial] = self._records[trial], record
            if (before.state, before.history) != (record.state, record.history):
                self._behind[trial] = None
        if record.failure or record.epochs_done > before.epochs_done:
            self._has_news.set()

    def close(self, patience_seconds: float = 60.0, limit_seconds: float = float("inf")) -> bool:
        """Wait while it catches up, unless it stalls for `patience_seconds`, and then for the uploads.

        Returns whether all but the files that the server refuses has arrived.
        """
        self._closing.set()
        self._has_news.set()
        self._progress_at = began = time.monotonic()
        try:
            while self._thread.is_alive():
                now = time.monotonic()
                if now - self._progress_at > patience_seconds or now - began > limit_seconds:
                    break
                self._thread.join(0.05)
            return self._in_line and self._wait_for_uploads(began + limit_seconds)
        finally:
            self._abandoned = True
            self._uploader.close()

    def _wait_for_uploads(self, deadline: float) -> bool:
        tell_at = time.monotonic() + _SECONDS_BEFORE_TELLING
        while (waiting := self._uploader.runs_waiting) and time.monotonic() < deadline:
            if time.monotonic() > tell_at:
                self._warn(
                    f"MLflow has the scores, and the files of {counted(waiting, 'run')} are still on their way. "
                    "Ctrl-C leaves those to the next `run` or `report`."
                )
                tell_at = math.inf
            time.sleep(0.05)
        return not waiting

    def _follow(self) -> None:
        self._has_news.wait(_HOLD_BACK_SECONDS)  # loading MLflow takes seconds of a core that starting workers need
        warned = False
        while not self._abandoned:
            is_last_try = self._closing.is_set()
            try:
                self._project()
                if is_last_try or self._location.own_database:
                    if not self._abandoned:
                        seal(self._location, self._matrix, self._records)
                        self._in_line = True
                    return
                # Once more, since a shared server may have lost runs that it was sent earlier.
            except Exception as error:  # whatever is wrong with MLflow, training goes on
                if not warned:
                    cause = self._location.redact(f"{type(error).__name__}: {error}").split("\n")[0][:300]
                    self._warn(f"MLflow can't be written to just now ({cause}). No training is lost.")
                warned = True
                if is_last_try:
                    return
                self._closing.wait(_RETRY_SECONDS)

    def _project(self) -> None:
        from .projection import Projection

        with self._lock:
            self._behind = dict.fromkeys(self._records)
        self._uploader.start_over()
        projection = Projection(self._location, self._matrix, self._uploader)
        projection.retire_others()
        while not self._abandoned:
            is_closing = self._closing.is_set()
            with self._lock:
                trial = next(iter(self._behind), None)
                if trial:
                    del self._behind[trial]
            if trial:
                projection.sync(trial, self._records[trial])
                self._progress_at = time.monotonic()
            elif is_closing:
                for _ in projection.sync_summary(self._records):
                    self._progress_at = time.monotonic()
                return
            else:
                self._closing.wait(_SETTLE_SECONDS)
