"""`augsweep audit`."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

from ...data.audit import lineage
from ...data.audit.crossings import Audit
from ...data.audit.outputs import FAMILIES, PAGE, REPAIRED, check_is_free, manifest_of, repaired_table
from ...data.audit.page import write_page
from ...data.audit.sources import audit_images, audit_rows, read_lineage_table
from ...data.errors import InputError
from ...data.reading.listing import Source
from ...data.spreadsheets import write_csv
from ..console.terminal import Terminal
from ..store.study import StudyPath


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
    check_is_free(folder, given)
    groups, notes = (group,) if isinstance(group, str) else tuple(group or ()), []
    source = Source(
        given,
        group=groups or None,
        path_column=path_column,
        label_column=label_column,
        skip_unreadable=skip_unreadable,
        for_audit=True,
    )
    if (table := read_lineage_table(source)) is not None:
        found, root, bits = audit_rows(table, source), None, 8
    else:
        with tempfile.TemporaryDirectory() as scratch:
            found, root, bits = audit_images(source, Path(scratch), notes, terminal.track)
        table = manifest_of(found, root, folder)
    repaired = repaired_table(found, table, lineage.windows(table) if root is None else None, notes)

    folder.mkdir(parents=True, exist_ok=True)
    write_page(found, given.resolve().name, folder / PAGE, root, bits, terminal.track)
    write_csv(found.table(), folder / FAMILIES)
    write_csv(repaired, folder / REPAIRED)
    for sentence in notes + found.remarks:
        terminal.say(sentence)
    for sentence in found.leaks:
        terminal.say(f"Leak: {sentence}", "bold red")
    terminal.say(
        f"{'' if found.leaks else 'No leak was found. '}Wrote {PAGE}, {FAMILIES} and {REPAIRED} in {out}.", "bold"
    )
    return found
