"""Writing files so that a crash leaves the old or the new one, and naming things by their content."""

import hashlib
import json
import os
import shutil
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from .errors import InputError

DIGEST_CHARACTERS = 32


@contextmanager
def replacing(target: Path, staging: Path | None = None, *, durable: bool = True) -> Iterator[Path]:
    """Yield a scratch path, and rename it over `target` once the block has written it.

    Removing the `staging` folder revokes the right to write: see `Lease`.
    `durable` waits for the disk, so that the file also survives a power cut.
    """
    scratch = (staging or target.parent) / f".partial-{uuid.uuid4().hex[:12]}{target.suffix}"
    try:
        yield scratch
        if durable:
            with scratch.open("rb") as written:
                os.fsync(written.fileno())
        scratch.replace(target)
    finally:
        scratch.unlink(missing_ok=True)


@contextmanager
def publishing(target: Path) -> Iterator[Path]:
    """Yield an empty folder, and put it at `target` once the block has filled it.

    If `target` has files already, each new one replaces its namesake, and the others stay: they may be the user's.
    """
    target.parent.mkdir(parents=True, exist_ok=True)
    fresh = target.parent / f".partial-{uuid.uuid4().hex[:12]}"
    fresh.mkdir()
    try:
        yield fresh
        if not target.exists():
            fresh.rename(target)
            return
        for file in [path for path in fresh.rglob("*") if path.is_file()]:
            place = target / file.relative_to(fresh)
            place.parent.mkdir(parents=True, exist_ok=True)
            shutil.move(file, place, copy_function=shutil.copyfile)  # `target` may be a link to another disk
    finally:
        shutil.rmtree(fresh, ignore_errors=True)


def remove_leftovers(folder: Path, older_than_seconds: float = 3600) -> None:
    """Delete what killed writers left half-written. A younger file may be another command's."""
    for leftover in folder.glob(".partial-*"):
        with suppress(OSError):
            if time.time() - leftover.stat().st_mtime > older_than_seconds:
                shutil.rmtree(leftover) if leftover.is_dir() else leftover.unlink()


def write_json(target: Path, value: Any, staging: Path | None = None, *, durable: bool = True) -> None:
    with replacing(target, staging, durable=durable) as scratch:
        scratch.write_text(json.dumps(value), encoding="utf-8")


def read_text(path: Path) -> str:
    """Return the text of a file saved as UTF-8, UTF-16 or Windows' Western code page."""
    import charset_normalizer

    match = charset_normalizer.from_path(path, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1.0).best()
    if match is None:
        raise InputError(f"{path} is not a text file. Save it as UTF-8.")
    return str(match)


def read_json(path: Path) -> Any:
    """Return the file's value, or None if it is missing or cut short."""
    try:
        return json.loads(path.read_bytes())
    except (FileNotFoundError, ValueError):
        return None


def look_afresh(*folders: Path) -> None:
    """Opening a folder makes NFS ask for it again. Otherwise another node's files may not show for a minute."""
    for folder in folders:
        with suppress(OSError):
            os.close(os.open(folder, os.O_RDONLY))


def share(source: Path, target: Path, staging: Path | None = None) -> None:
    """Give `source` a second name. Only a file system without hard links pays for a copy."""
    with replacing(target, staging, durable=False) as scratch:
        try:
            scratch.hardlink_to(source)
        except OSError:
            shutil.copyfile(source, scratch)


def digest(*parts: Any) -> str:
    """Hash bytes and JSON values, in the same way on every machine and in every release."""
    hasher = hashlib.sha256()
    for part in parts:
        encoded = part if isinstance(part, bytes | memoryview) else json.dumps(part, sort_keys=True).encode()
        hasher.update(len(encoded).to_bytes(8, "little"))
        hasher.update(encoded)
    return hasher.hexdigest()[:DIGEST_CHARACTERS]


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:DIGEST_CHARACTERS]


def seed_from(*parts: Any) -> int:
    return int(digest(*parts)[:15], 16)
