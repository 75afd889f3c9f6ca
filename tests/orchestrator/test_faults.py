"""Faults on the real Ray and MLflow. After each, the same command must give what an unbroken run gives.

Those marked `faults` take minutes, and run with `make faults`. test_resume.py has the quick kills.
"""

import os
import pty
import random
import shutil
import signal
import socket
import subprocess
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
from pandas.testing import assert_frame_equal

from augsweep.data.files import read_json
from augsweep.orchestrator import InputError, run, status
from augsweep.orchestrator.execution.training_work import TrainingWork
from augsweep.orchestrator.tracking.tracker import Tracker
from helpers import AUGSWEEP, assert_all_end, cli, mlflow_runs, scores, start, trial_files, wait_until, write_study

slow = pytest.mark.faults
KILLS = 50


def assert_equals_unbroken(study, reference):
    assert_frame_equal(scores(study), scores(reference))
    assert trial_files(study, "weights.safetensors") == trial_files(reference, "weights.safetensors")
    assert [found.info.status for found in mlflow_runs(study)] == ["FINISHED"] * len(scores(reference))


@pytest.fixture
def half_done(study, tiles):
    for folder in study.glob("trials/[C-F]-*"):
        shutil.rmtree(folder)
    return write_study(study, tiles, resources={"cpu_workers": 2})


@pytest.fixture
def use_job(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[1]), prepend=os.pathsep)
    return lambda name: monkeypatch.setattr(TrainingWork, "function", f"faulty_jobs:{name}")


def wait_for_training(study):
    return wait_until(lambda: [found for file in study.glob("trials/*/progress.json") if (found := read_json(file))])


@slow
def test_kill_9_at_random_moments(tiles, tmp_path):
    settings = {"training": {"max_epochs": 12, "patience": 6}, "resources": {"cpu_workers": 2}}
    unbroken = write_study(tmp_path / "unbroken", tiles, **settings)
    run(unbroken, quiet=True)
    signs = {  # of each stage, and how long after the first sign the kill may come
        "caching": (lambda study: any(study.glob("cache/*")), 0.1),
        "starting": (lambda study: any(study.glob(".leases/*/go")), 5.0),
        "tracking": (
            lambda study: any(study.glob("mlflow.db-journal")) or any(study.glob(".partial-*/mlflow.db")),
            0.0,
        ),
        "checkpointing": (lambda study: any(study.glob(".leases/*/.partial-*.safetensors")), 0.0),
        "training": (lambda study: any(study.glob(".leases/*/.partial-*.parquet")), 1.5),
    }
    rng, kills, studies = random.Random(0), Counter(), 0
    while kills.total() < KILLS:
        study = write_study(tmp_path / f"study{(studies := studies + 1)}", tiles, **settings)
        shutil.copytree(unbroken / "models", study / "models")
        while kills.total() < KILLS and status(study, quiet=True)["counts"]["finished"] < 18:
            stage = rng.choice(list(signs))
            if stage == "caching":
                shutil.rmtree(study / "cache", ignore_errors=True)
            earlier_leases = set(study.glob(".leases/*"))
            driver, (has_begun, delay) = start(study), signs[stage]
            needs_lease = stage not in ("caching", "tracking")
            while driver.poll() is None and not (
                (not needs_lease or set(study.glob(".leases/*")) - earlier_leases) and has_begun(study)
            ):
                time.sleep(0.001)
            time.sleep(rng.uniform(0, delay))
            if driver.poll() is not None:
                break
            started = psutil.Process(driver.pid).children(recursive=True)
            workers = [process for process in started if is_worker(process)]
            if workers and rng.random() < 0.5:
                rng.choice(workers).kill()
                kills["worker", stage] += 1
                time.sleep(rng.uniform(0, 1))
                started += psutil.Process(driver.pid).children(recursive=True)
            driver.kill()
            kills["driver", stage] += 1
            driver.wait()
            assert_all_end(started)
        assert cli("run", study).returncode == 0
        assert_equals_unbroken(study, unbroken)
        assert len(mlflow_runs(study, view=3)) == 33
    print(f"{studies} studies; kills: {dict(kills)}")


def is_worker(process):
    with suppress(psutil.Error):
        return process.name().startswith("ray::") and process.memory_info().rss > 300e6


@slow
@pytest.mark.parametrize("how", ["SIGTERM", "closed terminal"])
def test_a_signal_saves_and_exits_in_time(tiles, tmp_path, how):
    study = write_study(tmp_path, tiles, training={"max_epochs": 10_000, "patience": 10_000})
    screen, terminal = pty.openpty()
    driver = subprocess.Popen([AUGSWEEP, "run", study], preexec_fn=lambda: os.login_tty(terminal))
    shown = b""
    while b"remaining" not in shown:
        shown += os.read(screen, 10_000)
    assert b"running" in shown and b"\x1b[" in shown
    started, sent = psutil.Process(driver.pid).children(recursive=True), time.monotonic()
    driver.terminate() if how == "SIGTERM" else os.close(screen)
    assert driver.wait(60) == (143 if how == "SIGTERM" else 129) and time.monotonic() - sent < 15
    assert_all_end(started)
    progress, *_ = wait_for_training(study)
    assert len(progress["history"]) == int(progress["epochs_done"]) and trial_files(study, "checkpoint.safetensors")
    assert {found.info.status for found in mlflow_runs(study)} == {"KILLED"}


@slow
@pytest.mark.parametrize("job", ["greedy", "killed_by_the_kernel"])
def test_out_of_memory_goes_on_with_fewer_at_once(half_done, reference, use_job, job, monkeypatch, capsys):
    memory = psutil.virtual_memory()
    monkeypatch.setenv("RAY_memory_usage_threshold", str((memory.total - memory.available + 3.5e9) / memory.total))
    use_job(job)
    assert run(half_done).unfinished == {}
    assert "going on with 1 at once" in capsys.readouterr().out
    assert ("OutOfMemoryError" in (half_done / "logs/ray.log").read_text()) == (job == "greedy")
    assert_equals_unbroken(half_done, reference)


@slow
def test_a_hung_worker_is_noticed_and_its_trial_run_again(half_done, tiles, reference, use_job, monkeypatch, capsys):
    monkeypatch.setattr("augsweep.orchestrator.execution.round.HUNG_SECONDS", 15)
    use_job("hanging_once")
    assert run(write_study(half_done, tiles)).unfinished == {}
    assert "It hung" in capsys.readouterr().out
    assert_equals_unbroken(half_done, reference)


@slow
def test_rays_own_death_costs_only_a_restart(half_done, reference):
    driver = start(half_done)
    wait_for_training(half_done)
    started = psutil.Process(driver.pid).children(recursive=True)
    next(process for process in started if process.name() == "raylet").kill()
    assert driver.wait(200) == 0
    assert_all_end(started)
    assert_equals_unbroken(half_done, reference)


@slow
def test_a_nan_loss_fails_with_its_cause_and_is_tried_once(tiles, tmp_path):
    done = cli("run", write_study(tmp_path, tiles, matrix={"strategies": ["E"]}, training={"learning_rate": 1e30}))
    assert done.returncode == 1 and done.stdout.count(": failed. The training loss became NaN") == 3
    assert (tmp_path / "logs/ray.log").read_text().count("Started a local Ray instance") == 1


@slow
def test_a_fault_that_hits_every_trial_stops_the_sweep_early(tiles, tmp_path):
    study = write_study(tmp_path, tiles, matrix={"repeats": 5})
    driver = start(study)
    wait_until(lambda: any(study.glob(".leases/*/go")))
    (study / "cache/pixels-16.u8").unlink()
    assert driver.wait(200) == 1
    counts = status(study, quiet=True)["counts"]
    assert "so the rest were not tried" in (study / "output.txt").read_text() and counts["pending"] > 60


@slow
def test_a_disk_that_fills_up(tiles, tmp_path, reference):
    (disk := tmp_path / "disk").mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=40m", "tmpfs", disk], capture_output=True).returncode:
        pytest.skip("needs the right to mount a small disk")

    def fill(leaving):
        (disk / "filler").write_bytes(b"")
        os.posix_fallocate((file := (disk / "filler").open("ab")).fileno(), 0, shutil.disk_usage(disk).free - leaving)
        file.close()

    def fill_to_the_brim():
        """A job that is under way may take or free a few blocks meanwhile."""
        with (disk / "filler").open("ab", buffering=0) as file:
            for _ in range(20):
                with suppress(OSError):
                    while True:
                        file.write(bytes(1 << 16))
                time.sleep(0.1)

    try:
        study = write_study(disk / "study", tiles)
        fill(leaving=500_000)
        refused = cli("run", study)
        assert refused.returncode == 2 and "need at least" in refused.stderr
        (disk / "filler").unlink()
        driver = start(study, output=tmp_path / "output.txt")
        wait_until(lambda: trial_files(study, "result.json"))
        driver.send_signal(signal.SIGSTOP)  # so that no further job starts while the disk is filled
        fill_to_the_brim()
        driver.send_signal(signal.SIGCONT)
        assert driver.wait(200) in (1, 2)
        output = (tmp_path / "output.txt").read_text()
        assert "No space left" in output and "Traceback" not in output
        (disk / "filler").unlink()
        assert cli("run", study).returncode == 0
        assert_equals_unbroken(study, reference)
    finally:
        subprocess.run(["umount", "--lazy", disk], check=True)


@slow
def test_training_does_not_wait_for_a_server_that_never_answers(half_done, tiles, reference, monkeypatch, capsys):
    monkeypatch.setattr(Tracker.close, "__defaults__", (2.0, float("inf")))
    with socket.create_server(("127.0.0.1", 0)) as silent:
        write_study(half_done, tiles, tracking={"uri": f"http://127.0.0.1:{silent.getsockname()[1]}"})
        assert run(half_done).unfinished == {}
    assert "MLflow is behind" in capsys.readouterr().out
    run(write_study(half_done, tiles), quiet=True)
    assert_equals_unbroken(half_done, reference)


@slow
def test_the_study_moves_and_the_images_vanish_midway(tiles, tmp_path, reference):
    images = shutil.copytree(tiles, tmp_path / "images")
    driver = start(study := write_study(tmp_path / "study", images))
    wait_until(lambda: any(study.glob(".leases/*/go")))
    images = images.rename(tmp_path / "imágenes nuevas")
    wait_until(lambda: len(trial_files(study, "result.json")) > 2)
    (far := tmp_path.joinpath(*["très long chemin " * 5] * 3)).mkdir(parents=True)
    study = study.rename(far / "study")
    assert driver.wait(60) == 2 and "was moved or deleted while it ran" in (study / "output.txt").read_text()
    assert cli("run", write_study(study, images), env=os.environ | {"TMPDIR": str(far)}).returncode == 0
    assert_equals_unbroken(study, reference)


def test_truncated_files_that_can_be_rebuilt_cost_no_training(study, reference, no_ray):
    for pattern in ("cache/*", "splits/*", "models/*", "mlflow.db", "matrix.json", "results.csv", "report/report.json"):
        for file in study.glob(pattern):
            os.truncate(file, file.stat().st_size // 2)
    assert run(study, quiet=True).finished == []
    assert_equals_unbroken(study, reference)


def test_too_little_disk_is_refused_before_training(half_done, no_ray, monkeypatch):
    monkeypatch.setattr("shutil.disk_usage", lambda _: type("Usage", (), {"free": 100_000}))
    with pytest.raises(InputError, match="These trials need at least"):
        run(half_done, quiet=True)


def test_someone_elses_study_deletes_nothing_outside_it(study, tmp_path, no_ray):
    (mine := tmp_path / "home/thesis").mkdir(parents=True)
    (mine / "draft.txt").write_text("mine")
    shutil.rmtree(study / ".leases")
    (study / ".leases").symlink_to(mine.parent)
    (study / "report/report.json").write_text('{"basis": "", "files": ["../../home/thesis/draft.txt"]}')
    run(study, quiet=True)
    assert (mine / "draft.txt").read_text() == "mine"
