"""The entry point: every expected failure ends in one line on stderr and an exit status."""

import atexit
import errno
import gc
import signal
import sys
from contextlib import suppress
from typing import Any, NoReturn

from longtail.cli.commands import app
from longtail.cli.streams import configure_standard_streams, flush_stdout
from longtail.errors import InputError, LongtailError
from longtail.process import configure_process

_RESUME_HINT = "rerun the same command to resume from the last checkpoint"
_DISK_FULL_ERRNOS = errno.ENOSPC, errno.EDQUOT, errno.EFBIG
_SIGNAL_STATUS_BASE = 128


def main() -> NoReturn:
    """Run the command in `sys.argv` and exit: with 2 for bad input, 1 for failed work, 128 + N for signal N."""
    atexit.register(_skip_final_collection)
    configure_standard_streams()
    configure_process()
    last_signal = signal.SIGINT

    def raise_interrupt(signal_number: int, frame: object) -> NoReturn:
        nonlocal last_signal
        last_signal = signal.Signals(signal_number)
        raise KeyboardInterrupt

    signal.signal(signal.SIGTERM, raise_interrupt)
    try:
        status = _run_app()
    except InputError as error:
        _exit_with_error(str(error), 2)
    except BrokenPipeError:
        sys.exit(1)  # the reader, such as `head`, needs no more output
    except (LongtailError, OSError) as error:
        is_disk_full = getattr(error, "errno", None) in _DISK_FULL_ERRNOS
        _exit_with_error(f"{error}; free disk space, then {_RESUME_HINT}" if is_disk_full else str(error), 1)
    except ImportError as error:
        _exit_with_error(f"{error}; this command needs longtail installed with its dependencies", 2)
    except Exception as error:
        # A usage error. Its class is Click's or Typer's, depending on Typer's version.
        if not hasattr(error, "format_message"):
            raise
        _exit_with_error(error.format_message(), 2)
    if status == _SIGNAL_STATUS_BASE + signal.SIGINT:  # Typer's result for KeyboardInterrupt
        _exit_with_error(f"interrupted; {_RESUME_HINT}", _SIGNAL_STATUS_BASE + last_signal)
    sys.exit(status)


def _skip_final_collection() -> None:
    """Collecting torch's objects at exit takes a second. But Triton reports uncollected objects as leaks."""
    if "triton" not in sys.modules:
        gc.freeze()


def _run_app() -> Any:
    try:
        return app(sys.argv[1:] or ["--help"], prog_name="longtail", standalone_mode=False)
    finally:
        flush_stdout()


def _exit_with_error(message: str, status: int) -> NoReturn:
    with suppress(OSError):  # stderr may be the stream that failed
        print(f"longtail: {' '.join(message.splitlines())}", file=sys.stderr)
    sys.exit(status)
