"""A trial's samples.parquet and predictions.parquet."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ..data.dataset import Dataset
from ..data.files import replacing
from ..data.splits import Samples
from ..data.strategies import PARTS
from .trials import PREDICTIONS, SAMPLES, Trial


def write_samples(folder: Path, staging: Path, trial: Trial, dataset: Dataset, split: tuple[Samples, ...]) -> None:
    every = Samples(np.concatenate([part.images for part in split]), np.concatenate([part.views for part in split]))
    parts = _coded(np.repeat(np.arange(len(PARTS)), [len(part) for part in split]), list(PARTS))
    _write(folder / SAMPLES, staging, _axes(trial, len(every)) | {"part": parts} | _describe(dataset, every))


def write_predictions(
    folder: Path, staging: Path, trial: Trial, dataset: Dataset, test: Samples, logits: np.ndarray
) -> None:
    columns = _axes(trial, len(test)) | _describe(dataset, test)
    columns["predicted"] = _coded(logits.argmax(axis=1), dataset.classes)
    columns |= {f"logit_{name}": pa.array(column) for name, column in zip(dataset.classes, logits.T, strict=True)}
    _write(folder / PREDICTIONS, staging, columns)


def read_logits(folder: Path, classes: list[str]) -> np.ndarray:
    table = pq.ParquetFile(folder / PREDICTIONS).read()
    return np.column_stack([table[f"logit_{name}"].to_numpy() for name in classes])


def _axes(trial: Trial, rows: int) -> dict[str, pa.Array]:
    return {axis: pa.repeat(value, rows) for axis, value in trial.axes.items()}


def _describe(dataset: Dataset, samples: Samples) -> dict[str, pa.Array]:
    text = {name: pa.array(dataset.images[name]).take(samples.images) for name in ("path", "label", "unit")}
    return {"path": text["path"], "view": pa.array(samples.views), "label": text["label"], "unit": text["unit"]}


def _coded(codes: np.ndarray, values: list[str]) -> pa.Array:
    return pa.array(values).take(codes)


def _write(file: Path, staging: Path, columns: dict[str, pa.Array]) -> None:
    with replacing(file, staging) as scratch, scratch.open("wb") as opened:
        pq.write_table(pa.table(columns), opened, compression="zstd")
