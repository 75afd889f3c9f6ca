"""The files that an audit writes: where they may go, and the table with the repaired split."""

import os
from pathlib import Path

import numpy as np
import pandas as pd

from ..errors import InputError, counted
from ..reading.cells import find_column
from ..reading.groups import COPIES_ONLY, GROUP_MEANING
from .lineage import windows
from .repair import DROPPED, new_split, repaired_split
from .sources import Audited

FAMILIES, PAGE, REPAIRED = "families.csv", "index.html", "repaired.csv"


def check_is_free(folder: Path, given: Path) -> None:
    """Only an earlier audit's files may be replaced, and never the one being audited."""
    ours = [folder / name for name in (PAGE, FAMILIES, REPAIRED)]
    is_earlier_audit = ours[0].is_file() and b'content="augsweep audit"' in ours[0].read_bytes()[:1000]
    if folder.is_file() or (any(file.exists() for file in ours) and not is_earlier_audit):
        raise InputError(f"--out: {folder} has files that the audit would replace. Choose another folder.")
    if given.resolve() in (folder.resolve(), *(file.resolve() for file in ours)):
        raise InputError(f"--out: writing to {folder} would change what is being audited. Choose another folder.")


def _manifest(audited: Audited, root: Path, folder: Path) -> pd.DataFrame:
    """Make a manifest that a study can use from `folder`. Its `group` keeps patients and families whole."""
    found, prefix = audited.audit, os.path.relpath(root.resolve(), folder.resolve())
    rows = found.rows
    names = rows["family"].astype(str)
    if found.group_columns:
        names = rows[found.group_columns[0]].where(rows[found.group_columns[0]] != "", "family " + names)
    manifest = pd.DataFrame(
        {"path": prefix + "/" + rows["path"], "label": rows["label"], "group": names.to_numpy()[found.units]}
    )
    manifest[GROUP_MEANING] = "patients and copies" if found.knows_patients else COPIES_ONLY
    manifest = manifest.assign(**{name: rows[name] for name in found.partitions})
    further = [name for name in audited.table.columns if not find_column(manifest.columns, name)]
    return manifest.join(audited.table[further])


def repaired_table(audited: Audited, folder: Path, notes: list[str]) -> pd.DataFrame:
    """Return the table for repaired.csv, in which every split keeps the units whole."""
    found, rows = audited.audit, audited.audit.rows
    repaired = _manifest(audited, audited.root, folder) if audited.root else audited.table.copy()
    spans = None if audited.root else windows(audited.table)
    kept = np.ones(len(repaired), bool)
    for partition in found.partitions:
        given = (rows[partition] != "").to_numpy()
        mended = rows[partition].to_numpy(object, copy=True)
        within = None if spans is None else spans[given].reset_index(drop=True)
        mended[given] = repaired_split(rows[partition][given], found.units[given], rows["label"][given], within)
        kept &= ~given | (mended != DROPPED)
        repaired[partition if audited.root else audited.partitions[partition].column or partition] = mended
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
