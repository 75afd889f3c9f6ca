"""Connecting to MLflow, and keeping the study's own database sound."""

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

_PAGE = 1000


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
