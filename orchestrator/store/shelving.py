"""Keeping `trials/` to the current trials. The others wait in `set-aside/`, and return if their settings do."""

import uuid
from collections import defaultdict
from pathlib import Path

from ...data.errors import counted
from .matrix import Matrix
from .study import Study
from .trials import Record, read_record


def displaced(study: Study, matrix: Matrix) -> list[Record]:
    """The folders in `trials/` that `matrix` has no place for."""
    current = {trial.folder_name for trial in matrix.trials}
    records = (read_record(folder, None) for folder in _folders(study.trials))
    return [r for r in records if r.folder.name not in current or r.epochs_done > matrix.max_epochs]


def returning(study: Study, matrix: Matrix, leaving: list[Record]) -> dict[str, Path]:
    """By folder name, the set-aside work that has come further than what `trials/` will hold."""
    shelved = defaultdict(list)
    for folder in _folders(study.set_aside):
        shelved[folder.name.rpartition("~")[0]].append(folder)
    vacated, found = {record.folder.name for record in leaving}, {}
    for name in shelved.keys() & {trial.folder_name for trial in matrix.trials}:
        present = [] if name in vacated else [study.trials / name]
        records = [read_record(folder, matrix.max_epochs) for folder in present + shelved[name]]
        usable = [record for record in records if record.facts and record.epochs_done <= matrix.max_epochs]
        best = max(usable, key=lambda record: (record.state == "finished", record.epochs_done), default=None)
        if best and best.folder not in present:
            found[name] = best.folder
    return found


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


def describe_change(before: Matrix | None, after: Matrix, leaving: list[Record]) -> str | None:
    """In words, what would set finished trials aside; None if nothing would."""
    if not (finished := sum(record.state == "finished" for record in leaving)):
        return None
    changes = []
    if before:
        changes = before.changed_settings(after.settings)
        was, now = before.dataset, after.dataset
        if was["digest"] != now["digest"]:
            changes.append(f"the images or their labels ({was['images']:,} images before, {now['images']:,} now)")
        elif was["names"] != now["names"]:
            changes.append(f"the groups, families or paths ({was['units']:,} units before, {now['units']:,} now)")
        shared = [name for name in after.models if name in before.models]
        changes += [f"{m}'s starting weights" for m in shared if before.models[m].weights != after.models[m].weights]
        changes += [f"{n}'s function" for n, now in after.functions.items() if before.functions.get(n, now) != now]
    return f"{counted(finished, 'finished trial')} would be set aside. Changed: {'; '.join(changes) or 'the splits'}."


def _folders(parent: Path) -> list[Path]:
    return sorted(path for path in parent.glob("[!.]*") if path.is_dir())
