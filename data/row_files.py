"""A file of equal rows with an index beside it. Both only grow, so a row's number stays valid."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class RowFiles:
    """It takes one writer at a time. Whatever a crash left half-written is ignored, and then cut off."""

    rows: Path
    row_bytes: int
    index: Path
    entry_bytes: int

    def __len__(self) -> int:
        if not (self.rows.exists() and self.index.exists()):
            return 0
        return min(self.rows.stat().st_size // self.row_bytes, self.index.stat().st_size // self.entry_bytes)

    def append(self, rows: Iterable[memoryview], entries: bytes) -> None:
        count = len(self)
        with self.rows.open("ab") as data, self.index.open("ab") as index:
            data.truncate(count * self.row_bytes)
            index.truncate(count * self.entry_bytes)
            data.writelines(rows)
            data.flush()
            os.fsync(data.fileno())  # the index must never name a row that a power cut can lose
            index.write(entries)
