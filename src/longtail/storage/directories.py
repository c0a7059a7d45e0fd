"""Directories that are published atomically, and the lock on a command's output directory."""

import shutil
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from longtail.errors import InputError, require
from longtail.storage.atomic import PARTIAL_MARKER, sync_file
from longtail.storage.manifests import read_manifest, write_manifest

VISIBILITY_TIMEOUT_SECONDS = 120  # a network file system may cache a directory listing for a minute
LOCK_FILE = ".longtail.lock"
STAGING_DIRECTORY = f"{PARTIAL_MARKER}-work"
SCRATCH_DIRECTORY = ".scratch"  # inside an `atomic_directory`: state that only serves to resume it
_SIZES_FILE = ".sizes.json"


@contextmanager
def atomic_directory(directory: Path) -> Iterator[Path]:
    """Yield a partial directory, which is renamed to `directory` if the block succeeds.

    After a failure the partial directory is kept, so that the next call can resume from its content.
    """
    partial_directory = directory.with_name(directory.name + PARTIAL_MARKER)
    partial_directory.mkdir(parents=True, exist_ok=True)
    yield partial_directory
    files = sorted(path for path in partial_directory.iterdir() if path.is_file() and not path.name.startswith("."))
    for path in files:
        sync_file(path)
    write_manifest(partial_directory / _SIZES_FILE, {"bytes": {path.name: path.stat().st_size for path in files}})
    partial_directory.rename(directory)
    shutil.rmtree(directory / SCRATCH_DIRECTORY, ignore_errors=True)


def check_not_truncated(directory: Path) -> None:
    """Raise InputError if a file in `directory` is shorter than when `atomic_directory` published it."""
    if not (directory / _SIZES_FILE).exists():
        return
    for name, expected_size in read_manifest(directory / _SIZES_FILE).get("bytes", {}).items():
        path = directory / name
        is_truncated = path.is_file() and path.stat().st_size < expected_size
        require(not is_truncated, f"{path} is damaged: it is truncated; remove its directory to have it rebuilt")


def check_output_directory(directory: Path, manifest: str, names: Iterable[str]) -> None:
    """Raise InputError if `directory` is a file, or contains any of `names` without the file `manifest`."""
    require(directory.is_dir() or not directory.exists(), f"{directory} is a file; --out takes a directory")
    existing_paths = [directory / name for name in names if (directory / name).exists()]
    if existing_paths and not (directory / manifest).exists():
        raise InputError(f"{existing_paths[0]} is in the way and was not written by this command; choose another --out")


@contextmanager
def lock_output_directory(directory: Path, manifest: str, names: Iterable[str]) -> Iterator[None]:
    """Create and lock `directory`. Unless it contains `manifest`, it must contain none of `names`.

    On exit the lock file is removed, and so is the directory if this call created it and it is empty.
    """
    from filelock import FileLock, Timeout  # not installed with a deployed export

    check_output_directory(directory, manifest, names)
    is_new = not directory.exists()
    try:
        directory.mkdir(parents=True, exist_ok=True)
        lock = FileLock(directory / LOCK_FILE).acquire(blocking=False)
    except Timeout:
        raise InputError(f"another longtail command is working in {directory}") from None
    except OSError as error:
        raise InputError(f"cannot write to {directory}: {error.strerror}") from error
    try:
        with lock:
            try:
                yield
            finally:
                # Unlinking after the release could remove another process's lock. Windows refuses to delete an open
                # file; there filelock deletes it on release.
                with suppress(OSError):
                    (directory / LOCK_FILE).unlink()
    finally:
        if is_new:
            with suppress(OSError):
                directory.rmdir()


@contextmanager
def stage_output_directory(directory: Path, manifest: str, names: Iterable[str] = ()) -> Iterator[Path]:
    """Lock `directory` and yield a staging directory, which is always removed on exit.

    If the block succeeds, the staged files move into `directory`, `manifest` last. For `names`, see
    `lock_output_directory`.
    """
    staging_directory = directory / STAGING_DIRECTORY
    with lock_output_directory(directory, manifest, names):
        try:
            shutil.rmtree(staging_directory, ignore_errors=True)
            staging_directory.mkdir()
            yield staging_directory
            files = filter(Path.is_file, staging_directory.iterdir())
            for path in sorted(files, key=lambda path: path.name == manifest):
                sync_file(path)
                path.replace(directory / path.name)
        finally:
            shutil.rmtree(staging_directory, ignore_errors=True)


def wait_until_visible(is_visible: Callable[[], bool], path: Path) -> None:
    """Poll `is_visible` until `path`, which another rank has written, appears here. Raises InputError on timeout."""
    deadline = time.monotonic() + VISIBILITY_TIMEOUT_SECONDS
    while not is_visible():
        require(time.monotonic() < deadline, f"another rank's {path} is not visible; all machines must share --out")
        time.sleep(0.2)
