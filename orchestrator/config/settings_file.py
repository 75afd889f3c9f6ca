"""Reading and writing study.toml."""

import re
import tomllib
from pathlib import Path
from typing import Any

import tomli_w
from pydantic import ValidationError
from pydantic_core import ErrorDetails

from ...data.errors import InputError, nearest, refuse
from ...data.files import read_text
from .settings import SetSettings, Settings, SettingsTable

_MAX_BYTES = 1 << 20
_SECTIONS: dict[str, type[SettingsTable]] = {name: field.annotation for name, field in Settings.model_fields.items()}  # pyright: ignore[reportAssignmentType]
_SETS = "augmentations"  # a table of tables
_SECTIONS[_SETS] = SetSettings
_COMMENT_COLUMN = 34


def read_settings(file: Path, problems: list[str] | None = None) -> Settings:
    """Faulty settings raise InputError, or are added to `problems` and read as their defaults."""
    values = _parse(file)
    try:
        found = Settings.model_validate(values).contradictions()
    except ValidationError as error:
        faults = error.errors()
        first_faults: dict[tuple[str, ...], ErrorDetails] = {}
        for fault in faults:  # a setting that may be of several types has a fault for each
            first_faults.setdefault(_place(fault), fault)
        found = [_explain(fault) for fault in first_faults.values()]
        for section, *rest in (fault["loc"] for fault in faults):
            if rest:
                values[section].pop(rest[0], None)
            else:
                values.pop(section, None)
    found = [f"{file.name}: {problem}" for problem in found]
    if problems is None or "images" not in values.get("data", {}):
        refuse(found)
    else:
        problems += found
    return Settings.model_validate(values)


def settings_text(chosen: dict[str, dict[str, Any]]) -> str:
    """Return a study.toml with the `chosen` values, the defaults, and every setting explained."""
    lines = ["# An augsweep study. Paths are relative to this folder. The defaults are the paper's settings."]
    for name, section in _SECTIONS.items():
        lines += [
            "",
            f"# An augmentation set of your own, under any name:\n# [{_SETS}.colour]" if name == _SETS else f"[{name}]",
        ]
        for key, field in section.model_fields.items():
            if key in chosen.get(name, {}) and name != _SETS:
                line = f"{key} = {_toml(chosen[name][key])}"
            else:
                line = f"# {key} = {_toml(field.examples[0])}" if field.examples else f"{key} = {_toml(field.default)}"
            lines.append(f"{line:<{_COMMENT_COLUMN}} # {field.description}")
    return "\n".join([*lines, *(f"\n{set_text(*pair)}" for pair in chosen.get(_SETS, {}).items())]) + "\n"


def set_text(name: str, written: dict[str, Any]) -> str:
    return tomli_w.dumps({_SETS: {name: written}}).strip()


def _toml(value: Any) -> str:
    """Write a value on one line, which tomli_w doesn't do for lists and tables."""
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_toml, value))}]"
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{_toml(key)} = {_toml(item)}" for key, item in value.items()) + " }"
    return tomli_w.dumps({"v": value}).removeprefix("v = ").strip()


def _parse(file: Path) -> dict[Any, Any]:
    if file.stat().st_size > _MAX_BYTES:
        raise InputError(f"{file} is larger than the limit of {_MAX_BYTES >> 20} MiB.")
    text = re.sub(r"\r\n?", "\n", read_text(file))
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        place = re.search(r"line (\d+)", str(error))
        line = text.split("\n")[int(place[1]) - 1] if place else ""
        hint = ""
        if re.search("[\u2018\u2019\u201c\u201d]", line):
            hint = " Use straight quotes, not curly ones."
        elif "\\" in line:
            hint = " Put text with backslashes in 'single quotes'."
        elif "\u00a0" in line:
            hint = " The line has a non-breaking space."
        raise InputError(f"{file.name} is not valid TOML: {error}.{hint}") from error


def _place(fault: ErrorDetails) -> tuple[str, ...]:
    return tuple(map(str, fault["loc"][: 3 if fault["loc"][0] == _SETS else 2]))


def _explain(fault: ErrorDetails) -> str:
    section, *rest = _place(fault)
    name = ".".join([section, *rest])
    if fault["type"] == "extra_forbidden":
        key = rest[-1] if rest else section
        if homes := [home for home, model in _SECTIONS.items() if key in model.model_fields]:
            heading = f"{_SETS}.NAME" if homes[0] == _SETS else homes[0]
            return f"{name} belongs under [{heading}]."
        return f"{name} is not a setting.{nearest(key, _SECTIONS[section].model_fields if rest else _SECTIONS)}"
    if fault["type"] == "value_error":
        return f"{name}: {fault['msg'].removeprefix('Value error, ')}."
    if name == "training.class_weights":
        return f'{name} must be "none", "balanced" or a table of positive weights.'
    if section == _SETS and fault["type"] in ("model_type", "dict_type"):
        return f"{name}: a set is a table headed [{_SETS}.NAME], with lines like `flip = true` under it."
    if fault["type"] == "model_type":
        return f"{name} must be a table, headed [{name}]."
    given = "" if section == "tracking" else f" = {fault['input']!r}"  # a URI may hold a password
    return f"{name}{given}: {fault['msg'][0].lower()}{fault['msg'][1:]}."
