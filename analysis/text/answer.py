"""The study's answer, in a few plain sentences."""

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
from .wording import accuracy_in_words, difference_in_words, named, percent, points


def headline(findings: Findings) -> str:
    if not (choice := findings.choice):
        return f"No strategy can be recommended: only {BEFORE_ANY_SPLIT.letter} has results, and it leaks."
    strategy, evidence = STRATEGIES[choice.strategy], findings.evidence
    with_set = f", {evidence.augmentation}" if strategy.is_augmented and not evidence.has_paper_views else ""
    advice = f"{strategy.advice} (strategy {choice.strategy}{with_set})"
    if not choice.is_default or (findings.tests_are_clean and _has_a_win(findings, choice.strategy)):
        return f"{advice[0].upper()}{advice[1:]}."
    return f"Inconclusive. Keep to the default: {advice}."


def reason(findings: Findings) -> str:
    """Say why the chosen strategy was chosen."""
    assert findings.choice
    strategy, default = findings.choice.strategy, default_strategy(set(findings.cells["strategy"]))
    if not findings.choice.is_default:
        said = f"{strategy} beat the default, {default}, on clean test sets, after Holm's correction."
        if STRATEGIES[strategy].leak == "validation":
            said += " Its validation scores are inflated; trust only its test scores."
        return said
    if not findings.tests_are_clean:
        return f"{strategy} is the default, and with no clean test set nothing can replace it."
    if findings.cells.loc[has_clean_test(findings.cells), "strategy"].nunique() == 1:
        return f"{strategy} is the only strategy with a clean test set that has results."
    return f"{strategy} is the default, and no other strategy was shown to beat it. That doesn't prove them equal."


def score_in_words(findings: Findings, strategy: str, model: str, is_selected: bool) -> str:
    cell = findings.cell(strategy, model)
    text = (
        f"With {named(strategy, cell['leak'])}, {model} had a cross-validated accuracy of "
        f"{accuracy_in_words(cell['accuracy'], cell['low'], cell['high'])} on the {cell['test_set']} test set; "
        f"always naming the commonest class gives {percent(cell['majority_baseline'])} %."
    )
    if is_selected:
        text += " It was selected as the best by this score, which is therefore likely to be a little high."
    return text + (f" Beware: {cell['flag']}." if cell["flag"] else "")


def sentences(findings: Findings) -> list[str]:
    """Return the sentences that follow the headline."""
    said = []
    if choice := findings.choice:
        said += [reason(findings), score_in_words(findings, choice.strategy, choice.model, choice.is_selected)]
    if row := findings.comparison(TRAIN_ONLY, UNAUGMENTED):
        effect = {"higher": "helped", "lower": "did harm", "inconclusive": "had an inconclusive effect"}[row["verdict"]]
        sides = f"{row['strategy']} against {row['reference']}"
        said.append(f"Augmenting the training part {effect}: {difference_in_words(row)}, {sides}.")
    if row := findings.comparison(BEFORE_ANY_SPLIT):
        verb = "flattered" if row["verdict"] == "higher" else "moved"
        doubt = ", which is inconclusive; it leaks all the same" if row["verdict"] == "inconclusive" else ""
        gap = f"{difference_in_words(row)} against {row['reference']}"
        said.append(f"Augmenting before any split ({row['strategy']}) {verb} test accuracy by {gap}{doubt}.")
    cells, leaky = findings.cells, BEFORE_VALIDATION_SPLIT.letter
    if len(own := cells[(cells["strategy"] == leaky) & (cells["test_set"] == "augmented")]):
        gap = points(float((own["val_accuracy"] - own["accuracy"]).mean()))
        said.append(
            f"{leaky}'s validation part leaks: its validation accuracy minus its test accuracy was {gap} points."
        )
    return said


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
        said.append("The images were split one by one, and units cross into the test part: every test score leaks.")
    if not dataset.has_groups:
        said.append(
            "No groups were given, so patient leakage is unchecked. If images share patients or slides, "
            "all scores may be too high and all intervals too narrow."
        )
    if dataset.family_source == "off":
        said.append("Turned, cropped or recoloured copies were not looked for. If there are any, every strategy leaks.")
    if dataset.copies:
        said.append(
            f"{dataset.copies:,} images are copies of one another, so {UNAUGMENTED.letter} is not truly unaugmented."
        )
    said += dataset.cautions
    if flagged := int((findings.cells["flag"] != "").sum()):
        said.append(
            f"{flagged} of {counted(len(findings.cells), 'cell')} predict one class in some trial, "
            "or don't beat the majority class."
        )
    return said


def _has_a_win(findings: Findings, strategy: str) -> bool:
    rows = findings.comparisons[has_clean_test(findings.comparisons)]
    won = (rows["strategy"] == strategy) & (rows["verdict"] == "higher")
    return bool((won | ((rows["reference"] == strategy) & (rows["verdict"] == "lower"))).any())
