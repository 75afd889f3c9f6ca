"""Telling a study that has moved from a copy of it, which has the same id."""

import socket
from pathlib import Path
from typing import Self

from ..store.records import JsonRecord
from ..store.study import Study


class Home(JsonRecord):
    """Where a study lay when it last wrote to its experiment, which keeps this in a tag."""

    host: str
    path: str
    device: int
    inode: int
    stamped_at: int  # when its study.json was written, which `mv` keeps and `cp -r` doesn't

    @classmethod
    def of(cls, study: Study) -> Self:
        folder = study.root.stat()
        return cls(
            host=socket.gethostname(),
            path=str(study.root),
            device=folder.st_dev,
            inode=folder.st_ino,
            stamped_at=int(study.stamp_file.stat().st_mtime),
        )

    def is_that_of(self, study: Study) -> bool:
        """Where a move can't be told from a copy it counts as a copy, which harms nobody's runs."""
        now = Home.of(study)
        if (now.host, now.path) == (self.host, self.path):
            return True
        if now.host == self.host and has_twin_at(study, Path(self.path)):
            return False
        # A folder keeps its inode when it is renamed, or seen from a container or through NFS.
        is_on_another_disk = now.host == self.host and now.device != self.device
        return now.inode == self.inode or (is_on_another_disk and now.stamped_at == self.stamped_at)


def has_twin_at(study: Study, folder: Path) -> bool:
    """Tell whether that is another folder with the same study in it."""
    other = Study(folder)
    return other.stamp_file.is_file() and not folder.samefile(study.root) and other.stamp().id == study.stamp().id
