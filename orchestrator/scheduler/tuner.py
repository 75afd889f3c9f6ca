"""The scheduler's process: one Tuner over one request's jobs."""

import json
import os
import pickle
import pkgutil
import sys
import threading
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ray import tune
from ray.exceptions import OutOfMemoryError
from ray.tune.experiment import Trial

from .messages import Event, Request
from .private_ray import start_private_ray
from .process import end_session


class JobRunner(tune.Trainable):
    """A reusable worker. A whole job is one step, since jobs keep their own checkpoints."""

    def setup(self, config: dict[str, Any], request: Request | None = None) -> None:
        assert request
        self._request = request

    def step(self) -> dict[str, Any]:
        # Imported here, not in `setup`: when a job ends, Tune drops a worker that is still starting and starts
        # another, so with slow starts and short jobs one worker would get them all.
        pkgutil.resolve_name(self._request.work)(self._request.shared, self._request.jobs[self.config["job"]])
        return {"done": True}

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        return True


class Announcer(tune.Callback):
    def __init__(self, announce: Callable[[Event], None]) -> None:
        self._announce = announce

    def on_trial_start(self, iteration: int, trials: list[Trial], trial: Trial, **info: Any) -> None:
        self._announce(Event("started", trial.config["job"]))

    def on_trial_complete(self, iteration: int, trials: list[Trial], trial: Trial, **info: Any) -> None:
        self._announce(Event("ended", trial.config["job"]))

    def on_trial_error(self, iteration: int, trials: list[Trial], trial: Trial, **info: Any) -> None:
        error = trial.get_error()
        self._announce(Event("died", trial.config["job"], str(error), _is_out_of_memory(error)))

    def __getstate__(self) -> dict[str, Any]:
        return {}  # Tune pickles its callbacks


def schedule(request: Request, scratch: Path, announce: Callable[[Event], None]) -> None:
    slots = request.slots
    at_once = min(slots.count, len(request.jobs))
    start_private_ray(at_once * slots.threads, slots.gpus, scratch)
    # One share for all jobs: unequal ones would end the reuse of workers. Ray counts in ten-thousandths.
    share = {"cpu": slots.threads, "gpu": 10_000 // slots.trials_per_gpu / 10_000 if slots.gpus else 0}
    tune.Tuner(
        tune.with_resources(tune.with_parameters(JobRunner, request=request), share),
        param_space={"job": tune.grid_search(range(len(request.jobs)))},
        tune_config=tune.TuneConfig(reuse_actors=True, max_concurrent_trials=at_once),
        run_config=tune.RunConfig(
            name="sweep",
            storage_path=str(scratch / "tune"),
            verbose=0,
            callbacks=[Announcer(announce)],
            checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
        ),
    ).fit()


def _is_out_of_memory(error: BaseException | None) -> bool:
    return error is not None and (
        isinstance(error, OutOfMemoryError) or _is_out_of_memory(error.__cause__ or error.__context__)
    )


def main(event_descriptor: int, scratch: str) -> None:
    os.set_inheritable(event_descriptor, False)

    def announce(event: Event) -> None:
        os.write(event_descriptor, json.dumps(vars(event)).encode() + b"\n")

    def leave() -> None:
        end_session(os.getpid(), scratch)
        os._exit(0)

    def follow_driver() -> None:
        os.read(sys.stdin.fileno(), 1)
        leave()

    try:
        request = pickle.load(sys.stdin.buffer)
        threading.Thread(target=follow_driver, daemon=True).start()
        schedule(request, Path(scratch), announce)
    except Exception as error:
        traceback.print_exc()
        announce(Event("aborted", error=str(error.__cause__ or error), out_of_memory=_is_out_of_memory(error)))
    finally:
        leave()


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2])
