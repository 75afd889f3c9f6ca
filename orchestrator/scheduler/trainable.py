"""A worker, as Ray Tune sees it."""

import gc
import os
import pickle
import sys
import time
from importlib import import_module
from typing import Any

import ray
from ray import tune

from . import probe
from .messages import Event, Order, Place, Pool

EVENT = "augsweep"  # the key in a step's result
WAIT_SECONDS = 1.0


class RetiredError(Exception):
    """Only an error makes Tune end a worker's process."""


class Worker(tune.Trainable):
    """A trial's first step says where the worker is, and its last is a whole job, which keeps its own checkpoints."""

    def setup(self, config: dict[str, Any], pool: Pool | None = None) -> None:
        assert pool
        # A node that has just joined may be given a worker before the census has turned it down.
        if pool.cluster and (problem := probe.problem(pool.cluster.needs)):
            raise RuntimeError(f"This node {problem}")
        context = ray.get_runtime_context()
        self._id = str(context.get_actor_id())
        self._place = Place(
            node=context.get_node_id() if pool.cluster else "",
            card=os.environ["CUDA_VISIBLE_DEVICES"] if pool.seats_per_card else "",
        )
        self._order: Order | None = None

    def take(self, order: Order) -> None:
        self._order = order

    def step(self) -> dict[str, Any]:
        order, self._order = self._order, None
        if order is None:
            # Not in `setup`: when a job ends, Tune drops a worker that is still starting and starts another,
            # so with slow starts and short jobs one worker would get them all.
            _preload(self.config["preload"].split())
        elif order.kind == "wait":
            time.sleep(WAIT_SECONDS)
        elif order.kind == "call":
            value = pickle.dumps(pickle.loads(order.call)())
            return {"done": True, EVENT: Event("returned", self._id, self._place, value)}
        elif order.kind == "leave":
            return {"done": True}
        else:
            raise RetiredError("This worker was ended on purpose, to free what it holds.")
        return {EVENT: Event("ready", self._id, self._place)}

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        return True


def _preload(modules: list[str]) -> None:
    if missing := [name for name in modules if name not in sys.modules]:
        gc.disable()  # importing torch makes a million objects and no garbage, so collecting only slows it
        for name in missing:
            import_module(name)
        gc.freeze()
        gc.enable()
