"""What one whole run leaves behind."""

import re

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from safetensors.torch import load_file

from augsweep.orchestrator import run
from augsweep.training.devices import use_cpu
from augsweep.training.feed import Feed
from augsweep.training.models import build_model, describe
from augsweep.training.scoring import score
from helpers import contacts, scores


def tables(study, name):
    return pd.concat(pd.read_parquet(file.open("rb")) for file in study.glob(f"trials/*/{name}.parquet"))


def test_results_have_a_row_for_each_run_with_its_leak(reference):
    results = pd.read_csv(reference / "results.csv")
    assert len(results) == 11 * 3
    assert not results.duplicated(["strategy", "test_set", "fold"]).any()
    assert set(results["fold"]) == {1, 2, 3}
    assert set(results[results["strategy"] == "F"]["test_set"]) == {"augmented"}
    leaks = results.groupby("strategy")["leak"].agg(set).to_dict()
    assert leaks == {letter: {"none"} for letter in "ABCD"} | {"E": {"validation"}, "F": {"test"}}
    assert results.notna().all().all() and (results["train_seconds"] > 0).all()


def test_results_follow_from_the_predictions(reference):
    predictions = tables(reference, "predictions")
    for row in scores(reference).itertuples():
        cases = predictions[(predictions["strategy"] == row.strategy) & (predictions["fold"] == row.fold)]
        cases = cases[cases["view"] == 0] if row.test_set == "original" else cases
        right = cases["label"] == cases["predicted"]
        assert row.accuracy == pytest.approx(right.mean())
        assert row.sensitivity == pytest.approx(right[cases["label"] == "synthetic_tumour"].mean())


def test_predictions_follow_from_the_weights_and_the_named_files(reference, tiles):
    [folder] = reference.glob("trials/E-*-f2-*")
    predictions, spec = pd.read_parquet((folder / "predictions.parquet").open("rb")), describe("small_cnn", 16)
    model = build_model(spec, 2, 0, None)
    model.load_state_dict(load_file(folder / "weights.safetensors"))
    pixels = np.stack([Image.open(tiles / path) for path in predictions["path"]])
    samples = np.column_stack([range(len(pixels)), predictions["view"], np.zeros(len(pixels), int)])
    logits = score(model, Feed(pixels, spec, use_cpu()), samples)
    assert logits == pytest.approx(predictions.filter(like="logit_").to_numpy(), abs=1e-4)
    assert (predictions["label"] == predictions["path"].str.split("/").str[0]).all()


def test_no_patient_crosses_a_clean_split(reference):
    samples = tables(reference, "samples")
    assert (samples["unit"] == samples["path"].str.extract(r"(P\d+)_")[0]).all()
    crossing = samples.groupby(["strategy", "fold", "unit"])["part"].nunique().gt(1).groupby("strategy").any()
    assert crossing[crossing].index.tolist() == ["E", "F"]


def test_piped_output_is_plain_and_ray_is_in_its_log(reference):
    output = (reference.parent / "output.txt").read_text()
    assert "\x1b" not in output and "Ray" not in output
    assert output.count(": finished at epoch") == 18
    assert re.search(r"F before-any-split +test +- +\d\.\d{3}", output)
    assert "Started a local Ray instance" in (reference / "logs/ray.log").read_text()


def test_nothing_beyond_loopback_is_listened_on_or_contacted(reference):
    if not (log := reference.parent / "network.log").exists():
        pytest.skip("needs strace")
    assert {"bind", "connect"} <= {call for call, _ in contacts(log)}
    assert [entry for entry in contacts(log) if not entry[1].is_loopback] == []


def test_the_study_holds_no_path_into_itself(reference):
    stored = [f for f in reference.rglob("*") if f.is_file() and f.parent.name != "logs"]
    assert [file for file in stored if str(reference.parent).encode() in file.read_bytes()] == []


def test_a_moved_study_has_nothing_left_to_run(study, reference, no_ray):
    outcome = run(study, quiet=True)
    assert (outcome.finished, outcome.unfinished, len(outcome.results)) == ([], {}, 33)
    assert (study / "results.csv").read_bytes() == (reference / "results.csv").read_bytes()
