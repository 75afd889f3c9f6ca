"""Where a study's runs and artifacts go."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Self
from urllib.parse import quote

from ...data.errors import InputError
from ..config.settings import TrackingSettings
from ..store.study import Study

_DATABASES = ("sqlite", "postgresql", "mysql", "mssql")
# Relative to the server that `ui` starts, so that the study can move.
LINKED_ARTIFACTS = "mlflow-artifacts:/augsweep"


@dataclass(frozen=True)
class Location:
    study: Study
    uri: str
    experiment: str | None

    @classmethod
    def of(cls, study: Study, tracking: TrackingSettings) -> Self:
        uri = tracking.uri or sqlite_uri(study.root / "mlflow.db")
        if uri.startswith("file:") or not re.match(r"databricks|arn:|[\w+.-]+://", uri):
            raise InputError("tracking.uri must be a server (http://HOST:PORT) or a database (sqlite:///FILE).")
        if (file := uri.removeprefix("sqlite:///")) != uri and not file.startswith("/"):
            uri = f"{sqlite_uri(study.root)}/{file}"
        return cls(study, uri, tracking.experiment)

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

    def redact(self, text: str) -> str:
        """Remove the URI's credentials from the text, however a library has quoted them."""
        secrets = re.findall(r"://[^/:@]*:(.+)@|://([^/:@]+)@|(?:password|token|secret|key)=([^&]+)", self.uri)
        for secret in (found for groups in secrets for found in groups if found):
            text = text.replace(secret, "***")
        return re.sub(r"://[^/\s]+@", "://", text)


def sqlite_uri(file: Path) -> str:
    return f"sqlite:///{quote(str(file))}"
