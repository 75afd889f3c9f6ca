import shutil
import subprocess

import pytest

from helpers import AUGSWEEP, write_study


@pytest.fixture(scope="session")
def reference(tiles, tmp_path_factory):
    """Read-only: all six strategies over 3 folds, run once through the CLI, under strace where there is one."""
    base = tmp_path_factory.mktemp("reference")
    study = write_study(base / "étude 100% #1?", tiles, resources={"cpu_workers": 2})
    for module in ("torch", "data", "ray"):  # nothing may import from the working folder or the study
        (study / f"{module}.py").write_text("raise SystemExit('shadowed')")
    watch = ["strace", "-f", "--seccomp-bpf", "-e", "trace=bind,connect,sendto,sendmsg,sendmmsg", "-s0", "-o"]
    watch = [*watch, base / "network.log"] if shutil.which("strace") else []
    done = subprocess.run([*watch, AUGSWEEP, "run", "."], cwd=study, capture_output=True, text=True, timeout=300)
    assert (done.returncode, done.stderr) == (0, ""), done.stdout
    (base / "output.txt").write_text(done.stdout)
    return study


@pytest.fixture
def study(reference, tmp_path):
    """A copy of the finished reference study, in another place."""
    return shutil.copytree(reference, tmp_path / "moved")


@pytest.fixture
def no_ray(monkeypatch):
    """For runs that must find nothing to train."""
    monkeypatch.delattr("augsweep.orchestrator.supervisor.scheduling")
