"""MLflow's UI on a study, on loopback."""

import http.client
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from ...data.errors import InputError
from .app import START_PAGE_VARIABLE
from .location import Location

_HOST, _USUAL_PORT = "127.0.0.1", 5000
_START_SECONDS = 120


@contextmanager
def serving(
    location: Location, port: int | None, start_page: str = ""
) -> Iterator[tuple[str, subprocess.Popen[bytes]]]:
    """Yield the server's address once it answers, and stop it afterwards."""
    port = _free_port(port)
    log = location.study.ray_log.with_name("mlflow-ui.log")
    log.parent.mkdir(exist_ok=True)
    environment = os.environ | {
        "MLFLOW_BACKEND_STORE_URI": location.uri,  # not an argument, where anyone could read its password
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
        "MLFLOW_ENABLE_AI_GATEWAY": "false",
        "MLFLOW_LOGGING_LEVEL": "WARNING",
        "PYTHONSAFEPATH": "1",
        START_PAGE_VARIABLE: start_page,
    }
    options = ["--host", _HOST, "--port", str(port), "--workers", "1", "--app-name", "augsweep"]
    options += ["--artifacts-destination", location.artifacts.as_uri()]
    with log.open("wb") as output:
        server = subprocess.Popen(
            [sys.executable, "-m", "mlflow", "server", *options],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            env=environment,
            cwd="/",  # the server imports from its working folder, and a study may be someone else's
            process_group=0,
        )
    try:
        deadline = time.monotonic() + _START_SECONDS
        while not _answers(port):
            if server.poll() is not None or time.monotonic() > deadline:
                raise InputError(f"MLflow's server did not start. See {log}.")
            time.sleep(0.1)
        yield f"http://{_HOST}:{port}", server
    finally:
        with suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGKILL)
        server.wait()


def _free_port(wanted: int | None) -> int:
    for port in [wanted] if wanted else [_USUAL_PORT, 0]:
        with suppress(OSError), socket.create_server((_HOST, port)) as probe:
            return probe.getsockname()[1]
    raise InputError(f"Port {wanted} can't be used. Choose another with --port.")


def _answers(port: int) -> bool:
    connection = http.client.HTTPConnection(_HOST, port, timeout=2)
    try:
        connection.request("GET", "/health")
        return connection.getresponse().status == 200
    except OSError:
        return False
    finally:
        connection.close()
