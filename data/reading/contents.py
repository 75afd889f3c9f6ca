"""Naming each image by its content, without reading unchanged files again."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from ..errors import InputError, UnreadableError, by_cause, counted, refuse, some
from ..files import digest, file_digest, read_json, write_json
from ..parallel import Track, in_threads
from .decoding import bit_depth, or_why, read_depth
from .listing import Listing
from .source import Remarks


class _Known(NamedTuple):
    stamp: list[int]
    content: str
    peak: int


@dataclass(frozen=True)
class Contents:
    by_path: dict[str, str]
    bits: int  # the depth of the images that have more than 8 bits a channel
    unreadable: dict[str, str]  # path -> why
    stamps: dict[str, list[int]]

    def check_unchanged(self, root: Path, file: Path) -> None:
        """Refuse a file that has changed, or its new pixels would be cached under its old content."""
        if _stamp(file) != self.stamps[str(file.relative_to(root))]:
            raise InputError(f"{file} changed while it was being read. Run the command again.")

    def files(self, root: Path) -> dict[str, Path]:
        """Return a file for each content."""
        return {content: root / path for path, content in sorted(self.by_path.items())}

    def unreadable_with(self, undecodable: dict[str, str]) -> dict[str, str]:
        """Return why each path is unreadable, given the contents that failed later."""
        return self.unreadable | {path: undecodable[c] for path, c in self.by_path.items() if c in undecodable}


def without_unreadable(listing: Listing, unreadable: dict[str, str], remarks: Remarks) -> Listing:
    """Refuse the problems found so far, with the unreadable images unless those are to be skipped."""
    if unreadable and listing.found.skip_unreadable:
        remarks.notes.append(f"Skipped {counted(len(unreadable), 'unreadable image')}: {some(sorted(unreadable))}.")
    elif unreadable:
        advice = "To leave unreadable images out, set data.skip_unreadable = true (for audit: --skip-unreadable)."
        refuse([*remarks.problems, *by_cause(unreadable), advice])
    refuse(remarks.problems)
    is_readable = ~listing.images["path"].isin(list(unreadable))
    if not is_readable.any():
        raise InputError("There are no images left to use.")
    return listing if is_readable.all() else listing.only(is_readable)


def read_contents(root: Path, paths: Sequence[str], memo_file: Path, track: Track, least_bits: int = 8) -> Contents:
    """Name each readable file. Images with more than 8 bits are taken to have at least `least_bits`."""
    memo = {path: _Known(*entry) for path, entry in (read_json(memo_file) or {}).items()}
    unreadable: dict[str, str] = {}
    stamps: dict[str, list[int]] = {}
    for path in paths:
        try:
            stamps[path] = _stamp(root / path)
        except OSError as error:
            unreadable[path] = f"it can't be read ({error.strerror})"

    @or_why
    def read(path: str) -> _Known:
        depth = read_depth(root / path)  # first, so that a whole slide is refused before it is hashed
        content = file_digest(root / path)
        return _Known(stamps[path], digest(content, "read anew") if depth.was_misread else content, depth.peak)

    known = {path: memo[path] for path, stamp in stamps.items() if path in memo and memo[path].stamp == stamp}
    changed = [path for path in stamps if path not in known]
    for entry, path in zip(in_threads(read, changed, "Reading images", track), changed, strict=True):
        if isinstance(entry, UnreadableError):
            unreadable[path] = str(entry)
        else:
            known[path] = entry
    if known != memo:
        write_json(memo_file, known, durable=False)
    # One depth for the whole set, or a dark image would be brightened more than a light one.
    bits = max(least_bits, bit_depth(max((entry.peak for entry in known.values()), default=0)))
    by_path = {path: digest(entry.content, bits) if entry.peak else entry.content for path, entry in known.items()}
    return Contents(by_path, bits, unreadable, stamps)


def _stamp(file: Path) -> list[int]:
    """The change time catches a file replaced by one of the same size and modification time."""
    stat = file.stat()
    return [stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns]
