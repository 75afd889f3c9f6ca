"""How a worker writes a trial's folder, from its first progress to its result."""

import platform
import time
from dataclasses import asdict
from functools import cache
from importlib.metadata import version
from typing import Any

from ...analysis.stats.metrics import tally
from ...data.dataset import Dataset
from ...data.splitting.leaks import leak_of
from ...training.history import History
from ...training.loop import TrainedTwin
from ...training.recipe import Recipe
from ..planning.planned_trials import PlannedTrial
from ..store.parquet import write_predictions, write_samples
from ..store.records import Hardware, Progress, Result, Started
from ..store.trials import ARTIFACTS, CHECKPOINT, EXTERNAL, FAILURE, FAILURE_LOG, PROGRESS, RESULT
from .jobs import Sweep
from .work import Seat


class TrialWriter:
    def __init__(self, seat: Seat, sweep: Sweep, planned: PlannedTrial, dataset: Dataset, hardware: Hardware) -> None:
        """Prove the trial's split on this worker's own data, and mark the trial as running."""
        trial, matrix = planned.trial, sweep.matrix
        self.planned, self._seat, self._dataset = planned, seat, dataset
        self.split, counts = planned.rule.proved(dataset)
        earlier = matrix.record(sweep.study, trial)
        self.folder = earlier.folder
        size_and_seed = {"image_size": matrix.models[trial.model].image_size, "seed": matrix.settings.matrix.seed}
        self._started = Started(
            trial=trial,
            settings=asdict(matrix.recipe) | size_and_seed,
            started_at=earlier.progress.started_at if earlier.progress else time.time(),
            leak=leak_of(counts),
            counts=counts,
            names=matrix.dataset.names,
            hardware=hardware,
            versions=_versions(),
            epochs_done=0,
            history=[],
        )
        self.folder.mkdir(exist_ok=True)
        self.report(len(earlier.history), History(earlier.history))
        for name in (RESULT, EXTERNAL, FAILURE, FAILURE_LOG):
            seat.lease.remove(self.folder / name)
        write_samples(self.folder, seat.lease.folder, trial, dataset, self.split)

    def report(self, epochs_done: float, saved: History) -> None:
        lease = self._seat.lease
        self._seat.beat()
        progress = Progress(**self._so_far(epochs_done, saved), lease=lease.folder.name)
        progress.write(self.folder / PROGRESS, lease.folder, durable=False)

    def finish(self, trained: TrainedTwin, recipe: Recipe, lead: Result | None) -> None:
        """Write the predictions and then the result. The weights must be in place."""
        lease, test, history = self._seat.lease, self.split.test, trained.history
        write_predictions(self.folder, lease.folder, self.planned.trial, self._dataset, test, trained.logits)
        labels = self._dataset.labels[test.images]
        cases = {"original": test.views == 0, "augmented": slice(None)}
        test_sets = self.planned.rule.strategy.test_sets
        result = Result(
            **self._so_far(len(history), history),
            kept_epoch=history.kept_epoch(recipe),
            stopped_early=history.stopped_early(recipe),
            test_seconds=trained.test_seconds,
            thresholds=trained.thresholds,
            trained_on=trained.hardware,
            tests={name: tally(labels[cases[name]], trained.logits[cases[name]]) for name in test_sets},
            file_bytes={name: (self.folder / name).stat().st_size for name in ARTIFACTS},
            ended_at=time.time(),
        )
        if lead:  # it is final, or waits for a higher cap, as its lead does
            result.stopped_early, result.lead_epochs = lead.stopped_early, len(lead.history)
        result.write(self.folder / RESULT, lease.folder)
        lease.remove(self.folder / PROGRESS)
        if result.stopped_early:
            lease.remove(self.folder / CHECKPOINT)

    def _so_far(self, epochs_done: float, history: History) -> dict[str, Any]:
        return dict(self._started) | {"epochs_done": epochs_done, "history": history.epochs}


@cache
def _versions() -> dict[str, str]:
    packages = ("augsweep", "torch", "torchvision", "timm", "kornia", "ray", "numpy", "pillow", "tifffile")
    return {"python": platform.python_version()} | {name: version(name) for name in packages}
