"""results.csv: a row for each finished run."""

import time
from contextlib import suppress

import pandas as pd

from ...analysis.stats.metrics import run_metrics
from ...data.files import replacing
from .matrix import Matrix
from .records import Record, Result, results_of
from .study import Study
from .trials import Trial

COLUMNS = (
    *("strategy", "test_set", "model", "fold", "repeat", "augmentation", "budget"),
    *("accuracy", "sensitivity", "specificity", "auc", "balanced_accuracy", "macro_f1", "val_accuracy"),
    *("epochs", "kept_epoch", "train_seconds", "test_seconds", "test_samples"),
    *("leak", "stopped_by", "hardware", "trial"),
)


def measures(matrix: Matrix, result: Result, test_set: str) -> dict[str, float | None]:
    """Return the numbers of a finished run."""
    tallied = result.tests[test_set]
    return run_metrics(tallied, matrix.scoring.positive) | {
        "val_accuracy": result.history[result.kept_epoch - 1].val_accuracy,
        "epochs": len(result.history),
        "kept_epoch": result.kept_epoch,
        "train_seconds": sum(epoch.fit_seconds + epoch.validation_seconds for epoch in result.history),
        "test_seconds": result.test_seconds,
        "test_samples": sum(map(sum, tallied.confusion)),
    }


def circumstances(result: Result) -> dict[str, str]:
    return {
        "stopped_by": "patience" if result.stopped_early else "max_epochs",
        "hardware": "; ".join(result.trained_on),
    }


def results_table(matrix: Matrix, records: dict[Trial, Record]) -> pd.DataFrame:
    rows = [
        trial.axes
        | {"test_set": test_set, "leak": result.leak, "trial": trial.folder_name}
        | measures(matrix, result, test_set)
        | circumstances(result)
        for trial, result in results_of(records).items()
        for test_set in trial.test_sets
    ]
    return pd.DataFrame(rows, columns=list(COLUMNS))


def write_results(study: Study, matrix: Matrix, records: dict[Trial, Record]) -> pd.DataFrame:
    table = results_table(matrix, records)
    with replacing(study.results_file) as scratch:
        table.to_csv(scratch, index=False)
    return table


class GrowingResults:
    """Keeps results.csv up to date during a run, in at most a fiftieth of its time."""

    def __init__(self, study: Study, matrix: Matrix, records: dict[Trial, Record]) -> None:
        self._study, self._matrix, self._records = study, matrix, records
        self.is_stale, self._not_before = False, 0.0

    def write_if_due(self) -> None:
        if self.is_stale and (began := time.monotonic()) >= self._not_before:
            with suppress(OSError):  # a full disk is the trials' to report
                write_results(self._study, self._matrix, self._records)
            self.is_stale, self._not_before = False, began + 50 * (time.monotonic() - began)
