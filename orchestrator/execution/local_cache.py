"""A node's own copy of the pixel cache. Reading it in random order from a shared disk would starve the GPUs."""

import shutil
from dataclasses import dataclass
from typing import Self

from filelock import FileLock

from ...data.cache import PixelCache
from ...data.files import digest, publishing, replacing
from ..scheduler.probe import local_cache_root
from ..store.study import Study


@dataclass(frozen=True)
class LocalCache:
    folder: str | None  # on each node
    study_id: str
    marks: dict[int, str]  # by size: changes whenever that cache does

    @classmethod
    def of(cls, study: Study, sizes: set[int], folder: str | None) -> Self:
        stats = {size: PixelCache(study.cache, size).pixel_file.stat() for size in sizes}
        marks = {size: digest(stat.st_size, stat.st_mtime_ns) for size, stat in stats.items()}
        return cls(folder, digest(study.stamp().id, str(study.root)), marks)

    def copy_of(self, shared: PixelCache) -> PixelCache:
        """Return this node's copy. The first of its workers makes it, and the others wait."""
        home = local_cache_root(self.folder) / self.study_id
        local = PixelCache(home / self.marks[shared.size], shared.size)
        with FileLock(home / "lock"):
            if not local.folder.exists():
                for stale in [path for path in home.glob("*/") if path.name not in self.marks.values()]:
                    shutil.rmtree(stale)
                with publishing(local.folder) as fresh:
                    for file in (shared.index_file, shared.pixel_file):  # in this order, in case `plan` is adding to it
                        with replacing(fresh / file.name) as copy:
                            shutil.copyfile(file, copy)
        return local
