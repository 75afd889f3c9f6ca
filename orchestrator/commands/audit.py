"""`augsweep audit`."""

import os
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from ...data.audit import lineage
from ...data.audit.crossings import Audit
from ...data.audit.page import write_page
from ...data.audit.repair import DROPPED, new_split, repaired_split
from ...data.audit.sources import audit_images, audit_rows, read_lineage_table
from ...data.errors import InputError, counted
from ...data.reading.listing import Source
from ...data.spreadsheets import write_csv
from ..console.terminal import Terminal
from ..store.study import StudyPath

_FAMILIES, _PAGE, _REPAIRED = "families.csv", "index.html", "repaired.csv"


def audit(
    path: StudyPath,
    out: StudyPath,
    *,
    group: str | Sequence[str] | None = None,
    path_column: str | None = None,
    label_column: str | None = None,
    skip_unreadable: bool = False,
    quiet: bool = False,
) -> Audit:
    """Find the copies among images, or the lineage in a table, and what crosses its split. See `.leaks`."""
    terminal, given, folder = Terminal(quiet=quiet), Path(path).expanduser(), Path(out).expanduser()
    if not given.exists():
        raise InputError(f"{path} does not exist.")
    _check_is_free(folder, given)
    groups, notes = (group,) if isinstance(group, str) else tuple(group or ()), []
    source = Source(given, groups or None, (), True, path_column, label_column, None, skip_unreadable, for_audit=True)
    if (table := read_lineage_table(source)) is not None:
        found, root, bits = audit_rows(table, source), None, 8
    else:
        with tempfile.TemporaryDirectory() as scratch:
            found, root, bits = audit_images(source, Path(scratch), notes, terminal.track)
        table = _manifest(found, root, folder)
    repaired = _repair(found, table, lineage.windows(table) if root is None else None, notes)

    folder.mkdir(parents=True, exist_ok=True)
    write_page(found, given.resolve().name, folder / _PAGE, root, bits, terminal.track)
    write_csv(found.table(), folder / _FAMILIES)
    write_csv(repaired, folder / _REPAIRED)
    for sentence in notes + found.remarks:
        terminal.say(sentence)
    for sentence in found.leaks:
        terminal.say(f"Leak: {sentence}", "bold red")
    terminal.say(
        f"{'' if found.leaks else 'No leak was found. '}Wrote {_PAGE}, {_FAMILIES} and {_REPAIRED} in {out}.", "bold"
    )
    return found


def _check_is_free(folder: Path, given: Path) -> None:
    """Only an earlier audit's files may be replaced, and never the one being audited."""
    ours = [folder / name for name in (_PAGE, _FAMILIES, _REPAIRED)]
    is_earlier_audit = ours[0].is_file() and b'content="augsweep audit"' in ours[0].read_bytes()[:1000]
    if folder.is_file() or (any(file.exists() for file in ours) and not is_earlier_audit):
        raise InputError(f"--out: {folder} has files that the audit would replace. Choose another folder.")
    if given.resolve() in (folder.resolve(), *(file.resolve() for file in ours)):
        raise InputError(f"--out: writing to {folder} would change what is being audited. Choose another folder.")


def _manifest(found: Audit, root: Path, folder: Path) -> pd.DataFrame:
    """One that a study can use from `folder`. Its `group` is the unit, so it keeps patients and families whole."""
    rows, prefix = found.rows, os.path.relpath(root.resolve(), folder.resolve())
    units = rows[[*found.group_columns, "family"][0]].to_numpy()[found.units]
    manifest = pd.DataFrame({"path": prefix + "/" + rows["path"], "label": rows["label"], "group": units})
    return manifest.assign(**{name: rows[name] for name in found.partitions})


def _repair(found: Audit, table: pd.DataFrame, spans: pd.DataFrame | None, notes: list[str]) -> pd.DataFrame:
    rows, repaired, kept = found.rows, table.reset_index(drop=True), np.ones(len(table), bool)
    names = {str(name).strip().casefold(): name for name in repaired}
    for partition in found.partitions:
        given = (rows[partition] != "").to_numpy()
        mended = rows[partition].to_numpy(object, copy=True)
        within = None if spans is None else spans[given].reset_index(drop=True)
        mended[given] = repaired_split(rows[partition][given], found.units[given], rows["label"][given], within)
        kept &= ~given | (mended != DROPPED)
        repaired[names.get(partition, partition)] = mended
        if moved := int(((mended != rows[partition]) & kept).sum()):
            notes.append(f"The repaired {partition} moves {counted(moved, found.noun)}.")
        if lost := sorted(set(rows[partition]) - set(mended) - {""}):
            notes.append(
                f"There are too few units to fill every part: the repaired {partition} has no {', '.join(lost)}."
            )
    if not kept.all():
        notes.append(
            f"The repair cuts each series into blocks, and drops {counted(int((~kept).sum()), 'window')} at the cuts."
        )
    return repaired[kept] if found.partitions else repaired.assign(split=new_split(found.units, rows["label"]))
