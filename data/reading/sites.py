"""Finding the hospital, lab or scanner that each image came from."""

import re

import pandas as pd

from ..errors import counted, nearest
from .cells import as_identifier, find_column, per_value, spelt_alike
from .layout import captured
from .manifests import Rows
from .names import PERSON, SITE_IN_PATH, TCGA_SITE, identifier_kind, is_body_part, may_be_identifier, site_rank
from .source import Remarks, Source, UnclearError

UNKNOWN_SITE = "(unknown)"
_LEAST_IMAGES_PER_SITE = 4  # on average


def find_sites(rows: Rows, source: Source, remarks: Remarks) -> tuple[pd.Series | None, str | None]:
    """Return each row's site, and the column or pattern that gave it."""
    entry = _likely_entry(rows, source) if source.site is None else source.site
    if entry and source.site is None and not source.finds_site:
        remarks.notes.append(f"To check whether scores hold at another site, set data.site = '{entry}'.")
        return None, None
    if not entry:
        return None, source.site
    sites = _values(rows, entry)
    if not (known := sites != "").any():
        raise UnclearError(f"data.site: {entry} gives no image a site.")
    if not known.all():
        remarks.notes.append(
            f"The site of {counted(int((~known).sum()), 'image')} is blank, so they count as one site."
        )
    return sites.where(known, UNKNOWN_SITE), entry


def _values(rows: Rows, entry: str) -> pd.Series:
    if find_column(rows.cells.columns, entry):
        return spelt_alike(per_value(rows.cells[rows.column("data.site", entry)], as_identifier))
    if re.fullmatch(r"[\w -]+", entry):
        hint = nearest(entry, rows.cells.columns)
        raise UnclearError(f"data.site: {entry!r} is not a column of a manifest, nor a pattern like '^([^/]+)/'.{hint}")
    # A barcode may be only in the patients' column.
    for texts in (rows.about["path"], *(rows.cells[name] for name in rows.cells if identifier_kind(str(name)))):
        if any(found := captured(entry, texts, "data.site")):
            return spelt_alike(pd.Series(found, texts.index, object))
    return pd.Series("", rows.about.index, object)


def _likely_entry(rows: Rows, source: Source) -> str | None:
    columns = [str(name) for name in rows.cells if name not in (source.label_column or ())]
    has_people = any(identifier_kind(name) == PERSON for name in columns)
    # With no other number for a person, a hospital number is the patient's.
    named = [name for name in columns if site_rank(name) and (has_people or not may_be_identifier(name))]
    for entry in (*sorted(named, key=site_rank), TCGA_SITE, SITE_IN_PATH):
        values = set(_values(rows, entry).unique()) - {""}
        is_of_the_body = 2 * sum(map(is_body_part, values)) >= len(values)
        if 2 <= len(values) <= len(rows.about) / _LEAST_IMAGES_PER_SITE and not is_of_the_body:
            return entry
    return None
