"""The study's answer, in a few plain sentences."""

from dataclasses import dataclass

from ...data.errors import counted
from ...data.strategies import (
    BEFORE_ANY_SPLIT,
    BEFORE_VALIDATION_SPLIT,
    STRATEGIES,
    TRAIN_ONLY,
    UNAUGMENTED,
    WHOLE_BUDGET,
)
from ..evidence import has_clean_test
from ..stats.comparisons import default_strategy
from ..stats.findings import Findings
from ..stats.overview import Overview
from ..stats.verdicts import ALIKE
from . import elsewhere, trouble
from .variants import budget_headline, budget_sentences, control_sentences, set_headline, set_sentences
from .wording import (
    SCORE_NAMES,
    difference_in_words,
    named,
    percent,
    points,
    score_with_interval,
    sureness,
    within_margin,
)


@dataclass(frozen=True)
class NextStep:
    words: str
    command: str  # in which STUDY stands for the study's folder


@dataclass(frozen=True)
class Answer:
    headline: str
    sureness: list[str]
    next_step: NextStep
    further: list[str]
    cautions: list[str]


def answer_of(study: Overview) -> Answer:
    findings, alarm = study.main, elsewhere.site_alarm(study)
    further = [*set_sentences(study.sets, list(study.by_set)), *budget_sentences(study.budgets, findings)]
    further += [*_leak_sentences(findings), *control_sentences(study.control_comparisons)]
    further += [*elsewhere.site_sentences(study), *elsewhere.external_sentences(study)]
    if not findings.has_learnt:
        return Answer(
            headline=f"{trouble.failure(findings)} {trouble.cure(findings)} {alarm}".strip(),
            sureness=[trouble.best_effort(findings), "No strategy or model is recommended."],
            next_step=NextStep("After changing study.toml, train again.", "augsweep run STUDY --yes"),
            further=further,
            cautions=cautions(findings),
        )
    own_question = budget_headline(study.budgets) or set_headline(study.sets, list(study.by_set))
    outside = elsewhere.external_headline(study)
    headline = [
        alarm,
        own_question,
        advice(findings, states_effect=not study.budgets),
        _leak_headline(findings),
        outside,
    ]
    return Answer(
        headline=" ".join(filter(None, headline)),
        sureness=_how_sure(findings),
        next_step=_next_step(study, has_alarm=bool(alarm)),
        further=further,
        cautions=cautions(findings),
    )


def advice(findings: Findings, states_effect: bool = True) -> str:
    if not (choice := findings.choice):
        return f"No strategy can be recommended: only {BEFORE_ANY_SPLIT.letter} has results, and it leaks."
    strategy, evidence = STRATEGIES[choice.strategy], findings.evidence
    with_set = f", {evidence.augmentation}" if strategy.is_augmented and not evidence.has_paper_views else ""
    said = f"{strategy.advice} (strategy {choice.strategy}{with_set})"
    row = findings.comparison(TRAIN_ONLY, UNAUGMENTED) if states_effect and findings.tests_are_clean else None
    if not choice.is_default or (row and row["verdict"] == "higher") or not states_effect:
        gain = f" Augmenting gained {percent(row['difference'])} points." if row and choice.is_default else ""
        return f"{said[0].upper()}{said[1:]}.{gain}"
    if not row:
        return f"Keep to the safe default: {said}."
    if row["verdict"] in ALIKE:
        effect = f"Augmenting the training images made no real difference ({within_margin(row)})."
        return f"{effect} If you augment, {said}."
    return f"This study can't tell whether augmenting the training images helps. Keep to the safe default: {said}."


def reason(findings: Findings) -> str:
    """Say why the chosen strategy was chosen."""
    assert findings.choice
    strategy, default = findings.choice.strategy, default_strategy(set(findings.cells["strategy"]))
    if not findings.choice.is_default:
        said = f"{named(strategy)} beat the default, {default}, on test images that it had never seen."
        if STRATEGIES[strategy].leak == "validation":
            said += " Its validation scores are inflated; trust only its test scores."
        return said
    if not findings.tests_are_clean:
        return f"{named(strategy)} is the default, and since every test set leaks, nothing can replace it."
    if findings.cells.loc[has_clean_test(findings.cells), "strategy"].nunique() == 1:
        return f"{named(strategy)} is the only strategy with a clean test set that has results."
    return f"{named(strategy)} is the default, and no other strategy was shown to beat it."


def score_in_words(findings: Findings, strategy: str, model: str, is_selected: bool) -> str:
    cell, design = findings.cell(strategy, model), findings.evidence.design
    metric, images = design.scoring.metric, "original" if cell["test_set"] == "original" else "flipped and turned"
    text = (
        f"With {named(strategy, cell['leak'])}, the {SCORE_NAMES[metric]} of {model} on the {images} test images was "
        f"{score_with_interval(cell['score'], cell['score_low'], cell['score_high'])}; always naming the commonest "
        f"class gives {percent(design.chance(cell['majority_baseline']))} %."
    )
    if is_selected:
        text += " It was picked as the best by this score, which may therefore be a little high."
    return text + (f" Beware: it {cell['flag']}." if cell["flag"] else "")


def cautions(findings: Findings) -> list[str]:
    evidence, dataset, said = findings.evidence, findings.evidence.design.dataset, []
    if not evidence.is_complete:
        said.append(
            f"This study is unfinished: {evidence.finished_count} of {counted(evidence.planned_count, 'trial')} have "
            "results. Comparisons use only what both sides have tested, and every figure may change."
        )
    if evidence.design.recipe.is_frozen:
        said.append(
            "This answer is about a frozen encoder, on which only a small head was trained. "
            "It may not carry over to fine-tuning."
        )
    if evidence.budget != WHOLE_BUDGET:
        said.append(f"Unless they name another budget, the figures are for training on only {evidence.budget} images.")
    if evidence.was_screened and any(evidence.design.sets.values()):
        said.append(
            "`augsweep screen` saw this study's test images, all but those that the first fold had at the time. "
            "A set chosen with it may score a little too high."
        )
    if not findings.tests_are_clean:
        said.append(f"The same {dataset.nouns} are in the training and test parts, so every test score is too high.")
    if dataset.family_source == "off":
        said.append("Turned, cropped or recoloured copies were not looked for. If there are any, every strategy leaks.")
    return [*said, *dataset.warnings, *trouble.flagged_models(findings)]


def _how_sure(findings: Findings) -> list[str]:
    said, design = [], findings.evidence.design
    if row := findings.comparison(TRAIN_ONLY, UNAUGMENTED):
        said.append(
            f"Against no augmentation (B), augmenting the training images (C) changed {SCORE_NAMES[row['metric']]} by "
            f"{difference_in_words(row)}{findings.averaged_over}. {sureness(row, design.dataset)}"
        )
    if choice := findings.choice:
        said += [] if choice.is_default else [reason(findings)]
        said.append(score_in_words(findings, choice.strategy, choice.model, choice.is_selected))
    return said


def _leak_headline(findings: Findings) -> str:
    if (row := findings.comparison(BEFORE_ANY_SPLIT)) and row["verdict"] == "higher":
        return f"Augmenting before the split (F) flatters the score by {percent(row['difference'])} points."
    return ""


def _leak_sentences(findings: Findings) -> list[str]:
    said = []
    if row := findings.comparison(BEFORE_ANY_SPLIT):
        verb = "flattered" if row["verdict"] == "higher" else "changed"
        doubt = "" if row["verdict"] == "higher" else f" {sureness(row, None)} It leaks all the same."
        said.append(
            f"Augmenting before any split ({row['strategy']}) {verb} {SCORE_NAMES[row['metric']]} on the "
            f"{row['test_set']} test set by {difference_in_words(row)}, against {named(row['reference'])}.{doubt}"
        )
    if (leaky := BEFORE_VALIDATION_SPLIT.letter) in (gaps := findings.validation_gaps).index:
        said.append(
            f"Augmenting before the validation split ({leaky}) leaks into validation: its "
            f"{SCORE_NAMES[findings.evidence.design.validation_metric]} there differed by {points(gaps['gap'][leaky])} "
            f"points from that on the original test set{findings.averaged_over}."
        )
    return said


def _next_step(study: Overview, *, has_alarm: bool) -> NextStep:
    findings, design = study.main, study.main.evidence.design
    if not findings.evidence.is_complete:
        return NextStep("Finish the study.", "augsweep run STUDY")
    if not findings.tests_are_clean:
        return NextStep('For honest scores, set matrix.split_by = "unit" in study.toml.', "augsweep run STUDY --yes")
    if not findings.choice:
        return NextStep('Add "C" to matrix.strategies in study.toml.', "augsweep run STUDY")
    if has_alarm and not study.site_comparisons_ran and not design.is_split_by_site:
        return NextStep(
            'To test on unseen sites, add "by_site" to matrix.controls in study.toml.', "augsweep run STUDY"
        )
    if has_alarm:
        words = "Before you rely on a model, add images so that each site has every class, and then train again."
        return NextStep(words, "augsweep run STUDY --yes")
    row = None if study.budgets else findings.comparison(TRAIN_ONLY, UNAUGMENTED)
    if row and row["more_repeats"] and not design.dataset.has_given_folds:
        repeats = design.repeats + row["more_repeats"]
        return NextStep(
            f"Set matrix.repeats = {repeats} in study.toml. Only the new repeats are trained.", "augsweep run STUDY"
        )
    return NextStep("Keep the recommended model.", "augsweep export STUDY --out model")
