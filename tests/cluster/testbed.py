"""Several hosts on one machine: network namespaces on a switch of their own, with no route out."""

import os
import shlex
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from helpers import AUGSWEEP

ADDRESSES = {"head": "192.0.2.1", "one": "192.0.2.2", "two": "192.0.2.3"}
HEAD = f"{ADDRESSES['head']}:6379"
# Ray would take about a minute to give up on a node or a head.
IMPATIENT = {
    "RAY_health_check_period_ms": "1000",
    "RAY_health_check_timeout_ms": "4000",
    "RAY_health_check_failure_threshold": "3",
    "RAY_gcs_rpc_server_reconnect_timeout_s": "15",
}


def ip(*arguments):
    return subprocess.run(["ip", *arguments], check=True, capture_output=True, text=True).stdout


class Testbed:
    __test__ = False

    def __init__(self, folder):
        self.folder, self.started, self.namespaces = folder, [], []
        self.environment = {key: value for key, value in os.environ.items() if not key.lower().endswith("_proxy")}
        self.environment |= IMPATIENT | {"RAY_AUTH_TOKEN": os.urandom(32).hex(), "HOME": str(folder)}
        self.environment["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
        names = [f"{address} {host}\n" for host, address in ADDRESSES.items()]
        (folder / "hosts").write_text("".join(["127.0.0.1 localhost\n", *names]))

    def build(self):
        for name in map(self.namespace, ("switch", *ADDRESSES)):
            ip("netns", "add", name)
            self.namespaces.append(name)
        self.ip("switch", "link add name bridge up type bridge")
        for host, address in ADDRESSES.items():
            self.ip("switch", f"link add {host} up master bridge type veth peer name eth0 netns {self.namespace(host)}")
            for command in (f"address add {address}/24 dev eth0", "link set eth0 up", "link set lo up"):
                self.ip(host, command)
            self.disk(host).mkdir()

    def namespace(self, host):
        return f"augsweep-{os.getpid()}-{host}"

    def ip(self, host, command):
        return ip("-n", self.namespace(host), *command.split())

    def disk(self, host):
        """The host's TMPDIR."""
        return self.folder / f"disk-{host}"

    def start(self, host, *command, hiding=(), replacing=None, log=None, **environment):
        """`hiding` folders look empty to the command, and `replacing` maps a file to what it sees instead."""
        mounts = [["mount", "-t", "tmpfs", "none", folder] for folder in hiding]
        binds = {"/etc/hosts": self.folder / "hosts"} | (replacing or {})
        mounts += [["mount", "--bind", source, target] for target, source in binds.items()]
        script = " && ".join(shlex.join(map(str, step)) for step in [["hostname", host], *mounts, ["exec", *command]])
        inside = [
            "nsenter",
            f"--net=/run/netns/{self.namespace(host)}",
            "unshare",
            "--mount",
            "--uts",
            "sh",
            "-c",
            script,
        ]
        environment = self.environment | {"TMPDIR": str(self.disk(host))} | environment
        with (log or self.folder / f"{host}.log").open("a") as output:
            process = subprocess.Popen(inside, env=environment, stdout=output, stderr=output, cwd=self.folder)
        self.started.append(process)
        return process

    def call(self, host, *command, **options):
        """The exit status and the output."""
        log = self.folder / f"call-{len(self.started)}.log"
        return self.start(host, *command, log=log, **options).wait(400), log.read_text()

    def node(self, host, *options, watch=(), cpus=1, **keywords):
        role = ["--head", "--cpus=0"] if host == "head" else [f"--cpus={cpus}"]
        return self.start(host, *watch, AUGSWEEP, "node", HEAD, "--gpus=0", *role, *options, **keywords)

    def plug(self, host, is_in):
        self.ip("switch", f"link set {host} {'up' if is_in else 'down'}")

    def power_off(self, host):
        while pids := ip("netns", "pids", self.namespace(host)).split():
            for pid in pids:
                with suppress(ProcessLookupError):
                    os.kill(int(pid), signal.SIGKILL)

    def remove(self):
        for process in self.started:
            process.terminate()
        for process in self.started:
            with suppress(subprocess.TimeoutExpired):
                process.wait(10)
        for name in self.namespaces:
            self.power_off(name.rpartition("-")[2])
            ip("netns", "delete", name)
