"""Proof that the study's own store was left in line with the folder and that neither has changed since."""

from pathlib import Path

from ...data.files import digest, read_json, write_json
from ..reporting.refresh import read_report
from ..store.matrix import Matrix
from ..store.trials import Record, Trial
from .location import Location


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
    trials = [(trial.id, record.state, record.facts, record.failure) for trial, record in records.items()]
    about = (location.experiment, location.study.stamp(), matrix.settings, matrix.positive, matrix.dataset)
    return digest(stat.st_size, stat.st_mtime_ns, links, about, trials, read_report(location.study))
