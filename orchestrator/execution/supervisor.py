"""Seeing jobs through, round after round. Each round has a lease of its own, and a new Ray after any trouble."""

import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any

from ...data.errors import counted
from ...training.lease import Lease
from ..scheduler.messages import Pool
from ..scheduler.process import scheduling
from ..store.study import Study
from .card_book import CardBook
from .cluster import Remote
from .head_start import HeadStart
from .job_queue import JobQueue, Ticket
from .resources import Slots
from .round import HUNG_SECONDS, Round, Scene
from .work import JobType, Work

_FRUITLESS_ROUNDS = 2


@dataclass
class Supervisor:
    study: Study
    slots: Slots
    say: Callable[[str], None]
    signals: list[int] = field(default_factory=list)  # the first asks for a stop, a second for no more waiting
    remote: Remote | None = None  # for a cluster
    head_start: HeadStart | None = None
    clock: Callable[[], float] = time.monotonic

    def __post_init__(self) -> None:
        cards = CardBook(self._say_of_cards, self.clock)
        cards.note_nodes(self.slots.nodes)
        self._scene = Scene(self.study, self.slots, cards, self.say, self.signals, self.clock)
        self._short_of_memory: set[str] = set()  # the models for whose sake fewer jobs run at once
        self.study.note_left_out_cards([])

    @property
    def gave_up(self) -> str | None:
        """Return why the jobs that are left were not tried."""
        return self._scene.gave_up

    def see_through(
        self,
        work: Work[JobType],
        jobs: Sequence[JobType],
        tick: Callable[[int], None] = lambda slots: None,
        *,
        more_follows: bool = False,
    ) -> None:
        """Run the jobs in this order until each has finished or been given up. `tick` hears how many slots there are.

        Only a new round fences off workers that can't be reached, so it follows a hang, a lost node or a lost Ray.
        If `more_follows`, a private Ray and its workers are kept for the next call, or until `close`.
        """
        scene, fruitless_rounds = self._scene, 0
        tickets = [Ticket(job, work.need_bytes(job), rank) for rank, job in enumerate(jobs)]
        queue = JobQueue(tickets, scene.cards, self.clock)
        while queue and not self.signals and not scene.gave_up and self._has_ray():
            last = self._hold_round(work, queue, tick, keeps_workers=more_follows and not self.remote)
            fruitless_rounds = fruitless_rounds + 1 if last.is_fruitless else 0
            if fruitless_rounds == _FRUITLESS_ROUNDS:
                scene.gave_up = f"Ray could not start any job ({last.abort}). See {self.study.ray_log}."
            self._adjust_slots(queue, last.short_of_memory)

    def close(self) -> None:
        if self.head_start:
            self.head_start.close()
            self.head_start = None

    def _hold_round(
        self, work: Work[JobType], queue: JobQueue[JobType], tick: Callable[[int], None], *, keeps_workers: bool
    ) -> Round[JobType]:
        slots = self._scene.slots = self._scene.slots.for_jobs(len(queue))
        lease = Lease.grant(self.study.leases)
        pool = self.remote.pool(slots, lease) if self.remote else slots.private_pool()
        held = Round(self._scene, work, queue, lease, tick, self._short_of_memory, keeps_workers=keeps_workers)
        try:
            started = self.head_start = self._started(pool)
            held.follow(started.scheduler, started.pool)
        finally:
            if not (keeps_workers and held.has_ended_well):
                self.close()
            held.close()
            self.study.check_still_there()  # whichever write met the move first
        return held

    def _started(self, pool: Pool) -> HeadStart:
        if self.head_start and self.head_start.pool.can_serve_as(pool):
            return self.head_start
        self.close()
        with ExitStack() as stack:
            scheduler = stack.enter_context(scheduling(self.study.ray_log, on_cluster=bool(pool.cluster)))
            scheduler.send(pool)
            return HeadStart(scheduler, pool, stack.pop_all())

    def _adjust_slots(self, queue: JobQueue[Any], short_of_memory: set[str]) -> None:
        """Run fewer jobs at once after memory has run out, but only until the models that needed it are done."""
        scene, news = self._scene, ""
        if short_of_memory and (fewer := scene.slots.fewer()) != scene.slots:
            scene.slots = fewer
            self._short_of_memory |= short_of_memory
            news = f"Memory seems to have run out: going on with {fewer.count} at once."
        elif self._short_of_memory.isdisjoint(queue.models()):
            scene.slots = self.slots.on(scene.slots.nodes)
            if self._short_of_memory:
                news = f"Going on with {counted(scene.slots.count, 'job')} at once again."
            self._short_of_memory.clear()
        if news and queue:
            self.say(news)

    def _has_ray(self) -> bool:
        """Wait for a cluster whose head has gone."""
        if not self.remote or not (silence := self.remote.address.silence()):
            return True
        self.say(f"{silence} Waiting for it to come back.")
        if self.remote.address.silence(HUNG_SECONDS, lambda: self.signals):
            self._scene.gave_up = f"{silence} Run again when the cluster is back."
            return False
        return True

    def _say_of_cards(self, sentence: str) -> None:
        self.say(sentence)
        self.study.note_left_out_cards(self._scene.cards.left_out())
