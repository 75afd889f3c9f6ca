"""The views that MLflow's UI is given. None groups runs, since a group averages only those that are loaded."""

import json
from dataclasses import dataclass
from typing import Any, Literal

from ...analysis.stats.metrics import Metric
from ...analysis.text.wording import SCORE_NAMES
from ...data.strategies import WHOLE_BUDGET
from ..store.matrix import Matrix

_NAME_COLUMN = "attributes.`Run Name`"
SUMMARY_KEY = "augsweep.summary"  # the tag that finds a summary run again: its way and model
_SECTION = "augsweep"

Chart = dict[str, Any]


@dataclass(frozen=True)
class View:
    key: str
    title: str
    mode: Literal["TABLE", "CHART"]
    columns: dict[str, int]  # with their widths
    only: str  # a search filter
    charts: list[Chart]
    sorted_by: str = "mlflow.runName"

    @property
    def state(self) -> dict[str, Any]:
        """Return it as the UI stores a view."""
        section = {"uuid": _SECTION, "name": self.title, "display": True, "isReordered": True, "columns": 1}
        return {
            "searchFilter": self.only,
            "orderByKey": f"tags.`{self.sorted_by}`",
            "orderByAsc": True,
            "selectedColumns": [name for name in self.columns if name != _NAME_COLUMN],
            "columnOrder": list(self.columns),
            "columnWidths": self.columns,
            "runsHiddenMode": "SHOW_ALL",
            "compareRunSections": [section],
            "compareRunCharts": [
                chart | {"uuid": f"{self.key}-{number}", "metricSectionId": _SECTION, "runsCountToCompare": 500}
                for number, chart in enumerate(self.charts)
            ],
            "isAccordionReordered": True,
        }

    @property
    def tag(self) -> dict[str, str]:
        saved = {"name": self.title, "createdAt": 0, "state": json.dumps(self.state)}
        return {f"mlflow.sharedViewState.{self.key}": json.dumps(saved)}

    def page(self, experiment: str, *, is_preloaded: bool = False) -> str:
        """Return its address, after the server's."""
        address = f"#/experiments/{experiment}/runs?workflowType=machine_learning&compareRunsMode={self.mode}"
        return address if is_preloaded else f"{address}&viewStateShareKey={self.key}"


def summary_views(metric: Metric) -> list[View]:
    """Return the views of the strategies' scores. `ui` opens the first."""
    width = 50 + 7 * len(metric)
    columns = {
        _NAME_COLUMN: 280,
        f"metrics.`{metric}`": width,
        f"metrics.`{metric}_low`": width + 25,
        f"metrics.`{metric}_high`": width + 30,
        "params.`leak`": 100,
        "params.`test_set`": 110,
        "metrics.`auc`": 100,
    }
    charts = [
        _bars(metric, f"Test {SCORE_NAMES[metric]}, pooled over folds"),
        _scatter("train_seconds", metric, f"Test {SCORE_NAMES[metric]} against a trial's training time"),
        _scatter("val_accuracy", "accuracy", "Test against validation accuracy"),
    ]
    return [
        View("augsweep", "Strategies", "CHART", columns, "tags.view = 'main'", charts, SUMMARY_KEY),
        View("augsweep-all", "All scores", "TABLE", columns, "params.way != ''", charts, SUMMARY_KEY),
    ]


def fold_views(matrix: Matrix) -> list[View]:
    metric = matrix.scoring.metric
    columns = {
        _NAME_COLUMN: 380,
        f"metrics.`{metric}`": 50 + 7 * len(metric),
        "params.`leak`": 100,
        "metrics.`val_accuracy`": 125,
    }
    columns |= {"metrics.`auc`": 100, "metrics.`epochs`": 100}
    charts = [_lines("epoch/val_accuracy", "Validation accuracy"), _lines("epoch/train_loss", "Training loss")]
    charts.append(_bars(metric, f"Test {SCORE_NAMES[metric]} of each run"))
    one_fold = {
        "model": matrix.trials[0].model,
        "fold": 1,
        "repeat": 1,
        "budget": WHOLE_BUDGET,
        "test_set": "augmented",
    }
    only = " and ".join(f"params.{name} = '{value}'" for name, value in one_fold.items())
    return [
        View("augsweep-curves", "Curves", "CHART", columns, only, charts),
        View("augsweep", "All folds", "TABLE", columns, "", charts),
    ]


def _bars(metric: str, title: str) -> Chart:
    return {"type": "BAR", "metricKey": metric, "displayName": title}


def _scatter(x: str, y: str, title: str) -> Chart:
    axes = {"xaxis": {"key": x, "type": "METRIC"}, "yaxis": {"key": y, "type": "METRIC"}}
    return {"type": "SCATTER", "displayName": title} | axes


def _lines(metric: str, title: str) -> Chart:
    axes = {"xAxisKey": "step", "xAxisScaleType": "linear", "scaleType": "linear", "yAxisKey": "metric"}
    return {"type": "LINE", "metricKey": metric, "displayName": title, "lineSmoothness": 0, "range": {}} | axes
