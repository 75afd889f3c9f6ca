from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from simulations import SCENARIOS, one_study, simulate, verdicts
from simulations import marks_of as simulated_marks
from sklearn import metrics

from augsweep.analysis.stats.cases import Cases
from augsweep.analysis.stats.comparisons import all_comparisons, choose_strategy
from augsweep.analysis.stats.intervals import (
    clopper_pearson,
    estimate_accuracy,
    estimate_auc,
    estimate_counts,
    estimate_score,
)
from augsweep.analysis.stats.marks import Marks, marks_of
from augsweep.analysis.stats.metrics import Scoring
from augsweep.analysis.stats.paired import Gap, Question, variance_of_mean
from augsweep.analysis.stats.power import detectable_difference
from augsweep.analysis.stats.verdicts import holm, judged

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


def test_weights_share_out_the_chance_of_a_false_alarm():
    assert holm(np.array([0.03, 0.001, 0.2]), np.array([8.0, 1, 1])) == pytest.approx([0.03 * 9 / 8, 0.01, 0.2])


@pytest.mark.parametrize("metric", ["accuracy", "balanced_accuracy", "auc"])
@pytest.mark.parametrize("classes", [2, 3])
@given(seed=seeds)
def test_the_marks_average_to_the_score(seed, classes, metric):
    cases, scoring = random_cases(seed, classes), Scoring(metric, 1 if classes == 2 else None)
    assert marks_of(cases, scoring).mean() == pytest.approx(estimate_score(cases, scoring).estimate)


@pytest.mark.parametrize(
    ("metric", "statistic"),
    [("balanced_accuracy", lambda c: metrics.balanced_accuracy_score(c.label, c.predicted)), ("auc", fold_mean_auc)],
)
def test_the_marks_vary_as_the_score_does(metric, statistic):
    cases = simulate(SCENARIOS["uneven"], 60, 0, {"C": 0})["C"].test_set("original")
    replicates = [statistic(cases.where(cases.unit != unit)) for unit in range(60)]
    from_marks = variance_of_mean(marks_of(cases, Scoring(metric, 1)), cases.unit)
    assert from_marks == pytest.approx(np.var(replicates) * 59, rel=0.25)


def test_a_gain_of_five_points_is_often_found_with_thirty_patients():
    gains = dict.fromkeys("AB", -0.05) | dict.fromkeys("CDEF", 0.0)
    assert np.mean([verdicts(SCENARIOS["usual"], 30, seed, gains)["CB"] == "higher" for seed in range(100)]) >= 0.4


def main_comparison(scenario, patients, gain, seed=0):
    return all_comparisons(*simulated_marks(scenario, patients, seed, {"B": -gain, "C": 0})).iloc[0]


def test_repeats_narrow_the_interval_but_not_to_nothing():
    def width(repeats):
        rows = [main_comparison(replace(SCENARIOS["usual"], repeats=repeats), 30, 0, seed) for seed in range(15)]
        return np.mean([row["high"] - row["low"] for row in rows])

    once, thrice, often = map(width, (1, 3, 12))
    assert thrice < 0.7 * once and 0.3 * once < often < thrice


def test_the_four_verdicts_are_told_apart():
    calm = replace(SCENARIOS["usual"], model=0.0)
    assert main_comparison(calm, 600, 0.05)["verdict"] == "higher"
    assert main_comparison(calm, 600, 0)["verdict"] == "equivalent"
    assert main_comparison(calm, 10, 0)["verdict"] == "inconclusive"
    marks, units = simulated_marks(calm, 10, 0, {"C": 0})
    assert all_comparisons(marks | {("D", "0"): marks["C", "0"]}, units)["verdict"].tolist() == ["identical"]


def test_an_open_question_says_whether_repeats_or_only_patients_would_settle_it():
    asked = Question("C", "B", "", *[{"0": simulated_marks(SCENARIOS["usual"], 6, 0, {"C": 0})[0]["C", "0"]}] * 2)
    noisy_training = Gap(0.04, False, 1e-4, 1e-4, 9e-4, 0, units=100, folds=5, repeats=1)
    few_patients = replace(noisy_training, by_unit=9e-4, by_unit_in_one_repeat=9e-4, by_training=0)
    [by_repeats], [by_patients] = (judged([asked], [gap]).to_dict("records") for gap in (noisy_training, few_patients))
    assert by_repeats["verdict"] == by_patients["verdict"] == "inconclusive"
    more = by_repeats["more_repeats"]
    assert noisy_training.with_repeats(more).tested().p >= 0.05 > noisy_training.with_repeats(more + 1).tested().p
    assert (by_patients["more_repeats"], by_patients["times_the_patients"]) == (0, 3)


@pytest.mark.parametrize(("name", "patients"), [("usual", 30), ("uneven", 90), ("3 repeats", 30)])
def test_the_difference_that_plan_calls_detectable_is_mostly_detected(name, patients):
    scenario = SCENARIOS[name]
    cases = simulate(replace(scenario, repeats=1), patients, 0, {"C": 0})["C"].test_set("original")
    gain = detectable_difference(cases.label, cases.unit, scenario.folds, scenario.repeats, scenario.metric)
    gains = dict.fromkeys("AB", -gain) | dict.fromkeys("CDE", 0.0)
    assert 0.55 <= np.mean([verdicts(scenario, patients, seed, gains)["CB"] == "higher" for seed in range(40)]) < 1
