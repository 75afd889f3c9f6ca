"""Printing. Users' text is never read as markup, and a closed terminal never stops a sweep."""

import re
import textwrap
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

from rich import box
from rich.cells import cell_len
from rich.console import Console, ConsoleOptions, RenderableType, RenderResult
from rich.table import Table
from rich.text import Text

_CONTROL_CHARACTERS = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")
_PIPED_WIDTH, _GAP = 200, 2


class Terminal(Console):
    def __init__(self, *, quiet: bool = False, stderr: bool = False) -> None:
        super().__init__(quiet=quiet, stderr=stderr, markup=False, emoji=False, highlight=False)
        if not self.is_terminal:
            self.width = _PIPED_WIDTH

    def say(self, text: str, style: str = "") -> None:
        if self.is_terminal:
            text = "\n".join(_wrapped(line, self.width) for line in text.split("\n"))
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


@dataclass
class Grid:
    """A table that breaks no word or number. Columns that don't fit go into a second table below the first."""

    headings: tuple[str, ...]
    left: int  # so many columns are text, and the others numbers
    rows: list[tuple[list[Text], str]] = field(default_factory=list)

    def add_row(self, *cells: str | Text, style: str = "") -> None:
        self.rows.append(([plain(cell) if isinstance(cell, str) else cell for cell in cells], style))

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        widths = [
            max([*(cells[at].cell_len for cells, _ in self.rows), *map(cell_len, heading.split()), 1])
            for at, heading in enumerate(self.headings)
        ]
        widths[0] = min(widths[0], options.max_width * 3 // 5)
        blocks = [[0]]
        for column in range(1, len(widths)):
            if len(blocks[-1]) > 1 and sum(widths[at] + _GAP for at in blocks[-1]) + widths[column] > options.max_width:
                blocks.append([0])
            blocks[-1].append(column)
        for number, block in enumerate(blocks):
            is_tight = (
                sum(max(widths[at], cell_len(self.headings[at])) + _GAP for at in block) - _GAP > options.max_width
            )
            made = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
            for at in block:
                side = "left" if at < self.left else "right"
                made.add_column(
                    plain(self.headings[at]), justify=side, overflow="fold", width=widths[at] if is_tight else None
                )
            for cells, style in self.rows:
                made.add_row(*(cells[at] for at in block), style=style)
            yield from ("", made) if number else (made,)


def table(*headings: str, left: int = 1) -> Grid:
    return Grid(headings, left)


def _wrapped(line: str, width: int) -> str:
    """Break the line between words. A command that ends it stays whole, so that it can be copied."""
    if len(line) <= width:
        return line
    words, *command = re.split(r"(?<=:) (?=augsweep \w)", line, maxsplit=1)
    indent = "  " if line.startswith(("- ", " ")) else ""
    lines = textwrap.wrap(words, width, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False)
    return "\n".join([*lines, *(f"  {each}" for each in command)])


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    if seconds < 90 * 60:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / 3600:.1f} h" if seconds < 72 * 3600 else f"{seconds / 86400:.1f} days"


def size(count: float) -> str:
    return f"{count / 1e9:.1f} GB" if count >= 1e9 else f"{count / 1e6:.0f} MB"
