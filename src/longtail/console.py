"""Log handlers for stderr. Only entry points install them: the command line, worker processes and benchmarks."""

import logging
import os
import sys
from typing import TYPE_CHECKING

from longtail.progress import LiveHandler, ProgressBar, logger

if TYPE_CHECKING:
    from rich.progress import Progress


def configure_logging() -> None:
    """Print longtail's log on stderr: with live progress bars on a terminal, and as plain lines anywhere else."""
    is_terminal = sys.stderr.isatty() and os.environ.get("TERM") != "dumb"
    logger.handlers = [_TerminalHandler() if is_terminal else _StderrHandler()]
    logger.setLevel(logging.INFO)
    logger.propagate = False  # a dependency may add a handler to the root logger


class _StderrHandler(logging.Handler):
    """Unlike `StreamHandler`, this follows rich's redirection of `sys.stderr` and lets a write error propagate."""

    def emit(self, record: logging.LogRecord) -> None:
        print(self.format(record), file=sys.stderr, flush=True)


class _TerminalHandler(_StderrHandler, LiveHandler):
    def __init__(self) -> None:
        super().__init__()
        self._displays: dict[ProgressBar, Progress] = {}

    def update_bar(self, bar: ProgressBar, completed: int, text: str) -> None:
        if bar not in self._displays:
            self._displays[bar] = _start_display(bar, completed)
        display = self._displays[bar]
        display.update(display.task_ids[0], completed=completed, description=text)

    def close_bar(self, bar: ProgressBar) -> None:
        self._displays.pop(bar).stop()


def _start_display(bar: ProgressBar, completed: int) -> Progress:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn

    columns = TextColumn(bar.label, markup=False), BarColumn(16), TextColumn("{task.description}", markup=False)
    display = Progress(*columns, console=Console(stderr=True), refresh_per_second=2, redirect_stdout=False)
    display.add_task("", total=bar.total, completed=completed)
    display.start()
    return display
