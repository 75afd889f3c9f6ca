import subprocess

import pytest
from hypothesis import HealthCheck, settings

import augsweep.orchestrator.tracking  # noqa: F401 (turns MLflow's telemetry off before any test imports it)
from augsweep.data.synthetic import write_tiles
from helpers import AUGSWEEP, watching, write_study

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def tiles(tmp_path_factory):
    """Read-only: 6 patients with 4 tiles each, in class folders beside a manifest."""
    return write_tiles(tmp_path_factory.mktemp("tiles"), patients=6, tiles_per_patient=4, size=16).parent


@pytest.fixture(scope="session")
def reference(tiles, tmp_path_factory):
    """Read-only: all six strategies over 3 folds, run once through the CLI, under strace where there is one."""
    base = tmp_path_factory.mktemp("reference")
    study = write_study(base / "étude 100% #1?", tiles, resources={"cpu_workers": 2})
    for module in ("torch", "data", "ray"):  # nothing may import from the working folder or the study
        (study / f"{module}.py").write_text("raise SystemExit('shadowed')")
    watch = watching(base / "network.log")
    done = subprocess.run([*watch, AUGSWEEP, "run", "."], cwd=study, capture_output=True, text=True, timeout=300)
    assert (done.returncode, done.stderr) == (0, ""), done.stdout
    (base / "output.txt").write_text(done.stdout)
    return study
