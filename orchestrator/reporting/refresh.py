"""Keeping STUDY/report/ true to the study's finished trials."""

from importlib.metadata import version

import pandas as pd

from ...data.files import digest, publishing
from ..store.matrix import Matrix
from ..store.parquet import has_scored_external
from ..store.records import Record, results_of
from ..store.stored_report import Score, StoredReport, StoredStep
from ..store.study import Study
from ..store.trials import Trial
from .gathering import gather


def refresh_report(study: Study, matrix: Matrix, records: dict[Trial, Record], *, always: bool = False) -> StoredReport:
    """Write the report, unless it is up to date."""
    basis = _basis(study, matrix, records)
    with study.reporting():
        earlier = StoredReport.of(study)
        is_current = earlier and earlier.basis == basis and len(earlier.paths(study)) == len(earlier.files)
        if earlier and is_current and not always:
            return earlier

        from ...analysis.report.document import write_document
        from ...analysis.report.sections import compose
        from ...analysis.stats.overview import overview

        found = overview(gather(study, matrix, records))
        document = compose(found)
        with publishing(study.report) as fresh:
            write_document(document, fresh)
            files = sorted(str(file.relative_to(fresh)) for file in fresh.rglob("*.*"))
            if earlier:
                earlier.delete(study)
        stored = StoredReport(
            headline=document.headline,
            answer=document.answer,
            cautions=list(document.cautions),
            basis=basis,
            files=files,
            scores=_as_scores(found.summary),
            external_scores=_as_scores(found.external),
            next_step=document.next_step and StoredStep(**vars(document.next_step)),
        )
        stored.save(study)
        return stored


def _as_scores(table: pd.DataFrame) -> list[Score]:
    return [Score.model_validate(row) for row in table.astype(object).where(table.notna(), None).to_dict("records")]


def discard_stale_report(study: Study, matrix: Matrix, records: dict[Trial, Record]) -> None:
    with study.reporting():
        if (stored := StoredReport.of(study)) and stored.basis != _basis(study, matrix, records):
            stored.delete(study)


def _basis(study: Study, matrix: Matrix, records: dict[Trial, Record]) -> str:
    finished = [
        (trial.id, result.ended_at, has_scored_external(records[trial], matrix.external))
        for trial, result in results_of(records).items()
    ]
    planned = [trial.id for trial in records]
    return digest(version("augsweep"), study.screened_file.exists(), matrix.fingerprint, planned, finished)
