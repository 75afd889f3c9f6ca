import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax
from sklearn import metrics

from augsweep.analysis.stats.metrics import run_metrics, tally


@given(st.integers(2, 6), st.integers(0, 2**32))
def test_metrics_equal_scikit_learns(classes, seed):
    rng = np.random.default_rng(seed)
    labels = np.concatenate([np.arange(classes), rng.integers(classes, size=60)])
    logits = rng.normal(size=(len(labels), classes)) + np.eye(classes)[labels]
    predicted, probabilities = logits.argmax(axis=1), softmax(logits, axis=1)
    specificities = [metrics.recall_score(labels != c, predicted != c) for c in range(classes)]
    assert run_metrics(tally(labels, logits), None) == pytest.approx(
        {
            "accuracy": metrics.accuracy_score(labels, predicted),
            "sensitivity": metrics.recall_score(labels, predicted, average="macro"),
            "specificity": np.mean(specificities),
            "auc": metrics.roc_auc_score(np.eye(classes)[labels], probabilities),
            "balanced_accuracy": metrics.balanced_accuracy_score(labels, predicted),
            "macro_f1": metrics.f1_score(labels, predicted, average="macro"),
        }
    )
    first = run_metrics(tally(labels, logits), 0)
    assert first["sensitivity"] == pytest.approx(metrics.recall_score(labels == 0, predicted == 0))
    assert first["specificity"] == pytest.approx(specificities[0])
    assert first["auc"] == pytest.approx(metrics.roc_auc_score(labels == 0, probabilities[:, 0]))


def test_confident_logits_make_no_ties():
    logits = np.array([[0, 50], [0, 60], [0, 900], [0, 901]], np.float32)
    assert run_metrics(tally(np.array([0, 0, 1, 1]), logits), 1)["auc"] == 1


def test_what_is_undefined_is_missing():
    found = run_metrics(tally(np.array([0, 0]), np.array([[1.0, 0], [0, 1]])), 1)
    assert (found["sensitivity"], found["specificity"], found["auc"]) == (None, 0.5, None)
