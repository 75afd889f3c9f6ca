"""How a report shows itself in a notebook."""

import shlex
from html import escape
from pathlib import Path

import pandas as pd

from ...data.spreadsheets import unescaped
from ..store.stored_report import StoredReport
from ..store.study import Study

_TEXT_COLUMNS = (
    "path",
    "label",
    "predicted",
    "unit",
    "value",
    "budget",
    "model",
    "augmentation",
    "test_set",
    "external_set",
)


class ReportPage(type(Path())):
    """The path of a report's page. A notebook shows it as the answer."""

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        """Return each of the report's tables, by the name of its CSV file."""
        files = stored.paths(self._study) if (stored := self._stored) else []
        return {file.stem: _read_table(file) for file in files if file.suffix == ".csv"}

    @property
    def headline(self) -> str:
        return stored.headline if (stored := self._stored) else ""

    @property
    def _study(self) -> Study:
        return Study(Path(self).parent.parent)

    @property
    def _stored(self) -> StoredReport | None:
        return StoredReport.of(self._study) if self.name == "index.html" else None  # paths made from it have its type

    def _repr_html_(self) -> str | None:
        if not (stored := self._stored):
            return None
        items = [*stored.answer, *(f"Warning: {caution}" for caution in stored.cautions)]
        lines = [f"<h3>{escape(stored.headline)}</h3><ul>", *(f"<li>{escape(item)}</li>" for item in items), "</ul>"]
        if step := stored.next_step:
            command = step.command.replace("STUDY", shlex.quote(str(self._study.root)))
            lines.append(f"<p><b>Next:</b> {escape(step.words)} <code>{escape(command)}</code></p>")
        lines.append(f"<p>The report is {escape(str(self))}, and <code>.tables</code> has its tables.</p>")
        return '<div class="tex2jax_ignore mathjax_ignore">' + "".join(lines) + "</div>"  # a $ in a name is text


def _read_table(file: Path) -> pd.DataFrame:
    if not file.read_bytes().strip():
        return pd.DataFrame()
    return pd.read_csv(file, converters=dict.fromkeys(_TEXT_COLUMNS, unescaped))
