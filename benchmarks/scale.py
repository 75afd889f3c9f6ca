"""Each command's time and memory at the paper's size and at ten times that, through the CLI and from Python.

One fold is trained for real, on tiny images. The other trials get stand-in results, since only their size matters here.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
from PIL import Image

from augsweep.analysis.stats.metrics import tally
from augsweep.data.parallel import silently
from augsweep.data.strategies import STRATEGIES
from augsweep.orchestrator.config.settings_file import settings_text
from augsweep.orchestrator.planning.planner import make_plan
from augsweep.orchestrator.store.parquet import write_predictions, write_samples
from augsweep.orchestrator.store.records import results_of
from augsweep.orchestrator.store.study import Study
from augsweep.orchestrator.store.trials import PREDICTIONS, RESULT, SAMPLES

AUGSWEEP = str(Path(sys.executable).with_name("augsweep"))
MODELS = ["small_cnn", "timm/test_resnet", "timm/test_efficientnet", "timm/test_byobnet"]


def write_images(folder: Path, count: int) -> None:
    rng, rows = np.random.default_rng(0), ["path,label,patient"]
    for number in range(count):
        patient = number * 90 // 11_759
        path = folder / f"p{patient}" / f"{number}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(rng.integers(256, size=(16, 16, 3), dtype=np.uint8)).save(path, compress_level=0)
        rows.append(f"p{patient}/{number}.png,{('inflammation', 'carcinoma')[patient % 2]},{patient}")
    (folder / "manifest.csv").write_text("\n".join(rows))


def fill_with_stand_ins(study: Study) -> None:
    plan, rng = make_plan(study, silently), np.random.default_rng(0)
    real = next(iter(results_of(plan.matrix.records(study)).values()))
    difficulty = rng.normal(size=len(plan.inputs.dataset.labels))
    for trial, record in plan.matrix.records(study).items():
        if record.state == "finished":
            continue
        folder, split = (record.folder, plan.trials[trial].rule.split(plan.inputs.dataset))
        test, labels = split[2], plan.inputs.dataset.labels[split[2].images]
        margin = 1.5 + difficulty[test.images] + rng.normal(size=len(test))
        logits = (np.eye(2)[labels] * margin[:, None]).astype(np.float32)
        folder.mkdir(exist_ok=True)
        write_samples(folder, folder, trial, plan.inputs.dataset, split)
        write_predictions(folder, folder, trial, plan.inputs.dataset, test, logits)
        tests = {
            "original": tally(labels[test.views == 0], logits[test.views == 0]),
            "augmented": tally(labels, logits),
        }
        sizes = {name: (folder / name).stat().st_size for name in (SAMPLES, PREDICTIONS)}
        facts = {"history": real.history * 15, "leak": STRATEGIES[trial.strategy].leak, "tests": tests}
        real.model_copy(update=facts | {"file_bytes": sizes}).write(folder / RESULT, durable=False)


def timed(what: str, *command: object) -> None:
    """Prints the time, the command's own peak memory, and any worker's peak of memory that it doesn't share."""
    started, own, worker = time.perf_counter(), 0, 0
    process = psutil.Popen(list(map(str, command)), stdout=subprocess.DEVNULL)
    while process.poll() is None:
        try:
            own = max(own, process.memory_info().rss)
            for child in process.children(recursive=True):
                if child.name().startswith("ray::"):
                    worker = max(worker, (info := child.memory_info()).rss - info.shared)
        except psutil.NoSuchProcess:
            pass
        time.sleep(0.05)
    if process.returncode:
        sys.exit(f"{what} failed")
    seen = f", a worker {worker / 1e6:.0f} MB" if worker else ""
    print(f"  {what:34}{time.perf_counter() - started:7.2f} s{own / 1e6:6.0f} MB{seen}", flush=True)


def measure(root: Path, images: int, models: int, repeats: int) -> None:
    print(f"{images:,} images, {55 * models * repeats:,} runs")
    write_images(root / "images", images)
    study = root / "study"
    timed("init", AUGSWEEP, "init", study, "--images", root / "images")
    settings = {
        "data": {"images": "../images", "families": "off"},  # audit.py times the search
        "matrix": {"models": MODELS[:models], "repeats": repeats},
        "training": {"image_size": 16, "max_epochs": 1, "pretrained": False, "batch_size": 250},
    }
    (study / "study.toml").write_text(settings_text(settings))
    timed("plan, first", AUGSWEEP, "plan", study)
    timed("plan, again", AUGSWEEP, "plan", study)
    one_trial = ["--only=strategy=B", "--only=fold=1", "--only=repeat=1", f"--only=model={MODELS[0]}"]
    timed("run, one trial", AUGSWEEP, "run", study, *one_trial)
    fill_with_stand_ins(Study.open(study))
    timed("run: report, and filling MLflow", AUGSWEEP, "run", study)
    timed("run, nothing to do", AUGSWEEP, "run", study)
    timed("report", AUGSWEEP, "report", study)
    timed("status", AUGSWEEP, "status", study)
    timed("run and status, from Python", sys.executable, "-c", FROM_PYTHON, study)


FROM_PYTHON = "import sys; from augsweep.orchestrator import run, status; run(sys.argv[1]); status(sys.argv[1])"


def measure_memory(root: Path) -> None:
    """On the images that `measure` left, at a size where the pixels outweigh everything else."""
    settings = {
        "data": {"images": "../images", "families": "off"},
        "matrix": {"models": ["small_cnn"], "strategies": ["B"]},
        "training": {"image_size": 64, "max_epochs": 1, "pretrained": False},
    }
    (study := root / "memory").mkdir()
    (study / "study.toml").write_text(settings_text(settings))
    timed("run, one trial at 64 px", AUGSWEEP, "run", study, "--only=fold=1")
    print(f"  the pixel cache is {(study / 'cache/pixels-64.u8').stat().st_size / 1e6:.0f} MB")


def measure_frozen(root: Path) -> None:
    """Run all 55 runs on a frozen encoder whose features outweigh everything else, at two sizes."""
    for images in (10_000, 100_000):
        write_images(root / f"images-{images}", images)
        settings = {
            "data": {"images": f"../images-{images}", "families": "off"},
            "matrix": {"models": ["small_cnn"]},
            "training": {"layers": "head", "image_size": 32},
        }
        (study := root / f"study-{images}").mkdir()
        (study / "study.toml").write_text(settings_text(settings))
        timed(f"run, frozen, {images:,} images", AUGSWEEP, "run", study)
        print(f"  the features are {next(study.glob('cache/*.f32')).stat().st_size / 1e6:.0f} MB")


def main() -> None:
    cases = {"paper": (11_759, 4, 1), "images": (120_000, 1, 1), "runs": (1_200, 4, 10)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=[*cases, "frozen"], help=f"of {', '.join(cases)}, frozen")
    parser.add_argument("--keep", type=Path, help="leave the studies in this folder")
    options = parser.parse_args()
    timed("--help", AUGSWEEP, "--help")
    with tempfile.TemporaryDirectory() as scratch:
        for case in options.cases:
            root = (options.keep or Path(scratch)) / case
            measure(root, *cases[case]) if case in cases else measure_frozen(root)
            if case == "images":
                measure_memory(root)


if __name__ == "__main__":
    main()
