"""Where a data set's images are, and how it is to be read."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ..errors import InputError


@dataclass(frozen=True)
class Source:
    """study.toml's [data] table documents each setting. What is left unset is worked out from the data."""

    images: Path
    manifest: tuple[str, ...] | None = None
    find_manifest: bool = True
    path_column: str | None = None
    path: str | None = None
    rows: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    label_column: tuple[str, ...] | None = None  # several are one-hot
    label_pattern: str | None = None
    label_names: Mapping[str, str] = field(default_factory=dict)
    exclude: tuple[str, ...] = ()
    group: tuple[str, ...] | None = None
    site: str | None = None
    fold_column: str | None = None
    split_column: str | None = None
    test_part: str | None = None
    skip_blank: bool = False
    skip_unreadable: bool = False
    # These are not settings.
    for_audit: bool = False  # keep the split that came with the images, and do without labels
    finds_test_part: bool = False  # take an official test part for `test_part`
    finds_site: bool = False  # take a likely column or pattern for `site`
    is_borrowed: bool = False  # its columns and patterns are another data set's, and apply only where they fit
    is_settled: bool = False  # it has trials from before doubts were asked about, so they are settled as they were


@dataclass
class Remarks:
    """What reading a data set has to tell."""

    notes: list[str] = field(default_factory=list)
    cautions: list[str] = field(default_factory=list)  # these belong in the report too, so they name no patient
    problems: list[str] = field(default_factory=list)

    def doubt(self, source: Source, question: str) -> None:
        """Stop to ask, unless the study has trials from before the question was asked."""
        if source.for_audit and "data.group" in question:
            question += " For an audit, give each with --group, or --group none."
        (self.cautions if source.is_settled else self.problems).append(question)


class UnclearError(InputError):
    """The data can be read in several ways, or in none, and a setting must say which."""


def with_options(
    source: Source,
    *,
    group: str | Sequence[str] | None = None,
    label: str | None = None,
    path: str | None = None,
    rows: Iterable[str] | Mapping[str, Any] = (),
) -> Source:
    """Apply a command's options, each of which may stand for one of two settings."""
    groups = (group,) if isinstance(group, str) else tuple(group or ())
    if groups:
        source = replace(source, group=() if groups == ("none",) else groups)
    if label and "(" in label and re.search(r"[\\|\[^*+]", label):  # a column's name may have brackets too
        source = replace(source, label_pattern=label)
    elif label:
        source = replace(source, label_column=(label,))
    if path:
        source = replace(source, path=path) if "{" in path else replace(source, path_column=path)
    return replace(source, rows=_row_filter(rows))


def _row_filter(rows: Iterable[str] | Mapping[str, Any]) -> dict[str, tuple[str, ...]]:
    if isinstance(rows, Mapping):
        return {
            name: tuple(map(str, each if isinstance(each, list | tuple) else [each])) for name, each in rows.items()
        }
    wanted: dict[str, tuple[str, ...]] = {}
    for choice in [rows] if isinstance(rows, str) else rows:
        column, equals, values = (piece.strip() for piece in choice.partition("="))
        if not equals:
            raise InputError(f"--rows {choice}: write COLUMN=VALUE.")
        wanted[column] = (*wanted.get(column, ()), *(value.strip() for value in values.split(",")))
    return wanted
