"""The examples, and the recipes that can only be checked here. tests/cluster runs the Slurm one."""

import shlex
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
import ray
import yaml
from kubernetes_validate import utils as kubernetes
from typer.main import get_command

from augsweep.orchestrator.cli import app
from augsweep.orchestrator.config.settings import TrainingSettings
from augsweep.orchestrator.config.settings_file import read_settings
from helpers import AUGSWEEP

ROOT = Path(__file__).parents[1]
DEPLOY = ROOT / "deploy"


def check(*command):
    if not shutil.which(command[0]):
        pytest.skip(f"needs {command[0]}")
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


def assert_is_a_run(words):
    assert words[:2] == ["augsweep", "run"]
    return get_command(app).commands["run"].make_context("run", words[2:]).params


def test_the_examples_are_valid_and_the_papers_has_the_defaults():
    examples = {file.parent.name: read_settings(file) for file in ROOT.glob("examples/*/study.toml")}
    assert len(examples) == 7 and examples["paper"].training == TrainingSettings(**TrainingSettings().model_dump())


def test_the_scripts_pass_shellcheck():
    assert check("shellcheck", DEPLOY / "augsweep.sbatch", ROOT / "benchmarks/gpu.sh") == ""


def test_systemd_accepts_the_unit(tmp_path):
    unit = (DEPLOY / "augsweep@.service").read_text().replace("%h/.local/bin/augsweep", AUGSWEEP)
    (file := tmp_path / "augsweep@data-bladder.service").write_text(unit)
    assert "augsweep" not in check("systemd-analyze", "verify", file)


def test_the_compose_file_fits_its_schema_and_opens_nothing():
    file = DEPLOY / "compose.yaml"
    check(sys.executable, "-m", "check_jsonschema", "--builtin-schema", "vendor.compose-spec", file)
    services = yaml.safe_load(file.read_text())["services"]
    assert_is_a_run(services["study"]["command"])
    assert [port for service in services.values() for port in service.get("ports", [])] == ["127.0.0.1:5000:5000"]
    secrets = [v for s in services.values() for key, v in s.get("environment", {}).items() if "PASSWORD" in key]
    assert len(secrets) == 2 and all(secret.startswith("${POSTGRES_PASSWORD:?") for secret in secrets)


def test_the_rayjobs_pods_fit_the_kubernetes_schema():
    claim, job = yaml.safe_load_all((DEPLOY / "rayjob.yaml").read_text())
    cluster = job["spec"]["rayClusterSpec"]
    [workers], about = cluster["workerGroupSpecs"], {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "pod"}}
    for resource in (claim, *(about | group["template"] for group in (cluster["headGroupSpec"], workers))):
        kubernetes.validate(resource, kubernetes.latest_version(), strict=True)
    assert assert_is_a_run(shlex.split(job["spec"]["entrypoint"]))["gpus"] == workers["maxReplicas"]
    assert cluster["authOptions"] == {"mode": "token"} and ray.__version__.startswith(cluster["rayVersion"][:4])


def test_the_image_is_sent_every_package():
    folders = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["package-dir"].values()
    assert {f"!{name}" for name in [*folders, "README.md"]} <= set((ROOT / ".dockerignore").read_text().split())
