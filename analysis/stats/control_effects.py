"""What the controls say. Each lies between two strategies, and so splits their difference in two."""

import pandas as pd

from ...data.strategies import BY_IMAGE, DUPLICATES, MORE_IMAGES
from ..text.wording import difference_in_words
from .comparisons import Question, answered
from .findings import Findings

# By control: what is split, and its two parts as (strategy, reference, what the difference is due to).
_SPLITS = {
    DUPLICATES.letter: (
        "the gap between C and B",
        (DUPLICATES.letter, "B", "more steps"),
        ("C", DUPLICATES.letter, "the augmented views"),
    ),
    BY_IMAGE.letter: (
        "the gap between F and C",
        (BY_IMAGE.letter, "C", "leaked patients"),
        ("F", BY_IMAGE.letter, "leaked copies"),
    ),
    MORE_IMAGES.letter: (
        "the gap between E and C",
        (MORE_IMAGES.letter, "C", "more distinct images"),
        ("E", MORE_IMAGES.letter, "stopping on a leaked validation part"),
    ),
}


def control_comparisons(controls: Findings, others: Findings | None) -> pd.DataFrame:
    if not others:
        return pd.DataFrame()
    asked = []
    for control, (_, *parts) in _SPLITS.items():
        own_folds = control == BY_IMAGE.letter
        for strategy, reference, cause in parts:
            marks = ((controls if letter == control else others).marks_of(letter) for letter in (strategy, reference))
            all_views = own_folds and others.evidence.has_paper_views  # as F is compared
            asked.append(Question(strategy, reference, cause, *marks, own_folds=own_folds, all_views=all_views))
    return answered(asked, others.evidence.units)


def control_sentences(comparisons: pd.DataFrame) -> list[str]:
    rows, said = {(row["strategy"], row["reference"]): row for row in comparisons.to_dict("records")}, []
    for whole, *parts in _SPLITS.values():
        if not (found := [rows[part[:2]] for part in parts if part[:2] in rows]):
            continue
        shares = " and ".join(f"{difference_in_words(row)} came from {row['question']}" for row in found)
        shown = [row["question"] for row in found if row["verdict"] != "inconclusive"]
        if len(found) == 1:
            verdict = "which is more than chance" if shown else "which is inconclusive"
        else:
            verdict = (
                "and neither is conclusive",
                f"but only the effect of {''.join(shown)} is conclusive",
                "and both are conclusive",
            )[len(shown)]
        said.append(f"Of {whole}, {shares}, {verdict}.")
    return said
