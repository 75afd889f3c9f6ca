"""`augsweep node`."""

import ipaddress
import math
import socket
import subprocess
import tempfile
import time

from ...data.errors import InputError
from ...data.limits import usable_cores, usable_memory_bytes
from ..console.terminal import Terminal
from ..execution.cluster import Address
from ..scheduler.private_ray import cluster_environment, has_token
from ..scheduler.session import spawned

_PAUSE_SECONDS = 2.0


def node(
    address: str, *, head: bool = False, cpus: int | None = None, gpus: int | None = None, quiet: bool = False
) -> None:
    """Be a node of a Ray cluster whose head is at `address`, until interrupted. If Ray ends, it is started again."""
    terminal, where = Terminal(quiet=quiet), Address.parse(address)
    if not has_token():
        raise InputError(
            "Without a token, anyone who can reach this node could run code as you. Give every node the same one: "
            "export RAY_AUTH_TOKEN=$(openssl rand -hex 32)"
        )
    head_address, own_address = _route_to(where)
    if head and own_address != head_address:
        raise InputError(f"--head: {where.host} is not an address of this machine.")
    if head and not where.silence():
        raise InputError(f"--head: something already listens on {where}. Choose another port.")
    # Ray itself would miss the limits of a Slurm job or a systemd unit.
    options = [f"--num-cpus={usable_cores() if cpus is None else cpus}", f"--memory={usable_memory_bytes()}"]
    options += [] if gpus is None else [f"--num-gpus={gpus}"]
    options += ["--head", f"--port={where.port}"] if head else [f"--address={head_address}:{where.port}"]
    with tempfile.TemporaryDirectory(prefix="augsweep-node-") as local:  # so that its copy of the pixels ends with it
        environment = cluster_environment() | {"RAY_AUTH_MODE": "token", "TMPDIR": local}
        while True:
            if not head and where.silence():
                terminal.say(f"Waiting for the head at {where}.")
                where.silence(math.inf)
            terminal.say(f"Starting {'the head' if head else 'a node'} of {where} on {own_address}.")
            # Ray's advice on stdout is about `ray stop` and a dashboard. Its errors go to stderr.
            with spawned("node", [own_address, *options], env=environment, stdout=subprocess.DEVNULL) as ray:
                ray.wait()
            terminal.warn("Ray has ended on this node.")
            time.sleep(_PAUSE_SECONDS)


def _route_to(head: Address) -> tuple[str, str]:
    """Return the head's IP address, and the one of this machine that it sees."""
    try:
        with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as route:
            route.connect((head.host, head.port))  # sends nothing
            theirs, own = route.getpeername()[0], route.getsockname()[0]
    except OSError as error:
        raise InputError(f"{head.host} can't be reached from here: {error.strerror}.") from None
    if ipaddress.ip_address(theirs).is_loopback:
        raise InputError(f"{head.host} is {theirs}, which no other node can reach. Give the head's network address.")
    return theirs, own
