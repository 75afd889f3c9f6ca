"""Where a study's runs and artifacts go."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Self
from urllib.parse import quote

from ...data.errors import InputError
from ..config.settings import TrackingSettings
from ..store.study import Study

VARIABLES = {"uri": "MLFLOW_TRACKING_URI", "experiment": "MLFLOW_EXPERIMENT_NAME"}
_DATABASES = ("sqlite", "postgresql", "mysql", "mssql")
# Relative to the server that `ui` starts, so that the study can move.
LINKED_ARTIFACTS = "mlflow-artifacts:/augsweep"


@dataclass(frozen=True)
class Location:
    study: Study
    uri: str
    experiment: str | None
    with_weights: bool = True
    with_mistakes: bool = False

    @classmethod
    def of(cls, study: Study, tracking: TrackingSettings) -> Self:
        uri = tracking.uri or sqlite_uri(study.root / "mlflow.db")
        if not is_usable(uri):
            raise InputError("tracking.uri must be a server (http://HOST:PORT) or a database (sqlite:///FILE).")
        if (file := uri.removeprefix("sqlite:///")) != uri and not file.startswith("/"):
            uri = f"{sqlite_uri(study.root)}/{file}"
        return cls(study, uri, tracking.experiment, tracking.weights, tracking.mistakes)

    @property
    def is_database(self) -> bool:
        """Tell whether there is no server to upload to, so that artifacts are hard links inside the study."""
        return self.uri.startswith(_DATABASES)

    @property
    def own_database(self) -> Path | None:
        file = self.study.root / "mlflow.db"
        return file if self.uri == sqlite_uri(file) else None

    @property
    def artifacts(self) -> Path:
        return self.study.root / "artifacts"

    def linked_folder(self, run_id: str) -> Path:
        return self.artifacts / "augsweep" / run_id / "artifacts"

    def differences_from_environment(self) -> list[str]:
        """Name MLflow's variables that say something else. A study's data never goes somewhere new unasked."""
        used = {"uri": self.uri, "experiment": self.experiment or self.study.stamp().name}
        shown = used | {"uri": str(self.own_database or redact(self.uri, self.uri))}
        return [
            f"{VARIABLES[key]} is {redact(value, value)}, but this study uses {shown[key]}. To follow the variable, "
            f"set tracking.{key} in study.toml."
            for key, value in tracking_from_environment().items()
            if value.rstrip("/") != used[key].rstrip("/")
        ]

    def redact(self, text: str) -> str:
        return redact(text, self.uri)


def tracking_from_environment() -> dict[str, str]:
    """Return the settings of [tracking] that MLflow's own variables give."""
    return {key: value for key, variable in VARIABLES.items() if (value := os.environ.get(variable, "").strip())}


def is_usable(uri: str) -> bool:
    return not uri.startswith("file:") and bool(re.match(r"databricks|arn:|[\w+.-]+://", uri))


def redact(text: str, uri: str) -> str:
    """Remove the URI's credentials from the text, however a library has quoted them."""
    secrets = re.findall(r"://[^/:@]*:(.+)@|://([^/:@]+)@|(?:password|token|secret|key)=([^&]+)", uri)
    for secret in (found for groups in secrets for found in groups if found):
        text = text.replace(secret, "***")
    return re.sub(r"://[^/\s]+@", "://", text)


def sqlite_uri(file: Path) -> str:
    return f"sqlite:///{quote(str(file))}"
