"""How the verdicts of `screen` look in a terminal."""

import pandas as pd

from ...analysis.report.screen_page import shown_table
from ...analysis.text.wording import METRIC_NAMES, SCORE_NAMES, percent
from .terminal import Terminal, table

_BAR_CELLS = 24
_STYLES = {"helps": "green", "harms": "red"}


def show_verdicts(terminal: Terminal, rows: pd.DataFrame) -> None:
    metric = rows["metric"].iloc[0]
    shown = shown_table(rows).drop(columns=[METRIC_NAMES[metric], "Confuses"])[1:]
    grid = table(*(heading.lower() for heading in shown.columns), left=2)
    for cells in shown.to_numpy():
        grid.add_row(*cells, style=_STYLES.get(cells[1], ""))
    terminal.say(
        f"\nWith no copies, {SCORE_NAMES[metric]} is {percent(rows['score'].iloc[0])} %. Changes in points (95 % CI):"
    )
    terminal.show(grid)
    terminal.say("")
    scale, width = _BAR_CELLS / (rows["change"].abs().max() or 1), rows["transform"].str.len().max()
    for row in rows[1:].sort_values("change", ascending=False).to_dict("records"):
        length = round(scale * row["change"])
        bar = f"{row['transform']:<{width}} {'#' * -length:>{_BAR_CELLS}}|{'#' * length}"
        terminal.say(bar, _STYLES.get(row["verdict"], ""))
    terminal.say("")
    for name, pairs in zip(rows["transform"], rows["confuses"], strict=True):
        if pairs:
            terminal.say(f"{name} confuses {pairs}.")
