"""The parts of a report, and how they are written as HTML, CSV, LaTeX, SVG and PDF."""

import base64
import hashlib
import re
import shlex
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import jinja2
import matplotlib
import pandas as pd
from markupsafe import Markup
from matplotlib.figure import Figure as Canvas

from ...data.spreadsheets import write_csv
from ...data.strategies import Strategy
from ..text.answer import NextStep
from .style import MODELS_PER_FIGURE, STYLE, fonts
from .tables import Table, latex_table

# MLflow's frame may not follow a link, even to the same page. This is the only script that the page may run.
_JUMP = "if (event.target.hash) { event.preventDefault(); document.querySelector(event.target.hash).scrollIntoView(); }"


@dataclass(frozen=True)
class Figure:
    name: str
    caption: str
    draw: Callable[[], Canvas]


@dataclass(frozen=True)
class CodeBlock:
    code: str


@dataclass(frozen=True)
class Gallery:
    photos: list[tuple[str, list[str]]]  # a JPEG in base 64, and the lines below it


Parts = Iterator[str | Table | Figure]


@dataclass(frozen=True)
class Section:
    title: str
    parts: Sequence[str | Table | Figure | CodeBlock | Gallery]


@dataclass(frozen=True, kw_only=True)
class Document:
    title: str
    subject: str = "which part of the data to augment, and when"
    headline: str
    opening: list[str]
    next_step: NextStep | None = None
    strategies: Sequence[Strategy] = ()  # to draw beside the opening
    cautions: Sequence[str] = ()
    further: Sequence[str] = ()
    sections: Sequence[Section] = ()
    # Files beside the page, by name: tables that it doesn't show, plain text, and other pages.
    attachments: "dict[str, pd.DataFrame | str | Document]" = field(default_factory=dict)

    @property
    def answer(self) -> list[str]:
        return [*self.opening, *self.further]


def paged(name: str, caption: str, draw: Callable[[list[str]], Canvas], models: list[str]) -> Parts:
    """Yield a figure for each few models, so that each fits a page."""
    for page, first in enumerate(range(0, len(models), MODELS_PER_FIGURE), 1):
        some = models[first : first + MODELS_PER_FIGURE]
        yield Figure(name if page == 1 else f"{name}-{page}", caption, partial(draw, some))


def write_document(document: Document, folder: Path, name: str = "index.html") -> None:
    pictures, files = {}, list(document.attachments)
    for part in (part for section in document.sections for part in section.parts):
        if isinstance(part, Table):
            (folder / f"{part.name}.tex").write_text(latex_table(part), encoding="utf-8")
            if part.data is not None:
                write_csv(part.data, folder / f"{part.name}.csv")
                files.append(f"{part.name}.csv")
        elif isinstance(part, Figure):
            pictures[part.name] = base64.b64encode(_write_figure(part, folder / "figures")).decode()
    for file, attached in document.attachments.items():
        if isinstance(attached, Document):
            write_document(attached, folder, file)
        elif isinstance(attached, str):
            (folder / file).write_text(attached, encoding="utf-8")
        else:
            write_csv(attached, folder / file)
    template = jinja2.Template(
        Path(__file__).with_name("page.html").read_text("utf-8"), autoescape=True, trim_blocks=True
    )
    page = template.render(
        document=document,
        pictures=pictures,
        linked=partial(_linked, files),
        study=shlex.quote(document.title),
        jump=_JUMP,
        jump_hash=base64.b64encode(hashlib.sha256(_JUMP.encode()).digest()).decode(),
    )
    (folder / name).write_text(page, encoding="utf-8")


def _linked(files: list[str], text: str) -> Markup:
    """Escape the text, and make a link of each of these files that it names."""
    pieces = re.split(r"\b([\w-]+\.(?:csv|txt|html))\b", text)
    return Markup().join(Markup('<a href="{0}">{0}</a>').format(each) if each in files else each for each in pieces)


def _write_figure(figure: Figure, folder: Path) -> bytes:
    folder.mkdir(exist_ok=True)
    with matplotlib.rc_context(STYLE | {"font.family": fonts()}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # of a model's or set's name; the SVG keeps such text
        canvas = figure.draw()
        canvas.savefig(svg := folder / f"{figure.name}.svg", metadata={"Date": None})
        canvas.set_layout_engine(None)  # laying it out is half of the work, and is done
        canvas.savefig(svg.with_suffix(".pdf"), metadata={"CreationDate": None})
    return svg.read_bytes()
