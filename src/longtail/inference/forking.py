"""Native objects that own threads, recreated in a forked child process."""

import ctypes
import os
from collections.abc import Callable
from threading import Lock
from typing import Any
from weakref import WeakSet


class ProcessLocal[T]:
    """Holds the result of `factory`, which is called on first use in each process.

    fork() copies only the calling thread, so a child that uses an inherited thread pool blocks forever.
    """

    def __init__(self, factory: Callable[[], T]) -> None:
        self._factory = factory
        self._value: T | None = None
        self._lock = Lock()
        _instances.add(self)

    def get(self) -> T:
        """Return this process's value, creating it if necessary."""
        with self._lock:
            if self._value is None:
                self._value = self._factory()
            return self._value

    def _reset_after_fork(self) -> None:
        # Leak the inherited value: its destructor would join threads that do not exist in the child.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self._value))
        self._value = None
        self._lock = Lock()


_instances: WeakSet[ProcessLocal[Any]] = WeakSet()


def _reset_instances() -> None:
    for instance in _instances:
        instance._reset_after_fork()


if hasattr(os, "register_at_fork"):  # absent on Windows
    os.register_at_fork(after_in_child=_reset_instances)
