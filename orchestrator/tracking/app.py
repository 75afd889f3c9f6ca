"""MLflow's server with one more page, which gives the browser the study's views and then leads to them.

MLflow forgets a view from a link on Back or reload, and reads its mode and page size only from the browser's storage.
"""

import json
import os
from typing import Any

from .views import View

START_PATH, START_PAGE_VARIABLE = "/augsweep", "AUGSWEEP_START_PAGE"
_PREFERENCES: dict[str, Any] = {
    "mlflow.workflowType_v1": "machine_learning",
    "runs_page.page_size_v0": 500,  # the most that it allows
    # Or a chat panel takes a quarter of the window.
    "mlflow.assistant.fab.autoOpenedOnFirstLoad_v1": True,
    "mlflow.assistant.panelOpen_v1": False,
}


def start_page(views: dict[str, View]) -> str:
    """Return the page, given each experiment's first view. `#ID` after its address picks an experiment."""
    stored = dict(_PREFERENCES)
    for experiment, view in views.items():
        stored[f'MLflowLocalStorage-1.1-ExperimentPage-["{experiment}"]-ReactComponentState'] = view.state
    pages = {f"#{experiment}": view.page(experiment, is_preloaded=True) for experiment, view in views.items()}
    data = json.dumps([stored, pages, next(iter(pages.values()))]).replace("<", r"\u003c")
    return f"""<!doctype html><title>augsweep</title><script>
const [stored, pages, first] = {data};
for (const [key, value] of Object.entries(stored)) localStorage.setItem(key, JSON.stringify(value));
location.replace("/" + (pages[location.hash] ?? first));
</script>"""


def create_app() -> Any:
    """MLflow calls this, through the entry point in pyproject.toml."""
    from mlflow.server import app
    from mlflow.server.fastapi_app import create_fastapi_app

    app.add_url_rule(START_PATH, "augsweep", lambda: os.environ[START_PAGE_VARIABLE])
    return create_fastapi_app()
