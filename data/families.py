"""Each image's family, for a study: found once and stored, or supplied by the user."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from .errors import InputError, counted, some
from .files import digest, read_json, write_json
from .parallel import Track
from .reading.cells import as_identifier, find_column, per_value
from .reading.locating import relative_path
from .reading.tables import read_tables


class Relatives(NamedTuple):
    """Both are by content, and have only the images with a relative."""

    family: dict[str, str]
    picture: dict[str, str]  # true copies, as against tiles that overlap


def searched_families(files: Mapping[str, Path], bits: int, folder: Path, track: Track) -> Relatives:
    """Search once. The result is stored in `folder`, so that a better search can't move a study's splits."""
    family_file, picture_file = (folder / f"{kind}-{digest(sorted(files))}.json" for kind in ("families", "copies"))
    family, picture = read_json(family_file), read_json(picture_file)
    if family is None or (family and picture is None):
        from .audit.search import find_families

        folder.mkdir(parents=True, exist_ok=True)
        found = find_families(files if family is None else {each: files[each] for each in family}, bits, folder, track)
        write_json(picture_file, picture := found.picture)
        write_json(family_file, family := found.family if family is None else family)
    return Relatives(family, picture or {})


def family_of(contents: pd.Series, found: Mapping[str, str]) -> pd.Series:
    """Name each content's family by the search's result. One with no relatives is a family by itself."""
    return contents.map(lambda content: found.get(str(content), content))


def supplied_families(file: Path, root: Path, paths: pd.Series) -> tuple[pd.Series, pd.Series]:
    """Return each path's family and picture, blank if it has none, from a table like the audit's families.csv."""
    if not file.is_file():
        raise InputError(
            f'data.families must be "search", "off" or a table of path and family; {file} is none of these.'
        )

    def is_header(header: list[str]) -> bool:
        return bool(find_column(header, "path") and find_column(header, "family"))

    table, *_ = read_tables(file, [is_header], "a 'path' and a 'family' column")
    listed = table.cells.set_axis([relative_path(root, path) for path in table.cells[table.find("path")]])
    listed = listed[~listed.index.duplicated(keep="last")]
    if len(missing := paths[~paths.isin(listed.index)]):
        raise InputError(
            f"data.families: {file.name} leaves out {counted(len(missing), 'image')}: {some(missing)}. "
            f"Its paths are relative to {root}; an image with no relatives may have a blank family."
        )
    family, picture = (paths.map(listed[table.find(name, "family")]) for name in ("family", "picture"))
    return per_value(family, as_identifier), per_value(picture, as_identifier)
