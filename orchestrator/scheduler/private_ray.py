"""A Ray of our own that talks to nothing but loopback.

By default Ray listens on the LAN, and asks cloud metadata addresses where it runs even with usage statistics off.
"""

import os
import secrets
from pathlib import Path

_OBJECT_STORE_BYTES = 100 << 20  # it would take 30 % of memory, and jobs put nothing in it


def private_environment() -> dict[str, str]:
    """Must be in place before Ray is imported."""
    return {
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # despite its name, this makes the node's address loopback
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # or under `uv run` it ships the working folder
        "TUNE_DISABLE_AUTO_INIT": "1",
        "RAY_AUTH_MODE": "token",  # or any user of this machine could run code as us
        "RAY_AUTH_TOKEN": secrets.token_hex(32),
    }


def start_private_ray(cpus: int, gpus: int, scratch: Path) -> None:
    if os.environ.get("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER") != "0" or "RAY_AUTH_TOKEN" not in os.environ:
        raise RuntimeError("Ray must not start without private_environment().")
    import ray
    from ray._private.node import Node

    # The API server is what sends the metadata requests, and no option turns it off.
    if not hasattr(Node, "start_api_server"):
        raise RuntimeError(f"Ray {ray.__version__} can't be kept private. Install the version that augsweep asks for.")
    Node.start_api_server = lambda *_, **__: None
    ray.init(
        address="local",  # or it joins any cluster that it finds
        include_dashboard=False,
        num_cpus=cpus,
        num_gpus=gpus,
        object_store_memory=_OBJECT_STORE_BYTES,
        _temp_dir=str(scratch),
    )
