"""What the answer says of augmentation sets, controls and budgets."""

from itertools import product
from typing import Any

import pandas as pd

from ...data.controls import CONTROLS, Control
from ..stats.budgets import Budgets
from ..stats.control_effects import effects_of
from ..stats.sets import NO_SET, choose_set
from .wording import difference_in_words, listed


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
            f"the best of the others, {best['strategy']}, differed by {gap}."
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
        return f"{control.findings[effects[0]['verdict']]}{with_set}: {difference_in_words(effects[0])}."
    lower, upper = control.lies_between
    shares = " and ".join(f"{difference_in_words(row)} came from {row['question']}" for row in effects)
    return f"Of the gap between {upper.letter} and {lower.letter}{with_set}, {shares}, {_how_sure(effects)}."


def _how_sure(effects: list[dict[Any, Any]]) -> str:
    conclusive = [row["question"] for row in effects if row["verdict"] != "inconclusive"]
    if len(effects) == 1:
        return "which is more than chance" if conclusive else "which is inconclusive"
    if len(conclusive) == 1:
        return f"but only the effect of {conclusive[0]} is conclusive"
    return "and both are conclusive" if conclusive else "and neither is conclusive"


def worth_in_words(worth: float, worth_is: str) -> str:
    rounded = float(f"{worth:.2g}") if worth_is == "about" else worth
    return f"{worth_is} {rounded:,.0f}"


def budget_sentences(budgets: Budgets | None) -> list[str]:
    if not budgets:
        return []
    said = []
    for overall in budgets.overall.to_dict("records"):
        rows = budgets.gains[budgets.gains["arm"] == overall["strategy"]]
        first, *others = map(worth_in_words, rows["worth"], rows["worth_is"])
        smallest, *larger = rows["images"]
        worths = [f"{smallest:,} images did as well as {first} without"]
        worths += [f"{images:,} as {worth}" for images, worth in zip(larger, others, strict=True)]
        doubt = ", which is inconclusive" if overall["verdict"] == "inconclusive" else ""
        said.append(
            f"With {overall['strategy']}, {'; '.join(worths)}. "
            f"Over these budgets it changed accuracy by {difference_in_words(overall)}{doubt}."
        )
    return said
