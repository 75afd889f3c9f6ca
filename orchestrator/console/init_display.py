"""What `init` says that it took each thing from."""

from ...data.errors import counted, some
from ...data.reading.cells import column_key, find_column
from ...data.reading.layout import level_of
from ...data.reading.listing import Listing
from ...data.reading.locating import template_columns
from ...data.reading.parts import FOLD
from ...data.reading.source import Source
from .terminal import Terminal


def show_reading(terminal: Terminal, listing: Listing, source: Source) -> None:
    classes = listing.images["label"].replace(dict(source.label_names)).value_counts().sort_index()
    terminal.say(f"Found {counted(len(listing.images), 'image')}.", "bold")
    lines = {
        "Files": _files(source),
        "Classes": f"{some((f'{name} ({size:,})' for name, size in classes.items()), 10)}, from {_labels(source)}",
        "Patients": _patients(listing),
        "Sites": _sites(listing, source),
        "Parts": _parts(listing, source),
        "Not used": some(_unused_columns(listing, source), 20),
    }
    for heading, line in lines.items():
        if line:
            terminal.say(f"{heading + ':':<10}{line}.")


def _files(source: Source) -> str:
    tables = some(source.manifest or [source.images.name])
    if source.path:
        return f"named by the template {source.path} from {tables}"
    if source.path_column:
        return f"named by the {source.path_column!r} column of {tables}"
    return "" if source.manifest or source.images.is_file() else "every image below the folder"


def _labels(source: Source) -> str:
    if not source.label_column:
        return "their paths" if level_of(source.label_pattern or "") is None else "their folders"
    return f"the {source.label_column[0]!r} column" if len(source.label_column) == 1 else "one column for each class"


def _patients(listing: Listing) -> str:
    if not (known := [grouping for grouping in listing.groupings if grouping.names_patients and grouping.size]):
        return "none were found, so patient leakage is unchecked. If images share patients or slides, set data.group"
    return "; ".join(f"{each.size:,} from {each.title}, such as {each.values.max()}" for each in known)


def _sites(listing: Listing, source: Source) -> str:
    if "site" not in listing.images:
        return ""
    sizes = listing.images["site"].value_counts()
    origin = f"the {source.site!r} column" if find_column(listing.cells.columns, source.site or "") else "their names"
    return f"{some((f'{name} ({size:,})' for name, size in sizes.items()), 6)}, from {origin}"


def _parts(listing: Listing, source: Source) -> str:
    if not listing.split or len(listing.split.parts) < 2:
        return ""
    if not source.test_part:
        return f"{some(listing.split.parts)}, which are pooled and split anew"
    held_out = counted(int((listing.split.values == source.test_part).sum()), "image")
    return f"the {held_out} of {source.test_part!r} stay out of the folds, as an external test set"


def _unused_columns(listing: Listing, source: Source) -> list[str]:
    used = [
        source.path_column,
        source.site,
        *(source.label_column or ()),
        *source.rows,
        *(each.entry for each in listing.groupings),
    ]
    used += [listing.split and listing.split.column, FOLD if (listing.images["fold"] != "").any() else None]
    keys = {column_key(name) for name in used if name}
    keys |= {"path", *(column_key(name) for name in template_columns(source.path))}
    return [repr(name) for name in listing.cells.columns if column_key(name) not in keys]
