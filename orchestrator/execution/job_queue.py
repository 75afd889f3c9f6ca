"""Which job a free worker gets, and what becomes of one that has failed. It knows nothing of Ray or of files."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Generic

from ..scheduler.messages import Place
from ..store.records import Failure, FailureKind
from .card_book import CardBook
from .resources import Slots
from .work import JobType

# How often one `run` tries a job whose fault may pass. The other kinds would only fail again.
_ATTEMPTS: dict[FailureKind, int] = {"memory": 3, "killed": 3, "crash": 3, "card": 3, "card_memory": 3, "node": 20}
_MAY_BE_THE_CARDS: tuple[FailureKind, ...] = ("card", "card_memory", "crash")
_MOST_CARDS_TRIED = 8
_PROOF_SECONDS = 30.0
_OTHER_CARD_SECONDS = 300.0  # that a job waits for an idle card, which on a shared cluster may never be offered


@dataclass
class _CardFailures:
    counts: Counter[Place] = field(default_factory=Counter)
    last_at: float = 0.0


@dataclass(eq=False)
class Ticket(Generic[JobType]):
    """A job on its way, with what has happened to it."""

    job: JobType
    need_bytes: float
    rank: int  # the longest job has the lowest
    has_failed: bool = False
    attempts: Counter[FailureKind] = field(default_factory=Counter)
    card_failures: _CardFailures = field(default_factory=_CardFailures)
    place: Place = field(default_factory=Place)  # of its latest attempt
    began_at: float = 0.0  # that attempt
    company: int = 1  # the most jobs on its card during that attempt


class JobQueue(Generic[JobType]):
    def __init__(self, tickets: Sequence[Ticket[JobType]], cards: CardBook, clock: Callable[[], float]) -> None:
        self.waiting = list(tickets)
        self.running: list[Ticket[JobType]] = []
        self._cards, self._clock = cards, clock
        # By model, since all of a model's jobs need as much: where it ran out of memory with the card to itself.
        self._too_small: dict[str, _CardFailures] = defaultdict(_CardFailures)
        self._proven_models: set[str] = set()

    def __len__(self) -> int:
        return len(self.waiting) + len(self.running)

    def models(self) -> set[str]:
        return {ticket.job.model for ticket in (*self.waiting, *self.running)}

    def on(self, place: Place) -> list[Ticket[JobType]]:
        return [ticket for ticket in self.running if ticket.place == place]

    def judge_cards(self) -> None:
        """Leave out the cards that no waiting job can use, and forgive what failed on those that have come back."""
        if not self.waiting:
            return
        least_bytes = min(ticket.need_bytes for ticket in self.waiting)
        for place in self._cards.judge(least_bytes, busy=[ticket.place for ticket in self.running]):
            for failures in (*self._too_small.values(), *(t.card_failures for t in (*self.waiting, *self.running))):
                del failures.counts[place]

    def suits_none(self, place: Place) -> bool:
        """Tell whether no waiting job may use the card, however many others have ended."""
        return bool(place.card) and not any(self._suits(ticket, place) for ticket in self.waiting)

    def take(self, place: Place, slots: Slots) -> Ticket[JobType] | None:
        """Start the longest job that should run here now, if there is one."""
        if not self.waiting or (len(self.running) >= slots.count and not slots.grows):
            return None
        if not (ticket := self._choose_for_card(place, slots) if place.card else self.waiting[0]):
            return None
        self.waiting.remove(ticket)
        self.running.append(ticket)
        ticket.place, ticket.began_at, ticket.company = place, self._clock(), 1
        company = self.on(place) if place.card else []
        for member in company:
            member.company = max(member.company, len(company))
        return ticket

    def most_on_card(self, ticket: Ticket[JobType], place: Place, slots: Slots) -> int:
        return int(min(slots.trials_per_gpu, self._cards.most_jobs(place, ticket.job.model, ticket.need_bytes)))

    def finish(self, ticket: Ticket[JobType]) -> None:
        self._end(ticket, is_finished=True)
        self._proven_models.add(ticket.job.model)
        self._too_small.pop(ticket.job.model, None)

    def put_back(self, ticket: Ticket[JobType]) -> None:
        """Have it wait again, at no cost to its attempts."""
        self._end(ticket, is_finished=False)
        self.waiting = sorted([*self.waiting, ticket], key=lambda waiting: waiting.rank)

    def fail(self, ticket: Ticket[JobType], failure: Failure) -> list[tuple[Ticket[JobType], Failure]]:
        """Count the failure. Returns the jobs that are given up because of it, each with the reason."""
        self.put_back(ticket)
        ticket.has_failed = True
        if ticket.place.card and failure.kind in _MAY_BE_THE_CARDS:
            is_hopeless = self._fail_on_card(ticket, failure.kind)
        else:
            ticket.attempts[failure.kind] += 1
            is_hopeless = ticket.attempts[failure.kind] >= _ATTEMPTS.get(failure.kind, 1)
        if not is_hopeless:
            return []
        given_up = [ticket]
        if failure.kind in ("card_memory", "memory", "killed"):  # the model's other jobs need just as much
            given_up = [other for other in self.waiting if other.job.model == ticket.job.model]
            failure = replace(failure, cause=f"{failure.cause} {_advice(ticket.job.model, failure.kind)}")
        self.waiting = [other for other in self.waiting if other not in given_up]
        return [(lost, failure) for lost in given_up]

    def _end(self, ticket: Ticket[JobType], *, is_finished: bool) -> None:
        self.running.remove(ticket)
        if ticket.place.card:
            self._cards.note_end(ticket.place, is_finished=is_finished)

    def _fail_on_card(self, ticket: Ticket[JobType], kind: FailureKind) -> bool:
        """Return whether the job is to blame, which only failing on the other cards too can show."""
        place, model = ticket.place, ticket.job.model
        lacks_memory = kind == "card_memory"
        self._cards.suspect(place, is_strike=not lacks_memory and self._works_elsewhere(ticket))
        if lacks_memory and ticket.company > 1:
            self._cards.share_less(place, model, ticket.company)
            return False
        failures = self._too_small[model] if lacks_memory else ticket.card_failures
        failures.counts[place] += 1
        failures.last_at = self._clock()
        enough_cards = math.inf if lacks_memory else _MOST_CARDS_TRIED
        has_tried_all = self._cards.usable() <= failures.counts.keys() or len(failures.counts) >= enough_cards
        return (failures.counts.total() if has_tried_all else failures.counts[place]) >= _ATTEMPTS[kind]

    def _works_elsewhere(self, failed: Ticket[JobType]) -> bool:
        """Tell whether a job of the same model has finished, or has far outlasted this one on another card."""
        now, model = self._clock(), failed.job.model
        others = (ticket for ticket in self.running if ticket.job.model == model and ticket.place != failed.place)
        long_enough = _PROOF_SECONDS + now - failed.began_at
        return model in self._proven_models or any(now - ticket.began_at > long_enough for ticket in others)

    def _choose_for_card(self, place: Place, slots: Slots) -> Ticket[JobType] | None:
        beside = self.on(place)
        suitable = (ticket for ticket in self.waiting if self._suits(ticket, place))
        if beside:  # the longest jobs are kept for the idle cards, since jobs on one card only take turns
            busy = {ticket.place for ticket in self.running}
            for _ in range(min(len(self._cards.usable() - busy), slots.gpus - len(busy))):
                next(suitable, None)
        # A job that needs more of the card waits for it. Shorter ones that went ahead would keep it waiting to the end.
        ticket = next(suitable, None)
        fits = ticket and len(beside) < min(self.most_on_card(each, place, slots) for each in (ticket, *beside))
        return ticket if fits else None

    def _suits(self, ticket: Ticket[JobType], place: Place) -> bool:
        records = (ticket.card_failures, self._too_small.get(ticket.job.model))
        is_barred = any(failures and self._has_better_card(failures, place) for failures in records)
        return not is_barred and self._cards.has_room(place, ticket.need_bytes)

    def _has_better_card(self, failures: _CardFailures, place: Place) -> bool:
        if place not in failures.counts:
            return False
        untried = self._cards.usable() - failures.counts.keys()
        if self._clock() > failures.last_at + _OTHER_CARD_SECONDS:
            untried &= {ticket.place for ticket in self.running}
        return bool(untried)


def _advice(model: str, kind: FailureKind) -> str:
    where = "any GPU" if kind == "card_memory" else "this machine's memory"
    return f"{model} does not seem to fit in {where}, even alone. Lower training.batch_size or training.image_size."
