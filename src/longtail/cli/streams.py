"""The standard streams, which the parent process may have closed or connected to a file that rejects writes."""

import os
import sys
from io import TextIOWrapper

from longtail.errors import require

STDIN_PATH, STDOUT_PATH = "/dev/stdin", "/dev/stdout"


def configure_standard_streams() -> None:
    """Write stdout in UTF-8, discard progress if stderr is closed, and reserve every closed standard descriptor.

    An unreserved descriptor would go to the next opened file, and a native library's log would be written into it.
    `sys.stdin` and `sys.stdout` stay None if they were closed.
    """
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:  # os.open returns the lowest free descriptor
        os.set_inheritable(descriptor, True)
    os.close(descriptor)
    if sys.stderr is None:  # print(file=None) would write progress to stdout
        sys.stderr = open(os.devnull, "w", encoding="utf-8", errors="backslashreplace")  # noqa: SIM115
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")


def require_stdin() -> None:
    """Raise InputError if stdin is closed."""
    require(sys.stdin is not None, "standard input is closed; name the input file with -i")


def require_stdout() -> None:
    """Raise InputError if stdout is closed."""
    require(sys.stdout is not None, f"standard output is closed; redirect it to a file, or to {os.devnull}")


def flush_stdout() -> None:
    """Flush stdout. If that raises OSError, discard the buffer, so that the interpreter does not retry at exit."""
    if sys.stdout is None:
        return
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise
