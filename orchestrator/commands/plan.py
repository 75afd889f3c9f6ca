"""`augsweep plan`."""

import math
import shutil
from dataclasses import dataclass

import pandas as pd

from ...data.errors import InputError
from ...data.splitting.leaks import leak_of
from ...data.splitting.splits import part_sizes
from ..config.settings import Resources
from ..console.plan_display import show_data, show_folds, show_power, show_splits, show_trials
from ..console.terminal import Terminal, duration, size
from ..execution.allocation import checked_cards
from ..execution.estimates import disk_bytes, feature_bytes, planned_seconds
from ..execution.jobs import Job, load_of, make_jobs
from ..execution.resources import Slots, choose_slots
from ..planning.contact_sheet import write_contact_sheet
from ..planning.missing_features import Piece, missing_features
from ..planning.planner import Plan, make_plan
from ..store.matrix import Matrix
from ..store.records import Record
from ..store.shelving import describe_change, displaced, records_after_shelving
from ..store.study import Study, StudyPath
from ..store.trials import Trial

_LONG_SECONDS = 24 * 3600


@dataclass(frozen=True)
class Preview:
    trials: list[Trial]
    to_run: list[Trial]
    runs: int
    splits: pd.DataFrame  # a row for each trial of one model: its parts' sizes, what they share, and `leak`
    seconds: tuple[float, float]  # if every trial stops as early as it can, and if none stops early
    disk_bytes: tuple[float, float]
    warnings: list[str]


def plan(
    study: StudyPath, *, gpus: int | None = None, trials_per_gpu: int | None = None, quiet: bool = False
) -> Preview:
    """Check the study and say what `run` would do. Fetches weights and fills the pixel cache, but trains nothing."""
    terminal, opened = Terminal(quiet=quiet), Study.open(study)
    made = make_plan(opened, terminal.track)
    matrix, warnings = made.matrix, list(made.warnings)
    show_data(terminal, made)
    show_folds(terminal, part_sizes(made.inputs.dataset, next(iter(made.inputs.deals.values()))))
    splits = _splits_table(made)
    show_splits(terminal, splits)
    terminal.say(f"What each augmentation set does: {write_contact_sheet(made)}")

    leaving = displaced(opened, matrix)
    records = records_after_shelving(opened, matrix, leaving)
    to_run = [trial for trial in matrix.trials if not records[trial].result]
    jobs = make_jobs(made, to_run)
    show_trials(terminal, matrix, jobs)
    show_power(terminal, made)
    seconds = disk = (0.0, 0.0)
    if jobs:
        asked = made.settings.resources.overridden(gpus=gpus, trials_per_gpu=trials_per_gpu)
        if pieces := missing_features(made, to_run, externally_scored=to_run):
            passes, needed = sum(map(len, pieces)), size(feature_bytes(made, pieces))
            terminal.say(f"First the frozen encoders see {passes:,} images and copies, once each. That takes {needed}.")
        slots, seconds = _estimate_time(made, jobs, pieces, records, asked, terminal, warnings)
        disk = _estimate_disk(made, jobs, pieces, slots, terminal, warnings)
    if change := describe_change(Matrix.load(opened), matrix, leaving):
        warnings.append(f"{change.in_prospect} `run` will need --yes.")
    for warning in warnings:
        terminal.warn(warning)
    runs = sum(len(trial.test_sets) for trial in matrix.trials)
    return Preview(matrix.trials, to_run, runs, splits, seconds, disk, warnings)


def _splits_table(made: Plan) -> pd.DataFrame:
    rows = [
        trial.axes | {"leak": leak_of(planned.counts)} | planned.counts
        for trial, planned in made.trials.items()
        if trial.model == made.settings.matrix.models[0]
    ]
    return pd.DataFrame(rows).drop(columns="model")


def _estimate_time(
    made: Plan,
    jobs: list[Job],
    pieces: list[Piece],
    records: dict[Trial, Record],
    asked: Resources,
    terminal: Terminal,
    warnings: list[str],
) -> tuple[Slots, tuple[float, float]]:
    load = load_of(jobs, made.matrix)
    try:
        with terminal.status("Timing the models"):
            slots = choose_slots(asked, load, checked_cards(asked))
            unusable = [card for card in slots.cards if not card.has_room_for(min(load.needs))]
            warnings += [f"GPU {card.id} {card.hindrance}" for card in unusable]
            slots = slots.without(len(unusable))
            seconds = planned_seconds(made, jobs, pieces, records, slots)
    except InputError as error:  # as on a cluster's login node
        warnings.append(f"{error} So the time that `run` would take on this machine is not estimated.")
        return Slots(asked.gpus or 1), (math.nan, math.nan)
    least, most = map(duration, seconds)
    words = f"about {most}" if least == most else f"{least} if all stop early, up to {most} if none does"
    terminal.say(f"Time on {slots}: {words}.")
    if seconds[1] > _LONG_SECONDS and not made.matrix.recipe.is_frozen:
        terminal.say(
            "For a first answer in minutes, start another study with `augsweep init --preset quick`. "
            "It trains only a small head on frozen encoders."
        )
    return slots, seconds


def _estimate_disk(
    made: Plan, jobs: list[Job], pieces: list[Piece], slots: Slots, terminal: Terminal, warnings: list[str]
) -> tuple[float, float]:
    least, most = disk_bytes(made, jobs, pieces, slots)
    free = shutil.disk_usage(made.study.root).free
    cached = sum(file.stat().st_size for file in made.study.cache.glob("*.*"))
    terminal.say(f"Disk: {size(least)} to {size(most)} more, of {size(free)} free. The cache has {size(cached)}.")
    if free < most:
        warnings.append("The disk may fill up before the sweep ends.")
    return least, most
