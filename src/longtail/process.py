"""Process-wide settings, which only an entry point applies: the command line, a worker process or a user's script.

Library code changes no global state, or restores it on return.
"""

import ctypes
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from longtail.console import configure_logging

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8  # parameters of glibc's mallopt
_is_dedicated = False


def configure_process() -> None:
    """Dedicate this process to longtail, as the command line does.

    Progress is printed on stderr. Once a torch model is opened or trained, glibc keeps freed memory for reuse, which
    makes CPU training faster and cannot be undone.
    """
    global _is_dedicated
    _is_dedicated = True
    configure_logging()


def is_dedicated_process() -> bool:
    """Return whether `configure_process` has been called, so that global settings need not be restored."""
    return _is_dedicated


@contextmanager
def scope_environment_variable(name: str, default: str) -> Iterator[None]:
    """Set the environment variable `name` to `default` inside the block, unless it is already set."""
    if name in os.environ:
        yield
        return
    os.environ[name] = default
    try:
        yield
    finally:
        os.environ.pop(name, None)


@cache
def tune_allocator() -> None:
    """Make glibc keep freed memory. By default it unmaps large blocks, and each step pays to map and zero them again.

    `configure_process` leaves this until torch is used: an export's threads would contend for the single arena.
    """
    if platform.libc_ver()[0] != "glibc":
        return
    import numpy as np

    libc = ctypes.CDLL(None)
    libc.mallopt(_M_TRIM_THRESHOLD, 1 << 30)
    libc.mallopt(_M_MMAP_THRESHOLD, 1 << 28)
    libc.mallopt(_M_ARENA_MAX, 1)  # secondary arenas ignore both thresholds
    # NumPy calls madvise(MADV_HUGEPAGE) on large arrays. These are never touched, and the heap keeps the advice.
    [np.empty(1 << 27, np.uint8) for _ in range(7)]
