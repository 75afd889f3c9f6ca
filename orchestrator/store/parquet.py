"""The study's Parquet files: images, samples and predictions."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from ...data.dataset import Dataset
from ...data.files import replacing
from ...data.samples import Samples, Split
from ...data.strategies import PARTS
from .records import Record
from .trials import EXTERNAL, PREDICTIONS, SAMPLES, Trial

_MARK = b"augsweep"


def write_samples(folder: Path, staging: Path, trial: Trial, dataset: Dataset, split: Split) -> None:
    every = Samples(np.concatenate([part.images for part in split]), np.concatenate([part.views for part in split]))
    parts = _coded(np.repeat(np.arange(len(PARTS)), [len(part) for part in split]), list(PARTS))
    columns = _axes(trial, len(every)) | {"part": parts} | _describe(dataset, every)
    write_parquet(pa.table(columns), folder / SAMPLES, staging)


def write_predictions(
    folder: Path, staging: Path, trial: Trial, dataset: Dataset, test: Samples, logits: np.ndarray
) -> None:
    write_parquet(prediction_table(trial, dataset, test, logits, dataset.classes), folder / PREDICTIONS, staging)


def prediction_table(trial: Trial, dataset: Dataset, test: Samples, logits: np.ndarray, classes: list[str]) -> pa.Table:
    columns = _axes(trial, len(test)) | _describe(dataset, test) | {"predicted": _coded(logits.argmax(axis=1), classes)}
    return pa.table(
        columns | {f"logit_{name}": pa.array(column) for name, column in zip(classes, logits.T, strict=True)}
    )


def read_predictions(files: list[Path], classes: list[str]) -> pd.DataFrame:
    """Read only the columns that can't be looked up by path."""
    columns = ["path", "view", "repeat", "fold", *(f"logit_{name}" for name in classes)]
    tables = [pq.ParquetFile(file, read_dictionary=["path"]).read(columns) for file in files]
    return pa.concat_tables(tables).to_pandas() if tables else pd.DataFrame()


def read_parquet(file: Path) -> pd.DataFrame:
    return pq.ParquetFile(file).read().to_pandas()


def write_parquet(
    table: pa.Table | pd.DataFrame, file: Path, staging: Path | None = None, mark: str | None = None
) -> None:
    """Write the table. `mark` says what it was made from, for `read_mark`."""
    with replacing(file, staging) as scratch, scratch.open("wb") as opened:
        pq.write_table(
            pa.table(table).replace_schema_metadata({_MARK: mark} if mark else None), opened, compression="zstd"
        )


def read_mark(file: Path) -> str | None:
    try:
        return (pq.ParquetFile(file).schema_arrow.metadata or {}).get(_MARK, b"").decode()
    except (FileNotFoundError, pa.ArrowInvalid):
        return None


def has_scored_external(record: Record, external: str | None) -> bool:
    """Tell whether the trial has predictions for the external set with this digest."""
    return external is not None and read_mark(record.folder / EXTERNAL) == external


def _axes(trial: Trial, rows: int) -> dict[str, pa.Array]:
    return {axis: pa.repeat(value, rows) for axis, value in trial.axes.items()}


def _describe(dataset: Dataset, samples: Samples) -> dict[str, pa.Array]:
    text = {name: pa.array(dataset.images[name]).take(samples.images) for name in ("path", "label", "unit")}
    return {"path": text["path"], "view": pa.array(samples.views), "label": text["label"], "unit": text["unit"]}


def _coded(codes: np.ndarray, values: list[str]) -> pa.Array:
    return pa.array(values).take(codes)
