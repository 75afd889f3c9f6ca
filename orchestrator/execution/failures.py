"""Telling from an error why a job failed."""

from ...data.errors import first_line
from ...training.cards import is_card_error, is_out_of_card_memory
from ...training.history import DivergedError
from ..store.records import Failure


def diagnose(error: Exception, log: str) -> Failure:
    said = first_line(error)
    if isinstance(error, DivergedError):
        return Failure("diverged", str(error), log)
    if is_out_of_card_memory(error):
        return Failure("card_memory", f"The GPU ran out of memory ({said.partition('. GPU ')[0]}).", log)
    if isinstance(error, MemoryError) or "can't allocate memory" in said:
        return Failure("memory", f"The machine ran out of memory ({said}).", log)
    return Failure("card" if is_card_error(error) else "error", f"{type(error).__name__}: {said}.", log)
