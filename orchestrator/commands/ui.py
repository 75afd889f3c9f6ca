"""`augsweep ui`."""

import os
import sys
import webbrowser
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from subprocess import Popen

from ...data.errors import InputError
from ..config.settings_file import read_settings
from ..console.terminal import Terminal
from ..store.matrix import Matrix
from ..store.study import BusyError, Study, StudyPath
from ..tracking.location import Location
from ..tracking.server import serving
from ..tracking.tracker import catch_up


def ui(study: StudyPath, *, port: int | None = None, browser: bool = True, quiet: bool = False) -> None:
    """Serve MLflow's UI on the study's runs until interrupted. With a tracking server, point to that instead."""
    terminal = Terminal(quiet=quiet)
    with showing(Study.open(study), port, terminal) as ((url, summary_url), server):
        terminal.say(f"The study's runs: {url}", "bold")
        terminal.say(f"Cells with intervals, and the report: {summary_url}")
        # With no desktop, Python would start a text browser in this terminal.
        if browser and terminal.is_terminal and (sys.platform != "linux" or os.environ.get("DISPLAY")):
            webbrowser.open(url)
        if server:
            terminal.say("Ctrl-C stops the server.")
            server.wait()


@contextmanager
def showing(study: Study, port: int | None, terminal: Terminal) -> Iterator[tuple[list[str], Popen[bytes] | None]]:
    """Bring MLflow up to date; yield the addresses of the runs and the summary, and any server started."""
    location, matrix = Location.of(study, read_settings(study.settings_file).tracking), Matrix.load(study)
    if matrix is None:
        raise InputError(f"{study.root} has no runs yet. Start with `augsweep run`.")
    with suppress(BusyError), study.exclusively(wait_seconds=0):  # else that `run` keeps MLflow up to date
        if not catch_up(location, matrix, matrix.records(study), terminal.warn):
            raise InputError("MLflow can't be reached or written to. Check tracking.uri.")

    from ..tracking.client import pages

    places = pages(location)
    if location.is_database:
        with serving(location, port) as (address, server):
            yield [address + place for place in places], server
    else:
        yield [location.redact(location.uri).rstrip("/") + place for place in places], None
