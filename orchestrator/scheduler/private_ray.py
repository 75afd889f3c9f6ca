"""Starting Ray so that it talks to nothing but loopback, or the nodes of the user's own cluster.

By default Ray listens on the LAN, and asks cloud metadata addresses where it runs even with usage statistics off.
"""

import os
import secrets
from pathlib import Path

OBJECT_STORE_BYTES = 100 << 20  # it would take 30 % of memory, and jobs put nothing in it
LOOPBACK = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}  # despite its name, this makes a node's own address loopback
_DISCREET = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # or under `uv run` it ships the working folder
    "TUNE_DISABLE_AUTO_INIT": "1",
}
# Tune can't use the workers that Ray starts in advance, so they would only slow the start.
_NO_SPARE_WORKERS = {"RAY_enable_worker_prestart": "0", "RAY_prestart_worker_first_driver": "0"}


def private_environment() -> dict[str, str]:
    """Return the environment for a private Ray. It must be in place before Ray is imported."""
    own = {key: value for key, value in os.environ.items() if not key.startswith(("RAY_AUTH", "RAY_ADDRESS"))}
    # Without a token, any user of this machine could run code as us.
    token = {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32)}
    return own | _DISCREET | _NO_SPARE_WORKERS | LOOPBACK | token


def cluster_environment() -> dict[str, str]:
    """Return the environment for a cluster, whose token is the user's."""
    return ({"RAY_AUTH_MODE": "token"} if has_token() else {}) | dict(os.environ) | _DISCREET


def has_token() -> bool:
    """Tell whether there is a token in one of the places where Ray looks."""
    return any(map(os.environ.get, ("RAY_AUTH_TOKEN", "RAY_AUTH_TOKEN_PATH"))) or (
        Path("~/.ray/auth_token").expanduser().is_file()
    )


def disable_api_server() -> None:
    """Keep Ray from starting what sends the metadata requests. No option turns it off."""
    import ray
    from ray._private.node import Node

    if not hasattr(Node, "start_api_server"):
        raise RuntimeError(f"Ray {ray.__version__} can't be kept private. Install the version that augsweep asks for.")
    Node.start_api_server = lambda *_, **__: None


def start_private_ray(cpus: int, gpus: int, scratch: Path) -> None:
    if not LOOPBACK.items() <= os.environ.items() or "RAY_AUTH_TOKEN" not in os.environ:
        raise RuntimeError("Ray must not start without private_environment().")
    import ray
    from ray._private.node import Node

    disable_api_server()
    Node.start_monitor = lambda self: None  # the autoscaler, which has nothing to scale here
    ray.init(
        address="local",  # or it joins any cluster that it finds
        include_dashboard=False,
        num_cpus=cpus,
        num_gpus=gpus,
        object_store_memory=OBJECT_STORE_BYTES,
        _temp_dir=str(scratch),
    )
