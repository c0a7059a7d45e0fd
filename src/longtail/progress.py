"""Progress reporting through `logging`. The library installs no handler; the command line does."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Self

LOG_INTERVAL_SECONDS = 30.0

_is_suppressed = ContextVar("is_suppressed", default=False)
logger = logging.getLogger("longtail")
logger.addFilter(lambda record: not _is_suppressed.get())


@contextmanager
def suppress_logging(is_suppressed: bool = True) -> Iterator[None]:
    """Drop this thread's log records and progress bars inside the block, if `is_suppressed`."""
    token = _is_suppressed.set(is_suppressed)
    try:
        yield
    finally:
        _is_suppressed.reset(token)


def format_duration(seconds: float) -> str:
    """Return `seconds` rounded for display: "45 s", "12 min" or "2 h 05 min"."""
    if seconds < 90:
        return f"{seconds:.0f} s"
    minutes = round(seconds / 60)
    return f"{minutes} min" if minutes < 100 else f"{minutes // 60} h {minutes % 60:02d} min"


class LiveHandler(logging.Handler):
    """A handler that draws progress bars. While one is attached to `logger`, progress is not logged as lines."""

    def update_bar(self, bar: ProgressBar, completed: int, text: str) -> None:
        """Draw `bar`, which may be new, at `completed` units and followed by `text`."""
        raise NotImplementedError

    def close_bar(self, bar: ProgressBar) -> None:
        """Stop redrawing `bar`."""
        raise NotImplementedError


class ProgressBar:
    """Reports the progress and the remaining time of a task called `label`, from `completed` up to `total` units."""

    def __init__(self, label: str, completed: int, total: int) -> None:
        self.label, self.total = label, total
        self._initial_count = completed
        self._start_time = self._last_log_time = time.monotonic()
        handlers = () if _is_suppressed.get() else logger.handlers
        self._handler = next((handler for handler in handlers if isinstance(handler, LiveHandler)), None)

    def __enter__(self) -> Self:
        if self._handler:
            self._handler.update_bar(self, self._initial_count, "")
        return self

    def __exit__(self, *error: object) -> None:
        if self._handler:
            self._handler.close_bar(self)

    def update(self, completed: int, detail: str) -> None:
        """Report that `completed` units are done in all. `detail` is shown beside the count."""
        now = time.monotonic()
        seconds_per_unit = (now - self._start_time) / max(1, completed - self._initial_count)
        remaining_seconds = seconds_per_unit * (self.total - completed)
        text = f"{completed:,}/{self.total:,}  {detail}  {format_duration(remaining_seconds)} left"
        if self._handler:
            self._handler.update_bar(self, completed, text)
        elif now - self._last_log_time >= LOG_INTERVAL_SECONDS or completed == self.total:
            logger.info(f"{self.label}: {text}")
            self._last_log_time = now
