"""Plugins: installed packages that register model families or corpus filters when they are imported."""

from importlib import import_module
from threading import RLock

from longtail.errors import InputError

ENTRY_POINT_GROUP = "longtail.plugins"
_lock = RLock()
_is_loaded = False


def load_plugins() -> None:
    """Import the module of each entry point in `ENTRY_POINT_GROUP`, once per process and in order of name.

    Scanning the installed packages takes tens of milliseconds, so callers defer this until they need a plugin.
    Raises InputError if a module cannot be imported.
    """
    global _is_loaded
    with _lock:
        if _is_loaded:
            return
        from importlib.metadata import entry_points

        _is_loaded = True  # set before the imports, because a plugin's call to `register_filter` re-enters here
        for entry_point in sorted(entry_points(group=ENTRY_POINT_GROUP), key=lambda entry_point: entry_point.name):
            try:
                import_module(entry_point.module)
            except Exception as error:  # third-party code can raise any exception
                _is_loaded = False
                raise InputError(
                    f"cannot import {entry_point.module}, the module of the plugin {entry_point.name!r}: {error!r}"
                ) from error
