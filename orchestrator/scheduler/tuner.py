"""The scheduler's process: one Tuner, with a trial for each order that a worker carries out."""

import logging
import os
import queue
import sys
import threading
import traceback
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import ray
from ray import tune
from ray.exceptions import OutOfMemoryError
from ray.tune.experiment import Trial
from ray.tune.search import Searcher
from ray.util import placement_group

from ...training.allocator import KEEP_MEMORY
from .census import Census
from .messages import Cluster, Demand, Event, Order, Pool
from .private_ray import start_private_ray
from .session import as_spawned
from .trainable import EVENT, Worker

_GPU_PARTS = 10_000  # Ray counts in ten-thousandths
# Ray spends seconds importing these where they are installed, for its dashboard and its usage statistics.
_UNUSED_BY_RAY = ("aiohttp", "mlflow", "wandb", "comet_ml")


class Driver:
    """The scheduler's side of the connection."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._sending = threading.Lock()
        self._orders: queue.Queue[Order] = queue.Queue()
        self.pool: Pool = connection.recv()
        self.demand = Demand(0)
        threading.Thread(target=self._listen, daemon=True).start()

    def announce(self, event: Event) -> None:
        with self._sending:
            self._connection.send(event)

    def next_order(self) -> Order:
        return self._orders.get()

    def _listen(self) -> None:
        while True:
            try:
                message = self._connection.recv()
            except (EOFError, OSError):  # the driver has gone, which ends this process too
                return
            if isinstance(message, Demand):
                self.demand = message
            else:
                self._orders.put(message)


class OnDemand(Searcher):
    """It keeps as many of Tune's trials open as the driver asks for."""

    def __init__(self, driver: Driver) -> None:
        super().__init__()
        self._driver = driver
        self._open: set[str] = set()

    def suggest(self, trial_id: str) -> dict[str, Any] | None:
        demand = self._driver.demand
        if len(self._open) >= demand.workers:
            return None
        self._open.add(trial_id)
        return {"preload": " ".join(demand.preload)}

    def on_trial_complete(self, trial_id: str, result: dict[str, Any] | None = None, error: bool = False) -> None:
        self._open.discard(trial_id)

    def __getstate__(self) -> dict[str, Any]:
        return {}  # Tune pickles it

    def get_state(self) -> dict[str, Any]:
        return {}


class Relay(tune.Callback):
    """It passes the workers' events to the driver, and its orders back."""

    def __init__(self, driver: Driver, census: Census | None) -> None:
        self._driver, self._census = driver, census
        self._workers: dict[str, str] = {}  # by trial
        self._retired: set[str] = set()

    def on_trial_result(
        self, iteration: int, trials: list[Trial], trial: Trial, result: dict[str, Any], **info: Any
    ) -> None:
        if (event := result.pop(EVENT, None)) is None:
            return
        self._workers[trial.trial_id] = event.worker
        self._driver.announce(event)
        if event.kind == "ready":
            order = self._driver.next_order()
            if order.kind == "retire":
                self._retired.add(trial.trial_id)
            # Calls from one process reach an actor in order, so this one comes before Tune's next step.
            actor: Any = trial.temporary_state.ray_actor
            actor.take.remote(order)

    def on_trial_error(self, iteration: int, trials: list[Trial], trial: Trial, **info: Any) -> None:
        if trial.trial_id in self._retired:
            return
        error = trial.get_error()
        if self._census:
            self._census.take()  # first, so that a job isn't blamed for an unfit node
        died = Event(
            "died",
            worker=self._workers.get(trial.trial_id, ""),
            error=str(error),
            out_of_memory=_is_out_of_memory(error),
            node_lost=self._census is not None and self._census.has_lost_a_node(),
        )
        self._driver.announce(died)

    def __getstate__(self) -> dict[str, Any]:
        return {}  # Tune pickles its callbacks


def schedule(driver: Driver, scratch: Path) -> None:
    pool = driver.pool
    # One share for all workers: unequal ones would end their reuse.
    share = {"CPU": 1.0, "GPU": _GPU_PARTS // pool.seats_per_card / _GPU_PARTS if pool.seats_per_card else 0}
    if pool.cluster:
        census, resources = _join(pool.cluster, share, driver)
    else:
        if pool.cards:
            os.environ["CUDA_VISIBLE_DEVICES"] = ",".join(pool.cards)
        start_private_ray(pool.workers, len(pool.cards), scratch)
        census, resources = None, tune.PlacementGroupFactory([share])
    logging.getLogger("ray.tune.analysis").setLevel(logging.ERROR)  # it misses the result files that are turned off
    tune.Tuner(
        tune.with_resources(tune.with_parameters(Worker, pool=pool), resources),
        tune_config=tune.TuneConfig(search_alg=OnDemand(driver), num_samples=-1, reuse_actors=True),
        run_config=tune.RunConfig(
            name="sweep",
            storage_path=str(scratch / "tune"),
            verbose=0,
            callbacks=[Relay(driver, census)],
            checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
        ),
    ).fit()


def _join(cluster: Cluster, share: dict[str, float], driver: Driver) -> tuple[Census, tune.PlacementGroupFactory]:
    """Connect to the cluster, and work out what a worker books there."""
    ray.init(cluster.address, runtime_env={"env_vars": KEEP_MEMORY})
    census = Census(cluster.needs, cluster.checks_cards, driver.announce)
    share = share | {"CPU": cluster.threads}
    if cluster.wish:
        for _ in range(cluster.wish):
            placement_group([share])
        census.follow()
    placement = {}
    if unfit := [node.id for node in census.take() if node.problem]:
        placement = {"bundle_label_selector": [{"ray.io/node-id": f"!in({','.join(unfit)})"}]}
    threading.Thread(target=census.follow, daemon=True).start()
    return census, tune.PlacementGroupFactory([share | {"memory": int(cluster.job_bytes)}], "PACK", **placement)


def _is_out_of_memory(error: BaseException | None) -> bool:
    return error is not None and (
        isinstance(error, OutOfMemoryError) or _is_out_of_memory(error.__cause__ or error.__context__)
    )


def main(descriptor: int) -> None:
    os.set_inheritable(descriptor, False)
    sys.modules.update(dict.fromkeys(_UNUSED_BY_RAY))  # pyright: ignore[reportArgumentType, reportCallIssue]
    with as_spawned() as scratch:
        driver = Driver(Connection(descriptor))
        try:
            schedule(driver, scratch)
        except Exception as error:
            traceback.print_exc()
            cause = str(error.__cause__ or error)
            driver.announce(Event("aborted", error=cause, out_of_memory=_is_out_of_memory(error)))


if __name__ == "__main__":
    main(int(sys.argv[1]))
