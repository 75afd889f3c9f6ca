"""`augsweep status`. It reads only small files, so it is quick, and safe beside a `run`."""

import csv
from collections import Counter
from contextlib import suppress
from typing import Any, get_args

from ...data.errors import counted
from ..config.settings import Settings
from ..config.settings_file import read_settings
from ..console.displays import matrix_view, retry_command, show_failures
from ..console.score_display import ScoresSoFar, collapse_warning, score_of
from ..console.terminal import Terminal
from ..planning.grid import grid
from ..store.matrix import Matrix
from ..store.records import Record, State, results_of
from ..store.study import Study, StudyPath
from ..store.trials import FAILURE_LOG, Trial


def status(study: StudyPath, *, quiet: bool = False) -> dict[str, Any]:
    """Return each trial's state as of the last `run`, and why each failure failed, as `status --json` does."""
    terminal, opened = Terminal(quiet=quiet), Study.open(study)
    settings, matrix, lease = read_settings(opened.settings_file), Matrix.load(opened), opened.live_lease()
    records = matrix.records(opened, lease) if matrix else _not_yet_run(opened, settings)
    changed = matrix.changes_to(settings) if matrix else []
    finished_runs = sum(len(trial.test_sets) for trial in results_of(records))
    runs = sum(len(trial.test_sets) for trial in records)
    counts = Counter(record.state for record in records.values())
    summary = {
        "study": str(opened.root),
        "running": lease is not None,
        "counts": {state: counts[state] for state in get_args(State)},
        "runs": {"finished": finished_runs, "total": runs},
        "metric": matrix and matrix.scoring.metric,
        "changed_settings": changed,
        "gpus_left_out": opened.left_out_cards(),
        "trials": [_describe(opened, matrix, trial, record) for trial, record in records.items()],
    }
    activity = "A run is in progress." if lease else "No run is in progress."
    terminal.say(f"{opened.root.name}: {finished_runs} of {runs} runs finished. {activity}", "bold")
    scores = matrix and ScoresSoFar.of(matrix, records)
    terminal.show(matrix_view({trial: record.state for trial, record in records.items()}, scores))
    for warning in (collapse_warning(matrix, model, records) for model in matrix.models) if matrix else ():
        if warning:
            terminal.warn(warning)
    for trial, record in records.items():
        if record.state in ("running", "interrupted"):
            terminal.say(f"{trial}: {record.state} at epoch {record.epochs_done:.1f}")
    show_failures(terminal, opened, records)
    for sentence in summary["gpus_left_out"]:
        terminal.warn(f"{sentence} It gets no jobs for now." if lease else f"In the last run: {sentence}")
    if changed:
        terminal.warn(
            f"study.toml has changed since the last run: {'; '.join(changed)}. `augsweep plan` shows the effect."
        )
    if not lease and (gone := _listed_trials(opened) - {trial.folder_name for trial in results_of(records)}):
        terminal.warn(
            f"results.csv and the report still count {counted(len(gone), 'trial')} whose results are gone. "
            "`augsweep run` trains them again, and `augsweep report` leaves them out."
        )
    return summary


def _listed_trials(study: Study) -> set[str]:
    with suppress(OSError, ValueError, KeyError), study.results_file.open(encoding="utf-8", newline="") as file:
        return {row["trial"] for row in csv.DictReader(file)}
    return set()


def _not_yet_run(study: Study, settings: Settings) -> dict[Trial, Record]:
    return dict.fromkeys(grid(settings, settings.matrix.folds), Record(study.trials, "pending"))


def _describe(study: Study, matrix: Matrix | None, trial: Trial, record: Record) -> dict[str, Any]:
    described = trial.axes | {"state": record.state, "epochs": record.epochs_done}
    if trial.id:
        described["folder"] = str(record.folder.relative_to(study.root))
    if matrix and record.result:
        described["score"] = score_of(matrix, trial, record.result)
    if record.failure:
        log = str(record.folder / FAILURE_LOG)
        described |= {"cause": record.failure.cause, "log": log, "retry": retry_command(study, trial)}
    return described
