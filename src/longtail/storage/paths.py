"""Paths that users provide, and the errors that name them."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from longtail.errors import InputError, require


def expand_user_path(path: str | Path) -> Path:
    """Return `path` with a leading ~ expanded. Unlike `Path.expanduser`, this leaves an unknown ~name unchanged."""
    return Path(os.path.expanduser(path))


def to_path_list(paths: str | Path | Sequence[str | Path]) -> list[str | Path]:
    """Return `paths`, which is one path or a sequence of paths, as a list."""
    return [paths] if isinstance(paths, str | Path) else list(paths)


@contextmanager
def wrap_read_errors(path: Path, parse_error: type[Exception] = ValueError) -> Iterator[None]:
    """Convert an OSError, a ValueError or a `parse_error` in the block into an InputError that names `path`."""
    try:
        yield
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    except (ValueError, parse_error) as error:
        raise InputError(f"{path} is damaged: {error}") from error


def check_output_file(output: Path, *inputs: Path) -> None:
    """Raise InputError if the file `output` cannot be written, or is one of `inputs`."""
    directory = output.resolve().parent
    is_renamed_into_place = output.is_file() or not output.exists()  # as opposed to a pipe or a device
    is_writable = os.access(directory if is_renamed_into_place else output, os.W_OK)
    require(directory.is_dir() and not output.is_dir() and is_writable, f"cannot write a file at {output}")
    is_input = output.is_file() and any(path.exists() and output.samefile(path) for path in inputs)
    require(not is_input, f"{output} is an input file of this command; write to another file")
