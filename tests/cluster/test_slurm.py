"""deploy/augsweep.sbatch on a real Slurm, with a controller and two nodes."""

import os
import re
from pathlib import Path

import pytest
from pandas.testing import assert_frame_equal

from augsweep.data.files import read_json
from augsweep.orchestrator import run
from helpers import mlflow_runs, scores, trial_files, wait_until, write_study
from testbed import ADDRESSES

pytestmark = pytest.mark.cluster
SCRIPT = Path(__file__).parents[2] / "deploy/augsweep.sbatch"
CONFIGURATION = """
ClusterName=testbed
SlurmctldHost=head({head})
SlurmUser=root
AuthInfo=socket={home}/munge.socket,cred_expire=10
StateSaveLocation={home}/state
SlurmdSpoolDir={home}/spool-%n
SlurmctldPidFile={home}/controller.pid
SlurmdPidFile={home}/%n.pid
ProctrackType=proctrack/linuxproc
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SchedulerParameters=sched_interval=2,bf_interval=2
SlurmdParameters=config_overrides
NodeName=one NodeAddr={one} CPUs=1 RealMemory=8000
NodeName=two NodeAddr={two} CPUs=1 RealMemory=8000
PartitionName=all Nodes=one,two Default=YES
"""


@pytest.fixture
def slurm(testbed):
    """A function that runs one of Slurm's commands."""
    (home := testbed.folder / "slurm").mkdir()
    (home / "slurm.conf").write_text(CONFIGURATION.format(home=home, **ADDRESSES))
    (home / "munge.key").write_bytes(os.urandom(128))
    testbed.environment["SLURM_CONF"] = str(home / "slurm.conf")
    files = [f"--{kind}-file={home}/munge.{kind}" for kind in ("key", "pid", "seed")]
    testbed.start("head", "munged", "--foreground", "--force", f"--socket={home}/munge.socket", *files)
    wait_until((home / "munge.socket").exists)
    testbed.start("head", "slurmctld", "-D")
    for host in ("one", "two"):
        testbed.start(host, "slurmd", "-D", "-N", host)

    def command(*words):
        return testbed.call("head", *words)[1].strip()

    wait_until(lambda: command("sinfo", "--noheader", "--format=%t %D") == "idle 2")
    return command


@pytest.mark.parametrize("nodes", [1, 2])
def test_a_job_saves_before_its_time_limit_and_requeues_itself(testbed, slurm, tiles, nodes):
    settings = {"matrix": {"strategies": ["E"]}, "resources": {"cpu_workers": nodes}}
    study = write_study(
        testbed.folder / "my study", tiles, training={"max_epochs": 10**6, "patience": 10**6}, **settings
    )
    log, small = testbed.folder / "job.log", ["--gres=none", "--cpus-per-task=1", "--mem=4G"]
    job = slurm("sbatch", "--parsable", f"--nodes={nodes}", f"--output={log}", *small, SCRIPT, study)
    wait_until(lambda: len(trial_files(study, "checkpoint.safetensors")) == nodes, 200)
    slurm("scontrol", "update", f"job={job}", "TimeLimit=3")  # so that the script's warning is due
    wait_until(lambda: "Stopped." in log.read_text())
    stopped = [read_json(file) for file in study.glob("trials/*/progress.json")]
    assert len({progress["hardware"]["host"] for progress in stopped}) == nodes
    assert all(len(progress["history"]) == int(progress["epochs_done"]) for progress in stopped)

    wait_until(lambda: slurm("squeue", "--noheader", "--format=%T") == "PENDING")
    settings["training"] = {"max_epochs": max(len(progress["history"]) for progress in stopped) + 5, "patience": 10**6}
    write_study(study, tiles, **settings)
    slurm("scontrol", "update", f"job={job}", "TimeLimit=30")
    wait_until(lambda: not slurm("squeue", "--noheader"), 400)
    assert re.search("JobState=COMPLETED .*Restarts=1 ", slurm("scontrol", "show", "job", job), re.DOTALL)
    assert log.read_text().count("resumed after epoch") == nodes
    assert [found.info.status for found in mlflow_runs(study, view=3)] == ["FINISHED"] * 6

    unbroken = write_study(testbed.folder / "unbroken", tiles, **settings | {"resources": {"cpu_workers": 2}})
    run(unbroken, quiet=True)
    assert_frame_equal(scores(study), scores(unbroken))
    assert trial_files(study, "weights.safetensors") == trial_files(unbroken, "weights.safetensors")
