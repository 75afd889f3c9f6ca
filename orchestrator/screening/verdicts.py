"""Trying each transform on a study's images, and saying how that was done."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ...analysis.stats.label_keeping import judge, predictions
from ...analysis.stats.metrics import Scoring, default_metric
from ...data.parallel import Track
from ...training.features import PIXEL_SIDE
from ...training.recipe import ModelSpec
from ..planning.inputs import Inputs
from .extraction import features_of, working_size
from .sampling import draw_rounds, pool_of

_LEAST_LEARNT = 0.05  # above chance


@dataclass(frozen=True)
class Verdicts:
    rows: pd.DataFrame  # as in screen.csv
    features: str
    method: list[str]
    cautions: list[str]
    has_learnt: bool


def try_transforms(
    inputs: Inputs, spec: ModelSpec | None, train_images: int | None, gpus: int | None, track: Track
) -> Verdicts:
    """Judge the transforms on the features of the network `spec`, or else on pixels."""
    dataset, seed = inputs.dataset, inputs.settings.matrix.seed
    pool = pool_of(dataset, next(iter(inputs.deals.values())), seed)
    rounds = draw_rounds(dataset, pool, train_images, seed)
    trained = np.unique(np.concatenate([train for train, _ in rounds]))
    originals, copies = features_of(inputs, spec, pool, trained, gpus, track)
    labels, train_size = dataset.labels[pool], round(np.mean([len(train) for train, _ in rounds]))
    positive = dataset.classes.index(name) if (name := inputs.settings.data.positive) else None
    scoring = Scoring(inputs.settings.report.metric or default_metric(inputs.summary.class_sizes), positive)
    predicted = predictions(originals, copies, labels, rounds, scoring, track)
    rows = judge(predicted, labels, dataset.units[pool], dataset.classes, train_size / len(pool)).assign(
        metric=scoring.metric
    )

    size = working_size(inputs.settings, spec)
    kind = f"frozen features of {spec.name} at {size} px" if spec else f"pixels at {min(size, PIXEL_SIDE)} px"
    method = [
        f"This is a quick linear model on {kind}, not your own model, which may learn what it can't.",
        f"{len(rounds)} times, it trained on {train_size:,} of {len(pool):,} images, with one changed copy of each, "
        f"and was tested on the unchanged images of the other {inputs.summary.nouns}.",
    ]
    cautions = [
        "It saw the test images of every fold but the first, and no external set. A set chosen here may score a "
        "little too high on those folds; the report will say so."
    ]
    if not dataset.has_groups:
        cautions.append("No patients or slides are known, so patient leakage is unchecked.")
    chance = scoring.chance(np.bincount(labels).max() / len(labels), len(dataset.classes))
    return Verdicts(rows, kind, method, cautions, has_learnt=rows["score"].max() >= chance + _LEAST_LEARNT)
