"""Working through many images on all cores."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from .limits import usable_cores

Item = TypeVar("Item")
Output = TypeVar("Output")

# Wraps an iterable in a progress bar, given a description and the total.
Track = Callable[[Iterable[Any], str, int], Iterable[Any]]


def silently(items: Iterable[Any], description: str, total: int) -> Iterable[Any]:
    return items


def in_threads(
    work: Callable[[Item], Output], items: Sequence[Item], description: str, track: Track, per_task: int = 8
) -> Iterable[Output]:
    """Yield the results in order, with few enough in flight that memory doesn't grow with the data set.

    Threads suffice because decoders and hashes release the interpreter lock.
    """
    threads = usable_cores()
    window = threads * per_task * 8

    def results() -> Iterator[Output]:
        with ThreadPoolExecutor(threads) as pool:
            for start in range(0, len(items), window):
                stop = min(start + window, len(items))
                tasks = (items[first : first + per_task] for first in range(start, stop, per_task))
                for done in pool.map(lambda task: [work(item) for item in task], tasks):
                    yield from done

    return track(results(), description, len(items)) if items else ()
