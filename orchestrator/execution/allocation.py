"""Getting the workers for a plan, on this machine or on a cluster."""

import shutil
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial

from ...data.errors import InputError
from ...training.cards import Card, check_cards, visible_cards
from ..config.settings import Resources, Settings
from ..console.terminal import size
from ..planning.missing_features import Piece
from ..planning.planner import Plan
from ..planning.selection import Wanted
from ..store.study import Study
from ..store.trials import Trial
from .cluster import Address, Remote, survey
from .estimates import disk_bytes
from .head_start import HeadStart, start_early
from .jobs import load_of, make_jobs
from .resources import choose_slots, cluster_slots
from .supervisor import Supervisor


class Allocation:
    """It begins before planning, so that Ray, its workers and the check of the cards get under way meanwhile."""

    def __init__(self, study: Study, address: Address | None, wait_seconds: float, stack: ExitStack) -> None:
        self._study, self._address, self._wait_seconds, self._stack = study, address, wait_seconds, stack
        self._head_start: HeadStart | None = None
        self._cards: Future[list[Card]] | None = None

    def begin(self, settings: Settings, asked: Resources, wanted: Wanted) -> None:
        if self._address:
            return
        self._head_start = start_early(self._study, settings, asked, wanted, self._stack)
        if self._head_start and self._head_start.pool.cards:
            checks = ThreadPoolExecutor(1)
            self._cards = checks.submit(check_cards, visible_cards())
            checks.shutdown(wait=False)

    def supervisor(
        self, plan: Plan, queued: list[Trial], pieces: list[Piece], asked: Resources, say: Callable[[str], None]
    ) -> Supervisor:
        """Return a Supervisor with slots for these trials. Raises InputError if the hardware or disk won't do."""
        jobs = make_jobs(plan, queued)
        load = load_of(jobs, plan.matrix)
        remote = self._address and Remote.of(plan, self._address)
        if remote:
            slots = survey(plan.study, remote, asked, partial(cluster_slots, asked, load), self._wait_seconds)
        else:
            slots = choose_slots(asked, load, self._cards.result() if self._cards else checked_cards(asked))
        needed, _ = disk_bytes(plan, jobs, pieces, slots)
        if needed > (free := shutil.disk_usage(plan.study.root).free):
            raise InputError(
                f"These trials need at least {size(needed)} of disk, but {plan.study.root} has {size(free)} free."
            )
        return Supervisor(plan.study, slots, say, remote=remote, head_start=self._head_start)


def checked_cards(asked: Resources) -> list[Card]:
    return check_cards([] if asked.gpus == 0 else visible_cards())
