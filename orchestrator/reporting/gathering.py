"""Gathering a study's finished trials into the tables that the analysis takes."""

from collections import defaultdict

import numpy as np
import pandas as pd

from ...analysis.evidence import Arm, Design, Evidence
from ...data.cache import PixelCache
from ...data.errors import InputError
from ...data.strategies import STRATEGIES
from ..store.matrix import Matrix
from ..store.parquet import has_scored_external, read_parquet, read_predictions
from ..store.records import Record, results_of
from ..store.results import results_table
from ..store.study import Study
from ..store.trials import EXTERNAL, PREDICTIONS, Trial


def load_finished(study: Study) -> tuple[Matrix, dict[Trial, Record]]:
    """Return the current matrix and all its records, or refuse a study with no results."""
    matrix = Matrix.load(study)
    records = matrix.records(study, study.live_lease()) if matrix else {}
    if not matrix or not has_findings(records):
        raise nothing_finished(study, records)
    return matrix, records


def nothing_finished(study: Study, records: dict[Trial, Record]) -> InputError:
    but = " but controls" if results_of(records) else ""
    return InputError(f"{study.root} has no finished trials yet{but}. Start with `augsweep run`.")


def has_findings(records: dict[Trial, Record]) -> bool:
    """Tell whether any strategy has a finished trial. Controls say nothing by themselves."""
    return any(trial.strategy in STRATEGIES for trial in results_of(records))


def gather(study: Study, matrix: Matrix, records: dict[Trial, Record]) -> Evidence:
    results, images = results_of(records), read_parquet(study.images_file)
    by_arm: dict[Arm, list[Record]] = defaultdict(list)
    for trial in results:
        by_arm[Arm(trial.strategy, trial.model, trial.augmentation, trial.budget)].append(records[trial])

    def predictions(arm: Arm) -> pd.DataFrame:
        return read_predictions([record.folder / PREDICTIONS for record in by_arm[arm]], matrix.classes)

    def external_predictions(arm: Arm) -> pd.DataFrame:
        scored = [record for record in by_arm[arm] if has_scored_external(record, matrix.external)]
        return read_predictions([record.folder / EXTERNAL for record in scored], matrix.classes)

    def pictures(places: np.ndarray) -> np.ndarray | None:
        try:
            return PixelCache(study.cache, max(matrix.image_sizes)).pixels_of(images["content"].iloc[places])
        except KeyError:  # the cache has been deleted
            return None

    epochs = [
        trial.axes | {"epoch": number} | vars(epoch)
        for trial, result in results.items()
        for number, epoch in enumerate(result.history, 1)
    ]
    trials = [
        trial.axes | result.counts | result.versions | {"thresholds": result.thresholds}
        for trial, result in results.items()
    ]
    runs = results_table(matrix, records)
    balanced = {
        t.folder_name: result.history[result.kept_epoch - 1].val_balanced_accuracy for t, result in results.items()
    }
    return Evidence(
        name=study.root.name,
        design=_design(matrix),
        images=images,
        planned=pd.DataFrame([trial.axes for trial in matrix.trials]),
        runs=runs.assign(val_balanced_accuracy=runs["trial"].map(balanced).astype(float)),
        trials=pd.DataFrame(trials),
        epochs=pd.DataFrame(epochs),
        predictions=predictions,
        external_images=read_parquet(study.external_file) if matrix.external else None,
        external_predictions=external_predictions,
        pictures=pictures,
        was_screened=study.screened_file.exists(),
    )


def _design(matrix: Matrix) -> Design:
    settings = matrix.settings
    return Design(
        classes=matrix.classes,
        positive=matrix.positive,
        dataset=matrix.dataset,
        models=matrix.models,
        recipe=matrix.recipe,
        sets={name: settings.own_sets.get(name) for name in settings.set_names},
        strategies=settings.matrix.strategies,
        repeats=settings.matrix.repeats,
        seed=settings.matrix.seed,
        is_split_by_unit=settings.matrix.split_by != "image",
        budget_samples=settings.matrix.samples_per_budget,
        one_per_family=settings.data.one_per_family,
        scoring=matrix.scoring,
        is_split_by_site=settings.matrix.split_by == "site",
        breakdowns=matrix.report.by,
    )
