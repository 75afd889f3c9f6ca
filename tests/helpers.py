"""Building small data sets and studies, and looking at what a study holds."""

import ipaddress
import re
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest
from PIL import Image

from augsweep.data.dataset import Dataset, load_dataset
from augsweep.data.errors import InputError
from augsweep.data.parallel import silently
from augsweep.data.reading.source import Source
from augsweep.orchestrator.config.settings_file import settings_text
from augsweep.orchestrator.planning.planner import make_plan
from augsweep.orchestrator.store.study import Study

AUGSWEEP = str(Path(sys.executable).with_name("augsweep"))
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
TIMES = ["train_seconds", "test_seconds", "hardware"]


def noise(seed, size=12):
    return np.random.default_rng(seed).integers(256, size=(size, size, 3), dtype=np.uint8)


def write_images(root, paths):
    for seed, path in enumerate(paths):
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(noise(seed)).save(root / path)
    return root


def write_table(file, rows):
    """Write a list of dicts as CSV, and return the file."""
    file.parent.mkdir(parents=True, exist_ok=True)
    pd.DataFrame(rows, dtype=object).to_csv(file, index=False)
    return file


def loaded(images, remarks=None, **settings):
    """The data set as a study would read it."""
    with tempfile.TemporaryDirectory() as cache:
        return load_dataset(Source(images, **settings), Path(cache), [], remarks)


def why_refused(images, **settings):
    with pytest.raises(InputError) as raised:
        loaded(images, **settings)
    return str(raised.value)


def dataset_of(labels, units=None, folds=0):
    paths = [f"{number:05}.png" for number in range(len(labels))]
    columns = {"path": paths, "label": [f"c{label}" for label in labels], "content": [path[::-1] for path in paths]}
    unit = paths if units is None else [f"u{unit}" for unit in units]
    return Dataset(pd.DataFrame(columns | {"unit": unit, "fold": folds}), units is not None)


def write_study(root, images, **changes):
    """A study that trains in moments. Each keyword is a table of settings to change."""
    chosen = {
        "data": {"images": str(images)},
        "matrix": {"models": ["small_cnn"], "folds": 3},
        "training": {"image_size": 16, "max_epochs": 2, "learning_rate": 0.003, "pretrained": False},
        "resources": {"gpus": 0, "cpu_workers": 1},
    }
    for table, settings in changes.items():
        chosen[table] = chosen.get(table, {}) | settings
    root.mkdir(parents=True, exist_ok=True)
    (root / "study.toml").write_text(settings_text(chosen))
    return root


def planned(root, images, **data):
    return make_plan(Study.open(write_study(root, images, data=data)), silently)


def cli(*arguments, **options):
    return subprocess.run([AUGSWEEP, *map(str, arguments)], capture_output=True, text=True, timeout=300, **options)


def watching(log):
    """What to put before a command to have its socket calls logged; nothing where there is no strace."""
    watch = ["strace", "-f", "--seccomp-bpf", "-e", "trace=bind,connect,sendto,sendmsg,sendmmsg", "-s0", "-o", log]
    return watch if shutil.which("strace") else []


def contacts(log):
    """The (call, address) pairs in such a log."""
    calls = re.findall(r'(\w+)\(.*port=htons\(\d+\).*?(?:inet_addr\(|AF_INET6, )"([^"]+)"', log.read_text())
    return {(call, ipaddress.ip_address(text.removeprefix("::ffff:"))) for call, text in calls}


def scores(study):
    """results.csv without what differs from one run to the next."""
    return pd.read_csv(study / "results.csv").drop(columns=TIMES)


def trial_files(study, name):
    return {file.parent.name: file.read_bytes() for file in study.glob(f"trials/*/{name}")}


def mlflow_client(study):
    from mlflow import MlflowClient

    from augsweep.orchestrator.tracking.location import sqlite_uri

    return MlflowClient(sqlite_uri(study / "mlflow.db"))


def mlflow_runs(study, client=None, view=1):
    """The study's experiment's runs; `view=3` includes deleted ones."""
    client = client or mlflow_client(study)
    tag = Study(study).stamp().id
    [experiment] = client.search_experiments(filter_string=f"tags.`augsweep.study` = '{tag}'")
    return client.search_runs([experiment.experiment_id], run_view_type=view)


def assert_mirrors_results(study, client=None, runs=None):
    runs, results = runs or mlflow_runs(study, client), pd.read_csv(study / "results.csv")
    assert [run.info.status for run in runs] == ["FINISHED"] * len(results)
    params = ["strategy", "test_set", "model", "fold", "repeat", "augmentation", "budget", "leak"]
    logged = {tuple(run.data.params[name] for name in params): run.data.metrics for run in runs}
    for _, row in results.iterrows():
        numbers = row.drop([*params, "stopped_by", "hardware", "trial"]).to_dict()
        metrics = logged[tuple(map(str, row[params]))]
        assert {name: metrics[name] for name in numbers} == pytest.approx(numbers)
    return runs


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.05)
    return found


def start(study, output=None):
    with (output or study / "output.txt").open("w") as file:
        return subprocess.Popen([AUGSWEEP, "run", study], stdout=file, stderr=file, start_new_session=True)


def assert_all_end(processes):
    def is_alive(process):
        with suppress(psutil.NoSuchProcess):
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE

    wait_until(lambda: not any(map(is_alive, processes)), 10)
