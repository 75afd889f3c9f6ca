import shutil

import pytest


@pytest.fixture
def study(reference, tmp_path):
    """A copy of the finished reference study, in another place."""
    return shutil.copytree(reference, tmp_path / "moved")


@pytest.fixture
def no_ray(monkeypatch):
    """For runs that must find nothing to train."""
    monkeypatch.delattr("augsweep.orchestrator.execution.supervisor.scheduling")
    monkeypatch.setattr("augsweep.orchestrator.execution.allocation.start_early", lambda *_: None)
