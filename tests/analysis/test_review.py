from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit
from sklearn import metrics

from augsweep.analysis.stats.findings import analyse
from augsweep.analysis.stats.review import broken_down, review
from augsweep.training.ranking import best_thresholds
from simulated import CLASSES, evidence


@pytest.fixture(scope="module")
def found():
    return evidence({"C": 0}, patients=30, scenario="harsh")


def originals(found):
    cases = found.cases(found.arm("C", "model")).test_set("original")
    return cases, cases.logits[:, 1] - cases.logits[:, 0]


def test_calibration_and_precision_equal_scikit_learns(found):
    reviewed, (cases, odds) = review(found, found.arm("C", "model")), originals(found)
    assert reviewed.brier == pytest.approx(metrics.brier_score_loss(cases.label, expit(odds)))
    bands = reviewed.calibration
    assert np.average(bands["observed"], weights=bands["samples"]) == pytest.approx(cases.label.mean())
    areas = [metrics.average_precision_score(cases.label[cases.fold == f], odds[cases.fold == f]) for f in range(1, 6)]
    assert reviewed.precision["average_precision"].iloc[0] == pytest.approx(np.mean(areas))


def test_each_fold_is_judged_at_its_own_validation_threshold(found):
    chosen = found.trials.assign(thresholds=[[-fold / 2, fold / 2] for fold in found.trials["fold"]])
    cases, odds = originals(found)
    rows = review(replace(found, trials=chosen), found.arm("C", "model")).thresholds.set_index("metric")["estimate"]
    is_called = odds > cases.fold / 2
    assert rows.tolist() == pytest.approx([is_called[cases.label == 1].mean(), (~is_called[cases.label == 0]).mean()])
    assert review(found, found.arm("C", "model")).thresholds.empty


def test_the_threshold_is_youdens(found):
    cases, odds = originals(found)
    false, true, _ = metrics.roc_curve(cases.label, odds)
    is_called = odds > best_thresholds(cases.label, cases.logits)[1]
    assert is_called[cases.label == 1].mean() - is_called[cases.label == 0].mean() == pytest.approx(
        (true - false).max()
    )
    assert best_thresholds(0 * cases.label, cases.logits) == [None, None]


def test_a_planted_wrong_label_comes_first_among_the_mistakes(found):
    cases, odds = originals(found)
    images, surest = found.images.copy(), int(cases.image[odds.argmax()])
    images.loc[surest, "label"] = CLASSES[0]
    mistakes = review(replace(found, images=images), found.arm("C", "model")).mistakes
    assert mistakes.iloc[0][["path", "label", "predicted"]].tolist() == [images["path"][surest], *CLASSES]


def test_whole_patients_are_called_by_their_mean_probability(found):
    cases, odds = originals(found)
    called = np.bincount(cases.unit, expit(odds)) / np.bincount(cases.unit) > 0.5
    accuracy = analyse(found).patients.set_index("metric").loc["accuracy"]
    assert accuracy["estimate"] == pytest.approx((called == np.arange(30) % 2).mean()) and accuracy["low"] < 0.95
    assert analyse(evidence({"C": 0}, patients=10)).patients.empty


def test_scores_are_broken_down_by_a_column_however_its_values_are_typed(found):
    images = found.images.assign(Stain=np.resize(["H&E", "PAS", "h&e", "H&E"], len(found.images)))
    rows = broken_down(replace(found, images=images), found.arm("C", "model"), "stain").query("metric == 'accuracy'")
    cases, _ = originals(found)
    is_pas = cases.image % 4 == 1
    assert dict(rows[["value", "estimate"]].to_numpy()) == pytest.approx(
        {"H&E": cases.right[~is_pas].mean(), "PAS": cases.right[is_pas].mean()}
    )
