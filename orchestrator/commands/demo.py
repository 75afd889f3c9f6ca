"""`augsweep demo`."""

from pathlib import Path

from ...data.errors import InputError
from ...data.synthetic import CLASSES, write_tiles
from ..config.settings_file import settings_text
from ..console.terminal import Terminal
from ..store.study import Study, StudyPath
from .run import Outcome, run

_TILES = "synthetic-tiles"
# Few enough tiles, and enough epochs, that the model can memorise: only then does F's leak pay.
_PATIENTS, _TILES_PER_PATIENT, _TILE_SIZE = 28, 8, 32
# A tiny network that pools over the whole tile, as real ones do, and so can know a tile again when it is turned.
_MODEL = "timm/test_byobnet"
_SETTINGS = {
    "data": {"images": _TILES, "positive": CLASSES[1]},
    "matrix": {"models": [_MODEL]},
    "training": {
        "optimizer": "adamw",
        "schedule": "cosine",
        "learning_rate": 0.005,
        "batch_size": 64,
        "max_epochs": 25,
        "patience": 25,
        "pretrained": False,
        "image_size": _TILE_SIZE,
    },
}


def demo(study: StudyPath = "demo-study", *, quiet: bool = False) -> Outcome:
    """Make a small study of synthetic tiles and run it, offline. Called again, it resumes."""
    terminal, root = Terminal(quiet=quiet), Path(study).expanduser()
    if root.exists() and any(root.iterdir()) and not (root / _TILES).is_dir():
        raise InputError(f"{study} is not empty, and is not a demo. Choose another folder.")
    if not (file := Study(root).settings_file).exists():
        write_tiles(root / _TILES, _PATIENTS, _TILES_PER_PATIENT, _TILE_SIZE)
        file.write_text(settings_text(_SETTINGS), encoding="utf-8")
    terminal.say("A demo on synthetic H&E-like tiles and patients. Its scores say nothing about real tissue.", "bold")
    outcome = run(study, quiet=quiet)
    terminal.say(f"These tiles were synthetic. To compare the runs in MLflow: augsweep ui {study}")
    return outcome
