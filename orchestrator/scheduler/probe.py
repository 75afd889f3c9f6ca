"""Whether this node can take a study's jobs.

Nodes are sent this module by value, since they may have another augsweep or none. So it imports augsweep only
once that has been checked.
"""

import hashlib
import os
import shutil
import tempfile
from dataclasses import asdict, dataclass
from importlib import import_module
from importlib.metadata import PackageNotFoundError, version
from importlib.util import find_spec
from pathlib import Path
from typing import Any

_PACKAGES = ("analysis", "data", "orchestrator", "training")


@dataclass(frozen=True)
class Needs:
    study: str
    lease: str  # new for each round, so that an old copy of the study doesn't pass for the shared folder
    build: str
    local_folder: str | None
    cache_bytes: int


def build() -> str:
    """Return augsweep's version and a hash of its code, since two checkouts of one version can differ."""
    hasher = hashlib.sha256()
    for package in _PACKAGES:
        spec = find_spec(f"augsweep.{package}")
        assert spec and spec.origin
        for file in sorted(Path(spec.origin).parent.glob("**/[!.]*.py")):
            hasher.update(file.read_text("utf-8").encode())
    return f"{version('augsweep')} (code {hasher.hexdigest()[:8]})"


def local_cache_root(local_folder: str | None) -> Path:
    """Return where this node keeps its copies of pixel caches. Nobody else may read them."""
    root = Path(os.path.expandvars(local_folder or tempfile.gettempdir())).expanduser() / f"augsweep-{os.getuid()}"
    root.mkdir(0o700, parents=True, exist_ok=True)
    if root.lstat().st_uid != os.getuid():
        raise PermissionError(f"{root} is another user's")
    return root


def problem(needs: Needs) -> str:
    """Say what is wrong, if anything, as the rest of a sentence that begins with the node's name."""
    try:
        own = build()
    except (ModuleNotFoundError, PackageNotFoundError, AssertionError):
        return f"has no augsweep in the Python that Ray runs there. Install {needs.build}."
    if own != needs.build:
        return f"has augsweep {own}, but this is {needs.build}. Install the same everywhere."
    try:
        tempfile.TemporaryFile(dir=needs.lease).close()
    except FileNotFoundError:
        return f"does not see {needs.study}. Every node must have the study's folder at that path."
    except OSError as error:
        return f"can't write to {needs.study}: {error.strerror}. Run Ray there as the study's owner."
    advice = "Point resources.local_folder at a local disk with room."
    try:
        root = local_cache_root(needs.local_folder)
        room = shutil.disk_usage(root).free + sum(file.stat().st_size for file in root.glob("*/*/*.u8"))
    except OSError as error:
        return f"has nowhere to keep the pixel cache: {error}. {advice}"
    if room < needs.cache_bytes:
        return f"has {room / 1e9:.2f} GB in {root} for a pixel cache of {needs.cache_bytes / 1e9:.2f} GB. {advice}"
    return ""


def inspect(needs: Needs, gpus: int) -> tuple[str, list[dict[str, Any]], bool]:
    """Return the node's problem, a check of each of the `gpus` that Ray says it has, and whether its CPU has bf16."""
    if found := problem(needs):
        return found, [], False
    cards = import_module("augsweep.training.cards")  # now known to be the driver's own code
    processor = import_module("augsweep.training.processor")
    visible = cards.visible_cards()[:gpus] if gpus else []
    if len(visible) < gpus:
        seen = f"offers Ray {gpus} GPU{'s' * (gpus > 1)}, but its torch sees {len(visible)}. Check its driver."
        return seen, [], False
    return "", [asdict(card) for card in cards.check_cards(visible)], processor.cpu_has_bf16()
