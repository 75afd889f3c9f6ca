from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from simulations import SCENARIOS, one_study, simulate
from sklearn import metrics

from augsweep.analysis.stats.cases import Cases
from augsweep.analysis.stats.comparisons import all_comparisons, choose_strategy
from augsweep.analysis.stats.intervals import clopper_pearson, estimate_accuracy, estimate_auc, estimate_counts
from augsweep.analysis.stats.marks import Marks
from augsweep.analysis.stats.verdicts import holm

seeds = st.integers(0, 2**32)


def random_cases(seed, classes, units=12, folds=3):
    """With ties among the logits, and units that hold several classes."""
    rng = np.random.default_rng(seed)
    unit = np.repeat(np.arange(units), rng.integers(classes, 12, units))
    label = np.arange(len(unit)) % classes
    logits = (rng.normal(size=(len(unit), classes)) + np.eye(classes)[label]).round(0 if classes == 2 else 6)
    return Cases(np.arange(len(unit)), 0 * unit, label, unit, 0 * unit + 1, unit % folds + 1, logits)


def by_definition(cases, statistic, evidence):
    """The interval, with every jackknife replicate computed from scratch."""
    variances = []
    for groups in (cases.unit, cases.fold):
        replicates = [statistic(cases.where(groups != group)) for group in np.unique(groups)]
        variances.append(np.var(replicates) * (len(replicates) - 1))
    p, units = statistic(cases), len(set(cases.unit[evidence]))
    n = min(evidence.sum(), p * (1 - p) / max(variances)) * (1.96 / stats.t.ppf(0.975, units - 1)) ** 2
    return p, stats.beta.ppf(0.025, p * n, n - p * n + 1), stats.beta.ppf(0.975, p * n + 1, n - p * n)


def fold_mean_auc(cases):
    if cases.logits.shape[1] == 2:
        truth, scores = cases.label, cases.logits[:, 1] - cases.logits[:, 0]
    else:
        truth, scores = np.eye(3)[cases.label], np.exp(cases.logits) / np.exp(cases.logits).sum(axis=1, keepdims=True)
    return np.mean([metrics.roc_auc_score(truth[cases.fold == f], scores[cases.fold == f]) for f in set(cases.fold)])


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("seed", range(3))
def test_estimates_equal_scikit_learns_and_intervals_their_definition(seed, classes):
    cases, positive = random_cases(seed, classes), 1 if classes == 2 else None
    found, recalls = estimate_counts(cases, positive)
    everything = np.ones(len(cases), bool)
    for estimate, statistic, evidence in (
        (found["accuracy"], lambda c: metrics.accuracy_score(c.label, c.predicted), everything),
        (estimate_accuracy(cases), lambda c: metrics.accuracy_score(c.label, c.predicted), everything),
        (found["balanced_accuracy"], lambda c: metrics.balanced_accuracy_score(c.label, c.predicted), everything),
        (found["macro_f1"], lambda c: metrics.f1_score(c.label, c.predicted, average="macro"), everything),
        (recalls[1], lambda c: metrics.recall_score(c.label == 1, c.predicted == 1), cases.label == 1),
        (estimate_auc(cases, positive), fold_mean_auc, everything),
    ):
        assert estimate == pytest.approx(by_definition(cases, statistic, evidence))
    if classes == 2:
        assert np.array([found["specificity"], found["sensitivity"]]) == pytest.approx(np.array(recalls))


@given(seeds)
def test_copies_are_not_evidence(seed):
    cases = random_cases(seed, 2)
    copied = cases.where(np.tile(np.arange(len(cases)), 8))
    repeated = replace(copied, repeat=np.repeat(np.arange(1, 9), len(cases)))
    for more in (copied, repeated):
        assert estimate_accuracy(more) == pytest.approx(estimate_accuracy(cases))
        assert estimate_auc(more, 1) == pytest.approx(estimate_auc(cases, 1))


def test_a_perfect_score_is_as_sure_as_its_units_allow():
    cases = random_cases(0, 2)
    perfect = estimate_accuracy(replace(cases, logits=np.eye(2)[cases.label]))
    assert perfect == pytest.approx(clopper_pearson(1.0, 12 * (1.96 / stats.t.ppf(0.975, 11)) ** 2))
    assert perfect.low < 0.75


def test_a_class_in_two_units_gets_no_interval():
    cases = random_cases(0, 2)
    cases = replace(cases, label=cases.label * (cases.unit < 2))
    found, _ = estimate_counts(cases, 1)
    for estimate in (found["sensitivity"], found["balanced_accuracy"], estimate_auc(cases, 1)):
        assert not np.isnan(estimate.estimate) and np.isnan(estimate.low)
    assert found["specificity"].low < found["specificity"].estimate


def test_holm():
    adjusted = holm(np.array([0.04, 0.01, np.nan, 0.03, 0.5]))
    assert adjusted == pytest.approx([0.12, 0.05, np.nan, 0.12, 1.0], nan_ok=True)


def comparisons(gains, keep=lambda strategy, cases: cases):
    cases = simulate(SCENARIOS["usual"], 90, 0, gains)
    units = next(iter(cases.values())).unit[::8]
    marks = {(s, "model"): Marks.of(keep(s, found), 1, len(units)) for s, found in cases.items()}
    return cases, all_comparisons(marks, units)


def test_differences_are_paired_on_what_both_sides_have_tested():
    cases, table = comparisons({"B": -0.1, "C": 0}, lambda s, cases: cases.where(cases.fold <= (3 if s == "B" else 5)))
    b, c = (cases[s].where((cases[s].fold <= 3) & (cases[s].view == 0)) for s in "BC")
    [row] = table.itertuples()
    assert (row.difference, row.folds) == (pytest.approx(c.right.mean() - b.right.mean()), 3)


@pytest.mark.parametrize(
    ("gains", "clean", "chosen"),
    [
        ({"B": 0, "C": 0, "D": 0.005, "F": 0.14}, True, "C"),
        ({"B": 0.12, "C": -0.1, "D": -0.1}, True, "B"),
        ({"C": -0.1, "D": -0.1, "E": 0.1}, True, "E"),
        ({"C": -0.1, "D": -0.1, "E": 0.1}, False, "C"),
        ({"F": 0}, True, None),
    ],
)
def test_only_an_adjusted_win_on_clean_tests_replaces_c_and_f_never_does(gains, clean, chosen):
    assert choose_strategy(comparisons(gains)[1], set(gains), clean) == chosen


def test_intervals_cover_and_comparisons_keep_calm_in_simulation():
    rates = pd.DataFrame([one_study(SCENARIOS["usual"], 10, seed) for seed in range(100)]).astype(float).mean()
    assert rates.filter(regex="original|augmented").min() >= 0.9
    assert rates["any false positive"] <= 0.075


def test_more_than_127_folds_all_count():
    image = np.arange(300)

    def marks(is_right):
        logits = np.eye(2)[np.where(is_right, 0, 1)]
        zeros = np.zeros_like(image)
        return Marks.of(Cases(image, zeros, zeros, image, zeros + 1, image + 1, logits), 1, len(image))

    compared = all_comparisons({("C", "model"): marks(image >= 0), ("B", "model"): marks(image < 150)}, image)
    assert compared[["difference", "folds"]].to_numpy().tolist() == [[0.5, 300]]
