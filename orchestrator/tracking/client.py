"""Connecting to MLflow, and finding the study's experiments."""

import json
import logging
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from mlflow import MlflowClient
from mlflow.entities import Run, ViewType
from mlflow.store.db import utils as schema
from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

from .location import LINKED_ARTIFACTS, Location, sqlite_uri

_STUDY_TAG = "augsweep.study"
_PAGE = 1000
# MLflow's own first view shows no metric or param.
_VIEW = "augsweep"
SUMMARY = "-summary"
_COLUMNS = {
    "": (("accuracy", "auc", "val_accuracy", "epochs"), ("way", "model", "fold", "leak", "augmentation", "budget")),
    SUMMARY: (("accuracy", "accuracy_low", "accuracy_high", "auc"), ("way", "model", "leak", "augmentation", "budget")),
}


def connect(location: Location) -> MlflowClient:
    logging.getLogger("alembic").setLevel(logging.ERROR)
    if file := location.own_database:
        if not _is_sound(file):
            _create_database(file)
        engine = SqlAlchemyStore._get_or_create_engine(location.uri)
        engine.dispose()  # MLflow keeps connections for the life of the process, and the file may be a new one
        if schema._get_schema_version(engine) != schema._get_latest_schema_revision():
            schema._upgrade_db(engine)  # what `mlflow db upgrade` does; a newer MLflow refuses the store until then
    return MlflowClient(location.uri)


def find_experiment(client: MlflowClient, location: Location, suffix: str = "") -> str:
    """Return the id of the study's experiment, or with a `suffix` of a sibling. Restore or create it as needed."""
    identity = location.study.keep_stamp()
    tag = identity.id + suffix
    name = (location.experiment or identity.name) + suffix
    for found in client.search_experiments(ViewType.ALL, filter_string=f"tags.`{_STUDY_TAG}` = '{tag}'"):
        if found.lifecycle_stage == "deleted":
            client.restore_experiment(found.experiment_id)
        if location.experiment and found.name != name and not client.get_experiment_by_name(name):
            client.rename_experiment(found.experiment_id, name)
        return found.experiment_id
    if client.get_experiment_by_name(name):  # someone else's, whose runs must be left alone
        name = f"{name}-{identity.id[:8]}"
    metrics, params = _COLUMNS[suffix]
    columns = [f"metrics.`{metric}`" for metric in metrics] + [f"params.`{param}`" for param in params]
    view = json.dumps({"selectedColumns": columns, "orderByKey": "params.`way`", "orderByAsc": True})
    tags = {
        _STUDY_TAG: tag,
        "mlflow.experimentKind": "custom_model_development",
        f"mlflow.sharedViewState.{_VIEW}": view,
    }
    return client.create_experiment(name, LINKED_ARTIFACTS if location.is_database else None, tags)


def pages(location: Location) -> list[str]:
    """Return the addresses of the runs and of the summary, after the server's."""
    client = connect(location)
    experiments = (find_experiment(client, location, suffix) for suffix in _COLUMNS)
    return [f"/#/experiments/{id_}/runs?workflowType=machine_learning&viewStateShareKey={_VIEW}" for id_ in experiments]


def all_runs(client: MlflowClient, experiment: str) -> list[Run]:
    """Return all of the experiment's runs, deleted ones too."""
    runs, token = [], None
    while True:
        page = client.search_runs([experiment], run_view_type=ViewType.ALL, max_results=_PAGE, page_token=token)
        runs += page
        if not (token := page.token):
            return runs


def _is_sound(file: Path) -> bool:
    if not (file.exists() and file.stat().st_size):
        return False
    try:
        with closing(sqlite3.connect(file, timeout=60)) as database:
            return database.execute("PRAGMA quick_check").fetchone() == ("ok",)
    except sqlite3.OperationalError:  # locked or out of space, which is no reason to replace it
        raise
    except sqlite3.DatabaseError:
        return False


def _create_database(file: Path) -> None:
    """Create it aside, because MLflow can't open a database whose creation was cut short."""
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=file.parent) as scratch:
        fresh = Path(scratch) / file.name
        SqlAlchemyStore(sqlite_uri(fresh), LINKED_ARTIFACTS).engine.dispose()
        file.with_name(f"{file.name}-journal").unlink(missing_ok=True)  # of a deleted database; it would be replayed
        if file.exists() and file.stat().st_size:  # it may hold notes that people made in the UI
            file.replace(file.with_suffix(".damaged.db"))
        fresh.replace(file)
