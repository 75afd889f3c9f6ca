"""`run --ray` on a head and two nodes, each in a network namespace. `make cluster` runs the slow ones too."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from mlflow import MlflowClient
from pandas.testing import assert_frame_equal

from augsweep.data import errors
from augsweep.data.files import read_json
from augsweep.data.synthetic import write_tiles
from augsweep.orchestrator import run
from augsweep.orchestrator.scheduler.private_ray import LOOPBACK
from helpers import AUGSWEEP, contacts, mlflow_runs, scores, trial_files, wait_until, watching, write_study
from testbed import ADDRESSES, HEAD

slow = pytest.mark.cluster
MLFLOW = "http://127.0.0.1:5000"  # on the head, where no other node can reach it


def assert_same_results(study, other):
    assert_frame_equal(scores(study), scores(other))
    for name in ("weights.safetensors", "predictions.parquet"):
        assert trial_files(study, name) == trial_files(other, name)


def hosts(study):
    return {json.loads(text)["hardware"]["host"] for text in trial_files(study, "result.json").values()}


def half_done(testbed, reference, tiles):
    study = shutil.copytree(reference, testbed.folder / "study")
    for folder in study.glob("trials/[C-F]-*"):
        shutil.rmtree(folder)
    return write_study(study, tiles, resources={"cpu_workers": 2})


def test_a_workstations_study_goes_on_in_a_cluster_and_back(testbed, reference, tiles):
    study, logs = half_done(testbed, reference, tiles), {host: testbed.folder / f"{host}.calls" for host in ADDRESSES}
    nodes = [testbed.node(host, watch=watching(logs[host]), hiding=[tiles]) for host in ADDRESSES]
    watch = watching(driver_log := testbed.folder / "driver.calls")
    code, output = testbed.call("head", *watch, AUGSWEEP, "run", study, "--ray", HEAD, "--wait", 90)
    assert code == 0 and "2 CPU workers of 1 thread, across 2 nodes" in output
    assert_same_results(study, reference)
    assert hosts(study) > {"one", "two"}
    for host in ("one", "two"):
        [copy] = testbed.disk(host).rglob("pixels-16.u8")
        assert copy.read_bytes() == (study / "cache/pixels-16.u8").read_bytes()
        assert copy.parents[2].stat().st_mode & 0o077 == 0
    if watch:
        reached = {address for log in (*logs.values(), driver_log) for _, address in contacts(log)}
        assert {str(a) for a in reached if not (a.is_loopback or a.is_unspecified)} == set(ADDRESSES.values())
    assert run(study, quiet=True).finished == []
    assert [found.info.status for found in mlflow_runs(study)] == ["FINISHED"] * 33
    for node in nodes:
        (psutil.Process(node.pid).children()[0] if watch else node).terminate()
        node.wait(30)
    assert not list(testbed.folder.glob("disk-*/**/*.u8"))


@slow
def test_what_is_wrong_with_a_cluster_is_named_before_any_trial(testbed, reference, tiles):
    study, before = half_done(testbed, reference, tiles), set(trial_files(reference, "result.json"))

    def refusal(*options, **keywords):
        code, output = testbed.call("head", AUGSWEEP, "run", study, "--ray", HEAD, *options, **keywords)
        assert code == 2 and "Traceback" not in output
        assert {folder.name for folder in study.glob("trials/*")} == {name for name in before if name[0] in "AB"}
        return output

    assert f"No Ray head answers at {HEAD}" in refusal()
    (changed := testbed.folder / "errors.py").write_text(Path(errors.__file__).read_text() + "# changed\n")
    testbed.node("head")
    testbed.node("one", hiding=[study])
    testbed.node("two", replacing={errors.__file__: changed})
    output = refusal("--wait", 40)
    assert f"one (192.0.2.2) does not see {study}." in output and "two (192.0.2.3) has augsweep 0" in output
    assert "with its token in RAY_AUTH_TOKEN" in refusal(RAY_AUTH_TOKEN="0" * 64)

    for host in ("one", "two"):
        testbed.power_off(host)
    testbed.node("one", "--gpus=1")
    assert "one (192.0.2.2) offers Ray 1 GPU, but its torch sees 0" in refusal("--gpus", 1, "--wait", 40)
    assert "no room for 2 jobs of 1 CPU and 0.7 GB: one (192.0.2.2) has 1 GPU, 1 CPU" in refusal()


@slow
def test_an_autoscaler_sees_the_demand_and_an_unfit_newcomer_is_left_out_until_mended(testbed, tiles):
    settings = {"matrix": {"strategies": ["E"]}, "training": {"max_epochs": 1000, "patience": 1000}}
    study = write_study(testbed.folder / "study", tiles, **settings)
    (file := study / "study.toml").write_text(file.read_text().replace("cpu_workers = 1", ""))

    def demand():
        """As the autoscaler reads it."""
        script = (
            "from ray.autoscaler.v2.sdk import get_cluster_status as status\n"
            f"for wish in status('{HEAD}').resource_demands.placement_group_demand: print(wish.bundles_by_count)"
        )
        return testbed.call("head", sys.executable, "-c", script, RAY_AUTH_MODE="token")[1]

    testbed.node("head")
    waiting = testbed.start("head", AUGSWEEP, "run", study, "--ray", HEAD, "--gpus", 3, "--wait", 300)
    wait_until(lambda: demand().count("'GPU': 1.0") == 3)
    waiting.terminate()
    assert waiting.wait(20) == 143

    testbed.node("one")
    log = testbed.folder / "run.log"
    driver = testbed.start("head", AUGSWEEP, "run", study, "--ray", HEAD, "--wait", 60, log=log)
    wait_until(lambda: trial_files(study, "progress.json"))
    assert demand().count("'CPU': 1.0") == 2 and "GPU" not in demand()
    unfit = testbed.node("two", hiding=[study])
    wait_until(lambda: "It is left out" in log.read_text())
    wait_until(lambda: "resumed" in log.read_text())
    assert {json.loads(text)["hardware"]["host"] for text in trial_files(study, "progress.json").values()} == {"one"}
    subprocess.run(["nsenter", "--mount", f"--target={unfit.pid}", "umount", study], check=True)
    assert driver.wait(400) == 0
    assert log.read_text().count("two (192.0.2.3) does not see") == 1 and "failed" not in log.read_text()
    assert "two (192.0.2.3) has joined" in log.read_text() and hosts(study) == {"one", "two"}


@slow
def test_rays_own_head_with_the_images_settings_asks_nothing_outside(testbed, reference, tiles):
    study, log = half_done(testbed, reference, tiles), testbed.folder / "head.calls"
    dockerfile = (Path(__file__).parents[2] / "deploy/Dockerfile").read_text()
    assert testbed.call("head", "sh", "-c", re.search("RUN (echo .*bootstrap.*)", dockerfile)[1])[0] == 0
    assert (testbed.folder / "ray_bootstrap_config.yaml").exists()  # in the testbed's HOME
    testbed.environment |= dict(re.findall(r"(RAY_\w+)=(\S+)", dockerfile)) | LOOPBACK | {"RAY_AUTH_MODE": "token"}
    testbed.environment["RAY_TMPDIR"] = str(testbed.disk("head"))
    options = [f"--node-ip-address={ADDRESSES['head']}", "--num-cpus=2", "--object-store-memory=100000000"]
    testbed.start("head", *watching(log), "ray", "start", "--head", "--block", *options)
    wait_until(lambda: "Ray runtime started" in (testbed.folder / "head.log").read_text())
    assert testbed.call("head", AUGSWEEP, "run", study, "--ray", "auto")[0] == 0
    assert_same_results(study, reference)
    assert {str(a) for _, a in contacts(log) if not (a.is_loopback or a.is_unspecified)} == {ADDRESSES["head"]}


@pytest.fixture
def tracking_server(testbed):
    """A function that starts `mlflow server` on PostgreSQL, and the database's URI."""
    programs, home = max(Path("/usr/lib/postgresql").glob("*/bin")), testbed.folder / "postgres"
    home.mkdir()
    shutil.chown(home, "postgres")
    as_postgres = ["setpriv", "--reuid=postgres", "--regid=postgres", "--clear-groups"]
    assert testbed.call("head", *as_postgres, programs / "initdb", home, "--auth=trust")[0] == 0
    testbed.start("head", *as_postgres, programs / "postgres", "-D", home, "-k", home, "-h", "")
    wait_until(lambda: testbed.call("head", programs / "pg_isready", "-h", home)[0] == 0)
    uri = f"postgresql://postgres@/postgres?host={home}"

    def start():
        options = [
            "--workers=1",
            "--uvicorn-opts=--no-access-log",
            f"--backend-store-uri={uri}",
            f"--artifacts-destination={testbed.folder}/artifacts",
        ]
        return testbed.start("head", "mlflow", "server", *options, MLFLOW_SERVER_ENABLE_JOB_EXECUTION="false")

    return start, uri


def kill_tree(process):
    for member in [*psutil.Process(process.pid).children(recursive=True), process]:
        member.kill()
    process.wait()


@slow
def test_every_run_is_there_once_after_nodes_the_head_and_mlflow_have_failed(testbed, tiles, tracking_server):
    start_mlflow, database = tracking_server
    settings = {"training": {"max_epochs": 150, "patience": 150, "image_size": 64}, "resources": {"cpu_workers": 2}}
    settings["data"] = {"external": str(write_tiles(testbed.folder / "external", 3, 4, 16, seed=1))}
    settings["data"]["external_shares_ids"] = False
    study = write_study(testbed.folder / "study", tiles, tracking={"uri": MLFLOW}, **settings)
    mlflow, head, log = start_mlflow(), testbed.node("head"), testbed.folder / "run.log"
    for host in ("one", "two"):
        testbed.node(host, hiding=[tiles])
    driver = testbed.start("head", AUGSWEEP, "run", study, "--ray", HEAD, "--wait", 120, log=log)

    def wait_for_training_on(host):
        """In a round that begins after this call."""
        earlier = {folder.name for folder in study.glob(".leases/*")}

        def is_training():
            assert driver.poll() is None, "the study ended before every fault was caused"
            later = {folder.name for folder in study.glob(".leases/*")} - earlier
            written = filter(None, map(read_json, study.glob("trials/*/progress.json")))
            return any(p["hardware"]["host"] == host and p["lease"] in later and p["history"] for p in written)

        wait_until(is_training, 240)

    wait_for_training_on("one")
    testbed.power_off("one")
    testbed.node("one", hiding=[tiles])
    wait_for_training_on("two")
    [copy] = testbed.disk("two").rglob("pixels-64.u8")
    copied_at = copy.stat().st_mtime_ns

    testbed.plug("two", False)  # it keeps the shared folder, and goes on writing to it for as long as it may
    wait_for_training_on("one")
    testbed.plug("two", True)
    kill_tree(mlflow)
    wait_until(lambda: "two (192.0.2.3) has joined" in log.read_text(), 240)

    kill_tree(head)
    wait_until(lambda: "Waiting for it to come back" in log.read_text(), 240)
    testbed.node("head")
    start_mlflow()
    assert driver.wait(600) == 0

    assert log.read_text().count("Its node was lost") >= 2 and "MLflow can't be written to" in log.read_text()
    assert "MLflow is behind" not in log.read_text() and copy.stat().st_mtime_ns == copied_at
    run(unbroken := write_study(testbed.folder / "unbroken", tiles, **settings), quiet=True)
    assert_same_results(study, unbroken)
    assert trial_files(study, "external.parquet") == trial_files(unbroken, "external.parquet") != {}
    client = MlflowClient(database)
    runs = mlflow_runs(study, client, view=3)
    assert [(found.info.status, found.info.lifecycle_stage) for found in runs] == [("FINISHED", "active")] * 33
    for found in runs:
        steps = [point.step for point in client.get_metric_history(found.info.run_id, "epoch/val_loss")]
        assert sorted(steps) == list(range(1, 151))
    assert len(list(testbed.folder.glob("artifacts/**/predictions.parquet"))) == 33
