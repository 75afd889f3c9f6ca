"""Gathering a study's finished trials into the tables that the analysis takes."""

from collections import defaultdict
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from ...analysis.evidence import Evidence
from ...data.cache import PixelCache
from ...data.errors import InputError
from ...data.strategies import STRATEGIES
from ..planning.external import is_scored
from ..store.matrix import Matrix
from ..store.parquet import read_parquet, read_predictions
from ..store.results import results_table
from ..store.study import Study
from ..store.trials import EXTERNAL, PREDICTIONS, Record, Trial


def load_finished(study: Study) -> tuple[Matrix, dict[Trial, Record]]:
    """The current matrix and all its records; refuses a study with no results."""
    matrix = Matrix.load(study)
    records = matrix.records(study, study.live_lease()) if matrix else {}
    if not matrix or not has_findings(records):
        but = " but controls" * any(record.state == "finished" for record in records.values())
        raise InputError(f"{study.root} has no finished trials yet{but}. Start with `augsweep run`.")
    return matrix, records


def has_findings(records: dict[Trial, Record]) -> bool:
    """Controls say nothing by themselves."""
    return any(record.state == "finished" and trial.strategy in STRATEGIES for trial, record in records.items())


def gather(study: Study, matrix: Matrix, records: dict[Trial, Record]) -> Evidence:
    finished = {trial: record for trial, record in records.items() if record.state == "finished"}
    files: dict[tuple[str, ...], list[Path]] = defaultdict(list)
    for trial, record in finished.items():
        for name in (PREDICTIONS, EXTERNAL) if is_scored(matrix, record) else (PREDICTIONS,):
            files[name, trial.strategy, trial.model, trial.augmentation, trial.budget].append(record.folder / name)

    images = read_parquet(study.images_file)

    def read(*key: str) -> pd.DataFrame:
        return read_predictions(files[key], matrix.classes)

    def pictures(places: np.ndarray) -> np.ndarray | None:
        cache = PixelCache(study.cache, max(matrix.image_sizes))
        rows = images["content"].iloc[places].map(cache.rows())
        return None if rows.isna().any() else np.array(cache.pixels()[rows.to_numpy(int)])

    epochs = [
        trial.axes | {"epoch": number} | epoch
        for trial, record in finished.items()
        for number, epoch in enumerate(record.facts["history"], 1)
    ]
    return Evidence(
        name=study.root.name,
        settings=matrix.settings,
        models={name: {"image_size": m.image_size, "pretrained": bool(m.weights)} for name, m in matrix.models.items()},
        classes=matrix.classes,
        positive=matrix.positive,
        has_groups=matrix.dataset["has_groups"],
        has_given_folds=matrix.dataset["has_given_folds"],
        family_source=matrix.dataset.get("family_source", "off"),
        copies=matrix.dataset.get("copies", 0),
        images=images,
        planned=pd.DataFrame([trial.axes for trial in matrix.trials]),
        runs=results_table(matrix, finished),
        trials=pd.DataFrame([t.axes | r.facts["counts"] | r.facts["versions"] for t, r in finished.items()]),
        epochs=pd.DataFrame(epochs),
        predictions=partial(read, PREDICTIONS),
        external_images=read_parquet(study.external_file) if matrix.external else None,
        external_predictions=partial(read, EXTERNAL),
        pictures=pictures,
        was_screened=study.screened_file.exists(),
    )
