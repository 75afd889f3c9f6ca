"""The report's sections on patients, on classes, and on what a reviewer asks of one model."""

import base64
import io
from functools import partial

import numpy as np
import pandas as pd
from PIL import Image

from ..stats.findings import CELL, Findings
from ..stats.review import Review
from ..text.wording import LEAK_KEY, MISTAKES_PAGE, marked, named, percent
from . import figures, review_figures
from .columns import metric_columns, one_row_each, strategy_columns
from .document import Document, Figure, Gallery, Parts, Section, paged
from .figures import leak_by_strategy, models_of
from .style import drawable
from .tables import Table

_MOST_UNITS_SHOWN, _MOST_CLASSES_SHOWN, _MOST_MISTAKES_SHOWN = 200, 30, 48


def units(findings: Findings) -> Parts:
    if not len(rows := findings.units):
        return
    design, noun = findings.evidence.design, findings.evidence.design.dataset.noun
    if len(whole := findings.patients):
        shown = strategy_columns(one_row_each(whole), with_test_set=False) | metric_columns(
            whole, design.headline_metrics
        )
        caption = (
            f"Scores for whole {design.dataset.nouns}, in % (95 % interval). Each is called by the mean probability of "
            f"its test images. This counts the {whole['units'].max():,} of {design.dataset.units:,} whose "
            "images all have one label."
        )
        yield Table("patients", caption, pd.DataFrame(shown), whole, text_columns=2)
    else:
        yield (
            f"Whole {design.dataset.nouns} are not scored, since that needs some of each class whose images all "
            "have one label."
        )
    caption = (
        f"The share of images that were right in each {noun}{findings.averaged_over}; bars are medians. {LEAK_KEY}"
    )
    yield Figure("units", caption, partial(figures.by_unit, findings))
    groups = rows.groupby(["model", "strategy", "leak"], sort=False)
    means = groups.agg(
        mean=("accuracy", "mean"), worst=("accuracy", "min"), vote=("vote_is_right", "mean")
    ).reset_index()
    shown = strategy_columns(means, with_test_set=False)
    shown |= {"Mean": list(map(percent, means["mean"])), "Worst": list(map(percent, means["worst"]))}
    caption = f"The share of images that were right, in %, with each {noun} counted once."
    if means["vote"].notna().any():
        shown["Right by majority vote"] = list(map(percent, means["vote"]))
        caption += " The vote is over those with one label."
    yield Table("unit_means", caption, pd.DataFrame(shown), means, text_columns=2, folded=True)
    wide, leaks = rows.pivot_table("accuracy", ["unit", "images"], "strategy"), leak_by_strategy(findings)
    worst = wide.loc[wide.mean(axis=1).sort_values(kind="stable").index[:_MOST_UNITS_SHOWN]].reset_index()
    shown = {noun.capitalize(): list(worst["unit"]), "Images": list(worst["images"])}
    shown |= {marked(strategy, leak): list(map(percent, worst[strategy])) for strategy, leak in leaks.items()}
    caption = f"The same for each {noun}{findings.averaged_over}, the hardest first. units.csv has them all."
    yield Table("units", caption, pd.DataFrame(shown), folded=True)


def classes(findings: Findings) -> Parts:
    names, cells = findings.evidence.design.classes, findings.cells
    metrics = ["accuracy", "balanced_accuracy", "macro_f1", *(f"recall/{name}" for name in names[:_MOST_CLASSES_SHOWN])]
    shown = strategy_columns(cells) | metric_columns(findings.summary, metrics)
    caption = "Further scores, and how much of each class was found, in % (95 % interval). summary.csv has the numbers."
    yield Table("classes", caption, pd.DataFrame(shown), text_columns=3, folded=True)
    if len(findings.roc):
        caption = (
            "ROC curves, averaged over folds, on the original test set or else the augmented one. "
            f"{LEAK_KEY} roc.csv has the numbers."
        )
        yield from paged("roc", caption, partial(figures.roc_curves, findings), models_of(findings.roc))

    counts = findings.confusion.set_index([*CELL, "label", "predicted"])["samples"].unstack(fill_value=0)
    counts = counts.reindex(columns=names, fill_value=0)
    if (choice := findings.choice) and len(names) <= _MOST_CLASSES_SHOWN:
        cell, (drawn, key) = findings.cell(choice.strategy, choice.model), drawable(names)
        matrix = pd.DataFrame(counts.xs(tuple(cell[name] for name in CELL), level=CELL)).reindex(names, fill_value=0)
        caption = (
            f"What {choice.model} with {named(choice.strategy, cell['leak'])} called the original test images, summed "
            f"over folds and repeats and shaded by row.{key}"
        )
        yield Figure("confusion", caption, partial(review_figures.confusion, matrix.set_axis(drawn)))
    rows = cells[[*CELL, "leak"]].merge(counts.add_prefix("Called ").reset_index())
    shown = strategy_columns(rows) | {"True class": list(rows["label"])}
    shown |= {f"Called {name}": [f"{n:,}" for n in rows[f"Called {name}"]] for name in names[:_MOST_CLASSES_SHOWN]}
    caption = "What each model called the test images, summed over folds and repeats."
    yield Table("confusion", caption, pd.DataFrame(shown), findings.confusion, text_columns=4, folded=True)


def closer_look(findings: Findings, reviewed: Review | None) -> Parts:
    if not reviewed:
        return
    design = findings.evidence.design
    yield f"This section is about {_subject(reviewed)}, on the original test images."
    if len(reviewed.mistakes):
        yield (
            f"{MISTAKES_PAGE} shows the images that it got most confidently wrong, which is "
            "where wrong labels turn up; "
            "mistakes.csv lists more. That page goes to a tracking server only if you set tracking.mistakes = true."
        )
    drawn, key = drawable(design.classes)
    stated = f"that an image is {design.positive}" if design.positive else "of the class that it calls"
    caption = (
        f"Left: the model's probability {stated}, against how often that was so. On the diagonal, its "
        "probabilities can "
        f"be taken at face value; they are off by {percent(reviewed.calibration_error)} points "
        "on average, and the Brier "
        f"score is {reviewed.brier:.3f}. Right: precision against recall, averaged over folds, with the average "
        f"precision in brackets. calibration.csv and precision_recall.csv have the numbers.{key}"
    )
    if design.recipe.class_weights != "none":
        caption += " Class weights raise the probabilities of rare classes on purpose."
    names = dict(zip(design.classes, drawn, strict=True))
    yield Figure("calibration", caption, partial(review_figures.calibration_and_precision, reviewed, names))
    if not len(rows := reviewed.thresholds):
        yield "No threshold is given, since these trials chose none on their validation parts."
        return
    each = rows[rows["metric"] == "sensitivity"]
    shown = {"Class": list(each["label"]), "Trainings": list(each["trials"])} | metric_columns(
        rows, ["sensitivity", "specificity"]
    )
    caption = (
        "Test scores in % (95 % interval) at a threshold that each fold chose on its own validation images, never on "
        "test images: the one at which sensitivity plus specificity was highest."
    )
    yield Table("thresholds", caption, pd.DataFrame(shown), rows)


def mistakes(findings: Findings, reviewed: Review | None) -> dict[str, pd.DataFrame | Document]:
    """Return the files of the closer look that stand beside the report's page."""
    if not reviewed:
        return {}
    files: dict[str, pd.DataFrame | Document] = {
        "calibration.csv": reviewed.calibration,
        "precision_recall.csv": reviewed.precision,
    }
    if not len(rows := reviewed.mistakes.head(_MOST_MISTAKES_SHOWN)):
        return files
    evidence, dataset = findings.evidence, findings.evidence.design.dataset
    captions = [
        [f"Labelled {row['label']}", f"Called {row['predicted']} ({100 * row['probability']:.0f} %)"]
        + ([f"{dataset.noun.capitalize()}: {row['unit']}"] if dataset.has_groups else [])
        + [row["path"]]
        for row in rows.to_dict("records")
    ]
    if (pixels := evidence.pictures(rows.index.to_numpy())) is None:
        parts = [
            "The study's cache is gone, so there are no pictures. `augsweep run` makes it again.",
            *map("; ".join, captions),
        ]
    else:
        parts = [Gallery(list(zip(map(_as_jpeg, pixels), captions, strict=True)))]
    page = Document(
        title=evidence.name,
        subject="confident mistakes",
        headline=f"These are the test images that {_subject(reviewed)} got most confidently wrong.",
        opening=[
            "Look for wrong labels among them. If you correct any, check images that the model got right too: "
            "correcting only these would flatter its score. They are shown at the size that the model saw."
        ],
        sections=[Section("The most confident first", parts)],
    )
    return files | {MISTAKES_PAGE: page, "mistakes.csv": reviewed.mistakes}


def _subject(reviewed: Review) -> str:
    return f"{reviewed.arm.model} with {named(reviewed.arm.strategy)}"


def _as_jpeg(pixels: np.ndarray) -> str:
    Image.fromarray(pixels).save(encoded := io.BytesIO(), "JPEG", quality=90)
    return base64.b64encode(encoded.getvalue()).decode()
