"""Atomic file writes: a reader sees either the previous content or the complete new content."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

PARTIAL_MARKER = ".partial"  # in the name of every unfinished file or directory


@contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Yield a temporary path. If the block succeeds, that file is synced to disk and renamed to `path`."""
    temporary_path = path.with_name(f"{PARTIAL_MARKER}-{path.name}")
    try:
        yield temporary_path
        sync_file(temporary_path)
        if path.exists():
            shutil.copymode(path, temporary_path)
        os.replace(temporary_path, path)
    finally:
        temporary_path.unlink(missing_ok=True)


def write_bytes_atomically(path: Path, data: bytes) -> None:
    """Replace the file at `path` with `data`."""
    with atomic_write(path) as temporary_path:
        temporary_path.write_bytes(data)


def sync_file(path: Path) -> None:
    """Flush the file at `path` to disk."""
    with open(path, "rb+") as stream:
        os.fsync(stream.fileno())
