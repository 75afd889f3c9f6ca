"""The error for bad input, and the wording that its messages share."""

import difflib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager


class InputError(Exception):
    """Something that the user must put right. It carries every problem found, not only the first."""

    def __init__(self, *problems: str) -> None:
        super().__init__(*problems)
        self.problems = problems

    def __str__(self) -> str:
        return "\n".join(self.problems)


class FetchError(InputError):
    """Something could not be downloaded. What to do about that depends on the command."""


class UnreadableError(InputError):
    """An image can't be decoded. The message says why, and leaves naming the file to the caller."""


def refuse(problems: Iterable[str]) -> None:
    """Raise the problems, if there are any."""
    if found := list(problems):
        raise InputError(*found)


@contextmanager
def collecting(problems: list[str]) -> Iterator[None]:
    """Add a block's refusal to `problems`, so that independent checks are reported in one pass."""
    try:
        yield
    except InputError as error:
        problems.extend(error.problems)


@contextmanager
def concerning(subject: str) -> Iterator[None]:
    """Begin each of the block's problems with the setting or option that it is about."""
    try:
        yield
    except InputError as error:
        raise type(error)(*(f"{subject}: {problem}" for problem in error.problems)) from None


def nearest(word: str, choices: Iterable[str]) -> str:
    """Return a "Did you mean" sentence to append, or nothing when no choice is close."""
    by_lower_case = {choice.lower(): choice for choice in choices}
    matches = difflib.get_close_matches(word.lower(), by_lower_case, n=1)
    return f" Did you mean {by_lower_case[matches[0]]!r}?" if matches else ""


def some(items: Iterable[object], limit: int = 5) -> str:
    """Return the first few items, and how many more there are."""
    names = [str(item) for item in items]
    rest = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + rest


def one_cause(places: Sequence[str], cause: str) -> list[str]:
    """Return one problem for all the places that share a cause, with a few of them as examples."""
    return [f"{some(places, 3)}: {cause}."] if places else []


def by_cause(causes: Mapping[str, str]) -> list[str]:
    """Return a problem for each cause, given that of each place. Causes that differ only in a detail are one."""
    places: dict[str, list[str]] = {}
    for place, cause in sorted(causes.items()):
        places.setdefault(cause.partition(" (")[0], []).append(place)
    return [problem for alike in places.values() for problem in one_cause(alike, causes[alike[0]])]


def first_line(error: BaseException | str) -> str:
    """Shorten a library's error to what fits inside one of our sentences."""
    return (str(error).strip() or type(error).__name__).splitlines()[0][:200].rstrip(".")


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
