"""What the answer says of augmentation sets, controls and budgets."""

from itertools import product
from typing import Any

import pandas as pd

from ...data.controls import CONTROLS, Control
from ..stats.budgets import Budgets
from ..stats.control_effects import effects_of
from ..stats.findings import Findings
from ..stats.sets import NO_SET, choose_set
from ..stats.verdicts import ALIKE, DIFFERENT
from .wording import SCORE_NAMES, difference_in_words, listed, percent, sureness, within_margin


def set_headline(comparisons: pd.DataFrame, names: list[str]) -> str:
    if not (rivals := [row for row in comparisons.to_dict("records") if row["reference"] == names[0]]):
        return ""
    if (chosen := choose_set(comparisons, names)) != names[0]:
        gain = next(row["difference"] for row in rivals if row["strategy"] == chosen)
        return f"The augmentation set {chosen} beat {names[0]} by {percent(gain)} points."
    return f"No augmentation set was shown to beat {names[0]}."


def budget_headline(budgets: Budgets | None) -> str:
    if not budgets or budgets.overall.empty:
        return ""
    best = max(budgets.overall.to_dict("records"), key=lambda row: (row["verdict"] == "higher", row["difference"]))
    if best["verdict"] == "higher":
        return (
            f"With few images, augmenting with {best['strategy']} gained "
            f"{percent(best['difference'])} points on average."
        )
    if best["verdict"] in ALIKE:
        return f"Over these budgets, augmenting made no real difference ({within_margin(best)})."
    if best["verdict"] == "lower":
        return f"Over these budgets, augmenting lost {percent(-best['difference'])} points or more."
    return "This study can't tell whether augmenting helps when images are few."


def set_sentences(comparisons: pd.DataFrame, names: list[str]) -> list[str]:
    if not (rows := comparisons.to_dict("records")):
        return []
    chosen, rivals = choose_set(comparisons, names), [row for row in rows if row["reference"] == names[0]]
    said = []
    if best := max(rivals, key=lambda row: (row["strategy"] == chosen, row["difference"]), default=None):
        gap = difference_in_words(best)
        said.append(
            f"The augmentation set {chosen} beat {names[0]} by {gap}, so the other answers are about {chosen}."
            if chosen != names[0]
            else f"No augmentation set was shown to beat {names[0]} on a clean test set; "
            f"the best of the others, {best['strategy']}, differed by {gap}. {sureness(best, None)}"
        )
    if harmful := [row["strategy"] for row in rows if row["reference"] == NO_SET and row["verdict"] == "lower"]:
        said.append(f"{listed(harmful)} did worse than no augmentation.")
    return said


def control_sentences(comparisons: pd.DataFrame) -> list[str]:
    records, said = comparisons.to_dict("records"), []
    names = list(dict.fromkeys(row["augmentation"] for row in records))
    for control, name in product(CONTROLS.values(), names):
        rows = {(row["strategy"], row["reference"]): row for row in records if row["augmentation"] == name}
        pairs = [(effect.strategy, effect.reference) for effect in effects_of(control)]
        if found := [rows[pair] for pair in pairs if pair in rows]:
            said.append(_control_sentence(control, found, f" with {name}" if len(names) > 1 else ""))
    return said


def _control_sentence(control: Control, effects: list[dict[Any, Any]], with_set: str) -> str:
    if control.findings:
        [row] = effects
        doubt = f" {sureness(row, None)}" if row["verdict"] == "inconclusive" else ""
        finding = control.findings["alike" if row["verdict"] in ALIKE else row["verdict"]]
        return f"{finding}{with_set}: {difference_in_words(row)}.{doubt}"
    lower, upper = control.lies_between
    shares = " and ".join(f"{difference_in_words(row)} came from {row['question']}" for row in effects)
    return f"Of the gap between {upper.letter} and {lower.letter}{with_set}, {shares}, {_how_sure(effects)}."


def _how_sure(effects: list[dict[Any, Any]]) -> str:
    conclusive = [row["question"] for row in effects if row["verdict"] in DIFFERENT]
    if len(conclusive) == len(effects):
        return "which is more than chance" if len(effects) == 1 else "and both are more than chance"
    shown = f"only the effect of {conclusive[0]}" if conclusive else "none of that"
    return f"but allowing for the several comparisons, {shown} was shown to be more than chance"


def worth_in_words(worth: float, worth_is: str) -> str:
    rounded = float(f"{worth:.2g}") if worth_is == "about" else worth
    return f"{worth_is} {rounded:,.0f}"


def budget_sentences(budgets: Budgets | None, findings: Findings) -> list[str]:
    if not budgets:
        return []
    said = []
    for overall in budgets.overall.to_dict("records"):
        rows = budgets.gains[budgets.gains["arm"] == overall["strategy"]]
        first, *others = map(worth_in_words, rows["worth"], rows["worth_is"])
        smallest, *larger = rows["images"]
        worths = [f"{smallest:,} images did as well as {first} without"]
        worths += [f"{images:,} as {worth}" for images, worth in zip(larger, others, strict=True)]
        said.append(
            f"With {overall['strategy']}, {'; '.join(worths)}. "
            f"Over these budgets it changed {SCORE_NAMES[overall['metric']]} by {difference_in_words(overall)}. "
            + sureness(overall, findings.evidence.design.dataset)
        )
    return said
