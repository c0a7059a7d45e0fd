"""Defer SIGINT and SIGTERM to the end of a step, so that a consistent checkpoint can be saved."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType


@contextmanager
def defer_signals() -> Iterator[Callable[[], bool]]:
    """Yield a function that returns whether a signal has arrived. It is re-raised on exit; a second is not deferred."""
    is_main_thread = threading.current_thread() is threading.main_thread()
    handlers = {
        signal_number: handler
        for signal_number in (signal.SIGINT, signal.SIGTERM)
        if is_main_thread and (handler := signal.getsignal(signal_number)) not in (None, signal.SIG_IGN)
    }
    received: list[int] = []

    def restore_handlers() -> None:
        for signal_number, handler in handlers.items():
            signal.signal(signal_number, handler)

    def record_signal(signal_number: int, frame: FrameType | None) -> None:
        received.append(signal_number)
        restore_handlers()

    for signal_number in handlers:
        signal.signal(signal_number, record_signal)
    try:
        yield lambda: bool(received)
    finally:
        restore_handlers()
    if received:
        signal.raise_signal(received[0])
