"""The errors that a user can act on. The command line prints each as one line."""

import difflib
from collections.abc import Iterable
from importlib.util import find_spec


class LongtailError(Exception):
    """An expected failure, such as a diverged training. The command line exits with status 1."""


class InputError(LongtailError, ValueError):
    """An invalid file or setting. The command line exits with status 2."""


def require(condition: bool, message: str) -> None:
    """Raise InputError with `message` unless `condition` is true."""
    if not condition:
        raise InputError(message)


def require_range(name: str, value: float | None, minimum: float, maximum: float) -> None:
    """Raise InputError unless `value`, the setting `name`, is None or from `minimum` to `maximum` inclusive."""
    is_in_range = value is None or minimum <= value <= maximum
    require(is_in_range, f"{name} must be from {minimum:,} to {maximum:,}, not {value}")


def require_known(kind: str, name: str, known_names: Iterable[str]) -> None:
    """Raise InputError unless `name` is in `known_names`. The message calls it a `kind` and suggests the nearest."""
    names = list(known_names)
    if name not in names:
        nearest = difflib.get_close_matches(name.lower(), names, n=1)
        hint = f"did you mean {nearest[0]!r}?" if nearest else f"choose from {', '.join(names)}"
        raise InputError(f"unknown {kind} {name!r}; {hint}")


def require_modules(purpose: str, advice: str, *modules: str) -> None:
    """Raise the InputError "`purpose` needs MODULE; `advice`" for the first of `modules` that is not installed."""
    for module in modules:
        require(find_spec(module) is not None, f"{purpose} needs {module}; {advice}")


def require_extra(extra: str, purpose: str, *modules: str) -> None:
    """As `require_modules`, for `modules` that longtail's optional dependency group `extra` installs."""
    require_modules(purpose, f"install longtail with its extra [{extra}]", *modules)
