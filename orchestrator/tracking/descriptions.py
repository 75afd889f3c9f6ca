"""The Markdown and small tables that MLflow shows beside the numbers."""

import re

import numpy as np
import pandas as pd

from ...data.controls import EVERY_STRATEGY
from ...data.spreadsheets import csv_text
from ..store.records import Result
from ..store.stored_report import StoredReport
from ..store.trials import Trial

_MOST_CHARACTERS = 5000  # of a tag
_MOST_CLASSES_SHOWN = 8


def confusion_csv(classes: list[str], confusion: list[list[int]]) -> str:
    table = pd.DataFrame(confusion, columns=[f"called {name}" for name in classes])
    table.insert(0, "true class", classes)
    return csv_text(table)


def describe_run(trial: Trial, test_set: str, result: Result, classes: list[str]) -> str:
    name, confusion = EVERY_STRATEGY[trial.strategy].name, result.tests[test_set].confusion
    leak = "Nothing leaks." if result.leak == "none" else f"Training images or patients leak into {result.leak}."
    about = (
        f"{trial.strategy} ({name}) with {trial.model_and_variant}, {trial.fold_and_repeat}, was right on "
        f"{np.trace(confusion):,} of {np.sum(confusion):,} samples of the {test_set} test set. {leak}"
    )
    table = "Its confusion matrix is confusion.csv, under Artifacts."
    if len(classes) <= _MOST_CLASSES_SHOWN:
        names = [_plain(name[:20]) for name in classes]
        lines = [["true class", *(f"called {name}" for name in names)], ["---"] * (len(names) + 1)]
        lines += [[name, *map(str, row)] for name, row in zip(names, confusion, strict=True)]
        table = "\n".join(f"| {' | '.join(line)} |" for line in lines)
    return f"{_plain(about)}\n\n{table}"


def describe_answer(report: StoredReport | None, links: dict[str, str]) -> str:
    """Give the answer, the links, and as many of the answer's reasons and cautions as fit."""
    headline = f"**{_plain(report.headline)}**" if report else "There is no report yet."
    text = f"{headline} {' · '.join(f'[{title}]({address})' for title, address in links.items())}\n"
    for sentence in [*report.cautions, *report.answer] if report else []:
        if len(longer := f"{text}\n- {_plain(sentence)}") <= _MOST_CHARACTERS:
            text = longer
    return text


def _plain(text: str) -> str:
    """Keep users' names from being read as Markdown or HTML."""
    return re.sub(r"[\\`*_\[\]<>|&~#!:@]", lambda mark: f"&#{ord(mark[0])};", " ".join(text.split()))
