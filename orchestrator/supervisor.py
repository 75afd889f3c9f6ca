"""Seeing jobs through: scheduling them, following their folders, and trying again what a fault cut short."""

import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from ..training.lease import Lease
from .cluster import Address, cluster_for
from .failures import ATTEMPTS, Kind, record_failure
from .jobs import Job, make_jobs, make_sweep
from .planning import Plan
from .resources import Node, Slots
from .scheduler.messages import Event, Request
from .scheduler.process import scheduling
from .trials import PROGRESS, Record, Trial

WORK = f"{__package__}.worker:run_job"
STOP_SECONDS = 10.0  # for workers to write their checkpoints
CLUSTER_STOP_SECONDS = 60.0  # they all write to one disk
HUNG_SECONDS = 900.0  # a worker reports every second that it spends on batches
_POLL_SECONDS = 0.25
_FAILURES_BEFORE_GIVING_UP = 6


@dataclass
class Supervisor:
    plan: Plan
    slots: Slots
    records: dict[Trial, Record]  # kept up to date
    changed: Callable[[Trial, Record, Record], None]  # hears the record before and after
    say: Callable[[str], None]
    tick: Callable[[int], None]  # hears how many slots there are
    signals: list[int] = field(default_factory=list)  # the first asks for a stop, a second for no more waiting
    address: Address | None = None  # of a cluster
    gave_up: str | None = None
    deaths: int = 0  # of workers, since the number of slots last changed
    _attempts: Counter[tuple[Trial, str]] = field(default_factory=Counter)  # by kind of failure
    _nodes: dict[str, Node] | None = None  # as last heard of
    _failed_in_a_row: list[tuple[str, str]] = field(default_factory=list)  # model, cause

    def see_through(self, trials: list[Trial]) -> None:
        """Each round is a new Ray and a new lease, so nothing of the last round can write beside its retry."""
        models, fruitless_rounds = self.plan.matrix.models, 0
        while trials and not self.signals and not self.gave_up and self.has_ray():
            jobs = sorted(make_jobs(trials, self.plan.part_sizes), key=lambda j: -j.epoch_flops(models[j.model]))
            attempt = _Round(self, jobs, Lease.grant(self.plan.study.leases))
            try:
                attempt.follow()
            finally:
                attempt.close()
                self.plan.study.check_still_there()  # whichever write met the move first
            fruitless_rounds = 0 if attempt.begun or attempt.is_renewed else fruitless_rounds + 1
            if fruitless_rounds == 2:
                self.gave_up = f"Ray could not start any job ({attempt.abort}). See {self.plan.study.ray_log}."
            trials = [trial for trial in trials if self._deserves_retry(trial, attempt)]
            if trials and attempt.short_of_memory and (fewer := self.slots.fewer()) != self.slots:
                self.slots, self.deaths = fewer, 0
                self._attempts.clear()
                self.say(f"Memory seems to have run out: going on with {fewer.count} at once.")

    def has_ray(self) -> bool:
        """Waits for a cluster whose head has gone."""
        if not self.address or not (silence := self.address.silence()):
            return True
        self.say(f"{silence} Waiting for it to come back.")
        if self.address.silence(HUNG_SECONDS, lambda: self.signals):
            self.gave_up = f"{silence} Run again when the cluster is back."
            return False
        return True

    def request(self, work: str, jobs: Sequence[Any], lease: Lease) -> Request:
        slots, cluster = self.slots.for_jobs(len(jobs)), self.address and cluster_for(self.plan, self.address, lease)
        return Request(work, make_sweep(self.plan, lease, slots), jobs, slots, cluster)

    def note_nodes(self, nodes: Sequence[Node]) -> None:
        before = {node.id: node for node in self.slots.nodes} if self._nodes is None else self._nodes
        self._nodes, self.slots = {node.id: node for node in self.slots.wanted(nodes)}, self.slots.on(nodes)
        for node in (node for key, node in before.items() if key not in self._nodes):
            self.say(f"The node {node.name} has left.")
        for key, node in self._nodes.items():
            if key in before and bool(node.problem) == bool(before[key].problem):
                continue
            self.say(f"The node {node.name} " + (f"{node.problem} It is left out." if node.problem else "has joined."))

    def refresh(self, trial: Trial, live_lease: str | None) -> Record:
        before, after = self.records[trial], self.plan.matrix.record(self.plan.study, trial, live_lease)
        if before != after:
            self.records[trial] = after
            self.changed(trial, before, after)
        return after

    def note_end(self, job: Job) -> None:
        """Give up when one fault has hit every model, job after job: the rest would only fail too."""
        failure = next((found for trial in job.trials if (found := self.records[trial].failure)), None)
        if failure is None or failure["kind"] in ("diverged", "memory", "node"):
            self._failed_in_a_row.clear()
            return
        self._failed_in_a_row.append((job.model, failure["cause"][:40]))
        models = [model for model, cause in self._failed_in_a_row if cause == failure["cause"][:40]]
        left = {trial.model for trial, record in self.records.items() if record.state != "finished"}
        if len(models) >= _FAILURES_BEFORE_GIVING_UP and set(models) >= left:
            self.gave_up = f"{len(models)} jobs in a row failed alike, so the rest were not tried: {failure['cause']}"

    def _deserves_retry(self, trial: Trial, last: "_Round") -> bool:
        record = self.records[trial]
        if record.failure and trial in last.tried:
            self._attempts[trial, (kind := record.failure["kind"])] += 1
            can_shrink = kind == "memory" and self.slots.fewer() != self.slots
            return can_shrink or self._attempts[trial, kind] < ATTEMPTS.get(kind, 1)
        return record.state != "finished"


class _Round:
    def __init__(self, supervisor: Supervisor, jobs: list[Job], lease: Lease) -> None:
        self.supervisor, self.plan, self.jobs, self.lease = supervisor, supervisor.plan, jobs, lease
        self.heard: dict[int, tuple[int, float]] = {}  # by running job: its last sign of life, and when that came
        self.begun: set[Trial] = set()
        self.tried: set[Trial] = set()  # not those that began after the stop, and only returned
        self.short_of_memory = False
        self.abort = "it ended without a word"
        self.last_event_at = time.monotonic()
        self.deadline: float | None = None
        self.left_out: set[str] | None = None  # the nodes that were unfit when it began
        self.is_renewed = False  # it ends early because of a node

    def follow(self) -> None:
        slots, signals = self.supervisor.slots, self.supervisor.signals
        unended, next_poll = len(self.jobs), 0.0
        with scheduling(self.supervisor.request(WORK, self.jobs, self.lease), self.plan.study.ray_log) as events:
            for event in events:
                if event:
                    unended -= event.kind in ("ended", "died")
                    self._handle(event)
                if not unended:
                    return
                if time.monotonic() >= next_poll:
                    next_poll = time.monotonic() + _POLL_SECONDS
                    self._poll()
                if signals or self.supervisor.gave_up or (self.short_of_memory and slots.fewer() != slots):
                    self._wind_down()
                if self.deadline and (not self._is_training() or time.monotonic() > self.deadline or len(signals) > 1):
                    return
        kind = "memory" if self.short_of_memory else "node" if self.supervisor.address else "crash"
        for index in list(self.heard):  # Ray itself went down under them
            self._fail(index, kind, "Ray stopped while it ran.", self.abort)

    def close(self) -> None:
        self.lease.revoke()
        for trial in self.begun:
            self.supervisor.refresh(trial, None)

    def _handle(self, event: Event) -> None:
        self.last_event_at = time.monotonic()
        self.short_of_memory |= event.out_of_memory
        if event.kind == "aborted":
            self.abort = event.reason
            return
        if event.kind == "nodes":
            self._handle_nodes(event.nodes)
            return
        job = self.jobs[event.job]
        self.begun.update(job.trials)
        self.tried.update(() if self.deadline else job.trials)
        if event.kind == "started":
            self.heard[event.job] = (0, time.monotonic())
            return
        if event.node_lost:
            self._fail(event.job, "node", "Its node was lost.", event.error)
            self._renew()
        elif event.kind == "died" and not self.is_renewed:
            # The kernel's own killer gives no reason, so take a second death for it.
            self.supervisor.deaths += 1
            self.short_of_memory |= self.supervisor.deaths > 1
            cause = (
                "Out of memory: its worker was killed." if event.out_of_memory else "Its worker was killed or crashed."
            )
            self._fail(event.job, "memory" if event.out_of_memory else "crash", cause, event.error)
        elif not self.deadline and self.lease.folder.exists():
            self._fail(event.job, "error", "Its worker ended without a result. Is the disk full?", "")
        self.heard.pop(event.job, None)
        for trial in job.trials:
            failure = self.supervisor.refresh(trial, None).failure
            self.short_of_memory |= failure is not None and failure["kind"] == "memory"
        if not self.deadline:
            self.supervisor.note_end(job)

    def _handle_nodes(self, nodes: Sequence[Node]) -> None:
        self.supervisor.note_nodes(nodes)
        wanted = self.supervisor.slots.wanted(nodes)
        if self.left_out is None:
            self.left_out = {node.id for node in wanted if node.problem}
        elif any(bool(node.problem) != (node.id in self.left_out) for node in wanted):
            self._renew()

    def _renew(self) -> None:
        """Only a new round fences off a lost node's workers, starts their jobs first, or changes who is left out."""
        self.is_renewed = True
        self._wind_down()

    def _poll(self) -> None:
        for index, (sign, heard_at) in list(self.heard.items()):
            records = [self.supervisor.refresh(trial, self.lease.folder.name) for trial in self.jobs[index].trials]
            if (latest := max(map(_last_written, records))) != sign:
                self.heard[index] = (latest, time.monotonic())
            elif time.monotonic() - heard_at > HUNG_SECONDS:
                self._fail(index, "crash", f"It hung: no sign of life for {HUNG_SECONDS:.0f} s.", "")
                del self.heard[index]
                self._wind_down()  # only ending the round frees its slot
        is_queueing = self.left_out is not None  # a cluster may be busy or shrunk for any length of time
        if not self.heard and not is_queueing and time.monotonic() - self.last_event_at > HUNG_SECONDS:
            self.abort = "it hung"
            self._wind_down()
        self.plan.study.check_still_there()
        self.supervisor.tick(self.supervisor.slots.count)

    def _fail(self, index: int, kind: Kind, cause: str, log: str) -> None:
        """Unless the worker has written a result or a failure of its own."""
        for trial in self.jobs[index].trials:
            record = self.plan.matrix.record(self.plan.study, trial)
            if record.state not in ("finished", "failed"):
                record_failure(record.folder, self.lease.folder, kind, cause, f"{cause}\n{log}\n")

    def _is_training(self) -> bool:
        return any(self.supervisor.records[t].state == "running" for i in self.heard for t in self.jobs[i].trials)

    def _wind_down(self) -> None:
        if self.deadline is None:
            self.lease.request_stop()
            self.deadline = time.monotonic() + (CLUSTER_STOP_SECONDS if self.supervisor.address else STOP_SECONDS)


def _last_written(record: Record) -> int:
    try:
        return (record.folder / PROGRESS).stat().st_mtime_ns
    except FileNotFoundError:
        return 0
