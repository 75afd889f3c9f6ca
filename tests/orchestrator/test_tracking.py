import socket

import pandas as pd
import pytest
from mlflow import MlflowClient

from augsweep.orchestrator import run
from augsweep.orchestrator.store.study import Study
from augsweep.orchestrator.tracking.location import Location, sqlite_uri
from augsweep.orchestrator.tracking.server import serving
from helpers import assert_mirrors_results, mlflow_client, mlflow_runs, write_study

pytestmark = pytest.mark.usefixtures("no_ray")


def test_each_run_is_in_mlflow_with_its_evidence(reference):
    for found in assert_mirrors_results(reference):
        data = found.data
        assert (data.metrics["split/shared_train_test_images"] > 0) == (data.params["strategy"] == "F")
        assert data.tags["hardware.device"] and data.tags["version.torch"]
        assert found.inputs.dataset_inputs[0].dataset.digest == data.params["dataset_digest"]
        curve = mlflow_client(reference).get_metric_history(found.info.run_id, "epoch/val_accuracy")
        assert [point.step for point in curve] == [1, 2]
        assert [point.step for point in mlflow_client(reference).get_metric_history(found.info.run_id, "accuracy")] == [
            0
        ]
        for name in ("predictions.parquet", "samples.parquet"):
            linked = reference / "artifacts/augsweep" / found.info.run_id / "artifacts" / name
            assert linked.samefile(reference / "trials" / data.tags["trial"] / name)


def test_deleted_runs_experiments_and_databases_come_back(study):
    client, runs = mlflow_client(study), mlflow_runs(study)
    client.delete_run(runs[0].info.run_id)
    client.update_run(runs[1].info.run_id, status="RUNNING")
    client.create_run(runs[2].info.experiment_id, tags={"augsweep.run": runs[2].data.tags["augsweep.run"]})
    run(study, quiet=True)
    assert {r.info.run_id for r in assert_mirrors_results(study)} == {r.info.run_id for r in runs}
    client.delete_experiment(runs[0].info.experiment_id)
    run(study, quiet=True)
    assert_mirrors_results(study)
    (study / "mlflow.db").unlink()
    run(study, quiet=True)
    assert_mirrors_results(study)
    assert len(list(study.glob("artifacts/*/*/artifacts/predictions.parquet"))) == 33


def test_an_untouched_store_is_not_opened_again(study, monkeypatch):
    run(study, quiet=True)
    opened = []
    monkeypatch.setattr("augsweep.orchestrator.tracking.projection.Projection", lambda *_: opened.append(True))
    run(study, quiet=True)
    assert not opened
    next(study.glob("artifacts/*/*/artifacts/samples.parquet")).unlink()
    run(study, quiet=True)
    assert opened


def test_a_server_that_was_down_catches_up_and_its_password_stays_secret(study, tiles, tmp_path, capsys):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    tracking = {"uri": f"http://lab:s3cr3t@127.0.0.1:{port}", "experiment": "taken"}
    write_study(study, tiles, matrix={"strategies": ["B"]}, tracking=tracking)
    assert len(run(study, yes=True).results) == 6
    printed = capsys.readouterr()
    assert "MLflow is behind" in printed.out

    (lab := tmp_path / "lab").mkdir()
    (lab / "mlflow.db").write_bytes((study / "mlflow.db").read_bytes())
    Study(study).root.joinpath("study.json").unlink()
    with serving(Location(Study(lab), sqlite_uri(lab / "mlflow.db"), None), port) as (address, _):
        client = MlflowClient(address)
        theirs = client.create_experiment("taken")
        client.create_run(theirs)
        run(study, quiet=True)
        runs = assert_mirrors_results(study, client)
        assert len(client.search_runs([theirs])) == 1
        uploaded = [file.path for found in runs for file in client.list_artifacts(found.info.run_id)]
        assert (uploaded.count("predictions.parquet"), uploaded.count("weights.safetensors")) == (6, 3)
    files = [file for root in (study, lab) for file in root.rglob("*") if file.is_file() and file.name != "study.toml"]
    assert "s3cr3t" not in printed.out + printed.err
    assert not any(b"s3cr3t" in file.read_bytes() for file in files)


def test_the_summary_has_each_cells_means_and_keeps_a_description_that_someone_wrote(study):
    client, results = mlflow_client(study), pd.read_csv(study / "results.csv")
    [summary] = client.search_experiments(filter_string="name LIKE '%-summary'")
    main = client.search_runs([summary.experiment_id], "tags.view = 'main'")
    assert sorted(found.data.params["way"] for found in main) == [*(f"{s} original" for s in "ABCDE"), "F augmented"]
    for found in main:
        own = results[results["strategy"] == found.data.params["strategy"]]
        for name in ("val_accuracy", "train_seconds"):
            assert found.data.metrics[name] == pytest.approx(own[name].mean())
    assert "[The report](" in summary.tags["mlflow.note.content"]
    client.set_experiment_tag(summary.experiment_id, "mlflow.note.content", "Ours.")
    run(study, quiet=True)
    assert client.get_experiment(summary.experiment_id).tags["mlflow.note.content"] == "Ours."
