import pytest
from hypothesis import HealthCheck, settings

import augsweep.orchestrator.tracking  # noqa: F401 (turns MLflow's telemetry off before any test imports it)
from augsweep.data.synthetic import write_tiles

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def tiles(tmp_path_factory):
    """Read-only: 6 patients with 4 tiles each, in class folders beside a manifest."""
    return write_tiles(tmp_path_factory.mktemp("tiles"), patients=6, tiles_per_patient=4, size=16).parent
