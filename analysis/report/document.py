"""The parts of a report, and how they are written as HTML, CSV, LaTeX, SVG and PDF."""

import base64
import hashlib
import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import jinja2
import matplotlib
import pandas as pd
from matplotlib.figure import Figure as Canvas

from ...data.spreadsheets import write_csv
from ..text.wording import LEAK_KEY, LEAK_MARKS, MINUS, MISSING
from .style import MODELS_PER_FIGURE, STYLE

_LATEX = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # at the start of a row it would be read as an argument of the line break
    "*": "{*}",
    "\n": " ",
    "\r": " ",
    MINUS: "$-$",
    MISSING: "--",
    LEAK_MARKS["validation"]: r"\dag{}",
    LEAK_MARKS["test"]: r"\ddag{}",
}
# MLflow's frame may not follow a link, even to the same page. This is the only script that the page may run.
_JUMP = "if (event.target.hash) { event.preventDefault(); document.querySelector(event.target.hash).scrollIntoView(); }"


@dataclass(frozen=True)
class Table:
    name: str
    caption: str
    shown: pd.DataFrame  # text, for the page and LaTeX
    data: pd.DataFrame | None = None  # numbers, for NAME.csv
    text_columns: int = 1  # aligned left
    folded: bool = False

    @property
    def rows(self) -> list[list[str]]:
        return self.shown.astype(str).to_numpy().tolist()

    @property
    def key(self) -> str:
        return LEAK_KEY if re.search(f"[{''.join(LEAK_MARKS.values())}]", str([*self.shown, *self.rows])) else ""


@dataclass(frozen=True)
class Figure:
    name: str
    caption: str
    draw: Callable[[], Canvas]


@dataclass(frozen=True)
class CodeBlock:
    code: str


Parts = Iterator[str | Table | Figure]


@dataclass(frozen=True)
class Section:
    title: str
    parts: Sequence[str | Table | Figure | CodeBlock]


@dataclass(frozen=True)
class Document:
    title: str
    headline: str
    answer: list[str]
    cautions: list[str]
    sections: list[Section]
    more_data: dict[str, pd.DataFrame]  # behind figures only
    subject: str = "which part of the data to augment, and when"


def paged(name: str, caption: str, draw: Callable[[list[str]], Canvas], models: list[str]) -> Parts:
    """Yield a figure for each few models, so that each fits a page."""
    for page, first in enumerate(range(0, len(models), MODELS_PER_FIGURE), 1):
        some = models[first : first + MODELS_PER_FIGURE]
        yield Figure(name if page == 1 else f"{name}-{page}", caption, partial(draw, some))


def write_document(document: Document, folder: Path) -> None:
    (folder / "figures").mkdir(parents=True)
    pictures = {}
    for part in (part for section in document.sections for part in section.parts):
        if isinstance(part, Table):
            (folder / f"{part.name}.tex").write_text(latex_table(part), encoding="utf-8")
            if part.data is not None:
                write_csv(part.data, folder / f"{part.name}.csv")
        elif isinstance(part, Figure):
            pictures[part.name] = base64.b64encode(_write_figure(part, folder / "figures")).decode()
    for name, table in document.more_data.items():
        write_csv(table, folder / f"{name}.csv")
    template = jinja2.Template(
        Path(__file__).with_name("page.html").read_text("utf-8"), autoescape=True, trim_blocks=True
    )
    jump_hash = base64.b64encode(hashlib.sha256(_JUMP.encode()).digest()).decode()
    page = template.render(document=document, pictures=pictures, jump=_JUMP, jump_hash=jump_hash)
    (folder / "index.html").write_text(page, encoding="utf-8")


def latex(text: str) -> str:
    return "".join(_LATEX.get(character, character) for character in text)


def latex_table(table: Table) -> str:
    def line(cells: Sequence[str]) -> str:
        return " & ".join(map(latex, cells)) + r" \\"

    wraps = [any(len(row[index]) > 45 for row in table.rows) for index in range(table.shown.shape[1])]
    columns = "".join(
        r"p{0.36\linewidth}" if wrap else "l" if index < table.text_columns else "r" for index, wrap in enumerate(wraps)
    )
    lines = [
        r"% Needs \usepackage{booktabs,longtable}",
        rf"\begin{{longtable}}{{{columns}}}",
        rf"\caption{{{latex(f'{table.caption} {table.key}'.strip())}}} \\",
        r"\toprule",
        line(list(map(str, table.shown))),
        r"\midrule \endhead",
        *map(line, table.rows),
        r"\bottomrule",
        r"\end{longtable}",
    ]
    return "\n".join(lines) + "\n"


def _write_figure(figure: Figure, folder: Path) -> bytes:
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the SVG keeps such text, for the browser's fonts
        canvas = figure.draw()
        canvas.savefig(svg := folder / f"{figure.name}.svg", metadata={"Date": None})
        canvas.set_layout_engine(None)  # laying it out is half of the work, and is done
        canvas.savefig(svg.with_suffix(".pdf"), metadata={"CreationDate": None})
    return svg.read_bytes()
