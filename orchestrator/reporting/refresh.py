"""Keeping STUDY/report/ true to the study's finished trials."""

import shutil
import tempfile
from importlib.metadata import version
from pathlib import Path
from typing import Any

from filelock import FileLock

from ...data.files import digest, read_json, write_json
from ..planning.external import is_scored
from ..store.matrix import Matrix
from ..store.study import Study
from ..store.trials import Record, Trial
from .gathering import gather

_MANIFEST = "report.json"


def refresh_report(
    study: Study, matrix: Matrix, records: dict[Trial, Record], *, always: bool = False
) -> dict[str, Any]:
    """Write the report unless it is up to date. Returns its `headline`, `answer` and `cautions`."""
    basis = _basis(study, matrix, records)
    with FileLock(study.root / ".report.lock"):
        stored = read_report(study)
        if (
            stored
            and stored["basis"] == basis
            and all((study.report / f).exists() for f in stored["files"])
            and not always
        ):
            return stored

        from ...analysis.report.document import write_document
        from ...analysis.report.sections import compose
        from ...analysis.stats.overview import overview

        document = compose(overview(gather(study, matrix, records)))
        with tempfile.TemporaryDirectory(prefix=".partial-", dir=study.root) as scratch:
            write_document(document, fresh := Path(scratch) / "report")
            files = sorted(str(file.relative_to(fresh)) for file in fresh.rglob("*.*"))
            _remove_files(study)
            shutil.copytree(fresh, study.report, copy_function=shutil.move, dirs_exist_ok=True)
        said = {"headline": document.headline, "answer": document.answer, "cautions": document.cautions}
        write_json(study.report / _MANIFEST, stored := said | {"basis": basis, "files": files})
        return stored


def discard_stale_report(study: Study, matrix: Matrix, records: dict[Trial, Record]) -> None:
    with FileLock(study.root / ".report.lock"):
        if (stored := read_report(study)) and stored["basis"] != _basis(study, matrix, records):
            _remove_files(study)


def read_report(study: Study) -> dict[str, Any] | None:
    return read_json(study.report / _MANIFEST)


def report_files(study: Study) -> list[Path]:
    """Those that augsweep wrote. Anything else in the folder is the user's."""
    named = set((read_report(study) or {}).get("files", []))
    return [file for file in sorted(study.report.rglob("*.*")) if str(file.relative_to(study.report)) in named]


def _remove_files(study: Study) -> None:
    for file in [*report_files(study), study.report / _MANIFEST]:
        file.unlink(missing_ok=True)


def _basis(study: Study, matrix: Matrix, records: dict[Trial, Record]) -> str:
    trials = [
        (trial.id, record.facts["ended_at"], is_scored(matrix, record)) if record.state == "finished" else trial.id
        for trial, record in records.items()
    ]
    screened = study.screened_file.exists()
    return digest(
        version("augsweep"), screened, matrix.settings, matrix.positive, matrix.dataset, matrix.external, trials
    )
