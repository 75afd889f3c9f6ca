"""The page of `augsweep evaluate`."""

from functools import partial

import pandas as pd

from ...data.errors import counted
from ..stats.cases import Cases
from ..stats.intervals import estimate_all
from ..stats.metrics import Scoring, confusion_matrix
from ..text.wording import METRIC_NAMES, SCORE_NAMES, about_positive, score_with_interval, with_interval
from . import review_figures
from .document import Document, Figure, Section
from .style import drawable
from .tables import Table

_MOST_CLASSES_DRAWN = 30


def scores_of(cases: Cases, classes: list[str], scoring: Scoring) -> pd.DataFrame:
    found = estimate_all(cases, scoring.positive, classes)
    return pd.DataFrame([{"metric": name} | estimate._asdict() for name, estimate in found.items()])


def shown_scores(scores: pd.DataFrame) -> pd.DataFrame:
    names = [METRIC_NAMES.get(name) or f"Found of {name.removeprefix('recall/')}" for name in scores["metric"]]
    values = list(map(with_interval, scores["estimate"], scores["low"], scores["high"]))
    return pd.DataFrame({"Metric": names, "% (95 % interval)": values})


def compose(
    name: str,
    cases: Cases,
    scores: pd.DataFrame,
    classes: list[str],
    scoring: Scoring,
    cautions: list[str],
    predictions: pd.DataFrame,
) -> Document:
    def in_words(metric: str) -> str:
        return score_with_interval(*scores.set_index("metric").loc[[metric], ["estimate", "low", "high"]].iloc[0])

    positive = None if scoring.positive is None else classes[scoring.positive]
    parts: list[Table | Figure] = [Table("scores", "The model's scores on these images.", shown_scores(scores), scores)]
    if len(classes) <= _MOST_CLASSES_DRAWN:
        drawn, key = drawable(classes)
        counts = pd.DataFrame(confusion_matrix(cases.label, cases.predicted, len(classes)), drawn)
        parts.append(
            Figure("confusion", f"What the model called the images.{key}", partial(review_figures.confusion, counts))
        )
    return Document(
        title=name,
        subject="its scores on labelled images",
        headline=(
            f"On {counted(len(cases), 'image')}, the model's {SCORE_NAMES[scoring.metric]} was "
            f"{in_words(scoring.metric)}."
        ),
        opening=[
            f"Its sensitivity was {in_words('sensitivity')}, and its specificity {in_words('specificity')}; these "
            f"{about_positive(positive)}. predictions.csv has what it called each image."
        ],
        cautions=cautions,
        sections=[Section("Scores", parts)],
        attachments={"predictions.csv": predictions},
    )
