"""How many real images augmentation is worth."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.optimize import isotonic_regression

from ...data.strategies import TRAIN_ONLY, UNAUGMENTED, WHOLE_BUDGET
from ..evidence import is_augmented
from .findings import Findings, mean_curves
from .paired import Question
from .sets import NO_SET
from .verdicts import answered

_WORTH = ["accuracy", "score", "worth", "worth_is"]


@dataclass(frozen=True)
class Budgets:
    """`arm` is a set's name, for C, or NO_SET, for B. `images` is the budget."""

    points: pd.DataFrame  # a row for each (arm, model, images): the scores on the original test set
    curves: pd.DataFrame  # and for each of their epochs
    gains: pd.DataFrame  # a row for each (set, images): C against B, and what that is `worth`
    overall: pd.DataFrame  # a row for each set: the same over all budgets
    followed: tuple[str, str]  # the arm and model of `newly_right`
    newly_right: pd.DataFrame  # a row for each image that the smallest budget got wrong and a larger one right


def weigh_budgets(parts: Mapping[tuple[str, str], Findings]) -> Budgets | None:
    limited = {(name, int(budget)): found for (name, budget), found in parts.items() if budget != WHOLE_BUDGET}
    if not (limited := dict(sorted(limited.items(), key=lambda item: item[0][1]))):
        return None

    def gathered(tables: list[pd.DataFrame], *keys: str) -> pd.DataFrame:
        rows = pd.concat(
            table.assign(arm=np.where(is_augmented(table), name, NO_SET), images=images)
            for (name, images), table in zip(limited, tables, strict=True)
        )
        return rows.drop_duplicates(["arm", "model", "images", *keys], ignore_index=True)

    points = gathered([found.judged for found in limited.values()])
    kept = ["arm", "model", "images", "accuracy", "low", "high", "trials", "planned_trials"]
    points = points[[*kept, "metric", "score", "score_low", "score_high"]]
    evidence = next(iter(limited.values())).evidence
    total = evidence.design.budget_samples
    with_copies = {key: found for key, found in limited.items() if key[1] < total}

    def question(name: str, budgets: list[int]) -> Question:
        """Budgets are pooled as models are."""
        own, plain = (
            {f"{n} {model}": marks for n in budgets for model, marks in limited[name, n].marks_of(letter).items()}
            for letter in (TRAIN_ONLY.letter, UNAUGMENTED.letter)
        )
        return Question(name, NO_SET, str(budgets[0]), own, plain)

    names = dict.fromkeys(name for name, _ in with_copies)
    overall = answered([question(name, [n for own, n in with_copies if own == name]) for name in names], evidence.units)
    gains = answered([question(name, [images]) for name, images in with_copies], evidence.units)
    gains = gains.rename(columns={"strategy": "arm", "question": "images"})
    gains = gains.astype({"images": int})
    worth = [_worth(points, row["arm"], row["images"]) for row in gains.to_dict("records")]
    gains[_WORTH] = pd.DataFrame(worth, columns=_WORTH)

    # Fixed by the matrix's order, not by the scores.
    arm, model = points.sort_values("arm", key=lambda arms: arms == NO_SET, kind="stable")[["arm", "model"]].iloc[0]
    followed = UNAUGMENTED if arm == NO_SET else TRAIN_ONLY
    right = {
        images: marks.share_right
        for (name, images), found in limited.items()
        if arm in (name, NO_SET) and (marks := found.marks.get((followed.letter, model)))
    }
    curves = gathered([mean_curves(found.evidence) for found in limited.values()], "epoch").drop(columns="strategy")
    return Budgets(points, curves, gains, overall, (arm, model), _newly_right(pd.DataFrame(right), evidence.images))


def equivalent_images(budgets: np.ndarray, accuracies: np.ndarray, accuracy: float) -> tuple[float, str]:
    """Find where a rising fit to the accuracies, straight between budgets on a log scale, reaches `accuracy`."""
    rising = isotonic_regression(accuracies).x
    if accuracy > rising[-1]:
        return budgets[-1], "more than"
    if accuracy < rising[0]:
        return budgets[0], "fewer than"
    reached = int(np.searchsorted(rising, accuracy))
    span = slice(max(0, reached - 1), reached + 1)
    return float(np.exp(np.interp(accuracy, rising[span], np.log(budgets[span])))), "about"


def _worth(points: pd.DataFrame, arm: str, images: int) -> tuple[float, float, float, str]:
    """Return the arm's accuracy and score, and how many plain images score so, over the models that have both."""
    plain = points[points["arm"] == NO_SET].pivot(index="images", columns="model", values="score")
    own = points[(points["arm"] == arm) & (points["images"] == images)].set_index("model")
    models = own.index.intersection(plain.iloc[plain.index.get_loc(images)].dropna().index)
    curve, (accuracy, score) = plain[models].dropna().mean(axis=1), own.loc[models, ["accuracy", "score"]].mean()
    return accuracy, score, *equivalent_images(curve.index.to_numpy(), curve.to_numpy(), score)


def _newly_right(shares: pd.DataFrame, images: pd.DataFrame) -> pd.DataFrame:
    """`shares` has a column for each budget: in how many of the repeats each image was right."""
    right = shares.dropna() > 0.5
    late = right[right.any(axis=1) & ~right.iloc[:, 0]]
    first = late.columns[late.to_numpy().argmax(axis=1)]
    stays = late.cummax(axis=1).eq(late).all(axis=1)
    found = images.loc[late.index, ["path", "label"]].assign(images=first, stays_right=stays)
    return found.sort_values(["images", "stays_right"], ascending=[True, False], kind="stable")
