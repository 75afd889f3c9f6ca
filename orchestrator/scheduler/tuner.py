"""The scheduler's process: one Tuner over one request's jobs."""

import json
import logging
import os
import pickle
import pkgutil
import sys
import threading
import traceback
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

import ray
from ray import tune
from ray.exceptions import OutOfMemoryError
from ray.tune.experiment import Trial
from ray.util import placement_group

from ...training.allocator import KEEP_MEMORY
from . import probe
from .census import Census
from .messages import Event, Request
from .private_ray import start_private_ray
from .session import as_spawned


class JobRunner(tune.Trainable):
    """A reusable worker. A whole job is one step, since jobs keep their own checkpoints."""

    def setup(self, config: dict[str, Any], request: Request | None = None) -> None:
        assert request
        self._request = request
        # A node that has just joined may be given a job before the census has turned it down.
        if request.cluster and (problem := probe.problem(request.cluster.needs)):
            raise RuntimeError(f"This node {problem}")

    def step(self) -> dict[str, Any]:
        # Imported here, not in `setup`: when a job ends, Tune drops a worker that is still starting and starts
        # another, so with slow starts and short jobs one worker would get them all.
        pkgutil.resolve_name(self._request.work)(self._request.shared, self._request.jobs[self.config["job"]])
        return {"done": True}

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        return True


class Announcer(tune.Callback):
    def __init__(self, announce: Callable[[Event], None], census: Census | None) -> None:
        self._announce, self._census = announce, census

    def on_trial_start(self, iteration: int, trials: list[Trial], trial: Trial, **info: Any) -> None:
        self._announce(Event("started", trial.config["job"]))

    def on_trial_complete(self, iteration: int, trials: list[Trial], trial: Trial, **info: Any) -> None:
        self._announce(Event("ended", trial.config["job"]))

    def on_trial_error(self, iteration: int, trials: list[Trial], trial: Trial, **info: Any) -> None:
        error = trial.get_error()
        if self._census:
            self._census.take()  # first, so that a job isn't blamed for an unfit node
        node_lost = self._census is not None and self._census.has_lost_a_node()
        self._announce(Event("died", trial.config["job"], str(error), _is_out_of_memory(error), node_lost))

    def __getstate__(self) -> dict[str, Any]:
        return {}  # Tune pickles its callbacks


def schedule(request: Request, scratch: Path, announce: Callable[[Event], None]) -> None:
    slots, census, placement = request.slots, None, {}
    at_once = len(request.jobs) if slots.grows else min(slots.count, len(request.jobs))
    # One share for all jobs: unequal ones would end the reuse of workers. Ray counts in ten-thousandths.
    share = {"CPU": slots.threads, "GPU": 10_000 // slots.trials_per_gpu / 10_000 if slots.gpus else 0}
    if cluster := request.cluster:
        ray.init(cluster.address, runtime_env={"env_vars": KEEP_MEMORY})
        census = Census(cluster.needs, slots.uses_cuda, announce)
        if not request.jobs:
            for _ in range(slots.count):
                placement_group([share])
            census.follow()
        if unfit := [node.id for node in census.take() if node.problem]:
            placement = {"bundle_label_selector": [{"ray.io/node-id": f"!in({','.join(unfit)})"}]}
        threading.Thread(target=census.follow, daemon=True).start()
        share["memory"] = int(slots.job_bytes)
    else:
        start_private_ray(at_once * slots.threads, slots.gpus, scratch)
    logging.getLogger("ray.tune.analysis").setLevel(logging.ERROR)  # it misses the result files that are turned off
    tune.Tuner(
        tune.with_resources(
            tune.with_parameters(JobRunner, request=request), tune.PlacementGroupFactory([share], "PACK", **placement)
        ),
        param_space={"job": tune.grid_search(range(len(request.jobs)))},
        tune_config=tune.TuneConfig(reuse_actors=True, max_concurrent_trials=at_once),
        run_config=tune.RunConfig(
            name="sweep",
            storage_path=str(scratch / "tune"),
            verbose=0,
            callbacks=[Announcer(announce, census)],
            checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
        ),
    ).fit()


def _is_out_of_memory(error: BaseException | None) -> bool:
    return error is not None and (
        isinstance(error, OutOfMemoryError) or _is_out_of_memory(error.__cause__ or error.__context__)
    )


def main(event_descriptor: int) -> None:
    os.set_inheritable(event_descriptor, False)
    lock = threading.Lock()

    def announce(event: Event) -> None:
        with lock:
            print(json.dumps(asdict(event)), file=events, flush=True)

    request = pickle.load(sys.stdin.buffer)
    with os.fdopen(event_descriptor, "w") as events, as_spawned() as scratch:
        try:
            schedule(request, scratch, announce)
        except Exception as error:
            traceback.print_exc()
            announce(Event("aborted", error=str(error.__cause__ or error), out_of_memory=_is_out_of_memory(error)))


if __name__ == "__main__":
    main(int(sys.argv[1]))
