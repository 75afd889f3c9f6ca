"""GPUs, as far as they can be known without opening one in this process."""

import json
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache

from ..data.errors import InputError

CHECK_SECONDS = 60  # for a card to answer
_IMPORT_SECONDS = 120  # for torch to load from a busy shared disk
# torch raises its own OutOfMemoryError only when its allocator fails, not when CUDA or one of its libraries does.
_OUT_OF_MEMORY = re.compile(r"(CUDA|HIP)\b.*out of memory|CU[A-Z]+_STATUS_\w*ALLOC\w*_FAILED|busy or unavailable")
_CARD_ERROR = re.compile(r"(CUDA|HIP|cuDNN)\b.*error|CU[A-Z]+_STATUS_|No CUDA GPUs|unable to find an engine")


@dataclass(frozen=True)
class Card:
    """What a check found of one GPU."""

    id: str  # as CUDA_VISIBLE_DEVICES names it
    total_bytes: float = 0.0
    free_bytes: float = 0.0
    problem: str = ""  # why it can't compute, as the rest of a sentence that begins with its name

    def has_room_for(self, job_bytes: float) -> bool:
        """Tell whether a job is worth trying. Its need is a high estimate, so a half-empty card always is."""
        return not self.problem and self.free_bytes > min(job_bytes, self.total_bytes / 2)

    @property
    def hindrance(self) -> str:
        """Return why it has no room, as the rest of a sentence that begins with its name."""
        return self.problem or f"is filled by another program, which leaves {self.free_bytes / 1e9:.1f} GB free."


def visible_cards() -> list[str]:
    """List the GPUs that torch counts, which includes those that it can't use."""
    import torch

    listed = os.environ.get("CUDA_VISIBLE_DEVICES", "")
    count = torch.cuda.device_count()
    return [word.strip() for word in listed.split(",")][:count] if listed else [str(index) for index in range(count)]


def check_cards(ids: Sequence[str]) -> list[Card]:
    """Have each card report its memory and compute a convolution, in processes that then end and leave it clean."""
    if not ids:
        return []
    # A file, since a process that is stuck in the driver would keep a pipe open for ever.
    with tempfile.TemporaryFile("a+") as answers:
        with suppress(subprocess.TimeoutExpired):
            command = [sys.executable, "-P", "-m", f"{__package__}.card_check", *ids]
            limit_seconds = _IMPORT_SECONDS + CHECK_SECONDS
            subprocess.run(command, stdout=answers, stderr=subprocess.DEVNULL, timeout=limit_seconds)
        answers.seek(0)
        found = {card.id: card for card in (Card(**json.loads(line)) for line in answers if line.startswith("{"))}
    silence = "is broken: it crashed or hung when it was checked."
    return [found.get(card_id, Card(card_id, problem=silence)) for card_id in ids]


def refusal(cards: Sequence[Card]) -> InputError:
    """Explain why none of these cards can be used, with one sentence for all that have the same trouble."""
    by_hindrance: dict[str, list[str]] = {}
    for card in cards:
        by_hindrance.setdefault(card.hindrance, []).append(card.id)
    sentences = [
        f"{'Each of the GPUs' if len(ids) > 1 else 'GPU'} {', '.join(ids)} {hindrance}"
        for hindrance, ids in by_hindrance.items()
    ]
    return InputError(" ".join([*sentences, "To use the CPU instead, add --gpus 0."]))


@cache
def _emptiest_card(ids: tuple[str, ...], job_bytes: float) -> int:
    cards = check_cards(ids)
    if not (usable := [card for card in cards if card.has_room_for(job_bytes)]):
        raise refusal(cards)
    return cards.index(max(usable, key=lambda card: card.free_bytes))


def choose_card(gpus: int | None, job_bytes: float) -> int | None:
    """Return torch's index of the GPU for work in this process, or None for the CPU, which `gpus = 0` asks for."""
    ids = [] if gpus == 0 else visible_cards()
    if gpus and not ids:
        raise InputError("A GPU was asked for, but torch sees none. To use the CPU instead, add --gpus 0.")
    return _emptiest_card(tuple(ids), job_bytes) if ids else None


def is_out_of_card_memory(error: BaseException) -> bool:
    return isinstance(error, RuntimeError) and bool(_OUT_OF_MEMORY.search(str(error)))


def is_card_error(error: BaseException) -> bool:
    """Tell whether CUDA or one of its libraries failed. The process can't be trusted with a card afterwards."""
    return isinstance(error, RuntimeError) and bool(_CARD_ERROR.search(str(error)))
