"""Picking trials by their axes, as `--only` and the options of `export` do."""

from collections.abc import Iterable, Mapping
from typing import Any

from ...data.errors import InputError, nearest, refuse, some
from ..store.trials import AXES, Trial

Only = Iterable[str] | Mapping[str, Any]  # like ["strategy=C,E"], or {"strategy": ["C", "E"]}
Wanted = dict[str, list[str]]  # the values that each named axis may have


def parse_only(only: Only) -> Wanted:
    if isinstance(only, Mapping):
        listed = {axis: value if isinstance(value, list | tuple) else [value] for axis, value in only.items()}
        only = [f"{axis}={value}" for axis, values in listed.items() for value in values]
    wanted: Wanted = {}
    problems = []
    for choice in [only] if isinstance(only, str) else only:
        axis, equals, values = (piece.strip() for piece in choice.partition("="))
        if equals and axis in AXES:
            wanted.setdefault(axis, []).extend(value.strip() for value in values.split(","))
        else:
            problems.append(f"--only {choice}: write AXIS=VALUE with one of {', '.join(AXES)}.{nearest(axis, AXES)}")
    refuse(problems)
    return wanted


def select(trials: list[Trial], wanted: Wanted) -> list[Trial]:
    """Return the trials that match every named axis, in any of the values given for it."""
    problems, chosen = [], trials
    for axis, values in wanted.items():
        known = list(dict.fromkeys(str(getattr(trial, axis)) for trial in trials))
        unknown = [value for value in values if value.lower() not in map(str.lower, known)]
        problems += [f"The matrix has no {axis} {value!r}, only {some(known, 12)}." for value in unknown]
        allowed = {value.lower() for value in values}
        chosen = [trial for trial in chosen if str(getattr(trial, axis)).lower() in allowed]
    refuse(problems)
    if not chosen:
        asked = " and ".join(f"{axis} {' or '.join(values)}" for axis, values in wanted.items())
        raise InputError(f"No trial has {asked} together.")
    return chosen
