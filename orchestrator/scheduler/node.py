"""The process of `augsweep node`: `ray start`, without the traffic that it would send out of the cluster."""

import os
import sys
import traceback

from ray.scripts.scripts import start

from .private_ray import LOOPBACK, OBJECT_STORE_BYTES, disable_api_server
from .session import as_spawned


def main(own_address: str, options: list[str]) -> None:
    from ray._private import services

    with as_spawned() as scratch:
        disable_api_server()
        # Ray would find this node's address by looking up the route to a public one, here and in its agents.
        services.node_ip_address_from_perspective = lambda *_: own_address  # pyright: ignore[reportPrivateImportUsage]
        os.environ.update(LOOPBACK)
        # Any free ports, so that two users can share a machine.
        ports = [f"--{name}-port=0" for name in ("min-worker", "max-worker", "dashboard-agent-listen")]
        own = [
            f"--node-ip-address={own_address}",
            f"--temp-dir={scratch}",
            f"--object-store-memory={OBJECT_STORE_BYTES}",
        ]
        try:
            start.main(["--block", *ports, *own, *options], standalone_mode=False)
        except Exception:
            traceback.print_exc()


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2:])
