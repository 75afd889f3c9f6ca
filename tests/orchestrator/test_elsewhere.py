"""A real study with sites, a normalised set and two external sets, on uneven classes."""

import contextlib
import json
import os
import pty
import re
import shutil
import subprocess
import tomllib

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.metrics import balanced_accuracy_score, recall_score

import augsweep.orchestrator
from augsweep.data.synthetic import CLASSES, write_tiles
from augsweep.orchestrator import InputError, audit, evaluate, export, init, plan, predict, report, run, status
from helpers import AUGSWEEP, mlflow_client, trial_files, write_study

TRAINING = {"layers": "head", "pretrained": True, "image_size": 32, "max_epochs": 4, "precision": "fp32"}
MODEL = "timm/resnet18.a1_in1k"


def write_hospitals(folder, confounded):
    """Write 36 patients of 4 hospitals, each with a tint of its own. A third of the tiles are tumour."""
    table = pd.read_csv(write_tiles(folder, patients=36, tiles_per_patient=12, size=32))
    site, turn = table["group"].str[1:].astype(int) % 4, np.arange(len(table)) % 12 // 2
    is_tumour = table["label"] == CLASSES[1]
    is_kept = np.where(is_tumour == (site == 0), True, turn == 0) if confounded else ~is_tumour | (turn < 3)
    table = table.assign(hospital=np.array(["Aston", "Bath", "Crewe", "Derby"])[site], batch=turn % 2)[is_kept]
    for path, tint in zip(table["path"], site[is_kept], strict=True):
        Image.fromarray((np.array(Image.open(folder / path)) * (1 - 0.1 * np.eye(4)[tint, :3])).astype("u1")).save(
            folder / path
        )
    table.rename(columns={"group": "patient"}).to_csv(folder / "manifest.csv", index=False)
    return folder / "manifest.csv"


def write_settings(study, manifest, **more):
    external = {"derby": {"rows": {"hospital": ["Derby"]}}, "far away": str(manifest.parents[1] / "far")}
    return write_study(
        study,
        manifest,
        data={
            "site": "hospital",
            "rows": {"hospital": ["Aston", "Bath", "Crewe"]},
            "external": external,
            "families": "off",
        },
        matrix={"models": [MODEL], "strategies": ["B", "C", "F"], "controls": ["by_site"]},
        training=TRAINING,
        resources={"cpu_workers": 2},
        augmentations={"normalised": {"normalise": "macenko"}},
        report={"by": ["batch"]} | more,
    )


@pytest.fixture(scope="module")
def manifest(tmp_path_factory):
    base = tmp_path_factory.mktemp("elsewhere")
    write_tiles(base / "far", patients=6, tiles_per_patient=4, size=32, seed=1).unlink()
    return write_hospitals(base / "images", confounded=True)


@pytest.fixture(scope="module")
def finished(manifest):
    study = write_settings(manifest.parents[1] / "study", manifest)
    assert run(study, quiet=True).unfinished == {}
    return study


def scored(study, pattern):
    return pd.concat(map(pd.read_parquet, study.glob(f"trials/{pattern}")))


def test_init_finds_the_sites_and_only_confounded_ones_are_warned_of(manifest, tmp_path):
    for images, is_confounded in ((manifest, True), (write_hospitals(tmp_path / "fair", confounded=False), False)):
        file = init(tmp_path / str(is_confounded), images, quiet=True)
        written = tomllib.loads(file.read_text())
        assert (written["data"]["site"], written["matrix"]["controls"]) == ("hospital", ["by_site"])
        warnings = " ".join(plan(write_study(file.parent, images, data=written["data"]), quiet=True).warnings)
        assert ("The site alone tells much" in warnings) == is_confounded
        assert "The classes are uneven" in warnings and 'training.class_weights = "balanced"' in warnings
        audit(images, tmp_path / "audit", quiet=True)
        assert ("The site alone tells much" in (tmp_path / "audit/index.html").read_text()) == is_confounded


def test_the_headline_raises_the_alarm_and_the_report_has_every_warning_of_plan(finished):
    stored = json.loads((finished / "report/report.json").read_text())
    assert stored["headline"].startswith("Beware: these scores may not hold at another site")
    assert 'On the external set "derby", balanced accuracy was' in stored["headline"]
    assert set(plan(finished, quiet=True).warnings) <= set(stored["cautions"])
    said = " ".join(stored["answer"])
    assert "only 3 sites" in said and "On unseen sites the set" in said
    methods = (finished / "report/methods.txt").read_text()
    assert "C-by-site" in methods and "except as described below for F" in methods and "In strategy E" not in methods


def test_the_control_leaves_one_site_out_for_each_set(finished):
    sites = pd.read_parquet(finished / "images.parquet").set_index("path")["site"]
    samples = scored(finished, "C-by-site-*/samples.parquet").assign(site=lambda rows: rows["path"].map(sites))
    for (_, fold), own in samples.groupby(["augmentation", "fold"]):
        tested = set(own.query("part == 'test'")["site"])
        assert tested == {["Aston", "Bath", "Crewe"][fold - 1]} and tested.isdisjoint(
            own.query("part != 'test'")["site"]
        )
    assert samples["augmentation"].nunique() == 2
    tables = report(finished, quiet=True).tables
    assert set(tables["by_site"]["value"]) == {"Aston", "Bath", "Crewe"} and set(tables["by_column_2"]["value"]) == {
        "0",
        "1",
    }


def test_a_whole_study_can_be_split_by_site(manifest, tmp_path):
    study = write_study(
        tmp_path, manifest, data={"site": "hospital", "families": "off"}, matrix={"split_by": "site", "folds": 5}
    )
    splits = plan(study, quiet=True).splits.query("strategy != 'F'")
    assert set(splits["fold"]) == {1, 2, 3, 4} and not splits["shared_train_test_sites"].any()
    with pytest.raises(InputError, match=r"needs data\.site"):
        plan(write_study(tmp_path, manifest, matrix={"split_by": "site"}))


def test_each_external_set_has_every_metric_and_comparison_also_in_mlflow(finished):
    tables, own = report(finished, quiet=True).tables, scored(finished, "C-timm*normalised*/external.parquet")
    rows = (
        tables["external_scores"]
        .query("strategy == 'C' and augmentation == 'normalised'")
        .set_index(["test_set", "metric"])
    )
    for name in ("derby", "far away"):
        cases = own[own["path"].str.startswith(name)]
        assert rows["estimate"][name, "sensitivity"] == pytest.approx(
            recall_score(cases["label"], cases["predicted"], pos_label=CLASSES[1])
        )
        assert rows["low"][name, "auc"] < rows["estimate"][name, "auc"]
    scores = (
        tables["external_scores"]
        .query("test_set == 'derby' and augmentation == 'flips_turns' and metric == 'balanced_accuracy'")
        .set_index("strategy")["estimate"]
    )
    compared = tables["external_comparisons"].query(
        "test_set == 'derby' and augmentation == 'flips_turns' and reference == 'B'"
    )
    assert compared["difference"].item() == pytest.approx(scores["C"] - scores["B"], abs=1e-6)
    assert set(pd.read_csv(finished / "results.csv")["test_set"]) == {"original", "augmented"}
    client = mlflow_client(finished)
    [summary] = client.search_experiments(filter_string="name LIKE '%-summary'")
    [logged] = client.search_runs(
        [summary.experiment_id], f"tags.`augsweep.summary` = 'C original {MODEL} (normalised)'"
    )
    assert logged.data.metrics["external/far away/auc_low"] == pytest.approx(rows["low"]["far away", "auc"])


def test_normalising_reaches_test_external_and_predict_alike(finished, manifest, tmp_path):
    model = export(finished, tmp_path / "model", strategy="C", augmentation="normalised", fold=1, quiet=True)
    found = predict(model, manifest.parent, quiet=True).set_index("path").filter(regex="^logit_")
    for name in ("predictions", "external"):
        own = scored(finished, f"C-timm*normalised-r1-f1-*/{name}.parquet").query(
            "view == 0 and not path.str.startswith('far')"
        )
        np.testing.assert_allclose(
            found.loc[own["path"].str.removeprefix("derby/")], own.filter(regex="^logit_"), atol=2e-3
        )
    assert json.loads((model / "model.json").read_text())["normalise"] == "macenko"


def test_evaluate_scores_only_what_the_study_had_not_seen(finished, manifest, tmp_path, capsys):
    model = export(finished, tmp_path / "model", strategy="B", fold=1, quiet=True)
    scores = evaluate(model, manifest, tmp_path / "out").set_index("metric")
    seen = len(pd.read_parquet(finished / "images.parquet"))
    assert f"The model's study had {seen} images of these" in capsys.readouterr().out
    own = scored(finished, "B-*-f1-*/external.parquet").query("path.str.startswith('derby')")
    assert scores["estimate"]["balanced_accuracy"] == pytest.approx(
        balanced_accuracy_score(own["label"], own["predicted"])
    )
    assert scores["low"].notna().all() and len(pd.read_csv(tmp_path / "out/predictions.csv")) == len(own)
    with pytest.raises(InputError, match="were in the model's study, so they can't test it"):
        evaluate(model, manifest, tmp_path / "out", rows={"hospital": "Bath"})
    with pytest.raises(InputError, match="not an earlier evaluation"):
        evaluate(model, manifest, manifest.parent)


def test_another_metric_changes_the_answer_and_trains_nothing(finished, manifest, tmp_path, no_ray):
    study = shutil.copytree(finished, tmp_path / "study")
    before = report(study, quiet=True).tables
    assert set(before["comparisons"]["metric"]) == {"balanced_accuracy"}
    after = report(write_settings(study, manifest, metric="auc"), quiet=True).tables
    aucs = (
        after["summary"]
        .query("metric == 'auc' and test_set == 'original' and augmentation == 'flips_turns'")
        .set_index("strategy")["estimate"]
    )
    compared = after["set_strategies"].query("augmentation == 'flips_turns' and reference == 'B'")
    assert compared[["metric", "difference"]].to_numpy().tolist() == [
        ["auc", pytest.approx(aucs["C"] - aucs["B"], abs=1e-6)]
    ]
    pd.testing.assert_frame_equal(before["summary"], after["summary"])
    assert run(study, quiet=True).finished == [] and trial_files(study, "result.json") == trial_files(
        finished, "result.json"
    )
    assert status(study, quiet=True)["metric"] == "auc"
    assert "the AUC of" in (export(study, tmp_path / "model", quiet=True) / "README.md").read_text()


def test_a_notebook_shows_the_answer_and_lists_the_commands(finished, no_ray):
    outcome, page = run(finished, quiet=True), report(finished, quiet=True)
    assert "<h3>Beware" in page._repr_html_() == outcome._repr_html_() and page.parent._repr_html_() is None
    assert isinstance(outcome.tables["comparisons"], pd.DataFrame) and page == finished / "report/index.html"
    assert {"run", "report", "evaluate"} <= set(dir(augsweep.orchestrator))


@pytest.mark.parametrize("command", ["plan", "run", "status"])
def test_at_80_columns_no_word_or_number_is_broken(finished, command):
    piped = subprocess.run([AUGSWEEP, command, finished], capture_output=True, text=True).stdout
    ours, theirs = pty.openpty()
    with subprocess.Popen(
        [AUGSWEEP, command, finished], stdout=theirs, env=os.environ | {"COLUMNS": "80", "TERM": "xterm"}
    ):
        os.close(theirs)
        raw = b""
        with contextlib.suppress(OSError):
            while chunk := os.read(ours, 1 << 16):
                raw += chunk
    lines = re.sub(r"\x1b\[[0-9;?]*[A-Za-z]", "", raw.decode()).splitlines()
    assert [line for line in lines if len(line) > 80 and str(finished) not in line] == []
    timeless = (line for line in piped.splitlines() if not re.search("Took|free|─", line))
    assert {word for line in timeless for word in line.split()} <= set(" ".join(lines).split())


def test_a_model_that_collapses_is_named_at_once_and_nothing_is_recommended(manifest, tmp_path, capsys):
    training = {"class_weights": {CLASSES[0]: 1e4}, "learning_rate": 0.01, "stop_metric": "auc"}
    study = write_study(tmp_path, manifest, data={"families": "off"}, matrix={"strategies": ["B"]}, training=training)
    page, output = run(study).report, capsys.readouterr().out
    assert output.index(f'small_cnn called nearly every image "{CLASSES[0]}"') < output.index("3/3 trials")
    assert page.headline.startswith(
        f'No model has learned to tell the classes apart: each called nearly every image "{CLASSES[0]}"'
    )
    assert "strategy" not in page.headline and "Its balanced accuracy is 0.500" in output
    status(study)
    assert re.search(r"balanced accuracy so far +0\.500.*Such scores mean nothing", capsys.readouterr().out, re.DOTALL)
    result = json.loads(next(study.glob("trials/*/result.json")).read_text())
    aucs = [epoch["val_auc"] for epoch in result["history"]]
    assert result["kept_epoch"] == 1 + aucs.index(max(aucs))
