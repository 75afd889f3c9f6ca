"""Proof that the study's own store was left in line with the folder and that neither has changed since."""

from pathlib import Path

from ...data.files import digest, read_json, write_json
from ..store.matrix import Matrix
from ..store.records import Record
from ..store.stored_report import StoredReport
from ..store.trials import Trial
from .location import Location

_LAYOUT = 4  # raise it when the same study would be shown differently


def seal(location: Location, matrix: Matrix, records: dict[Trial, Record]) -> None:
    if state := _state(location, matrix, records):
        _file(location).parent.mkdir(exist_ok=True)
        write_json(_file(location), state, durable=False)


def is_sealed(location: Location, matrix: Matrix, records: dict[Trial, Record]) -> bool:
    return (state := _state(location, matrix, records)) is not None and state == read_json(_file(location))


def _file(location: Location) -> Path:
    return location.study.cache / "mlflow-seal.json"


def _state(location: Location, matrix: Matrix, records: dict[Trial, Record]) -> str | None:
    if not (database := location.own_database) or not database.exists():
        return None
    stat, links = database.stat(), sum(1 for _ in location.artifacts.glob("*/*/artifacts/*"))
    trials = [
        (trial.id, record.state, record.progress and record.progress.model_dump_json(), repr(record.failure))
        for trial, record in records.items()
    ]
    report = StoredReport.of(location.study)
    about = (_LAYOUT, location.experiment, location.study.stamp().id, matrix.fingerprint, report and report.basis)
    return digest(stat.st_size, stat.st_mtime_ns, links, about, trials)
