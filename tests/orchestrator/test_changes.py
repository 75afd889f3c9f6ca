"""Changing a study that has results."""

import json
import shutil

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from augsweep.orchestrator import InputError, plan, run, status
from helpers import mlflow_runs, scores, trial_files, write_images, write_study


@pytest.fixture
def own_tiles(tiles, tmp_path):
    return shutil.copytree(tiles, tmp_path / "tiles")


def test_a_grown_matrix_runs_only_what_is_new(study, tiles):
    before = trial_files(study, "result.json")
    write_study(study, tiles, matrix={"repeats": 2, "models": ["timm/test_resnet", "small_cnn"]})
    assert len(status(study, quiet=True)["changed_settings"]) == 2
    assert len(plan(study, quiet=True).to_run) == 3 * 18
    outcome = run(study, only=["strategy=b", "fold=1,2"], quiet=True)
    assert {(trial.model, trial.repeat) for trial in outcome.finished} == {
        ("small_cnn", 2),
        ("timm/test_resnet", 1),
        ("timm/test_resnet", 2),
    }
    assert before.items() <= trial_files(study, "result.json").items()
    assert len(outcome.results) == len(mlflow_runs(study)) == 33 + 12


def test_raising_max_epochs_continues_and_lowering_it_sets_aside(study, tiles):
    before = {name: json.loads(text) for name, text in trial_files(study, "result.json").items()}
    write_study(study, tiles, training={"max_epochs": 3})
    assert set(run(study, quiet=True).results["epochs"]) == {3}
    for name, text in trial_files(study, "result.json").items():
        assert json.loads(text)["history"][:2] == before[name]["history"]
    assert [run.data.metrics["epochs"] for run in mlflow_runs(study, view=3)] == [3] * 33
    write_study(study, tiles)
    with pytest.raises(InputError, match=r"18 finished trials would be set aside.*training.max_epochs from 3 to 2"):
        run(study, quiet=True)


def test_a_changed_setting_needs_yes_and_old_results_are_kept_apart(study, tiles, reference):
    write_study(study, tiles, training={"learning_rate": 0.001})
    with pytest.raises(InputError, match=r"training.learning_rate from 0.003 to 0.001.*--yes"):
        run(study, quiet=True)
    assert_frame_equal(scores(study), scores(reference))

    run(study, only={"strategy": "F", "fold": 1}, yes=True, quiet=True)
    assert len(scores(study)) == len(list(study.glob("trials/*"))) == 1
    assert [run.data.params["learning_rate"] for run in mlflow_runs(study)] == ["0.001"]
    assert len(list(study.glob("set-aside/*/result.json"))) == 18

    write_study(study, tiles)
    assert plan(study, quiet=True).to_run == []
    assert run(study, yes=True, quiet=True).finished == []
    assert (study / "results.csv").read_bytes() == (reference / "results.csv").read_bytes()
    assert {run.info.run_id for run in mlflow_runs(study)} == {run.info.run_id for run in mlflow_runs(reference)}


def test_changed_images_are_named(study, own_tiles, no_ray):
    write_study(study, own_tiles)
    write_images(own_tiles, ["synthetic_benign/P001_000.png"])
    with pytest.raises(InputError, match="Changed: the images or their labels"):
        run(study, quiet=True)


def test_renamed_images_and_groups_need_no_training(study, own_tiles, reference, no_ray):
    manifest = pd.read_csv(own_tiles / "manifest.csv")
    names = [f"{len(manifest) - number}.png" for number in range(len(manifest))]
    for old, new in zip(manifest["path"], names, strict=True):
        (own_tiles / old).rename(own_tiles / new)
    manifest.assign(path=names, group="case " + manifest["group"]).to_csv(own_tiles / "manifest.csv")
    write_study(study, own_tiles)
    run(study, quiet=True)
    assert_frame_equal(scores(study), scores(reference))
    was, now = (
        pd.read_parquet(next(s.glob("trials/C-*-f1-*/predictions.parquet")).open("rb")) for s in (reference, study)
    )
    renamed = was.assign(
        path=was["path"].map(dict(zip(manifest["path"], names, strict=True))), unit="case " + was["unit"]
    )
    assert_frame_equal(now, renamed)


def test_another_positive_class_needs_no_training(study, tiles, reference, no_ray):
    write_study(study, tiles, data={"positive": "synthetic_benign"})
    results = run(study, quiet=True).results
    assert results["sensitivity"].tolist() == pytest.approx(scores(reference)["specificity"].tolist())
    assert sorted(run.data.metrics["sensitivity"] for run in mlflow_runs(study)) == sorted(results["sensitivity"])
