"""Keeping `trials/` to the current trials. The others wait in `set-aside/`, and return if their settings do."""

import uuid
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from ...data.errors import counted
from .matrix import Matrix
from .records import Record, read_record
from .study import Study
from .trials import Trial


@dataclass(frozen=True)
class Change:
    trials: str
    causes: str

    @property
    def in_prospect(self) -> str:
        return f"{self.trials} would be set aside. Changed: {self.causes}."

    @property
    def as_done(self) -> str:
        return f"{self.trials} moved to set-aside/. Changed: {self.causes}."


def displaced(study: Study, matrix: Matrix) -> list[Record]:
    """Return the folders in `trials/` that `matrix` has no place for."""
    current = {trial.folder_name for trial in matrix.trials}
    records = (read_record(folder, None) for folder in _folders(study.trials))
    return [r for r in records if r.folder.name not in current or r.epochs_done > matrix.max_epochs]


def returning(study: Study, matrix: Matrix, leaving: list[Record]) -> dict[str, Path]:
    """Return, by folder name, the set-aside work that has come further than what `trials/` will hold."""
    shelved = defaultdict(list)
    for folder in _folders(study.set_aside):
        shelved[folder.name.rpartition("~")[0]].append(folder)
    vacated, found = {record.folder.name for record in leaving}, {}
    for name in shelved.keys() & {trial.folder_name for trial in matrix.trials}:
        present = [] if name in vacated else [study.trials / name]
        records = [read_record(folder, matrix.max_epochs) for folder in present + shelved[name]]
        usable = [record for record in records if record.progress and record.epochs_done <= matrix.max_epochs]
        best = max(usable, key=lambda record: (record.state == "finished", record.epochs_done), default=None)
        if best and best.folder not in present:
            found[name] = best.folder
    return found


def records_after_shelving(study: Study, matrix: Matrix, leaving: list[Record]) -> dict[Trial, Record]:
    """Return the records as they will be after `shelve`, without moving anything."""
    coming = returning(study, matrix, leaving)
    vacated = {record.folder for record in leaving}
    records = matrix.records(study)
    for trial, record in records.items():
        if trial.folder_name in coming:
            records[trial] = read_record(coming[trial.folder_name], matrix.max_epochs)
        elif record.folder in vacated:
            records[trial] = Record(record.folder, "pending")
    return records


def shelve(study: Study, matrix: Matrix, leaving: list[Record]) -> int:
    """Move folders out of `trials/` and back into it; returns how many came back."""

    def set_aside(folder: Path) -> None:
        study.set_aside.mkdir(exist_ok=True)
        folder.rename(study.set_aside / f"{folder.name}~{uuid.uuid4().hex[:6]}")

    coming = returning(study, matrix, leaving)
    study.trials.mkdir(exist_ok=True)
    for record in leaving:
        set_aside(record.folder)
    for name, folder in coming.items():
        if (study.trials / name).exists():
            set_aside(study.trials / name)
        folder.rename(study.trials / name)
    return len(coming)


def describe_change(before: Matrix | None, after: Matrix, leaving: list[Record]) -> Change | None:
    """Tell what would set finished trials aside, if anything would."""
    if not (finished := sum(record.state == "finished" for record in leaving)):
        return None
    changes = []
    if before:
        changes = before.settings.changes_to(after.settings)
        was, now = before.dataset, after.dataset
        if was.digest != now.digest:
            changes.append(f"the images or their labels ({was.images:,} images before, {now.images:,} now)")
        elif was.names != now.names:
            changes.append(f"the groups, families or paths ({was.units:,} units before, {now.units:,} now)")
        if before.is_of_earlier_release and (was.digest, was.names) != (now.digest, now.names):
            changes.append(
                "if you changed nothing, an earlier release missed some patients or rows, or misread the pixels of "
                "some TIFF or 16-bit files"
            )
        shared = [name for name in after.models if name in before.models]
        changes += [f"{m}'s starting weights" for m in shared if before.models[m].weights != after.models[m].weights]
        changes += [f"{n}'s function" for n, now in after.functions.items() if before.functions.get(n, now) != now]
    return Change(counted(finished, "finished trial"), "; ".join(changes) or "the splits")


def _folders(parent: Path) -> list[Path]:
    return sorted(path for path in parent.glob("[!.]*") if path.is_dir())
