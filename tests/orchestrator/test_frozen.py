"""A study of a frozen encoder, from its files to an exported model."""

import json
import shutil
import signal
import tomllib

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from augsweep.data.parallel import silently
from augsweep.data.synthetic import write_tiles
from augsweep.orchestrator import InputError, export, init, plan, predict, run, screen
from augsweep.orchestrator.config.settings_file import read_settings
from augsweep.orchestrator.planning.grid import grid
from augsweep.orchestrator.planning.missing_features import missing_features
from augsweep.orchestrator.planning.planner import make_plan
from augsweep.orchestrator.store.study import Study
from augsweep.training.models import describe
from helpers import assert_mirrors_results, noise, scores, start, wait_until, write_study

ENCODER = "timm/hf-hub:timm/resnet18.a1_in1k"
FROZEN = {"layers": "head", "pretrained": True, "image_size": 32, "max_epochs": 3, "precision": "fp32"}


def frozen_study(root, images, matrix=None, training=None, **tables):
    tables = {
        "resources": {"cpu_workers": 2},
        "augmentations": {"trivial": {"trivial_augment": True, "copies": 2}},
    } | tables
    matrix = {"models": [ENCODER], "controls": ["fresh"]} | (matrix or {})
    return write_study(root, images, matrix=matrix, training=FROZEN | (training or {}), **tables)


def to_compute(study):
    made = make_plan(Study.open(study), silently)
    return sum(map(len, missing_features(made, made.matrix.trials, [])))


@pytest.fixture(scope="module")
def finished(tiles, tmp_path_factory):
    base = tmp_path_factory.mktemp("frozen")
    for seed, label in enumerate(2 * sorted(folder.name for folder in tiles.glob("*/"))):
        (base / "external" / label).mkdir(parents=True, exist_ok=True)
        Image.fromarray(noise(seed, 16)).save(base / "external" / label / f"{seed}.png")
    study = frozen_study(base / "study", tiles, data={"external": str(base / "external")})
    assert to_compute(study) == 24 * 8 + 3 * 2 * training_images(study) + 2 * (24 - training_images(study))
    assert run(study, quiet=True).unfinished == {}
    return study


def training_images(study):
    """Count the images that are in some fold's clean training part."""
    made = make_plan(Study.open(study), silently)
    rules = [planned.rule for trial, planned in made.trials.items() if trial.strategy == "B"]
    return len({image for rule in rules for image in rule.split(made.inputs.dataset).train.images})


def test_it_is_the_same_matrix_and_the_report_says_what_it_is_about(finished):
    results = pd.read_csv(finished / "results.csv")
    assert results.groupby("strategy")["leak"].first().to_dict() == {
        **dict.fromkeys(["A", "B", "C", "C-fresh", "D"], "none"),
        "E": "validation",
        "F": "test",
    }
    assert_mirrors_results(finished)
    page = (finished / "report/index.html").read_text()
    assert "may not carry over to fine-tuning" in page and "Fixed copies" in page
    assert len(list(finished.glob("trials/*/external.parquet"))) == len(list(finished.glob("trials/*")))
    assert max(file.stat().st_size for file in finished.glob("trials/*/weights.safetensors")) < 20_000


def test_fresh_views_make_as_many_steps_on_other_pictures(finished):
    def first(pattern, name):
        return next(finished.glob(f"trials/{pattern}-r1-f1-*/{name}"))

    fixed, fresh = (pd.read_parquet(first(f"{name}-timm*trivial", "samples.parquet")) for name in ("C", "C-fresh"))
    assert len(fixed) == len(fresh)
    fixed, fresh = (
        json.loads(first(f"{name}-timm*trivial", "result.json").read_text())["history"] for name in ("C", "C-fresh")
    )
    assert fixed[0]["train_loss"] == fresh[0]["train_loss"] and fixed[1]["train_loss"] != fresh[1]["train_loss"]


def test_only_what_is_new_is_computed(finished, tiles, tmp_path):
    study, images = shutil.copytree(finished, tmp_path / "study"), shutil.copytree(tiles, tmp_path / "tiles")
    assert to_compute(frozen_study(study, images, {"repeats": 2, "folds": 4, "controls": []})) == 0
    Image.fromarray(noise(99, 16)).save(next(images.glob("*/*.png")))
    assert to_compute(frozen_study(study, images, {"controls": []})) == 8 + 2


def test_settings_that_a_head_ignores_retrain_nothing(finished, tiles, tmp_path, no_ray):
    study = shutil.copytree(finished, tmp_path / "study")
    external = {"external": str(finished.parent / "external")}
    assert run(frozen_study(study, tiles, training={"learning_rate": 0.5}, data=external), quiet=True).finished == []
    assert_mirrors_results(study)


def test_an_export_repeats_its_trial_and_names_the_licence(finished, tiles, tmp_path):
    model = export(finished, tmp_path / "model", strategy="B", fold=1, quiet=True)
    own = pd.read_parquet(next(finished.glob("trials/B-*-f1-*/predictions.parquet"))).query("view == 0")
    found = predict(model, tiles, quiet=True).set_index("path").loc[own["path"]]
    np.testing.assert_allclose(found.filter(regex="^logit_"), own.filter(regex="^logit_"), atol=1e-3)
    assert "whose licence is apache-2.0" in (model / "README.md").read_text()


def test_screen_shares_the_cache(finished, tmp_path, monkeypatch):
    study = shutil.copytree(finished, tmp_path / "study")
    first = screen(study, quiet=True).table
    monkeypatch.delattr("augsweep.orchestrator.screening.extraction.encode")
    pd.testing.assert_frame_equal(screen(study, quiet=True).table, first)
    assert len(list(study.glob("cache/features-*.f32"))) == 1


def test_features_survive_a_kill_and_give_the_same_results(tmp_path):
    images = write_tiles(tmp_path / "tiles", patients=8, tiles_per_patient=12, size=32).parent
    matrix, training = {"strategies": ["C"], "controls": []}, {"image_size": 128}
    study = frozen_study(tmp_path / "study", images, matrix, training, augmentations={})
    total = to_compute(study)
    unbroken = shutil.copytree(study, tmp_path / "unbroken")
    process = start(study)
    wait_until(lambda: any(file.stat().st_size for file in study.glob("cache/features-*.keys")))
    process.send_signal(signal.SIGKILL)
    process.wait()
    assert 0 < to_compute(study) < total
    for each in (study, unbroken):
        assert run(each, quiet=True).unfinished == {}
    assert next(study.glob("cache/features-*.keys")).stat().st_size == 8 * total
    pd.testing.assert_frame_equal(scores(study), scores(unbroken))


def test_plan_counts_the_encoders_passes_and_disk(tiles, tmp_path, capsys):
    preview = plan(frozen_study(tmp_path, tiles, {"controls": []}, augmentations={}))
    assert "frozen encoders see 192 images and copies" in capsys.readouterr().out
    assert 192 * 512 * 4 < preview.disk_bytes[0] < 5e6 and preview.seconds[1] < 120


def test_plan_mentions_the_quick_preset_when_it_estimates_days(tiles, tmp_path, capsys):
    plan(write_study(tmp_path, tiles))
    assert "--preset quick" not in capsys.readouterr().out
    plan(write_study(tmp_path, tiles, training={"max_epochs": 100_000_000}))
    assert "--preset quick" in capsys.readouterr().out


def test_presets_are_written_out_and_the_papers_stays_the_default(tiles, tmp_path):
    paper = read_settings(init(tmp_path / "paper", tiles, quiet=True))
    assert sum(len(trial.test_sets) for trial in grid(paper, 5)) == 220
    written = {
        name: tomllib.loads(init(tmp_path / name, tiles, preset=name, quiet=True).read_text())
        for name in ("quick", "modern")
    }
    for name, tables in written.items():
        assert all(
            describe(model, None).licence for model in read_settings(tmp_path / name / "study.toml").matrix.models
        )
        assert (tables["training"]["class_weights"], tables["training"]["stop_metric"]) == (
            "balanced",
            "balanced_accuracy",
        )
    assert written["quick"]["training"]["layers"] == "head" and written["quick"]["matrix"]["repeats"] > 1
    assert [written["modern"]["training"][key] for key in ("optimizer", "schedule")] == ["adamw", "cosine"]
    with pytest.raises(InputError, match="Did you mean 'quick'"):
        init(tmp_path / "typo", tiles, preset="quik")
