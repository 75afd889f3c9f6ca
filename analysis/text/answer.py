"""The study's answer, in a few plain sentences."""

from ...data.errors import counted
from ...data.strategies import WHOLE_BUDGET
from ..stats.comparisons import default_strategy
from ..stats.findings import Findings
from .wording import accuracy_in_words, difference_in_words, named, percent, points

ADVICE = {
    "A": "augment only the validation part",
    "B": "augment nothing",
    "C": "split first, then augment only the training part",
    "D": "split first, then augment the training and validation parts",
    "E": "set the test part aside, then augment before the validation split",
}


def headline(findings: Findings) -> str:
    if not (choice := findings.choice):
        return "No strategy can be recommended: only F has results, and it leaks."
    with_set = (
        "" if findings.evidence.has_paper_views or choice.strategy == "B" else f", {findings.evidence.augmentation}"
    )
    advice = f"{ADVICE[choice.strategy]} (strategy {choice.strategy}{with_set})"
    if not choice.is_default or (findings.tests_are_clean and _has_a_win(findings, choice.strategy)):
        return f"{advice[0].upper()}{advice[1:]}."
    return f"Inconclusive. Keep to the default: {advice}."


def reason(findings: Findings) -> str:
    """Why the chosen strategy was chosen."""
    assert findings.choice
    strategy, default = findings.choice.strategy, default_strategy(set(findings.cells["strategy"]))
    if not findings.choice.is_default:
        caution = " Its validation scores are inflated; trust only its test scores." if strategy == "E" else ""
        return f"{strategy} beat the default, {default}, on clean test sets, after Holm's correction.{caution}"
    if not findings.tests_are_clean:
        return f"{strategy} is the default, and with no clean test set nothing can replace it."
    if findings.cells["strategy"][findings.cells["strategy"] != "F"].nunique() == 1:
        return f"{strategy} is the only strategy with a clean test set that has results."
    return f"{strategy} is the default, and no other strategy was shown to beat it. That doesn't prove them equal."


def score(findings: Findings, strategy: str, model: str, is_selected: bool) -> str:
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
    """What follows the headline."""
    said = []
    if choice := findings.choice:
        said += [reason(findings), score(findings, choice.strategy, choice.model, choice.is_selected)]
    if row := findings.comparison("C", "B"):
        effect = {"higher": "helped", "lower": "did harm", "inconclusive": "had an inconclusive effect"}[row["verdict"]]
        said.append(f"Augmenting the training part {effect}: {difference_in_words(row)}, C against B.")
    if row := findings.comparison("F"):
        gap = f"{difference_in_words(row)} against {row['reference']}"
        effect = f"flattered test accuracy by {gap}" if row["verdict"] == "higher" else f"moved test accuracy by {gap}"
        doubt = ", which is inconclusive; it leaks all the same" if row["verdict"] == "inconclusive" else ""
        said.append(f"Augmenting before any split (F) {effect}{doubt}.")
    if len(e := findings.cells.query("strategy == 'E' and test_set == 'augmented'")):
        gap = float((e["val_accuracy"] - e["accuracy"]).mean())
        said.append(
            f"E's validation part leaks: its validation accuracy minus its test accuracy was {points(gap)} points."
        )
    return said


def cautions(findings: Findings) -> list[str]:
    evidence, said = findings.evidence, []
    if not evidence.is_complete:
        said.append(
            f"This study is unfinished: {evidence.progress[0]} of {counted(evidence.progress[1], 'trial')} have "
            "results. Comparisons use only what both sides have tested, and every figure may change."
        )
    if evidence.budget != WHOLE_BUDGET:
        said.append(f"Unless they name another budget, the figures are for training on only {evidence.budget} images.")
    if evidence.was_screened and evidence.settings.get("augmentations"):
        said.append(
            "`augsweep screen` saw this study's test images, all but those that the first fold had at the time. "
            "A set chosen with it may score a little too high."
        )
    if not findings.tests_are_clean:
        said.append("The images were split one by one, and units cross into the test part: every test score leaks.")
    if not evidence.has_groups:
        said.append(
            "No groups were given, so patient leakage is unchecked. If images share patients or slides, "
            "all scores may be too high and all intervals too narrow."
        )
    if evidence.family_source == "off":
        said.append("Turned, cropped or recoloured copies were not looked for. If there are any, every strategy leaks.")
    if evidence.copies:
        said.append(f"{evidence.copies:,} images are copies of one another, so B is not truly unaugmented.")
    if flagged := int((findings.cells["flag"] != "").sum()):
        said.append(
            f"{flagged} of {counted(len(findings.cells), 'cell')} predict one class in some trial, "
            "or don't beat the majority class."
        )
    return said


def _has_a_win(findings: Findings, strategy: str) -> bool:
    rows = findings.comparisons[findings.comparisons["strategy"] != "F"]
    won = (rows["strategy"] == strategy) & (rows["verdict"] == "higher")
    return bool((won | ((rows["reference"] == strategy) & (rows["verdict"] == "lower"))).any())
