"""What the report says, section by section."""

from collections.abc import Callable
from functools import partial
from typing import Any

import pandas as pd

from ...data.errors import counted
from ...data.strategies import BEFORE_ANY_SPLIT, STRATEGIES
from ..stats.findings import CELL, HEADLINE_METRICS, Findings, mean_curves
from ..stats.overview import Overview
from ..text import answer
from ..text.methods import methods
from ..text.paper import CITATION, beside_the_paper, setting_differences
from ..text.variants import budget_sentences, control_sentences, set_sentences
from ..text.wording import (
    LEAK_KEY,
    METRIC_NAMES,
    MISSING,
    about_positive,
    listed,
    marked,
    named,
    percent,
    points,
    signed,
    with_interval,
)
from . import budget_section, figures, variant_sections
from .differences import differences
from .document import Document, Figure, Parts, Section, Table, paged
from .figures import leak_by_strategy, pair_name

_MOST_UNITS_SHOWN, _MOST_CLASSES_SHOWN = 200, 30


def compose(study: Overview) -> Document:
    findings = study.main
    sections = {
        "Scores": _scores(findings),
        "Comparisons": _comparisons(findings),
        "Augmentation sets": variant_sections.sets(study),
        "Controls": variant_sections.controls(study),
        "Budgets": budget_section.section(study),
        "Leaks": _leaks(findings),
        "External test set": _external(findings),
        "Original and augmented test sets": _test_sets(findings),
        "Patients and slides": _units(findings),
        "Classes": _classes(findings),
        "Training and its cost": _cost(findings),
        "Beside the paper": _paper(findings),
        "Methods": [methods(findings)],
    }
    filled = [Section(title, parts) for title, written in sections.items() if (parts := list(written))]
    more = {
        "summary": study.summary,
        "roc": findings.roc,
        "curves": mean_curves(findings.evidence),
        "units": findings.units,
    }
    if study.budgets:
        more |= {"budget_curves": study.budgets.curves, "newly_right": study.budgets.newly_right}
    said = [*set_sentences(study.sets, list(study.by_set)), *answer.sentences(findings)]
    said += [*control_sentences(study.control_comparisons), *budget_sentences(study.budgets)]
    tables = {name: table for name, table in more.items() if len(table)}
    return Document(findings.evidence.name, answer.headline(findings), said, answer.cautions(findings), filled, tables)


def _scores(findings: Findings) -> Parts:
    evidence, cells = findings.evidence, findings.cells
    about = about_positive(evidence.design.positive)
    leaks = leak_by_strategy(findings)
    yield (
        f"The strategies are {listed(named(*pair) for pair in leaks.items())}. Each is "
        "tested on the original test images, and on all 8 of their flips and quarter turns as separate cases "
        f"(augmented). Sensitivity, specificity and AUC {about}. A way marked \u2020 validates on images or patients "
        "that it trained on. One marked \u2021 tests on them too, so its test scores can't be trusted."
    )
    if (leaky := BEFORE_ANY_SPLIT.letter) in leaks and not evidence.has_paper_views:
        yield (
            f"{leaky}'s test part is dealt out of the views of {evidence.augmentation}, "
            "so it is compared on its originals."
        )
    caption = (
        "Test scores with 95 % intervals. Filled marks are original test sets and open ones augmented. A dotted line, "
        f"if in range, is the accuracy of always naming the commonest class. {LEAK_KEY}"
    )
    yield from _paged(findings, "forest", caption, partial(figures.forest, findings))
    shown = _ways(cells) | {METRIC_NAMES[name]: _metric(findings, name) for name in HEADLINE_METRICS}
    if not evidence.is_complete:
        shown["Trials"] = [
            f"{done}/{all_}" for done, all_ in zip(cells["trials"], cells["planned_trials"], strict=True)
        ]
    if (cells["flag"] != "").any():
        shown["Flag"] = list(cells["flag"])
    caption = "Test scores in % (95 % interval). There is none for a score that needs a class with under three units."
    yield Table("scores", caption, pd.DataFrame(shown), cells, text_columns=2)


def _comparisons(findings: Findings) -> Parts:
    if not len(rows := findings.comparisons):
        return
    leaks, records = leak_by_strategy(findings), rows.to_dict("records")
    yield (
        "Each difference is paired by sample and averaged over the models. Inconclusive means that these data can't "
        "tell, not that there is no effect: the interval shows what remains possible. Intervals are not adjusted, so "
        "one can exclude zero while the adjusted test does not."
    )
    if (rows["low"] == rows["high"]).any():
        yield "An interval of no width means equal results throughout, as when twins keep the same epoch in every fold."
    if findings.evidence.design.dataset.has_groups and any(STRATEGIES[letter].leak != "none" for letter in leaks):
        yield (
            "E and F mix patients as well as copies, and train on more distinct images than D. "
            "Their differences from D are the sum of these effects, not the effect of augmentation alone."
        )
    caption = "Paired differences in accuracy."
    if not rows["planned"].all():
        caption += " The rows about replacing the default are adjusted among all rows, the others among themselves."
    yield from differences("comparisons", rows, [pair_name(row, leaks) for row in records], caption)


def _leaks(findings: Findings) -> Parts:
    trials, leaks = findings.evidence.trials, leak_by_strategy(findings)
    counts = trials.drop_duplicates(["strategy", "repeat", "fold"]).filter(regex="^strategy$|_(samples|images|units)$")
    means = counts.groupby("strategy").mean()
    yield "Before training, each worker counted what its parts have in common."
    shown = {"Strategy": [marked(*pair) for pair in leaks.items()]}
    for heading, column in (
        ("Training samples", "train_samples"),
        ("Distinct images", "train_images"),
        ("Distinct units", "train_units"),
        ("Images also in validation", "shared_train_validation_images"),
        ("Units also in validation", "shared_train_validation_units"),
        ("Images also in test", "shared_train_test_images"),
        ("Units also in test", "shared_train_test_units"),
    ):
        shown[heading] = [f"{mean:,.1f}".removesuffix(".0") for mean in means[column]]
    caption = "The training part, and what it shares with the others: means over folds."
    yield Table("leaks", caption, pd.DataFrame(shown), means.reset_index().assign(leak=list(leaks.values())))
    caption = (
        "Validation against test accuracy, with a mark for each model. Choosing the best epoch tends to lift all a "
        f"little above the line; a leaked validation part can lift it much further. {LEAK_KEY}"
    )
    yield Figure("validation", caption, partial(figures.validation_against_test, findings))
    means = findings.judged.groupby("strategy")[["val_accuracy", "accuracy"]].mean()
    shown = {
        "Strategy": [marked(*pair) for pair in leaks.items()],
        "Validation": list(map(percent, means["val_accuracy"])),
        "Test": list(map(percent, means["accuracy"])),
        "Gap": list(map(points, means["val_accuracy"] - means["accuracy"])),
    }
    caption = "Validation and test accuracy in %, averaged over models."
    yield Table("validation", caption, pd.DataFrame(shown), means.reset_index().assign(leak=list(leaks.values())))


def _external(findings: Findings) -> Parts:
    if (images := findings.evidence.external_images) is None:
        return
    if not len(findings.external):
        yield "The external test set has not been scored yet. `augsweep run` does that, with no retraining."
        return
    rows = findings.cells.merge(findings.external)
    yield (
        f"Each trial's kept weights were tested on {counted(len(images), 'external image')} from "
        f"{counted(images['unit'].nunique(), 'unit')}, unaugmented. A drop that all strategies share comes from the "
        "change of data; a larger drop for a leaky one is its optimism."
    )
    caption = f"Each way's claimed accuracy above its external accuracy, with 95 % intervals. {LEAK_KEY}"
    yield from _paged(findings, "external", caption, partial(figures.external, findings), rows)
    shown = _ways(rows) | {
        "Claimed": list(map(with_interval, rows["accuracy"], rows["low"], rows["high"])),
        "External": list(map(with_interval, rows["external"], rows["external_low"], rows["external_high"])),
        "Claimed minus external": list(map(points, rows["accuracy"] - rows["external"])),
    }
    if (rows["external_trials"] < rows["trials"]).any():
        shown["Trials scored"] = [f"{a}/{b}" for a, b in zip(rows["external_trials"], rows["trials"], strict=True)]
    data = rows[[*CELL, "leak", "accuracy", "low", "high", *findings.external.columns[2:]]]
    yield Table("external", "Accuracy in % (95 % interval).", pd.DataFrame(shown), data, text_columns=2)


def _test_sets(findings: Findings) -> Parts:
    cells = findings.cells.assign(width=findings.cells["high"] - findings.cells["low"])
    original, augmented = (cells[cells["test_set"] == name] for name in ("original", "augmented"))
    both = original.merge(augmented, on=["strategy", "model", "leak"], suffixes=("_original", "_augmented"))
    if both.empty:
        return
    if len(known := both.dropna(subset=["width_original", "width_augmented"])):
        widths = known[["width_original", "width_augmented", "width_if_independent_augmented"]].mean()
        yield (
            "An augmented test set has 8 times the cases, but no new images or patients. On average the 95 % interval "
            "of accuracy is {} points wide on the original test set and {} on the augmented one. Counting every view "
            "as independent would claim {}."
        ).format(*map(percent, widths))
    columns = {
        "Original": "accuracy_original",
        "Augmented": "accuracy_augmented",
        "Width, original": "width_original",
        "Width, augmented": "width_augmented",
        "Width if views were independent": "width_if_independent_augmented",
    }
    names = {"Model": list(both["model"]), "Strategy": list(map(marked, both["strategy"], both["leak"]))}
    shown = pd.DataFrame(names | {heading: list(map(percent, both[name])) for heading, name in columns.items()})
    data = both[["strategy", "model", "leak", *columns.values()]]
    yield Table("test_sets", "Accuracy, and the width of its interval, in %.", shown, data, text_columns=2, folded=True)

    tta = findings.summary.query("metric == 'tta_accuracy'").merge(original[[*CELL, "accuracy"]])
    yield (
        "Test-time augmentation (TTA) is another matter: it averages an image's 8 outputs into one prediction. "
        f"It changed accuracy by {points(float((tta['estimate'] - tta['accuracy']).mean()))} points on average."
    )
    shown = names | {
        "Without TTA": list(map(percent, tta["accuracy"])),
        "With TTA": list(map(with_interval, tta["estimate"], tta["low"], tta["high"])),
        "Change": list(map(points, tta["estimate"] - tta["accuracy"])),
    }
    data = tta[["strategy", "model", "leak", "accuracy", "estimate", "low", "high"]].rename(columns={"estimate": "tta"})
    yield Table("tta", "Accuracy with test-time augmentation, in %.", pd.DataFrame(shown), data, 2, folded=True)


def _units(findings: Findings) -> Parts:
    if not len(units := findings.units):
        return
    caption = f"Each unit's accuracy, averaged over models; bars are medians. {LEAK_KEY}"
    yield Figure("units", caption, partial(figures.by_unit, findings))
    groups = units.groupby(["model", "strategy", "leak"], sort=False)
    means = groups.agg(
        mean=("accuracy", "mean"), worst=("accuracy", "min"), vote=("vote_is_right", "mean")
    ).reset_index()
    shown = {"Model": list(means["model"]), "Strategy": list(map(marked, means["strategy"], means["leak"]))}
    shown |= {"Mean over units": list(map(percent, means["mean"])), "Worst unit": list(map(percent, means["worst"]))}
    caption = "Accuracy in %, with each unit counted once."
    if means["vote"].notna().any():
        shown["Right by majority vote"] = list(map(percent, means["vote"]))
        caption += " The vote is over the units that have one class."
    yield Table("unit_means", caption, pd.DataFrame(shown), means, text_columns=2, folded=True)
    wide, leaks = units.pivot_table("accuracy", ["unit", "images"], "strategy"), leak_by_strategy(findings)
    worst = wide.loc[wide.mean(axis=1).sort_values(kind="stable").index[:_MOST_UNITS_SHOWN]].reset_index()
    shown = {"Unit": list(worst["unit"]), "Images": list(worst["images"])}
    shown |= {marked(strategy, leak): list(map(percent, worst[strategy])) for strategy, leak in leaks.items()}
    caption = "Each unit's accuracy in %, averaged over models, hardest first. units.csv has every unit and model."
    yield Table("units", caption, pd.DataFrame(shown), folded=True)


def _classes(findings: Findings) -> Parts:
    classes, cells = findings.evidence.design.classes, findings.cells
    shown = _ways(cells) | {METRIC_NAMES[name]: _metric(findings, name) for name in ("balanced_accuracy", "macro_f1")}
    shown["Majority baseline"] = list(map(percent, cells["majority_baseline"]))
    shown |= {f"Recall: {name}": _metric(findings, f"recall/{name}") for name in classes[:_MOST_CLASSES_SHOWN]}
    caption = "Class-balanced scores and each class's recall, in % (95 % interval). summary.csv has the numbers."
    yield Table("classes", caption, pd.DataFrame(shown), text_columns=2, folded=True)
    if len(findings.roc):
        caption = f"ROC curves on the original test set (F: augmented), averaged over folds. {LEAK_KEY}"
        yield from _paged(findings, "roc", caption, partial(figures.roc_curves, findings), findings.roc)

    counts = findings.confusion.set_index([*CELL, "label", "predicted"])["samples"].unstack(fill_value=0)
    counts = counts.reindex(columns=classes, fill_value=0)
    if (choice := findings.choice) and len(classes) <= _MOST_CLASSES_SHOWN:
        cell = findings.cell(choice.strategy, choice.model)
        matrix = counts.xs(tuple(cell[key] for key in CELL), level=CELL).reindex(classes, fill_value=0)
        caption = f"The confusion matrix of {choice.model} with {marked(choice.strategy, cell['leak'])} "
        caption += "on the original test set, shaded by row."
        yield Figure("confusion", caption, partial(figures.confusion, pd.DataFrame(matrix)))
    rows = cells[[*CELL, "leak"]].merge(counts.add_prefix("Called ").reset_index())
    shown = _ways(rows) | {"True class": list(rows["label"])}
    shown |= {f"Called {name}": [f"{n:,}" for n in rows[f"Called {name}"]] for name in classes[:_MOST_CLASSES_SHOWN]}
    caption = "Every cell's confusion matrix, in samples summed over folds and repeats."
    yield Table("confusion", caption, pd.DataFrame(shown), findings.confusion, text_columns=3, folded=True)


def _cost(findings: Findings) -> Parts:
    caption = f"Learning curves: means over folds, for as long as half of them were still training. {LEAK_KEY}"
    yield from _paged(
        findings, "curves", caption, partial(figures.learning_curves, findings, mean_curves(findings.evidence))
    )
    if not len(costs := findings.costs):
        return
    if findings.evidence.runs.groupby("model")["hardware"].nunique().max() > 1:
        yield "A model's trials ran on differing hardware, or shared it differently, so their times compare poorly."
    caption = (
        "Each way's score against its mean training time, without F. Open marks leak; lines are least-squares fits."
    )
    yield from _paged(findings, "time", caption, partial(figures.against_time, findings), costs)
    shown = {
        "Model": list(costs["model"]),
        "Metric": [METRIC_NAMES[name] for name in costs["metric"]],
        "Pearson's r": [signed(r, 2) for r in costs["r"]],
        "95 % interval": [
            f"{signed(a, 2)} to {signed(b, 2)}" if pd.notna(a) else MISSING
            for a, b in zip(costs["low"], costs["high"], strict=True)
        ],
        "Points per tenfold time": list(map(points, costs["slope_per_tenfold_time"])),
    }
    caption = "Scores against log10 of the training time, over each model's ways without F. "
    caption += "Intervals count strategies, not ways."
    yield Table("cost", caption, pd.DataFrame(shown), costs, text_columns=2, folded=True)


def _paper(findings: Findings) -> Parts:
    yield (
        f"The paper is {CITATION}. This study agrees where it finds a significant effect in the paper's direction, and "
        "disagrees where it finds the opposite or rules out the paper's size. Other data may well behave differently."
    )
    claims, differences = beside_the_paper(findings), setting_differences(findings)
    yield Table(
        "paper", "The paper's findings.", claims.set_axis(["The paper", "This study", "Verdict"], axis=1), claims, 3
    )
    shown = differences.set_axis(["", "The paper", "This study"], axis=1)
    yield Table("settings", "Where this study differs from the paper.", shown, differences, 3)


def _paged(
    findings: Findings, name: str, caption: str, draw: Callable[[list[str]], Any], rows: pd.DataFrame | None = None
) -> Parts:
    return paged(name, caption, draw, list((findings.cells if rows is None else rows)["model"].unique()))


def _ways(rows: pd.DataFrame) -> dict[str, list[Any]]:
    ways = (f"{marked(row['strategy'], row['leak'])} {row['test_set']}" for row in rows.to_dict("records"))
    return {"Model": list(rows["model"]), "Way": list(ways)}


def _metric(findings: Findings, name: str) -> list[str]:
    rows = findings.summary[findings.summary["metric"] == name]
    return list(map(with_interval, rows["estimate"], rows["low"], rows["high"]))
