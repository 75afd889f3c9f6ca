"""The report, the external test set and exported models, of a real study."""

import json
import shutil

import mlflow.pyfunc
import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.metrics import accuracy_score, recall_score

from augsweep.data.synthetic import write_tiles
from augsweep.orchestrator import InputError, evaluate, export, predict, report, run
from helpers import cli, mlflow_client, scores, trial_files, write_images, write_study

LOGITS = ["logit_synthetic_benign", "logit_synthetic_tumour"]


def table(study, pattern):
    return pd.concat(pd.read_parquet(file.open("rb")) for file in study.glob(f"trials/{pattern}"))


def summary_runs(study):
    client = mlflow_client(study)
    [experiment] = client.search_experiments(filter_string="name LIKE '%-summary'")
    return {found.data.tags["augsweep.summary"]: found for found in client.search_runs([experiment.experiment_id])}


def test_the_summary_pools_the_predictions_and_is_in_mlflow(reference):
    summary = pd.read_csv(reference / "report/summary.csv").set_index(["strategy", "test_set", "metric"])
    cases = table(reference, "D-*/predictions.parquet")
    estimates = summary["estimate"].xs(("D", "augmented"), level=(0, 1))
    assert estimates["accuracy"] == pytest.approx(accuracy_score(cases["label"], cases["predicted"]))
    assert estimates["sensitivity"] == pytest.approx(
        recall_score(cases["label"], cases["predicted"], pos_label="synthetic_tumour")
    )
    assert estimates["auc"] == pytest.approx(
        scores(reference).query("strategy == 'D' and test_set == 'augmented'")["auc"].mean()
    )
    means = cases.groupby(["path", "label"])[LOGITS].mean()
    tta = (means.idxmax(axis=1) == "logit_" + means.index.get_level_values("label")).mean()
    assert summary.loc[("D", "original", "tta_accuracy"), "estimate"] == pytest.approx(tta)

    runs = summary_runs(reference)
    assert len(runs) == 12 and {found.info.status for found in runs.values()} == {"FINISHED"}
    logged = runs["D augmented small_cnn"].data.metrics
    expected = summary.loc[("D", "augmented", "accuracy"), ["estimate", "low", "high"]].tolist()
    assert [logged[f"accuracy{end}"] for end in ("", "_low", "_high")] == pytest.approx(expected)
    assert (reference / "artifacts/augsweep" / runs["report"].info.run_id / "artifacts/index.html").samefile(
        reference / "report/index.html"
    )


def test_a_half_finished_study_is_reported_as_such(study):
    for folder in [*study.glob("trials/[AD]-*"), *study.glob("trials/[BF]-*-f[12]-*")]:
        shutil.rmtree(folder)
    (study / "report/notes.txt").write_text("mine")
    assert "This study is unfinished: 8 of 18 trials" in report(study, quiet=True).read_text()
    assert len(summary_runs(study)) == 8 and (study / "report/notes.txt").read_text() == "mine"
    with pytest.raises(InputError, match="no finished weights for B small_cnn fold 1, B small_cnn fold 2"):
        export(study, study / "model", strategy="B")


def test_an_external_set_added_later_is_scored_with_no_training(study, tiles, tmp_path, capsys):
    external = write_tiles(tmp_path / "external", patients=4, tiles_per_patient=2, size=16, seed=1).parent
    (external / "manifest.csv").unlink()
    Image.open(tiles / "synthetic_benign/P001_000.png").rotate(90).save(external / "synthetic_benign/turned.png")
    before = trial_files(study, "result.json")
    write_study(study, tiles, data={"external": str(external)})
    assert run(study).unfinished == {}
    assert "scored without 1 image with a copy in the study" in capsys.readouterr().out
    assert trial_files(study, "result.json") == before and len(trial_files(study, "external.parquet")) == 18

    scored = table(study, "C-*/external.parquet")
    claimed = pd.read_csv(study / "report/external.csv").query("strategy == 'C'")
    assert claimed["external"].tolist() == pytest.approx([(scored["label"] == scored["predicted"]).mean()] * 2)
    ensemble = predict(export(study, tmp_path / "model", quiet=True), external, quiet=True).set_index("path")
    expected = scored.groupby("path")[LOGITS].mean()
    assert ensemble.loc[expected.index, LOGITS].to_numpy() == pytest.approx(expected.to_numpy(), abs=1e-4)
    assert "On the external test set" in (tmp_path / "model/README.md").read_text()

    write_images(external, ["synthetic_tumor/1.png"])
    with pytest.raises(InputError, match=r"data\.external: the class 'synthetic_tumor' is not one.*Did you mean"):
        run(study, quiet=True)


def test_an_exported_fold_reproduces_the_studys_predictions_without_the_study(study, tiles, tmp_path):
    expected, model = table(study, "D-*-f2-*/predictions.parquet"), tmp_path / "model"
    export(study, model, strategy="d", fold=2, quiet=True)
    shutil.rmtree(study)
    assert cli("predict", model, tiles, "--out", tmp_path / "out.csv").returncode == 0
    originals = expected[expected["view"] == 0].set_index("path")
    found = pd.read_csv(tmp_path / "out.csv").set_index("path").loc[originals.index]
    assert found[LOGITS].to_numpy() == pytest.approx(originals[LOGITS].to_numpy(), abs=1e-4)
    assert found["predicted"].tolist() == originals["predicted"].tolist()

    averaged = expected.groupby("path")[LOGITS].mean()
    paths = pd.DataFrame({"path": [str(tiles / path) for path in averaged.index]})
    from_mlflow = mlflow.pyfunc.load_model(model).predict(paths, params={"tta": True})
    assert from_mlflow[LOGITS].to_numpy() == pytest.approx(averaged.to_numpy(), abs=1e-4)
    assert np.allclose(from_mlflow.filter(like="probability").sum(axis=1), 1)


def test_evaluate_knows_the_names_that_the_study_gave_its_labels(reference, tmp_path):
    model, images = (
        export(reference, tmp_path / "model", quiet=True),
        write_images(tmp_path / "new", ["0/a.png", "1/b.png"]),
    )
    with pytest.raises(InputError, match="The class '0' is not one of the model's"):
        evaluate(model, images, tmp_path / "out", quiet=True)
    stored = json.loads((model / "model.json").read_text())
    (model / "model.json").write_text(
        json.dumps(stored | {"label_names": dict(zip("01", stored["classes"], strict=True))})
    )
    evaluate(model, images, tmp_path / "out", quiet=True)
    assert pd.read_csv(tmp_path / "out/predictions.csv")["label"].tolist() == stored["classes"]


def test_export_chooses_f_only_when_asked_and_overwrites_nothing(study, tmp_path, capsys):
    stored = json.loads((export(study, tmp_path / "a") / "model.json").read_text())
    assert "C (training augmented), an ensemble of 3 folds" in capsys.readouterr().out
    assert (stored["classes"], stored["spec"]["image_size"]) == (["synthetic_benign", "synthetic_tumour"], 16)
    with pytest.raises(InputError, match="already exists"):
        export(study, tmp_path / "a")
    for folder in study.glob("trials/[A-E]-*"):
        shutil.rmtree(folder)
    with pytest.raises(InputError, match="Only F has results"):
        export(study, tmp_path / "b")
    assert "not honest" in (export(study, tmp_path / "b", strategy="F", quiet=True) / "README.md").read_text()


def test_predict_names_unreadable_images_and_keeps_names_as_text(reference, tmp_path):
    model, images = (
        export(reference, tmp_path / "model", quiet=True),
        write_images(tmp_path / "new", ["=1+1.png", "cut.png"]),
    )
    (images / "cut.png").write_bytes((images / "cut.png").read_bytes()[:100])
    with pytest.raises(InputError, match=r"cut\.png: it can't be read"):
        predict(model, images, tmp_path / "out.csv", quiet=True)
    predict(model, images, tmp_path / "out.csv", skip_unreadable=True, quiet=True)
    assert pd.read_csv(tmp_path / "out.csv")["path"].tolist() == ["'=1+1.png"]
    with pytest.raises(InputError, match="not an earlier file of predictions"):
        predict(model, images, images / "cut.png")
