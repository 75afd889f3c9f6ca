"""Keeping track of a cluster's nodes, and checking each that joins."""

import threading
import time
from collections.abc import Callable
from typing import Any, NoReturn

import ray
from ray import cloudpickle
from ray.exceptions import RayError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from ...training.cards import Card
from . import probe
from .messages import Event, Node

_ANSWER_SECONDS = 200.0  # importing torch from a busy shared disk is slow, and a broken card may not answer
_CALL_SECONDS = 10.0
_RECHECK_SECONDS = 20.0
_POLL_SECONDS = 1.0


class Census:
    def __init__(self, needs: probe.Needs, checks_gpus: bool, announce: Callable[[Event], None]) -> None:
        cloudpickle.register_pickle_by_value(probe)
        self._needs, self._checks_gpus, self._announce = needs, checks_gpus, announce
        self._nodes: dict[str, Node] | None = None
        self._lock = threading.Lock()
        self._has_lost_one, self._next_recheck = False, 0.0

    def take(self) -> list[Node]:
        """Return the nodes that could be given a job, and announce them if they have changed."""
        with self._lock:
            known, deadline = self._nodes or {}, time.monotonic() + _ANSWER_SECONDS
            settled = set(known)
            if time.monotonic() > self._next_recheck:  # what was wrong may have been mended
                self._next_recheck = time.monotonic() + _RECHECK_SECONDS
                settled = {key for key, node in known.items() if not node.problem}
            asked = [(entry, self._ask(entry)) for key, entry in _working_nodes().items() if key not in settled]
            checked = known | {entry["NodeID"]: _described(entry, answer, deadline) for entry, answer in asked}
            # Looked up again, so that a node that died while it was asked is not blamed.
            nodes = {key: checked[key] for key in _working_nodes() if key in checked}
            self._has_lost_one |= bool(known.keys() - nodes.keys())
            if nodes != self._nodes:
                self._nodes = nodes
                self._announce(Event("nodes", nodes=tuple(nodes.values())))
            return list(nodes.values())

    def has_lost_a_node(self) -> bool:
        """Call each node, since Ray reports a worker's death long before it gives up on the worker's node."""
        try:
            if not self._has_lost_one:
                calls = [_on(key, lambda: None) for key in self._nodes or {}]
                ray.get(calls, timeout=_CALL_SECONDS)
        except RayError:
            self._has_lost_one = True
        return self._has_lost_one

    def follow(self) -> NoReturn:
        while True:
            self.take()
            time.sleep(_POLL_SECONDS)

    def _ask(self, entry: dict[str, Any]) -> Any:
        gpus = int(entry["Resources"].get("GPU", 0)) if self._checks_gpus else 0
        return _on(entry["NodeID"], probe.inspect, self._needs, gpus)


def _on(node_id: str, function: Callable[..., Any], *arguments: Any) -> Any:
    task: Any = ray.remote(num_cpus=0, max_retries=0, max_calls=1)(function)
    there = NodeAffinitySchedulingStrategy(node_id, soft=False)
    return task.options(scheduling_strategy=there).remote(*arguments)


def _working_nodes() -> dict[str, dict[str, Any]]:
    return {entry["NodeID"]: entry for entry in ray.nodes() if entry["Alive"] and entry["Resources"].get("CPU")}


def _described(entry: dict[str, Any], answer: Any, deadline: float) -> Node:
    try:
        problem, cards, has_bf16 = ray.get(answer, timeout=max(1.0, deadline - time.monotonic()))
    except RayError as error:
        problem, cards, has_bf16 = f"could not be checked: {str(error).strip().splitlines()[-1][:200]}", [], False
    offered = entry["Resources"]
    return Node(
        id=entry["NodeID"],
        name=f"{entry['NodeManagerHostname']} ({entry['NodeManagerAddress']})",
        cpus=int(offered["CPU"]),
        gpus=int(offered.get("GPU", 0)),
        memory_bytes=offered.get("memory", 0.0),
        cards=tuple(Card(**card) for card in cards),
        has_bf16=has_bf16,
        problem=problem,
    )
