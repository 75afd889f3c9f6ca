"""What the report says, section by section."""

from functools import partial

import pandas as pd

from ...data.strategies import BEFORE_ANY_SPLIT, STRATEGIES
from ..stats.findings import Findings, best_model, mean_curves
from ..stats.overview import Overview
from ..stats.review import review
from ..text.answer import answer_of
from ..text.methods import methods
from ..text.paper import CITATION, beside_the_paper, setting_differences
from ..text.wording import (
    LEAK_KEY,
    METRIC_NAMES,
    MISSING,
    SCORE_NAMES,
    about_positive,
    marked,
    percent,
    points,
    signed,
)
from . import budget_section, elsewhere_sections, figures, leak_sections, review_sections, variant_sections
from .columns import metric_columns, strategy_columns
from .differences import differences
from .document import Document, Parts, Section, paged
from .figures import leak_by_strategy, models_of, pair_name
from .tables import Table

METHODS = "methods.txt"
_WHY_THIS_METRIC = {
    "accuracy": "Accuracy is the share of images that were labelled rightly.",
    "balanced_accuracy": "Balanced accuracy is the mean over the classes of the share of each that was "
    "found, so a rare "
    "class counts as much as a common one.",
    "auc": "AUC is how often an image of a class is ranked above one that is not.",
}


def compose(study: Overview) -> Document:
    findings, evidence, choice = study.main, study.main.evidence, study.main.choice
    reviewed = choice and review(evidence, evidence.arm(choice.strategy, best_model(findings.cells, choice.strategy)))
    paragraphs = methods(findings)
    sections = {
        "Scores": _scores(findings),
        "Comparisons": _comparisons(findings),
        "Augmentation sets": variant_sections.sets(study),
        "Controls": variant_sections.controls(study),
        "Budgets": budget_section.section(study),
        "Sites and shortcuts": elsewhere_sections.sites(study, reviewed),
        "External test sets": elsewhere_sections.external(study),
        "Leaks": leak_sections.leaks(findings),
        "Original and augmented test sets": leak_sections.test_sets(findings),
        "Patients and slides": review_sections.units(findings),
        "Classes": review_sections.classes(findings),
        "A closer look at one model": review_sections.closer_look(findings, reviewed),
        "Training and its cost": _cost(findings),
        "Beside the paper": _paper(findings),
        "Methods": [f"This text is also in {METHODS}.", *paragraphs],
    }
    tables = {
        "summary.csv": study.summary,
        "roc.csv": findings.roc,
        "curves.csv": mean_curves(evidence),
        "units.csv": findings.units,
    }
    if study.budgets:
        tables |= {"budget_curves.csv": study.budgets.curves, "newly_right.csv": study.budgets.newly_right}
    answer = answer_of(study)
    return Document(
        title=evidence.name,
        headline=answer.headline,
        opening=answer.sureness,
        next_step=answer.next_step,
        strategies=[each for letter, each in STRATEGIES.items() if letter in evidence.design.strategies],
        cautions=answer.cautions,
        further=answer.further,
        sections=[Section(title, parts) for title, written in sections.items() if (parts := list(written))],
        attachments={name: table for name, table in tables.items() if len(table)}
        | {METHODS: "\n\n".join(paragraphs) + "\n"}
        | review_sections.mistakes(findings, reviewed),
    )


def _scores(findings: Findings) -> Parts:
    evidence, cells, design = findings.evidence, findings.cells, findings.evidence.design
    yield (
        f"The study is judged by {SCORE_NAMES[design.scoring.metric]}. {_WHY_THIS_METRIC[design.scoring.metric]} "
        f"Sensitivity, specificity and AUC {about_positive(design.positive)}. To judge by another score, set "
        "report.metric in study.toml, which trains nothing again."
    )
    yield (
        "Each strategy is tested on the original test images, and on all 8 of their flips and turns as separate cases, "
        "which is the augmented test set. One marked \u2020 validates on images or patients that it trained on. One "
        "marked \u2021 tests on them too, so its test scores can't be trusted."
    )
    if (leaky := BEFORE_ANY_SPLIT.letter) in set(cells["strategy"]) and not evidence.has_paper_views:
        yield f"{leaky} is tested on copies of the set {evidence.augmentation}, so only its originals are compared."
    caption = (
        "Test scores with 95 % intervals. Filled marks are original test sets and open ones augmented. A dotted line, "
        f"if in range, is the score of always naming the commonest class. {LEAK_KEY}"
    )
    yield from paged("forest", caption, partial(figures.forest, findings), models_of(cells))
    shown = strategy_columns(cells) | metric_columns(findings.summary, design.headline_metrics)
    if not evidence.is_complete:
        shown["Trials"] = [f"{done}/{of}" for done, of in zip(cells["trials"], cells["planned_trials"], strict=True)]
    if (cells["flag"] != "").any():
        shown["Beware: it"] = list(cells["flag"])
    caption = (
        "Test scores in % (95 % interval), over all folds and repeats. There is no interval where a class has fewer "
        f"than three {design.dataset.nouns}. summary.csv has every score."
    )
    yield Table("scores", caption, pd.DataFrame(shown), cells, text_columns=3)
    yield _by_fold(findings)


def _by_fold(findings: Findings) -> Table:
    metric, leaks = findings.evidence.design.scoring.metric, leak_by_strategy(findings)
    runs = findings.evidence.runs.merge(findings.judged[["strategy", "model", "test_set"]])
    rows = runs[["model", "repeat", "fold", "strategy", "test_set"]].assign(
        metric=metric, score=runs[metric].astype(float)
    )
    wide = rows.pivot(index=["model", "repeat", "fold"], columns="strategy", values="score").reset_index()
    has_repeats = wide["repeat"].max() > 1
    folds = (
        f"{fold}, repeat {repeat}" if has_repeats else str(fold) for repeat, fold in wide[["repeat", "fold"]].to_numpy()
    )
    shown = {"Model": list(wide["model"]), "Fold": list(folds)}
    shown |= {marked(strategy, leak): list(map(percent, wide[strategy])) for strategy, leak in leaks.items()}
    caption = (
        f"Each fold's {SCORE_NAMES[metric]} in %, on the original test set, or the augmented one where "
        "there is no other."
    )
    return Table("folds", caption, pd.DataFrame(shown), rows, text_columns=2, folded=True)


def _comparisons(findings: Findings) -> Parts:
    if not len(rows := findings.comparisons):
        return
    design, leaks = findings.evidence.design, leak_by_strategy(findings)
    yield (
        f'Each difference is between scores on the same test images{findings.averaged_over}. "No real difference" '
        f'means that its whole interval lies within {100 * design.scoring.margin:g} points of zero. "Can\'t tell" '
        "doesn't mean that there is no effect: the interval shows what remains possible. The verdict allows for making "
        "several comparisons at once and the interval doesn't, so an interval can exclude zero where we can't tell."
    )
    if design.dataset.has_groups and any(STRATEGIES[letter].leak != "none" for letter in leaks):
        yield (
            f"E and F mix {design.dataset.nouns} as well as copies, and train on more distinct images than D. "
            "Their differences from D are the sum of these effects, not the effect of augmentation alone."
        )
    caption = f"Differences in {SCORE_NAMES[design.scoring.metric]}."
    if not rows["planned"].all():
        caption += " The rows about replacing the default are adjusted among all rows, the others among themselves."
    pairs = [pair_name(row, leaks) for row in rows.to_dict("records")]
    yield from differences("comparisons", rows, pairs, caption, design.dataset)


def _cost(findings: Findings) -> Parts:
    caption = (
        "Learning curves: means over folds, for as long as half of them were still training. Strategies that share "
        f"their training have the same training loss, drawn as a thin line over a wide one. {LEAK_KEY} "
        "curves.csv has the numbers."
    )
    draw = partial(figures.learning_curves, findings, mean_curves(findings.evidence))
    yield from paged("curves", caption, draw, models_of(findings.cells))
    if not len(costs := findings.costs):
        return
    if findings.evidence.runs.groupby("model")["hardware"].nunique().max() > 1:
        yield "A model's trials ran on differing hardware, or shared it differently, so their times compare poorly."
    caption = "Each score against its mean training time, without F. Open marks leak; lines are least-squares fits."
    yield from paged("time", caption, partial(figures.against_time, findings), models_of(costs))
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
    caption = "Scores against log10 of the training time, without F. A strategy's two test sets count as one point."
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
