"""Printing. Users' text is never read as markup, and a closed terminal never stops a sweep."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from rich import box
from rich.console import Console, RenderableType
from rich.table import Table
from rich.text import Text

_CONTROL_CHARACTERS = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")
_PIPED_WIDTH = 200


class Terminal(Console):
    def __init__(self, *, quiet: bool = False, stderr: bool = False) -> None:
        super().__init__(quiet=quiet, stderr=stderr, markup=False, emoji=False, highlight=False)
        if not self.is_terminal:
            self.width = _PIPED_WIDTH

    def say(self, text: str, style: str = "") -> None:
        self.show(plain(text, style), soft_wrap=True)

    def warn(self, text: str) -> None:
        self.say(f"Warning: {text}", "yellow")

    def show(self, renderable: RenderableType, soft_wrap: bool = False) -> None:
        with suppress(OSError):
            self.print(renderable, soft_wrap=soft_wrap)

    def on_broken_pipe(self) -> None:
        self.quiet = True

    def track(self, items: Iterable[Any], description: str, total: int) -> Iterable[Any]:
        from rich.progress import track

        if not self.is_terminal:
            self.say(f"{description}: {total:,}")
        return track(items, description, total, console=self, transient=True, disable=not self.is_terminal)

    @contextmanager
    def counting(self, description: str, total: int) -> Iterator[Callable[[int], None]]:
        """Show a progress bar for work that is done elsewhere. Yields a function that hears how much is."""
        from rich.progress import Progress

        said_tenths = -1

        def show(done: int) -> None:
            nonlocal said_tenths
            bars.update(bar, completed=done)
            if not self.is_terminal and (tenths := 10 * done // total) > said_tenths:
                said_tenths = tenths
                self.say(f"{description}: {done:,} of {total:,}")

        with Progress(console=self, transient=True, disable=not self.is_terminal) as bars:
            bar = bars.add_task(description, total=total)
            show(0)
            yield show


def plain(text: str, style: str = "") -> Text:
    printable = text.encode(errors="backslashreplace").decode()
    return Text(_CONTROL_CHARACTERS.sub("\ufffd", printable), style)


def table(*headings: str, left: int = 1) -> Table:
    """The first `left` columns are text, the others numbers."""
    made = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for index, heading in enumerate(headings):
        made.add_column(plain(heading), justify="left" if index < left else "right", overflow="fold")
    return made


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    if seconds < 90 * 60:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / 3600:.1f} h" if seconds < 72 * 3600 else f"{seconds / 86400:.1f} days"


def size(count: float) -> str:
    return f"{count / 1e9:.1f} GB" if count >= 1e9 else f"{count / 1e6:.0f} MB"
