"""A GPU box in simulated time, for the real Supervisor. It places workers as Ray does: one card is filled first."""

import itertools
import os
import pickle
from collections import Counter
from contextlib import contextmanager
from dataclasses import dataclass, field

from augsweep.orchestrator.config.settings import Resources
from augsweep.orchestrator.execution.failures import diagnose
from augsweep.orchestrator.execution.resources import Load, choose_slots
from augsweep.orchestrator.execution.supervisor import Supervisor
from augsweep.orchestrator.scheduler.messages import Demand, Event, Place, Pool
from augsweep.orchestrator.store.records import Failure
from augsweep.orchestrator.store.study import Study
from augsweep.training.cards import Card, check_cards

CARD_BYTES, TICK_SECONDS, START_SECONDS = 80e9, 5, 10
OUT_OF_MEMORY = RuntimeError("CUDA error: out of memory")
BROKEN = RuntimeError("CUDA error: uncorrectable ECC error encountered")
HANG, KILL = "hang", "kill"


@dataclass(frozen=True)
class FakeJob:
    model: str
    number: int
    seconds: float
    need_bytes: float = 4e9


def paper_jobs(**need_bytes):
    """Return 80 jobs of four models, longest first."""
    lengths = {"inception": 600, "resnet": 450, "googlenet": 200, "squeezenet": 100}
    return [FakeJob(m, n, seconds, need_bytes.get(m, 4e9)) for m, seconds in lengths.items() for n in range(20)]


@dataclass
class Attempt:
    job: FakeJob
    card: str
    began: float
    ended: float | None = None
    has_finished: bool = False


@dataclass
class _Worker:
    id: str
    card: str
    due: float
    attempt: Attempt | None = None
    seat: object = None
    fault: object = None
    is_checking: bool = False
    is_spoilt: bool = False


@dataclass
class Box:
    """It is both the scheduler and the work. `trouble` and `fault` say what is wrong with a card and with a job."""

    cards: int = 8
    trouble: object = lambda card, now: None  # "full", "broken", or "sly" for one that passes its check
    fault: object = lambda job, box: None  # an exception, HANG or KILL
    now: float = 0.0
    attempts: list = field(default_factory=list)
    failures: dict = field(default_factory=dict)
    said: list = field(default_factory=list)
    rounds: int = 0
    function = "unused:unused"

    def run(self, jobs, folder, monkeypatch, trials_per_gpu=2):
        (folder / "study.toml").touch()
        monkeypatch.setattr("augsweep.orchestrator.execution.supervisor.scheduling", self._scheduling)
        checked = [self._check(str(card)) for card in range(self.cards)]
        asked = Resources(trials_per_gpu=trials_per_gpu) if self.cards else Resources(cpu_workers=8)
        slots = choose_slots(asked, Load(tuple({job.need_bytes for job in jobs})), checked)
        self.study = Study(folder)
        self.supervisor = Supervisor(self.study, slots, self.said.append, clock=lambda: self.now)
        self.supervisor.see_through(self, jobs)
        return self

    @property
    def finished(self):
        return [attempt for attempt in self.attempts if attempt.has_finished]

    def at(self, moment):
        """Count the jobs on each card at that moment."""
        return Counter(a.card for a in self.attempts if a.began <= moment and (a.ended is None or moment < a.ended))

    def arguments(self, job):
        return (job,)

    def need_bytes(self, job):
        return job.need_bytes

    def look_in(self, job, lease):
        return job if lease or job not in {attempt.job for attempt in self.finished} else None

    def fail(self, job, failure, lease):
        self.failures[job] = failure.cause

    @contextmanager
    def _scheduling(self, log, on_cluster):
        self.rounds += 1
        self._workers, self._ids = [], itertools.count()
        yield self
        for worker in self._workers:
            self._end_attempt(worker)

    def send(self, message):
        if isinstance(message, Pool):
            self._pool, self._demand = message, 0
        elif isinstance(message, Demand):
            self._demand = message.workers
        else:
            self._order = message

    def events(self):
        while True:
            self.now += TICK_SECONDS
            assert self.now < 100_000, "the sweep never ends"
            self._start_workers()
            for worker in list(self._workers):
                yield from self._turn(worker)
            yield None

    def _start_workers(self):
        while len(self._workers) < min(self._demand, self._pool.workers):
            taken = Counter(worker.card for worker in self._workers)
            card = next((card for card in self._pool.cards if taken[card] < self._pool.seats_per_card), "")
            self._workers.append(_Worker(str(next(self._ids)), card, self.now + START_SECONDS))

    def _turn(self, worker):
        place = Place(card=worker.card)
        if worker.attempt and worker.fault != HANG:
            worker.seat.pulse.touch()
            os.utime(worker.seat.pulse, (self.now, self.now))
            if not worker.fault and worker.seat.lease.stop_requested():
                worker.fault, worker.due = "stopped", self.now
        if worker.due > self.now or worker.fault == HANG:
            return
        if worker.fault == KILL:
            self._end_attempt(worker)
            self._workers.remove(worker)
            yield Event("died", worker.id)
        elif worker.is_checking or worker.attempt:
            yield Event("returned", worker.id, place, pickle.dumps(self._result(worker)))
            if len(self._workers) > self._demand:
                self._workers.remove(worker)
        else:
            yield Event("ready", worker.id, place)
            self._obey(worker, self._order)

    def _obey(self, worker, order):
        if order.kind in ("leave", "retire"):
            self._workers.remove(worker)
        elif order.kind == "call" and (call := pickle.loads(order.call)).func is check_cards:
            worker.is_checking = True
        elif order.kind == "call":
            _, worker.seat, job = call.args
            worker.attempt = Attempt(job, worker.card, self.now)
            self.attempts.append(worker.attempt)
            worker.fault = self._fault_of(worker, job)
            worker.due = self.now + (TICK_SECONDS if worker.fault else job.seconds)

    def _fault_of(self, worker, job):
        assert not worker.is_spoilt, "a worker was used again after a CUDA error"
        trouble = self.trouble(worker.card, self.now)
        if trouble == "full" or job.need_bytes > CARD_BYTES:
            return OUT_OF_MEMORY
        return BROKEN if trouble else self.fault(job, self)

    def _result(self, worker) -> list[Card] | Failure | None:
        if worker.is_checking:
            worker.is_checking = False
            return [self._check(worker.card)]
        fault, worker.fault = worker.fault, None
        worker.attempt.has_finished = fault is None
        worker.is_spoilt = "CUDA" in str(fault)
        self._end_attempt(worker)
        return diagnose(fault, "") if isinstance(fault, Exception) else None

    def _end_attempt(self, worker):
        if worker.attempt:
            worker.attempt.ended, worker.attempt = self.now, None

    def _check(self, card):
        trouble = self.trouble(card, self.now)
        if trouble == "broken":
            return Card(card, problem="is broken (uncorrectable ECC error).")
        return Card(card, CARD_BYTES, 0.3e9 if trouble == "full" else CARD_BYTES)
