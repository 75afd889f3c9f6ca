"""Turning Ctrl-C, SIGTERM and a closed terminal into an orderly stop."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NoReturn

_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def pass_on(number: int) -> NoReturn:
    """Let a signal that was held back do what it would have done."""
    signal.raise_signal(number)
    raise KeyboardInterrupt


@contextmanager
def on_interrupt(handle: Callable[[int], None]) -> Iterator[None]:
    """A hang-up that nohup has told us to ignore stays ignored."""
    is_main = threading.current_thread() is threading.main_thread()
    numbers = [n for n in _SIGNALS if is_main and (n != signal.SIGHUP or signal.getsignal(n) != signal.SIG_IGN)]
    before = {number: signal.signal(number, lambda received, _: handle(received)) for number in numbers}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
