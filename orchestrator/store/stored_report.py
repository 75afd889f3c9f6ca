"""report/report.json, which says what the report's files were made from and what they conclude."""

from collections.abc import Sequence
from pathlib import Path
from typing import Self

from ...data.files import read_json
from ...data.strategies import Leak
from .records import JsonRecord
from .study import Study
from .upgrade import upgraded_report

_FILE = "report.json"


class Score(JsonRecord):
    """One metric of a strategy and model on one test set, as in summary.csv."""

    strategy: str
    test_set: str
    model: str
    augmentation: str
    budget: str
    leak: Leak
    metric: str
    estimate: float | None
    low: float | None
    high: float | None


class StoredStep(JsonRecord):
    words: str
    command: str  # in which STUDY stands for the study's folder


class StoredReport(JsonRecord):
    headline: str
    answer: list[str]
    cautions: list[str]
    basis: str  # a digest of all that it was made from
    files: list[str]  # that augsweep wrote; anything else in the folder is the user's
    scores: list[Score]
    external_scores: Sequence[Score] = ()  # with each set's name for the test set
    next_step: StoredStep | None = None

    @classmethod
    def of(cls, study: Study) -> Self | None:
        stored = read_json(study.report / _FILE)
        return cls.checked(stored and upgraded_report(stored, study.report))

    def save(self, study: Study) -> None:
        self.write(study.report / _FILE)

    def paths(self, study: Study) -> list[Path]:
        """Return those of its files that exist. Someone else's list may name files outside the folder."""
        named = set(self.files)
        return [file for file in sorted(study.report.rglob("*.*")) if str(file.relative_to(study.report)) in named]

    def delete(self, study: Study) -> None:
        for file in [*self.paths(study), study.report / _FILE]:
            file.unlink(missing_ok=True)
