"""Interruptions and failures, on the real Ray."""

import json
import os
import signal
import subprocess
import time

import psutil
from pandas.testing import assert_frame_equal

from augsweep.data.files import read_json
from augsweep.orchestrator import run, status
from helpers import (
    AUGSWEEP,
    assert_all_end,
    cli,
    mlflow_client,
    mlflow_runs,
    scores,
    start,
    trial_files,
    wait_until,
    write_study,
)


def progress(study):
    return [found for file in sorted(study.glob("trials/*/progress.json")) if (found := read_json(file))]


def test_after_kill_9_the_same_command_finishes_with_the_same_bits(tiles, tmp_path, reference):
    study = write_study(tmp_path / "study", tiles)
    driver = start(study)
    wait_until(lambda: len(trial_files(study, "result.json")) >= 5)
    started = psutil.Process(driver.pid).children(recursive=True)
    driver.kill()
    driver.wait()
    assert_all_end(started)
    finished = trial_files(study, "result.json")
    assert len(finished) < 18 and not status(study, quiet=True)["counts"]["running"]

    assert cli("run", study).returncode == 0
    assert finished.items() <= trial_files(study, "result.json").items()
    assert_frame_equal(scores(study), scores(reference))
    assert trial_files(study, "weights.safetensors") == trial_files(reference, "weights.safetensors")
    assert [run.info.status for run in mlflow_runs(study, view=3)] == ["FINISHED"] * 33


def test_ctrl_c_and_a_killed_worker_lose_nothing(tiles, tmp_path):
    endless = {"max_epochs": 10_000, "patience": 10_000}
    study = write_study(tmp_path / "study", tiles, matrix={"strategies": ["C", "D"]}, training=endless)
    driver = start(study)
    first, *_ = wait_until(lambda: [found for found in progress(study) if found["history"]])
    wait_until(lambda: (study / "mlflow.db").exists() and any("epoch/val_loss" in r.data.metrics for r in live(study)))
    assert status(study, quiet=True)["counts"]["running"] == 2
    second = cli("run", study)
    assert second.returncode == 2 and "Another `augsweep run`" in second.stderr

    started, pressed = psutil.Process(driver.pid).children(recursive=True), time.monotonic()
    os.killpg(driver.pid, signal.SIGINT)
    assert driver.wait(60) == 130
    assert time.monotonic() - pressed < 15
    assert_all_end(started)
    assert status(study, quiet=True)["counts"]["interrupted"] == 2
    assert {run.info.status for run in mlflow_runs(study)} == {"KILLED"}
    stopped = progress(study)[0]
    assert len(stopped["history"]) == int(stopped["epochs_done"]) >= len(first["history"])

    # With the cap just ahead, finish that fold; its worker is killed once on the way.
    cap = len(stopped["history"]) + 40
    settings = {"matrix": {"strategies": ["C", "D"]}, "training": endless | {"max_epochs": cap}}
    write_study(study, tiles, **settings)
    only = ["--only", f"fold={stopped['trial']['fold']}"]
    driver = subprocess.Popen([AUGSWEEP, "run", study, *only], stdout=subprocess.PIPE, text=True)
    resumed, *_ = wait_until(lambda: [found for found in progress(study) if found["lease"] != stopped["lease"]])
    os.kill(resumed["hardware"]["pid"], signal.SIGKILL)
    assert "Its worker was killed" in driver.communicate(timeout=200)[0]
    assert driver.returncode == 0
    [result] = (json.loads(text) for name, text in trial_files(study, "result.json").items() if name[0] == "C")
    assert result["history"][: len(stopped["history"])] == stopped["history"]  # with their times: not trained again

    solo = write_study(tmp_path / "solo", tiles, **settings)
    run(solo, only={"strategy": "C", "fold": stopped["trial"]["fold"]}, quiet=True)
    for name in ("weights.safetensors", "predictions.parquet"):
        assert len(trial_files(solo, name)) == 1
        assert trial_files(solo, name).items() <= trial_files(study, name).items()
    runs = mlflow_runs(study, view=3)
    assert [run.info.status for run in runs] == ["FINISHED"] * 4
    curve = mlflow_client(study).get_metric_history(runs[0].info.run_id, "epoch/val_loss")
    assert sorted(point.step for point in curve) == list(range(1, cap + 1))


def live(study):
    try:
        return [run for run in mlflow_runs(study) if run.info.status == "RUNNING"]
    except ValueError:  # no experiment yet
        return []


def test_a_failed_trial_stops_no_other_and_is_retried(study, reference):
    for file in study.glob("trials/[EF]*/result.json"):
        file.unlink()
    [broken] = study.glob("trials/E-*-f1-*")
    (broken / "weights.safetensors").unlink()
    (broken / "weights.safetensors/in the way").mkdir(parents=True)
    done = cli("run", study)
    assert done.returncode == 1 and "E small_cnn fold 1 failed. IsADirectoryError" in done.stdout
    assert len(scores(study)) == 31
    shown = cli("status", study, "--json")
    [failed] = (trial for trial in json.loads(shown.stdout)["trials"] if trial["state"] == "failed")
    assert "--only strategy=E --only model=small_cnn --only fold=1" in failed["retry"]
    assert "Traceback" in (broken / "failure.log").read_text()
    assert sorted(run.info.status for run in mlflow_runs(study)) == ["FAILED"] * 2 + ["FINISHED"] * 31

    (broken / "weights.safetensors").rename(study / "out of the way")
    os.truncate(next(study.glob("trials/A-*-f2-*/predictions.parquet")), 100)
    assert sorted(map(str, run(study, quiet=True).finished)) == ["A small_cnn fold 2", "E small_cnn fold 1"]
    assert_frame_equal(scores(study), scores(reference))
    assert [run.info.status for run in mlflow_runs(study)] == ["FINISHED"] * 33
