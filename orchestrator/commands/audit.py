"""`augsweep audit`."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from ...analysis.stats.shortcuts import find_shortcuts
from ...analysis.text.shortcuts import shortcut_notes, shortcut_warnings
from ...data.audit.crossings import Audit
from ...data.audit.outputs import FAMILIES, PAGE, REPAIRED, check_is_free, repaired_table
from ...data.audit.page import write_page
from ...data.audit.sources import Audited, audit_images, audit_rows, read_lineage_table
from ...data.dataset_summary import Shortcut
from ...data.errors import InputError
from ...data.reading.source import Remarks, Source, with_options
from ...data.spreadsheets import write_csv
from ..console.displays import show_remarks
from ..console.terminal import Terminal
from ..store.study import StudyPath


def audit(
    path: StudyPath,
    out: StudyPath,
    *,
    group: str | Sequence[str] | None = None,
    split: str | None = None,
    site: str | None = None,
    path_column: str | None = None,
    label_column: str | None = None,
    rows: Iterable[str] | Mapping[str, Any] = (),
    skip_unreadable: bool = False,
    quiet: bool = False,
) -> Audit:
    """Find the copies among images, or the lineage in a table, and what crosses its split. See `.leaks`."""
    terminal, given, folder = Terminal(quiet=quiet), Path(path).expanduser(), Path(out).expanduser()
    if not given.exists():
        raise InputError(f"{path} does not exist.")
    check_is_free(folder, given)
    source = Source(
        given, site=site, split_column=split, skip_unreadable=skip_unreadable, for_audit=True, finds_site=True
    )
    source = with_options(source, group=group, label=label_column, path=path_column, rows=rows)
    remarks = Remarks()
    if (table := read_lineage_table(source)) is not None:
        audited = audit_rows(table, source, remarks)
    else:
        audited = audit_images(source, folder, remarks, terminal.track)
    found, repaired = audited.audit, repaired_table(audited, folder, remarks.notes)
    shortcuts = _shortcuts(audited, terminal)
    remarks.notes += shortcut_notes(shortcuts)
    remarks.cautions += shortcut_warnings(shortcuts)

    folder.mkdir(parents=True, exist_ok=True)
    about_shortcuts = [*shortcut_warnings(shortcuts), *shortcut_notes(shortcuts)]
    write_page(found, given.resolve().name, about_shortcuts, folder / PAGE, audited.root, audited.bits, terminal.track)
    write_csv(found.table(), folder / FAMILIES)
    write_csv(repaired, folder / REPAIRED)
    show_remarks(terminal, remarks.notes + found.remarks, remarks.cautions)
    for sentence in found.leaks:
        terminal.say(f"Leak: {sentence}", "bold red")
    terminal.say(f"{found.verdict} Wrote {PAGE}, {FAMILIES} and {REPAIRED} in {out}.", "bold")
    return found


def _shortcuts(audited: Audited, terminal: Terminal) -> list[Shortcut]:
    rows = audited.audit.rows
    if not audited.root or not (has_label := (rows["label"] != "").to_numpy()).any():
        return []
    files = [audited.root / path for path in rows["path"][has_label]]
    sites = None if audited.sites is None else pd.factorize(audited.sites)[0][has_label]
    labels = pd.factorize(rows["label"])[0][has_label]
    return find_shortcuts(files, labels, audited.audit.units[has_label], sites, audited.bits, terminal.track)
