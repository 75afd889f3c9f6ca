"""results.csv: a row for each finished run."""

from typing import Any

import pandas as pd

from ...analysis.stats.metrics import run_metrics
from ...data.files import replacing
from .matrix import Matrix
from .study import Study
from .trials import Record, Trial

COLUMNS = (
    *("strategy", "test_set", "model", "fold", "repeat", "augmentation", "budget"),
    *("accuracy", "sensitivity", "specificity", "auc", "balanced_accuracy", "macro_f1", "val_accuracy"),
    *("epochs", "kept_epoch", "train_seconds", "test_seconds", "test_samples"),
    *("leak", "stopped_by", "hardware", "trial"),
)


def measures(matrix: Matrix, result: dict[str, Any], test_set: str) -> dict[str, float | None]:
    """The numbers of a finished run."""
    positive = None if matrix.positive is None else matrix.classes.index(matrix.positive)
    history, tallied = result["history"], result["tests"][test_set]
    return run_metrics(tallied, positive) | {
        "val_accuracy": history[result["kept_epoch"] - 1]["val_accuracy"],
        "epochs": len(history),
        "kept_epoch": result["kept_epoch"],
        "train_seconds": sum(epoch["fit_seconds"] + epoch["validation_seconds"] for epoch in history),
        "test_seconds": result["test_seconds"],
        "test_samples": sum(map(sum, tallied["confusion"])),
    }


def circumstances(result: dict[str, Any]) -> dict[str, str]:
    return {
        "stopped_by": "patience" if result["stopped_early"] else "max_epochs",
        "hardware": "; ".join(result["trained_on"]),
    }


def results_table(matrix: Matrix, records: dict[Trial, Record]) -> pd.DataFrame:
    rows = [
        trial.axes
        | {"test_set": test_set, "leak": record.facts["leak"], "trial": trial.folder_name}
        | measures(matrix, record.facts, test_set)
        | circumstances(record.facts)
        for trial, record in records.items()
        if record.state == "finished"
        for test_set in trial.test_sets
    ]
    return pd.DataFrame(rows, columns=list(COLUMNS))


def write_results(study: Study, matrix: Matrix, records: dict[Trial, Record]) -> pd.DataFrame:
    table = results_table(matrix, records)
    with replacing(study.root / "results.csv") as scratch:
        table.to_csv(scratch, index=False)
    return table
