"""Sets, controls and budgets on simulated trials with known accuracies."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from simulations import SCENARIOS, simulate

from augsweep.analysis.report.sections import compose
from augsweep.analysis.stats.budgets import equivalent_images
from augsweep.analysis.stats.overview import overview
from augsweep.data.augmentations import Augmentation
from augsweep.data.controls import EVERY_STRATEGY
from simulated import CLASSES, evidence

PAPER = "flips_turns"


def study(gains):
    """`gains` is by (strategy, set, budget)."""
    base = evidence({"C": 0}, patients=400)
    cases = simulate(SCENARIOS["usual"], 400, 0, {"F" if key[0] == "F" else key: gain for key, gain in gains.items()})

    def predictions(arm):
        found = cases["F" if arm.strategy == "F" else (arm.strategy, arm.augmentation, arm.budget)]
        logits = {f"logit_{name}": column for name, column in zip(CLASSES, found.logits.T, strict=True)}
        paths = pd.Categorical.from_codes(found.image, base.images["path"])
        return pd.DataFrame({"path": paths, "view": found.view, "repeat": 1, "fold": found.fold} | logits)

    def spread(rows):
        return pd.concat(rows.assign(strategy=s, augmentation=name, budget=budget) for s, name, budget in gains)

    tables = {name: spread(getattr(base, name)) for name in ("planned", "runs", "trials", "epochs")}
    tables["runs"]["leak"] = [EVERY_STRATEGY[letter].leak for letter in tables["runs"]["strategy"]]
    sets = {name: None if name == PAPER else Augmentation(stain=0.3) for letter, name, _ in gains if letter != "B"}
    return replace(base, **tables, predictions=predictions, design=replace(base.design, sets=sets, budget_samples=8000))


def test_a_set_replaces_the_first_only_by_a_win_and_the_answer_is_then_about_it():
    gains = {("B", PAPER, "all"): -0.1, ("C", PAPER, "all"): -0.1, ("C", "bad", "all"): -0.25}
    document = compose(overview(study(gains)))
    assert document.headline.startswith("No augmentation set was shown to beat flips_turns.")
    assert document.further[1] == "bad did worse than no augmentation."

    found = overview(study(gains | {("C", "stain", "all"): 0.05}))
    document = compose(found)
    assert document.headline.startswith("The augmentation set stain beat flips_turns by 1")
    assert "Split first, then augment only the training part (strategy C, stain)." in document.headline
    assert found.sets.set_index(["strategy", "reference"])["difference"]["stain", PAPER] == pytest.approx(
        0.15, abs=0.03
    )
    assert (
        found.main.choice.is_selected
        and "7 copies with random changes in each stain of up to 30%" in document.attachments["methods.txt"]
    )
    assert len(found.summary.query("metric == 'accuracy'")) == 4 * 2


def test_no_set_is_chosen_on_test_sets_that_leak():
    leaky = study({("C", PAPER, "all"): -0.1, ("C", "stain", "all"): 0.05})
    assert overview(replace(leaky, runs=leaky.runs.assign(leak="test"))).main.evidence.augmentation == PAPER


def test_each_control_splits_a_difference_into_its_causes():
    gains = {"B": -0.25, "C-duplicates": -0.1, "C": -0.1, "C-more-images": -0.1, "E": -0.1, "C-by-image": 0, "F": 0.1}
    found = overview(study({(letter, PAPER, "all"): gain for letter, gain in gains.items()}))
    differences = found.control_comparisons.set_index("question")["difference"]
    assert differences.tolist() == pytest.approx([0.15, 0, 0.1, 0.1, 0, 0], abs=0.03)
    steps, leaks, images = (sentence for sentence in compose(found).answer if sentence.startswith("Of "))
    assert steps.endswith("only the effect of more steps was shown to be more than chance.")
    assert "from leaked patients" in leaks and leaks.endswith("leaked copies, and both are more than chance.")
    assert "more distinct images" in images and images.endswith("none of that was shown to be more than chance.")
    assert set(found.main.cells["strategy"]) == set("BCEF")


def test_a_budget_is_worth_the_plain_images_that_score_the_same():
    plain = {"1000": 0.1, "100": -0.1, "10": -0.3}
    gains = {("B", PAPER, n): gain for n, gain in plain.items()} | {("C", PAPER, n): -0.1 for n in plain}
    found = overview(study(gains))
    assert found.budgets.gains["worth"].tolist() == pytest.approx([100] * 3, rel=0.3)
    assert found.budgets.gains["verdict"].tolist() == ["higher", "inconclusive", "lower"]
    document = compose(found)
    assert found.budgets.overall["difference"].item() == pytest.approx(found.budgets.gains["difference"].mean())
    assert document.further[0].startswith("With flips_turns, 10 images did as well as about")
    assert "only 1000 images" in document.cautions[0]

    right = {int(n): found.parts[PAPER, n].marks["C", "model"].share_right == 1 for n in plain}
    for images, expected in ((100, right[100] & ~right[10]), (1000, right[1000] & ~right[100] & ~right[10])):
        listed = found.budgets.newly_right.groupby("images").get_group(images)
        assert sorted(listed.index) == np.flatnonzero(expected).tolist()


def test_the_headline_of_a_study_of_budgets_is_about_its_budgets():
    gains = {
        (letter, PAPER, n): 0.06 * (letter == "C" and n != "1000") for n in ("1000", "100", "10") for letter in "BC"
    }
    assert compose(overview(study(gains))).headline.startswith("With few images, augmenting with flips_turns gained")


def test_a_budget_with_no_room_for_copies_is_not_what_the_answer_is_about():
    gains = {(letter, PAPER, n): 0.05 * (letter == "C" and n == "10") for n in ("8000", "10") for letter in "BC"}
    found = overview(study(gains))
    assert found.main.evidence.budget == "10" and found.budgets.gains["images"].tolist() == [10]
    assert len(found.budgets.points) == 4


@pytest.mark.parametrize(
    ("accuracy", "expected"),
    [
        (0.4, (10, "fewer than")),
        (0.5, (10, "about")),
        (0.6, (20, "about")),
        (0.7, (40, "about")),
        (0.95, (640, "more than")),
    ],
)
def test_equivalent_images_are_read_off_a_rising_curve(accuracy, expected):
    worth, words = equivalent_images(np.array([10, 40, 160, 640]), np.array([0.5, 0.75, 0.65, 0.9]), accuracy)
    assert (round(worth), words) == expected
