"""`augsweep ui`."""

import os
import sys
import webbrowser
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING

from ...data.errors import InputError
from ..config.settings_file import read_settings
from ..console.terminal import Terminal
from ..reporting.outputs import refresh_outputs
from ..store.matrix import Matrix
from ..store.study import Study, StudyPath
from ..tracking.location import Location

if TYPE_CHECKING:
    from ..tracking.showing import Shown


def ui(study: StudyPath, *, port: int | None = None, browser: bool = True, quiet: bool = False) -> None:
    """Serve MLflow's UI on the study's runs until interrupted. With a tracking server, point to that instead."""
    terminal = Terminal(quiet=quiet)
    with up_to_date(Study.open(study), port, terminal) as shown:
        terminal.say(f"Compare the strategies: {shown.strategies}", "bold")
        terminal.say(f"Each fold's run and curves: {shown.folds}")
        if not shown.server:
            terminal.say(
                'MLflow forgets this view on Back or reload unless you choose "Override saved view"; '
                'if the page turns to GenAI, choose "Model training".'
            )
        # With no desktop, Python would start a text browser in this terminal.
        if browser and terminal.is_terminal and (sys.platform != "linux" or os.environ.get("DISPLAY")):
            webbrowser.open(shown.strategies)
        if shown.server:
            terminal.say("Ctrl-C stops the server.")
            shown.server.wait()


def up_to_date(study: Study, port: int | None, terminal: Terminal) -> AbstractContextManager["Shown"]:
    """Bring MLflow in line with the study, and return what shows it."""
    settings = read_settings(study.settings_file)
    location = Location.of(study, settings.tracking)
    with study.reporting():
        if (matrix := Matrix.load(study)) is None:
            raise InputError(f"{study.root} has no runs yet. Start with `augsweep run`.")
        if not refresh_outputs(location, matrix, matrix.records(study), terminal.warn):
            raise InputError("MLflow can't be reached or written to. Check tracking.uri.")
    if changed := matrix.changes_to(settings):
        terminal.warn(f"MLflow shows the last run. study.toml has changed since: {'; '.join(changed)}.")

    from ..tracking.showing import showing

    return showing(location, matrix, port)
