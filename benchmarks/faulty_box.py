"""A sweep of real tiles on 4 declared GPUs of which one is faulty, with a third model that always fails."""

import argparse
import json
import sys
import tempfile
import time
from pathlib import Path

import pytest

from augsweep.orchestrator import run, status
from augsweep.orchestrator.config.settings_file import settings_text

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))
from declared_cards import FAILING_MODEL, declare_cards


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tiles", type=Path)
    parser.add_argument("--fault", choices=["broken", "full", "sly"], default="broken")
    options = parser.parse_args()
    settings = {
        "data": {"images": str(options.tiles.resolve())},
        "matrix": {"models": ["squeezenet1_1", "small_cnn", FAILING_MODEL], "folds": 3},
        "training": {"image_size": 48, "max_epochs": 2, "learning_rate": 0.001, "pretrained": False},
    }
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as monkeypatch:
        declare_cards(monkeypatch, [options.fault, "sound", "sound", "sound"])
        Path(folder, "study.toml").write_text(settings_text(settings))
        began = time.time()
        run(folder, trials_per_gpu=2)
        status(folder)
        results = [json.loads(file.read_text()) for file in Path(folder).glob("trials/*/result.json")]
    for moment in range(0, int(max(result["ended_at"] for result in results) - began) + 1, 10):
        running = [
            result["hardware"] for result in results if result["started_at"] <= began + moment < result["ended_at"]
        ]
        cards = sorted(card for card, _ in {(hardware["gpu"], hardware["pid"]) for hardware in running})
        print(f"{moment:4} s: {len(cards)} jobs at once, on the cards {' '.join(cards) or '(none)'}")


if __name__ == "__main__":
    main()
