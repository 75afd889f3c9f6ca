"""Telling from the images' paths which level of folders holds the classes, and which the patients."""

import re
from collections import Counter
from collections.abc import Iterable
from functools import cached_property

from ..errors import InputError, some
from .names import PATIENT_IN_PATH, is_fold, is_numbered_subject, is_part, is_wrapper
from .source import UnclearError

_FEWEST_PATIENTS = 3
_MANY_FOLDERS = 5
_MOST_GRADES = 10
_SAMPLE = 5000


def level_pattern(level: int) -> str:
    """Return the pattern that captures the folder at this depth of a path."""
    return "^([^/]+)/" if level == 0 else f"^(?:[^/]+/){{{level}}}([^/]+)/"


def level_of(pattern: str) -> int | None:
    """Undo `level_pattern`, or return None for any other pattern."""
    level = int(digits[1]) if (digits := re.search(r"\{(\d+)\}", pattern)) else 0
    return level if pattern == level_pattern(level) else None


def captured(pattern: str, paths: Iterable[str], setting: str) -> list[str]:
    """Return what the pattern captures in each path, or nothing where it doesn't match."""
    try:
        compiled = re.compile(pattern)
    except re.error as error:
        raise InputError(f"{setting}: {pattern} is not a valid pattern: {error}.") from error
    matches = (compiled.search(path) for path in paths)
    return ["/".join(filter(None, match.groups() or [match[0]])) if match else "" for match in matches]


class Layout:
    def __init__(self, paths: Iterable[str]) -> None:
        self._paths = list(paths)
        by_folder = Counter(path.rpartition("/")[0] for path in self._paths)
        self._sizes = {tuple(folder.split("/") if folder else ()): size for folder, size in by_folder.items()}
        self._depth = max(map(len, self._sizes), default=0)

    def names_at(self, level: int) -> list[str]:
        return sorted({folder[level] for folder in self._sizes if len(folder) > level})

    @cached_property
    def class_level(self) -> int | None:
        """The first level whose folders are neither parts of a split, patients nor mere packaging."""
        only_one = None
        for level in range(self._depth):
            names = self._candidates(level)
            if len(names) == 1:
                only_one = level if only_one is None else only_one
            elif names and not self._are_patients(names, self._candidates(level + 1)):
                return level
            elif names:
                only_one = None
        return only_one

    @cached_property
    def top_level(self) -> int:
        """The first level below the parts of a split."""
        return int(self._depth > 1 and all(map(is_part, self.names_at(0))))

    @property
    def has_unclear_top(self) -> bool:
        """Whether a few folders like 1, 2 and 3 lie above the classes. They may be grades as well as patients."""
        names = self.names_at(self.top_level)
        are_few_numbers = 1 < len(names) <= _MOST_GRADES and all(re.fullmatch(r"\d\d?", name) for name in names)
        return are_few_numbers and (self.class_level or 0) > self.top_level

    def check_parts_stand_alone(self) -> None:
        if (level := self.class_level) is not None and (parts := list(filter(is_part, self.names_at(level)))):
            raise UnclearError(
                f"The folder mixes folders named like parts of a split ({some(parts)}) with others "
                f"({some(self._candidates(level))}). Give the folder that holds only the classes or only the parts, "
                "or list the images in a manifest."
            )

    def named_patients(self) -> str | None:
        """Return the pattern for names like patient_004, if most paths have one."""
        found = captured(PATIENT_IN_PATH, self._paths[:: 1 + len(self._paths) // _SAMPLE], "")
        is_common = 2 * sum(map(bool, found)) > len(found)
        return PATIENT_IN_PATH if is_common and len(set(found)) >= _FEWEST_PATIENTS else None

    def subfolder_levels(self, classes: int, label_pattern: str | None) -> tuple[int | None, int | None]:
        """Return the first level whose folders look like patients', and failing that the first whose might be."""
        unclear = None
        for level in range(self._depth):
            names = self._candidates(level)
            covered = sum(size for folder, size in self._sizes.items() if len(folder) > level)
            is_grouping = _FEWEST_PATIENTS <= len(names) < covered and 2 * covered > len(self._paths)
            are_classes = level == self.class_level and (bool(label_pattern) or len(names) <= classes)
            are_classes |= label_pattern == level_pattern(level)
            if are_classes or not is_grouping:
                continue
            are_numbered = all(re.search(r"\d", name) for name in names)
            if are_numbered and (level != self.class_level or len(_stems(names)) == 1):
                return level, None
            if unclear is None and len(names) > _FEWEST_PATIENTS:
                unclear = level
        return None, unclear

    def _candidates(self, level: int) -> list[str]:
        return [name for name in self.names_at(level) if not (is_part(name) or is_fold(name) or is_wrapper(name))]

    @staticmethod
    def _are_patients(names: list[str], below: list[str]) -> bool:
        if all(map(is_numbered_subject, names)):
            return True
        if not all(re.search(r"\d", name) for name in names):
            return False
        stems = _stems(names)
        if len(names) >= _MANY_FOLDERS and (stems in ({"p"}, {"id"}) or (stems == {""} and min(map(len, names)) > 3)):
            return True
        # Numbered folders with the same few folders in each, unless they count from 0 as classes do.
        is_class_like = "0" in names or any(word in stem for stem in stems for word in ("class", "grade", "type"))
        is_one_series = len(stems) == 1 or not any(re.search(r"\d", name) for name in below)
        return 2 <= len(below) < len(names) and is_one_series and not is_class_like


def _stems(names: list[str]) -> set[str]:
    """Return what is left of the names without their numbers."""
    return {re.sub(r"[\d _-]+", "", name).lower() for name in names}
