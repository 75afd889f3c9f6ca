"""The right to write into trial folders, which the driver can take back from a worker that it can't reach."""

import re
import shutil
import uuid
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from ..data.files import look_afresh


class StoppedError(Exception):
    """A job was asked to stop, and has saved what it could."""


@dataclass(frozen=True)
class Lease:
    """Workers write every file in `folder` and then rename it into place.

    Revoking renames the folder away, after which a stale worker can neither start a file nor put one in place.
    A lock could not do that: a stalled worker doesn't know that it has lost it.
    """

    folder: Path

    @classmethod
    def grant(cls, parent: Path) -> Self:
        """Grant a new lease, which revokes all earlier ones in `parent`."""
        cls.revoke_all(parent)
        lease = cls(parent / uuid.uuid4().hex[:12])
        lease.folder.mkdir(parents=True)
        (lease.folder / "go").touch()
        return lease

    @classmethod
    def revoke_all(cls, parent: Path) -> None:
        for folder in list(parent.glob("*/")):
            if re.fullmatch("(revoked-)?[0-9a-f]{12}", folder.name):  # in someone else's study, `parent` may be a link
                cls(folder).revoke()

    def revoke(self) -> None:
        with suppress(FileNotFoundError):
            revoked = self.folder.rename(self.folder.with_name(f"revoked-{uuid.uuid4().hex[:12]}"))
            shutil.rmtree(revoked, ignore_errors=True)

    def request_stop(self) -> None:
        """Ask workers to write a checkpoint and return."""
        (self.folder / "go").unlink(missing_ok=True)

    def stop_requested(self) -> bool:
        look_afresh(self.folder)
        return not (self.folder / "go").exists()

    def remove(self, file: Path) -> None:
        """Delete a file, but only while the lease holds."""
        if file.exists():
            file.rename(self.folder / uuid.uuid4().hex).unlink()
