"""A report's table, cut into blocks that fit a page, and written as LaTeX."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from unicodedata import east_asian_width

import pandas as pd

from ..text.wording import LEAK_KEY, LEAK_MARKS, MINUS, MISSING

_LATEX = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': "''",
    "[": "{[}",  # at the start of a row it would be read as an argument of the line break
    "*": "{*}",
    "\n": " ",
    "\r": " ",
    MINUS: "$-$",
    MISSING: "--",
    LEAK_MARKS["validation"]: r"\dag{}",
    LEAK_MARKS["test"]: r"\ddag{}",
}
# Widths are in digits. LaTeX's narrowest usual page holds 81 of them in footnote size.
_PAGE_WIDTH, _PADDING, _PROSE_WIDTH = 80, 1.6, 18
_BROWSER_WIDTH = 96  # which also fits when it prints
_LONGEST_WORD = 14  # characters, after which a word may break
_LONGEST_FIGURE = 22  # characters of a score with its interval
_WIDEST = f"%MW@m+{MINUS}<>&#"
_GROUPING_COLUMN = "Model"


@dataclass(frozen=True)
class Block:
    headings: list[str]
    groups: list[tuple[str, list[list[str]]]]  # rows, under a title that may be blank
    text_columns: int

    @cached_property
    def is_prose(self) -> list[bool]:
        """Tell for each column whether it holds phrases, which wrap and are aligned left."""
        rows = [row for _, own in self.groups for row in own]
        return [any(len(row[at]) > _LONGEST_FIGURE for row in rows) for at in range(len(self.headings))]


@dataclass(frozen=True)
class Table:
    name: str
    caption: str
    shown: pd.DataFrame  # text, for the page and LaTeX
    data: pd.DataFrame | None = None  # numbers, for NAME.csv
    text_columns: int = 1  # aligned left, and repeated in each block
    folded: bool = False

    @cached_property
    def rows(self) -> list[list[str]]:
        return self.shown.astype(str).to_numpy().tolist()

    @property
    def key(self) -> str:
        return LEAK_KEY if re.search(f"[{''.join(LEAK_MARKS.values())}]", str([*self.shown, *self.rows])) else ""

    def blocks(self, width: int = _BROWSER_WIDTH) -> list[Block]:
        """Share the columns out. Models' names are long, so they go above their rows."""
        headings = list(map(str, self.shown.columns))
        first = int(headings[0] == _GROUPING_COLUMN and self.text_columns > 1)
        needs = [
            _least_width([heading, *(row[at] for row in self.rows)]) + _PADDING for at, heading in enumerate(headings)
        ]
        repeated = list(range(first, self.text_columns))
        shares: list[list[int]] = [[]]
        for column in range(self.text_columns, len(headings)):
            if shares[-1] and sum(needs[at] for at in (*repeated, *shares[-1], column)) > width:
                shares.append([])
            shares[-1].append(column)
        groups = [(title, list(rows)) for title, rows in groupby(self.rows, lambda row: row[0] if first else "")]
        return [
            Block(
                [headings[at] for at in columns],
                [(title, [[row[at] for at in columns] for row in rows]) for title, rows in groups],
                len(repeated),
            )
            for columns in ([*repeated, *share] for share in shares)
        ]


def latex(text: str) -> str:
    def escaped(piece: str) -> str:
        return "".join(_LATEX.get(character, character) for character in piece)

    return " ".join(r"\allowbreak{}".join(map(escaped, _pieces(word))) for word in text.split(" "))


def latex_table(table: Table) -> str:
    lines = [r"% Needs \usepackage{booktabs,longtable}", r"{\footnotesize\setlength{\tabcolsep}{3pt}"]
    for number, block in enumerate(table.blocks(_PAGE_WIDTH)):
        caption = rf"\caption{{{latex(f'{table.caption} {table.key}'.strip())}}} \\"
        lines += [r"\addtocounter{table}{-1}"] if number else []
        lines += _latex_block(block, [] if number else [caption])
    return "\n".join([*lines, "}"]) + "\n"


def _latex_block(block: Block, caption: list[str]) -> list[str]:
    def line(cells: Sequence[str]) -> str:
        sides = (
            r"\raggedright" if at < block.text_columns or block.is_prose[at] else r"\raggedleft"
            for at in range(len(cells))
        )
        return (
            " & ".join(f"{side} {latex(cell)}" for side, cell in zip(sides, cells, strict=True)) + r" \tabularnewline"
        )

    columns = list(zip(block.headings, *(row for _, rows in block.groups for row in rows), strict=True))
    least = [_least_width(cells) for cells in columns]
    wanted = [
        max(0.0, max(map(_width, cells[1:]), default=0) - need) for cells, need in zip(columns, least, strict=True)
    ]
    spare = min(1.0, (_PAGE_WIDTH - sum(least) - _PADDING * len(least)) / max(sum(wanted), 1))
    shares = [(need + spare * more) / (_PAGE_WIDTH + 1) for need, more in zip(least, wanted, strict=True)]
    head = [r"\toprule", line(block.headings), r"\midrule"]
    lines = [r"\begin{longtable}{" + "".join(rf"p{{{share:.3f}\linewidth}}" for share in shares) + "}"]
    lines += [*caption, *head, r"\endfirsthead", *head, r"\endhead"]
    for title, rows in block.groups:
        if title:
            spanning = rf"\multicolumn{{{len(columns)}}}{{p{{{sum(shares):.3f}\linewidth}}}}"
            lines.append(rf"{spanning}{{\raggedright\emph{{{latex(title)}}}}} \\*")
        lines += map(line, rows)
    return [*lines, r"\bottomrule", r"\end{longtable}"]


def _pieces(word: str) -> list[str]:
    return [word] if len(word) <= _LONGEST_WORD else re.findall(rf"[^/_.]{{1,{_LONGEST_WORD - 4}}}[/_.]?|.", word)


def _width(text: str) -> float:
    def of_one(character: str) -> float:
        if character in _WIDEST or east_asian_width(character) == "W":
            return 1.8
        return 1.5 if character.isupper() or character == "w" else 1

    return sum(map(of_one, text))


def _least_width(cells: Sequence[str]) -> float:
    longest = max((_width(piece) for cell in set(cells) for word in cell.split() for piece in _pieces(word)), default=1)
    return max(longest + 0.3, _PROSE_WIDTH if max(map(len, cells[1:]), default=0) > 2 * _PROSE_WIDTH else 0)
