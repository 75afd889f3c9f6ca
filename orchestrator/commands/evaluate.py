"""`augsweep evaluate`."""

import tempfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ...analysis.report.document import write_document
from ...analysis.report.evaluation_page import compose, scores_of, shown_scores
from ...analysis.stats.cases import Cases
from ...analysis.stats.metrics import Scoring, default_metric
from ...data.errors import InputError
from ...data.files import publishing
from ...data.reading.source import Remarks, Source, with_options
from ...training.kept_model import KeptModel
from ..console.displays import show_remarks
from ..console.terminal import Terminal, table
from ..planning.planner import likely_positive
from ..reporting.evaluating import unseen_images
from ..store.study import StudyPath

_MARK = ".augsweep-evaluation"


def evaluate(
    model: StudyPath,
    images: StudyPath,
    out: StudyPath,
    *,
    group: str | Sequence[str] | None = None,
    label: str | None = None,
    rows: Iterable[str] | Mapping[str, Any] = (),
    gpus: int | None = None,
    skip_unreadable: bool = False,
    quiet: bool = False,
) -> pd.DataFrame:
    """Score an exported model on labelled images. Returns each metric with its interval, as in OUT/scores.csv."""
    terminal, kept, remarks = Terminal(quiet=quiet), KeptModel.load(Path(model).expanduser()), Remarks()
    folder, source = Path(out).expanduser(), Source(Path(images).expanduser(), skip_unreadable=skip_unreadable)
    if folder.exists() and not (folder / _MARK).exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{out} exists, and is not an earlier evaluation. Choose another folder.")
    with tempfile.TemporaryDirectory() as scratch:
        source = with_options(source, group=group, label=label, rows=rows)
        dataset = unseen_images(kept, source, Path(scratch), remarks, terminal.track)
        found = kept.label([dataset.root / path for path in dataset.images["path"]], gpus=gpus, track=terminal.track)
    predictions = dataset.images[["path", "label", "unit"]].join(found)
    cases = Cases.from_table(predictions.assign(view=0, repeat=1, fold=1), dataset.images, kept.classes)
    positive = kept.positive or likely_positive(kept.classes)
    metric: Any = kept.metric or default_metric(np.bincount(dataset.labels).tolist())
    scoring = Scoring(metric, kept.classes.index(positive) if positive else None)
    scores = scores_of(cases, kept.classes, scoring)
    document = compose(kept.folder.name, cases, scores, kept.classes, scoring, remarks.cautions, predictions)
    with publishing(folder) as fresh:
        write_document(document, fresh)
        (fresh / _MARK).touch()

    show_remarks(terminal, remarks.notes, remarks.cautions)
    terminal.say(document.headline, "bold")
    shown = shown_scores(scores)
    grid = table(*(heading.lower() for heading in shown.columns))
    for row in shown.to_numpy():
        grid.add_row(*row)
    terminal.show(grid)
    terminal.say(f"The page: {folder / 'index.html'}")
    return scores
