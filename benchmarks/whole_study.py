"""A whole study on the CPU, from files to tracked results: augsweep, the expert and by hand, on the same splits."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

import augsweep.orchestrator.tracking  # noqa: F401 (turns MLflow's telemetry off for the baselines too)
from augsweep.data.parallel import silently
from augsweep.data.reading.folders import find_files
from augsweep.orchestrator.config.settings_file import settings_text
from augsweep.orchestrator.planning.planner import make_plan
from augsweep.orchestrator.scheduler.private_ray import private_environment
from augsweep.orchestrator.scheduler.session import end_session
from augsweep.orchestrator.store.study import Study
from augsweep.training.processor import cpu_has_bf16

LARGE = (3136, 2352)


def pick_images(source: Path, target: Path, count: int, large: bool) -> None:
    """An equal number from each class. A large image is a mosaic of its class's tiles, so it has real detail."""
    by_class: dict[str, list[Path]] = {}
    for path in find_files(source).images:
        by_class.setdefault(path.split("/")[0], []).append(source / path)
    rng = np.random.default_rng(0)
    for label, files in list(by_class.items())[: 2 if large else None]:
        (target / label).mkdir(parents=True)
        for number, file in enumerate(files[: count // (2 if large else len(by_class))]):
            if not large:
                (target / label / file.name).write_bytes(file.read_bytes())
                continue
            mosaic, side = Image.new("RGB", LARGE), Image.open(file).width
            for corner in ((x, y) for x in range(0, LARGE[0], side) for y in range(0, LARGE[1], side)):
                mosaic.paste(Image.open(files[rng.integers(len(files))]), corner)
            mosaic.save(target / label / f"{number}.jpg", quality=90)


def write_work(study: Path, images: Path, file: Path, options: argparse.Namespace) -> None:
    plan = make_plan(Study.open(study), silently)
    dataset = plan.inputs.dataset
    splits = {
        f"{trial.strategy}{trial.fold}": [
            np.column_stack([part.images, part.views, dataset.labels[part.images]]).tolist()
            for part in plan.trials[trial].rule.split(dataset)
        ]
        for trial in plan.matrix.trials
    }
    paths = [str(images / path) for path in dataset.images["path"]]
    about = {"model": options.model, "size": options.size, "epochs": options.epochs, "classes": len(dataset.classes)}
    file.write_text(json.dumps(about | {"paths": paths, "splits": splits}))


def seconds(command: list[str], environment: dict[str, str]) -> float:
    with tempfile.TemporaryDirectory(dir="/tmp") as scratch, tempfile.TemporaryFile("w+") as log:
        command, started = [word.replace("{scratch}", scratch) for word in command], time.perf_counter()
        options = {"env": os.environ | environment, "cwd": scratch, "start_new_session": True}
        process = subprocess.Popen(command, stdout=log, stderr=log, **options)
        try:
            if process.wait():
                log.seek(0)
                sys.exit(log.read())
            return time.perf_counter() - started
        finally:
            end_session(process.pid, Path(scratch))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tiles", type=Path, help="class folders")
    parser.add_argument("--large", action="store_true", help="use 3136 x 2352 JPEGs made from the tiles")
    parser.add_argument("--model", default="squeezenet1_1")
    for name, default in (("images", 96), ("size", 128), ("epochs", 2), ("folds", 5)):
        parser.add_argument(f"--{name}", type=int, default=default)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        pick_images(options.tiles, root / "images", options.images, options.large)
        settings = {
            "data": {"images": "../images"},
            "matrix": {"models": [options.model], "folds": options.folds},
            "training": {"image_size": options.size, "max_epochs": options.epochs, "pretrained": False},
            "resources": {"gpus": 0},
        }
        (study := root / "study").mkdir()
        (study / "study.toml").write_text(settings_text(settings))
        began = time.time()
        ours = seconds([str(Path(sys.executable).with_name("augsweep")), "run", str(study)], {})
        first_job = min(json.loads(file.read_text())["started_at"] for file in study.glob("trials/*/result.json"))
        print(f"augsweep    {ours:7.1f} s   the first job began after {first_job - began:.1f} s", flush=True)
        write_work(study, root / "images", root / "work.json", options)
        here = Path(__file__).resolve().parent
        path = os.pathsep.join([str(here), *filter(None, [os.environ.get("PYTHONPATH")])])
        for way in ("expert_bf16", "expert", "by_hand")[0 if cpu_has_bf16() else 1 :]:
            command = [sys.executable, str(here / "baseline_study.py"), str(root / "work.json"), way, "{scratch}"]
            theirs = seconds(command, private_environment() | {"PYTHONPATH": path})
            print(f"{way:11} {theirs:7.1f} s   augsweep is {theirs / ours:.2f}x", flush=True)


if __name__ == "__main__":
    main()
