"""results.csv, the report, the disk and the estimates must agree with the trials."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import threading
import urllib.request
from contextlib import suppress
from pathlib import Path
from urllib.error import URLError

import pandas as pd
import pytest

from augsweep.orchestrator import InputError, export, plan, report, run, status
from augsweep.orchestrator.reporting import refresh
from helpers import start, wait_until, write_images, write_study


def test_nothing_but_the_trials_holds_their_weights(reference, study, tmp_path, no_ray):
    assert all(file.parent.parent.name == "trials" for file in reference.rglob("weights.safetensors"))
    next(study.glob("trials/C-*-f2-*/weights.safetensors")).unlink()
    with pytest.raises(InputError, match=r"were deleted: C-small_cnn-r1-f2-\w+\. To train them again, delete those"):
        export(study, tmp_path / "model", strategy="C")


def test_other_images_are_noticed_before_they_are_run(study, tiles, tmp_path, capsys, no_ray):
    write_study(study, shutil.copytree(tiles, tmp_path / "other"))
    assert status(study, quiet=True)["changed_settings"] == ["data.images names something else"]
    report(study)
    assert "data.images names something else" in " ".join(capsys.readouterr().out.split())
    run(study, quiet=True)
    assert status(study, quiet=True)["changed_settings"] == []


def test_deleted_trials_leave_the_results_and_the_report(study, capsys):
    shutil.rmtree(next(study.glob("trials/A-*")))
    status(study)
    assert "still count 1 trial whose results are gone" in capsys.readouterr().out
    shutil.rmtree(study / "trials")
    with pytest.raises(InputError, match="no finished trials"):
        report(study, quiet=True)
    assert pd.read_csv(study / "results.csv").empty and not (study / "report/index.html").exists()


def test_results_grow_during_a_run(tiles, tmp_path):
    study = write_study(tmp_path, tiles, matrix={"strategies": ["C"]}, training={"max_epochs": 60, "patience": 60})
    driver = start(study)
    rows = wait_until(lambda: (study / "results.csv").exists() and len(pd.read_csv(study / "results.csv")))
    driver.terminate()
    driver.wait(60)
    assert rows < 6


def test_a_run_that_sets_trials_aside_waits_for_a_report(study, tiles, monkeypatch, capsys, no_ray):
    gather, is_reporting, said = refresh.gather, threading.Event(), []

    def slowly(*arguments):
        if not is_reporting.is_set():
            is_reporting.set()
            wait_until(lambda: said.append(capsys.readouterr().out) or "Waiting for a report" in "".join(said))
        return gather(*arguments)

    monkeypatch.setattr(refresh, "gather", slowly)
    pages = []
    (reporter := threading.Thread(target=lambda: pages.append(report(study, quiet=True)))).start()
    assert is_reporting.wait(60)
    assert len(run(write_study(study, tiles, matrix={"strategies": ["B"]}), yes=True).results) == 6
    reporter.join()
    assert pages and set(pd.read_csv(study / "report/summary.csv")["strategy"]) == {"B"}


def test_the_disk_estimate_holds_for_many_classes(tmp_path):
    images = write_images(tmp_path / "images", [f"c{number % 60}/{number}.png" for number in range(600)])
    settings = {"data": {"families": "off"}, "matrix": {"strategies": ["B"]}, "training": {"max_epochs": 1}}
    study = write_study(tmp_path / "study", images, **settings)
    least, most = plan(study, quiet=True).disk_bytes
    run(study, quiet=True)
    used = sum({file.stat().st_ino: file.stat().st_size for file in study.glob("trials/*/*")}.values())
    assert least / 1.5 < used < most < 2.5 * used


def test_mlflow_serves_an_exported_model(study, tiles, tmp_path):
    model = export(study, tmp_path / "model", quiet=True)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [sys.executable, "-m", "mlflow", "models", "serve", "-m", model, "-p", str(port), "--env-manager=local"]
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    server = subprocess.Popen(command, env=os.environ | {"PATH": path}, start_new_session=True)
    asked = json.dumps({"dataframe_records": [{"path": str(next(tiles.glob("*/*.png")))}]}).encode()

    def answer():
        assert server.poll() is None
        request = urllib.request.Request(
            f"http://127.0.0.1:{port}/invocations", asked, {"Content-Type": "application/json"}
        )
        with suppress(URLError), urllib.request.urlopen(request) as response:
            return json.load(response)

    try:
        assert wait_until(answer)["predictions"][0]["predicted"].startswith("synthetic_")
    finally:
        os.killpg(server.pid, signal.SIGKILL)
        server.wait()
