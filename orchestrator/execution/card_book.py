"""What a run knows of each GPU: whether it works, whether it has room, and how many jobs it can hold."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace

from ...training.cards import Card
from ..scheduler.messages import Node, Place

RECHECK_SECONDS = 60.0  # after which the check of an idle card is out of date
_STRIKES = 3
_REST_SECONDS = 600.0  # for a card that passes its check and yet fails jobs


@dataclass
class _Entry:
    card: Card | None = None  # None when a check is due
    known_until: float = 0.0
    was_busy: bool = False  # with a job of ours when it was checked, which spoils the free memory that was found
    strikes: int = 0  # jobs in a row that failed on it, of models that work elsewhere
    hindrance: str = ""  # why it is left out, as last announced
    most_jobs: dict[str, int] = field(default_factory=dict)  # by model, where sharing ran out of memory


class CardBook:
    def __init__(self, say: Callable[[str], None], clock: Callable[[], float]) -> None:
        self._say, self._clock = say, clock
        self._entries: dict[Place, _Entry] = {}
        self._node_names: dict[str, str] = {}

    def note_nodes(self, nodes: Iterable[Node]) -> None:
        """Take in the cards of nodes that have joined, and forget those of nodes that have left."""
        earlier, self._entries, self._node_names = self._entries, {}, {}
        for node in nodes:
            self._node_names[node.id] = node.name
            for card in node.cards:
                place = Place(node.id, card.id)
                self._entries[place] = earlier.get(place) or _Entry(card, self._clock() + RECHECK_SECONDS)

    def name(self, place: Place) -> str:
        return f"GPU {place.card}" + (f" of {self._node_names.get(place.node, 'a new node')}" if place.node else "")

    def usable(self) -> set[Place]:
        return {place for place, entry in self._entries.items() if not entry.hindrance}

    def left_out(self) -> list[str]:
        """Say of each card that is left out why that is."""
        return [f"{self.name(place)} {entry.hindrance}" for place, entry in self._entries.items() if entry.hindrance]

    def are_all_broken(self) -> bool:
        entries = self._entries.values()
        return bool(entries) and all(entry.hindrance and entry.card and entry.card.problem for entry in entries)

    def needs_check(self, place: Place, *, is_busy: bool) -> bool:
        entry = self._entries.setdefault(place, _Entry())
        # A job that runs on it vouches for it, unless the last check was against it.
        is_vouched_for = is_busy and not entry.was_busy
        return entry.card is None or (self._clock() > entry.known_until and not is_vouched_for)

    def note_check(self, place: Place, card: Card, *, is_busy: bool) -> None:
        entry = self._entries.setdefault(place, _Entry())
        entry.card, entry.was_busy, entry.known_until = card, is_busy, self._clock() + RECHECK_SECONDS
        if entry.strikes >= _STRIKES and not card.problem:
            entry.card = replace(card, problem=f"passes its check, but {entry.strikes} jobs in a row failed on it.")
            entry.known_until = self._clock() + _REST_SECONDS
            entry.strikes = _STRIKES - 1  # after its rest it gets one more chance

    def has_room(self, place: Place, job_bytes: float) -> bool:
        entry = self._entries[place]
        if not (entry.card and entry.card.has_room_for(job_bytes)):
            return False
        entry.was_busy = False  # it had room even so
        return True

    def judge(self, least_bytes: float, busy: Iterable[Place]) -> list[Place]:
        """Leave out the idle cards that have no room for the smallest job. Returns those that are used again."""
        returned = []
        for place in sorted(self._entries.keys() - set(busy), key=self.name):
            entry = self._entries[place]
            if entry.card is None:
                continue
            hindrance = "" if entry.card.has_room_for(least_bytes) else entry.card.hindrance
            was_left_out, entry.hindrance = bool(entry.hindrance), hindrance
            if hindrance and not was_left_out:
                self._say(f"{self.name(place)} {hindrance} It gets no jobs until a later check finds it usable.")
            elif was_left_out and not hindrance:
                self._say(f"{self.name(place)} is usable again.")
                entry.most_jobs.clear()
                returned.append(place)
        return returned

    def most_jobs(self, place: Place, model: str, job_bytes: float) -> float:
        """Return how many jobs the card may hold while one of this model is among them."""
        entry = self._entries.get(place, _Entry())
        if entry.card and job_bytes > entry.card.total_bytes:
            return 1
        return entry.most_jobs.get(model, math.inf)

    def share_less(self, place: Place, model: str, jobs: int) -> None:
        self._entries.setdefault(place, _Entry()).most_jobs[model] = max(1, jobs // 2)

    def note_end(self, place: Place, *, is_finished: bool) -> None:
        entry = self._entries.setdefault(place, _Entry())
        if entry.was_busy:
            entry.card = None
        if is_finished:
            entry.strikes, entry.known_until = 0, self._clock() + RECHECK_SECONDS

    def suspect(self, place: Place, *, is_strike: bool) -> None:
        """Have the card checked before its next job."""
        entry = self._entries.setdefault(place, _Entry())
        entry.card = None
        entry.strikes += is_strike
