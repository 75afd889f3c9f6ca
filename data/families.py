"""Each image's family, for a study: found once and stored, or supplied by the user."""

from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from .errors import InputError, counted, some
from .files import digest, read_json, write_json
from .parallel import Track
from .reading.listing import relative_path
from .reading.tables import read_table


def searched_families(files: Mapping[str, Path], bits: int, folder: Path, track: Track) -> dict[str, str]:
    """Return each content's family. It is stored in `folder`, so that a better search can't move the splits."""
    file = folder / f"families-{digest(sorted(files))}.json"
    if (stored := read_json(file)) is None:
        from .audit.search import find_families

        folder.mkdir(parents=True, exist_ok=True)
        write_json(file, stored := find_families(files, bits, folder, track).family)
    return stored


def family_of(contents: pd.Series, found: Mapping[str, str]) -> pd.Series:
    """Name each content's family by the search's result. One with no relatives is a family by itself."""
    return contents.map(lambda content: found.get(str(content), content))


def supplied_families(file: Path, root: Path, paths: list[str]) -> dict[str, str]:
    """Return each path's family, from a table like the audit's families.csv."""
    if not file.is_file():
        raise InputError(
            f'data.families must be "search", "off" or a table of path and family; {file} is none of these.'
        )
    table = read_table(file, lambda cells: {"path", "family"} <= cells, "a 'path' and a 'family' column")
    listed = dict(
        zip((relative_path(root, path) for path in table.column("path")), table.column("family"), strict=True)
    )
    listed |= {path[1:]: family for path, family in listed.items() if path.startswith("'") and path[1:] not in listed}
    if missing := [path for path in paths if path not in listed]:
        raise InputError(
            f"data.families: {file.name} leaves out {counted(len(missing), 'image')}: {some(missing)}. "
            f"Its paths are relative to {root}; an image with no relatives may have a blank family."
        )
    return {path: listed[path] for path in paths if listed[path]}
