"""One round of jobs: answering a scheduler's workers until the queue is empty, or only a new Ray will do."""

import math
import pickle
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Generic

from ...data.errors import first_line
from ...data.files import look_afresh
from ...training.cards import Card, check_cards
from ...training.lease import Lease
from ..scheduler.messages import Demand, Event, Node, Order, Place, Pool
from ..scheduler.process import POLL_SECONDS, Scheduler
from ..store.records import Failure
from ..store.study import Study
from .card_book import CardBook
from .job_queue import JobQueue, Ticket
from .resources import Slots
from .work import JobType, Seat, Work, perform

STOP_SECONDS = 10.0  # for workers to write their checkpoints
CLUSTER_STOP_SECONDS = 60.0  # they all write to one disk
HUNG_SECONDS = 900.0  # a worker gives a sign of life every second that it spends on batches
_FAILURES_BEFORE_GIVING_UP = 6
_STILLBIRTHS = 10  # workers in a row that die before they are ready


@dataclass
class Scene:
    """What lasts from one round to the next."""

    study: Study
    slots: Slots
    cards: CardBook
    say: Callable[[str], None]
    signals: list[int]
    clock: Callable[[], float]
    gave_up: str | None = None
    nodes: dict[str, Node] | None = None  # of a cluster, as last heard of
    kills: int = 0  # of workers, since memory last ran out
    failed_in_a_row: list[tuple[str, str]] = field(default_factory=list)  # the model, and how the cause begins


@dataclass
class _Worker(Generic[JobType]):
    place: Place
    is_waiting: bool = False
    is_checking: bool = False
    has_worked: bool = False
    is_spoilt: bool = False  # after most CUDA errors only a new process works
    ticket: Ticket[JobType] | None = None
    pulse: Path = Path()
    last_beat: int = 0
    heard_at: float = 0.0


class Round(Generic[JobType]):
    def __init__(
        self,
        scene: Scene,
        work: Work[JobType],
        queue: JobQueue[JobType],
        lease: Lease,
        tick: Callable[[int], None],
        holding_back: set[str],
        *,
        keeps_workers: bool,
    ) -> None:
        """`holding_back` names the models for whose sake there are fewer slots. The round ends when they are done."""
        self._scene, self._work, self._queue, self._lease = scene, work, queue, lease
        self._tick, self._holding_back = tick, holding_back
        self._keeps_workers = keeps_workers  # for the next kind of work
        self._has_one_model = len(queue.models()) == 1
        self._workers: dict[str, _Worker[JobType]] = {}
        self._deadline: float | None = None
        self._last_event_at = self._had_a_card_at = scene.clock()
        self._stillbirths = 0
        self._unfit_nodes: set[str] | None = None  # when it began
        self._is_renewed = False  # it ends early because of a node
        self._is_ray_alive = True
        self.is_fruitless = True
        self.short_of_memory: set[str] = set()  # the models that were
        self.abort = "it ended without a word"

    @property
    def has_ended_well(self) -> bool:
        return not self._queue and self._deadline is None and self._is_ray_alive

    def follow(self, scheduler: Scheduler, pool: Pool) -> None:
        scene, demand, next_poll = self._scene, None, 0.0
        for event in scheduler.events():
            if scene.signals or scene.gave_up:
                self._wind_down()
            order = event and self._handle(event)
            if scene.clock() >= next_poll:
                next_poll = scene.clock() + POLL_SECONDS
                self._poll()
            if (wanted := Demand(self._workers_wanted(pool))) != demand:
                scheduler.send(demand := wanted)
            if order:
                scheduler.send(order)
            if not self._queue or self._has_wound_down():
                return
        self._note_lost_ray()

    def close(self) -> None:
        self._lease.revoke()
        for ticket in list(self._queue.running):
            self._settle(ticket, None)

    def _handle(self, event: Event) -> Order | None:
        self._last_event_at = self._scene.clock()
        if event.kind == "ready":
            self._stillbirths = 0
            return self._answer(event.worker, self._workers.setdefault(event.worker, _Worker(event.place)))
        if event.kind == "returned":
            self._note_return(self._workers[event.worker], pickle.loads(event.value))
        elif event.kind == "died":
            self._note_death(event)
        elif event.kind == "nodes":
            self._note_nodes(event.nodes)
        else:
            self.abort = first_line(event.error)
            if event.out_of_memory:
                self.short_of_memory |= {ticket.job.model for ticket in self._queue.running} or self._queue.models()
        return None

    def _answer(self, key: str, worker: _Worker[JobType]) -> Order:
        place, queue = worker.place, self._queue
        worker.is_waiting = False
        if self._deadline or worker.is_spoilt:
            return self._dismiss(key)
        if not queue.waiting:
            return Order("wait") if self._keeps_workers else self._dismiss(key)
        is_being_checked = any(other.is_checking and other.place == place for other in self._workers.values())
        if place.card and not is_being_checked and self._scene.cards.needs_check(place, is_busy=bool(queue.on(place))):
            worker.is_checking = True
            return Order("call", pickle.dumps(partial(check_cards, [place.card])))
        if not is_being_checked and (ticket := queue.take(place, self._scene.slots)):
            return self._start(worker, ticket)
        if worker.has_worked and not is_being_checked:  # it holds memory, and perhaps a card that others need
            return self._dismiss(key)
        worker.is_waiting = True  # it keeps its seat, so that Ray puts the next worker elsewhere
        return Order("wait")

    def _dismiss(self, key: str) -> Order:
        return Order("retire" if self._workers.pop(key).has_worked else "leave")

    def _start(self, worker: _Worker[JobType], ticket: Ticket[JobType]) -> Order:
        slots, place = self._scene.slots, worker.place
        worker.ticket, worker.has_worked, self.is_fruitless = ticket, True, False
        worker.pulse, worker.heard_at = self._lease.folder / f"pulse-{uuid.uuid4().hex}", self._scene.clock()
        at_once = self._queue.most_on_card(ticket, place, slots) if place.card else slots.count
        seat = Seat(self._lease, worker.pulse, slots.threads, place.card, at_once)
        call = partial(perform, self._work.function, seat, *self._work.arguments(ticket.job))
        return Order("call", pickle.dumps(call))

    def _workers_wanted(self, pool: Pool) -> int:
        queue, slots = self._queue, self._scene.slots
        if self._deadline or not queue.waiting:
            return len(self._workers if self._keeps_workers and not self._deadline else queue.running)
        wanted = slots.count if self._keeps_workers else min(len(queue), slots.count)
        if pool.seats_per_card:  # Ray fills a card's seats before it takes the next card
            cards = min(len(queue), math.ceil(slots.count / slots.trials_per_gpu))
            stranded = [worker.place for worker in self._workers.values() if worker.is_waiting]
            useless = {place for place in set(stranded) if queue.suits_none(place)}
            wanted = pool.seats_per_card * cards + sum(place in useless for place in stranded)
        return max(wanted, len(queue)) if slots.grows else wanted

    def _note_return(self, worker: _Worker[JobType], value: Any) -> None:
        if worker.is_checking:
            self._note_check(worker, value[0])
        elif ticket := worker.ticket:
            worker.ticket = None
            worker.is_spoilt = value is not None and value.kind in ("card", "card_memory")
            unexplained = None if self._deadline else Failure("error", "Its worker ended without a result.")
            self._settle(ticket, value or unexplained)

    def _note_check(self, worker: _Worker[JobType], card: Card) -> None:
        worker.is_checking = False
        self._scene.cards.note_check(worker.place, card, is_busy=bool(self._queue.on(worker.place)))
        self._queue.judge_cards()

    def _note_death(self, event: Event) -> None:
        worker = self._workers.pop(event.worker, None)
        if event.node_lost:
            self._renew()
        if worker and worker.ticket:
            is_excused = self._is_renewed and not event.node_lost
            self._settle(worker.ticket, None if is_excused else _cause_of_death(event, worker.pulse))
        elif not worker:
            self._stillbirths += 1
            if self._stillbirths >= _STILLBIRTHS:
                self.abort = first_line(event.error.strip().rpartition("\n")[2])
                self._wind_down()

    def _note_lost_ray(self) -> None:
        cause, self._is_ray_alive = "Ray stopped while it ran.", False
        kind = "memory" if self.short_of_memory else "node" if self._scene.slots.is_cluster else "crash"
        for ticket in list(self._queue.running):
            self._settle(ticket, Failure(kind, cause, self.abort))

    def _settle(self, ticket: Ticket[JobType], failure: Failure | None) -> None:
        """Decide what becomes of a job that has stopped running. With no `failure`, it was asked to stop."""
        scene, queue = self._scene, self._queue
        if (rest := self._work.look_in(ticket.job, None)) is None:
            queue.finish(ticket)
            scene.failed_in_a_row.clear()
        elif failure is None:
            ticket.job = rest
            queue.put_back(ticket)
        else:
            scene.study.check_still_there()
            ticket.job = rest
            self._note_failure(ticket, failure)
        if self._holding_back and self._holding_back.isdisjoint(queue.models()):
            self._wind_down()

    def _note_failure(self, ticket: Ticket[JobType], failure: Failure) -> None:
        scene, is_first = self._scene, not ticket.has_failed
        if failure.kind == "killed":  # the kernel's own killer gives no reason, so take a second kill for it
            scene.kills += 1
        lacks_memory = failure.kind == "memory" or (failure.kind == "killed" and scene.kills > 1)
        if lacks_memory and scene.slots.fewer() != scene.slots:
            self.short_of_memory.add(ticket.job.model)
            self._queue.put_back(ticket)
            self._wind_down()
            return
        given_up = self._queue.fail(ticket, failure)
        for lost, reason in given_up:
            self._work.fail(lost.job, reason, self._lease)
        if given_up:
            self._give_up_if_all_fail(ticket.job.model, failure)
        elif is_first:
            where = f" on {scene.cards.name(ticket.place)}" if ticket.place.card else ""
            scene.say(f"{ticket.job} stopped{where}, and will be tried again. {failure.cause}")

    def _give_up_if_all_fail(self, model: str, failure: Failure) -> None:
        """Stop when one fault has hit every model, job after job: the rest would only fail too."""
        streak = self._scene.failed_in_a_row
        if failure.kind == "diverged":
            streak.clear()
            return
        streak.append((model, failure.cause[:40]))
        models = [name for name, cause in streak if cause == failure.cause[:40]]
        is_general = set(models) >= self._queue.models() and (self._has_one_model or len(set(models)) > 1)
        if len(models) >= _FAILURES_BEFORE_GIVING_UP and is_general:
            self._scene.gave_up = (
                f"{len(models)} jobs in a row failed alike, so the rest were not tried. {failure.cause}"
            )

    def _note_nodes(self, nodes: Sequence[Node]) -> None:
        scene = self._scene
        before = {node.id: node for node in scene.slots.nodes} if scene.nodes is None else scene.nodes
        scene.nodes, scene.slots = {node.id: node for node in scene.slots.wanted(nodes)}, scene.slots.on(nodes)
        scene.cards.note_nodes(scene.nodes.values())
        for node in (node for key, node in before.items() if key not in scene.nodes):
            scene.say(f"The node {node.name} has left.")
        for key, node in scene.nodes.items():
            if key not in before or bool(node.problem) != bool(before[key].problem):
                news = f"{node.problem} It is left out." if node.problem else "has joined."
                scene.say(f"The node {node.name} {news}")
        if self._unfit_nodes is None:
            self._unfit_nodes = {key for key, node in scene.nodes.items() if node.problem}
        elif any(bool(node.problem) != (key in self._unfit_nodes) for key, node in scene.nodes.items()):
            self._renew()

    def _renew(self) -> None:
        """Only a new round fences off a lost node's workers, or changes which nodes are left out."""
        self._is_renewed, self.is_fruitless = True, False
        self._wind_down()

    def _poll(self) -> None:
        scene, now = self._scene, self._scene.clock()
        scene.study.check_still_there()
        look_afresh(self._lease.folder)
        for worker in self._workers.values():
            if ticket := worker.ticket:
                self._work.look_in(ticket.job, self._lease)
                if (beat := _last_written(worker.pulse)) != worker.last_beat:
                    worker.last_beat, worker.heard_at = beat, now
                elif now - worker.heard_at > HUNG_SECONDS:
                    worker.ticket = None
                    self._wind_down()  # only ending the round frees its seat
                    self._settle(ticket, Failure("crash", f"It hung: no sign of life for {HUNG_SECONDS:.0f} s."))
        is_queueing = self._unfit_nodes is not None  # a cluster may be busy or shrunk for any length of time
        if not self._queue.running and not is_queueing and now - self._last_event_at > HUNG_SECONDS:
            self.abort = "it hung"
            self._wind_down()
        self._queue.judge_cards()
        if not scene.cards.are_all_broken():
            self._had_a_card_at = now
        elif now - self._had_a_card_at > HUNG_SECONDS:
            scene.gave_up = f"No GPU works any more. {' '.join(scene.cards.left_out())}"
        self._tick(scene.slots.count)

    def _wind_down(self) -> None:
        if self._deadline is None:
            self._lease.request_stop()
            seconds = CLUSTER_STOP_SECONDS if self._scene.slots.is_cluster else STOP_SECONDS
            self._deadline = self._scene.clock() + seconds

    def _has_wound_down(self) -> bool:
        if self._deadline is None:
            return False
        return not self._queue.running or self._scene.clock() > self._deadline or len(self._scene.signals) > 1


def _cause_of_death(event: Event, pulse: Path) -> Failure:
    if event.node_lost:
        return Failure("node", "Its node was lost.", event.error)
    if event.out_of_memory:
        return Failure("memory", "The machine ran out of memory, and its worker was killed.", event.error)
    if trace := pulse.read_text(errors="replace") if pulse.exists() else "":
        return Failure("crash", f"Its worker crashed ({first_line(trace)}).", trace)
    return Failure("killed", "Its worker was killed.", event.error)


def _last_written(file: Path) -> int:
    try:
        return file.stat().st_mtime_ns
    except FileNotFoundError:
        return 0
