"""The run directory: finished artifacts, each named by a hash of its inputs, and the plans frozen at first start."""

import json
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from msgspec import Struct

from longtail.errors import InputError
from longtail.inference.model_directory import REPORT_FILE, REPORT_PAGE, RUN_MANIFEST
from longtail.progress import logger
from longtail.storage.atomic import PARTIAL_MARKER
from longtail.storage.directories import (
    atomic_directory,
    check_not_truncated,
    check_output_directory,
    lock_output_directory,
    wait_until_visible,
)
from longtail.storage.manifests import read_manifest, write_manifest
from longtail.storage.paths import expand_user_path
from longtail.storage.schema import to_dict
from longtail.storage.versions import REUSABLE_TASKS, list_cache_keys
from longtail.training.distributed import SINGLE_PROCESS, DistributedContext

_EXPENSIVE_DIRECTORIES = ("models", "distilled")
_DERIVED_DIRECTORIES = ("corpora", "vocabularies", "tokens", "supplied", "priors", "scores", "exports", "studies")
_DIRECTORIES = (*_DERIVED_DIRECTORIES, *_EXPENSIVE_DIRECTORIES)
_RESERVED_NAMES = (REPORT_FILE, REPORT_PAGE, *_DIRECTORIES)


class ArtifactStore:
    """Reads artifacts from `root` and writes them to `write_root`, which is another directory only in a dry run.

    An artifact's name is its directory relative to the root. Only the main process of `distributed` writes.
    """

    def __init__(self, root: Path, write_root: Path, distributed: DistributedContext = SINGLE_PROCESS) -> None:
        self.root, self._write_root, self.distributed = root, write_root, distributed
        self._plans = self._read_plans()
        self._unversioned_names: dict[str, str] = {}
        self._reused_names: set[str] = set()  # finished artifacts of an earlier version
        if distributed.is_main_process:
            self._write_plans()

    @classmethod
    @contextmanager
    def open(
        cls, root: str | Path, dry_run: bool = False, distributed: DistributedContext = SINGLE_PROCESS
    ) -> Iterator[ArtifactStore]:
        """Yield the store in the run directory `root`, locked. With `dry_run`, writes go to a temporary directory.

        If an InputError ends the first start before any training, the run directory is removed.
        """
        root = expand_user_path(root)
        if not distributed.is_main_process:
            yield cls(root, root, distributed)
            return
        if dry_run:
            check_output_directory(root, RUN_MANIFEST, _RESERVED_NAMES)
            with tempfile.TemporaryDirectory(prefix="longtail-") as write_root:
                yield cls(root, Path(write_root), distributed)
            return
        is_new = not root.exists()
        with lock_output_directory(root, RUN_MANIFEST, _RESERVED_NAMES):
            try:
                yield cls(root, root, distributed)
            except InputError:
                if is_new and not any((root / name).exists() for name in _EXPENSIVE_DIRECTORIES):
                    _roll_back(root)
                raise

    def resolve_name(self, task: str, prefix: str, input_key: str) -> str:
        """Return the name for the artifact of `task`, a key of `TASK_VERSIONS`, whose inputs hash to `input_key`.

        The name is `prefix` followed by the cache key of the task's current version. For one of `REUSABLE_TASKS`, the
        newest finished artifact of any version takes precedence; an unfinished one of an earlier version never does.
        """
        names = [prefix + key for key in list_cache_keys(task, input_key)]
        if task not in REUSABLE_TASKS:
            self._unversioned_names[names[0]] = names[-1]
            return names[0]
        name = self.find_finished(task, prefix, input_key) or names[0]
        if name != names[0]:
            self._reused_names.add(name)
        return name

    def find_finished(self, task: str, prefix: str, input_key: str) -> str | None:
        """Return the newest finished artifact of any version of `task`, or None. Parameters as for `resolve_name`."""
        names = (prefix + key for key in list_cache_keys(task, input_key))
        return next((name for name in names if (self.root / name).exists()), None)

    def get_dependency_key(self, name: str) -> str:
        """Return what represents the artifact `name` in the key of a model or of distilled text.

        A rebuilt artifact is represented without its version, so that rebuilding it invalidates no finished model.
        """
        return self._unversioned_names.get(name, name)

    def log_reused(self, names: Iterable[str]) -> None:
        """Log one line if any of `names` is a finished artifact of an earlier version."""
        if reused_names := self._reused_names.intersection(names):
            logger.warning(
                f"Reusing finished models and distilled text of an earlier longtail version ({len(reused_names)} in"
                " all); to retrain with this version, choose a new --out."
            )

    def get_path(self, name: str) -> Path:
        """Return the directory in which the artifact `name` is, or will be once it is finished."""
        return self.root / name if (self.root / name).exists() else self._write_root / name

    def get_partial_path(self, name: str) -> Path:
        """Return the directory in which the artifact `name` is built."""
        return self._write_root / f"{name}{PARTIAL_MARKER}"

    def is_finished(self, name: str) -> bool:
        """Return whether the artifact `name` exists."""
        return self.get_path(name).exists()

    def get_finished(self, name: str) -> Path:
        """Return the directory of the finished artifact `name`. Raises InputError if a file in it is truncated."""
        directory = self.get_path(name)
        if not self.distributed.is_main_process:
            wait_until_visible(directory.exists, directory)
        check_not_truncated(directory)
        return directory

    def get_or_build(self, name: str, build: Callable[[Path], None]) -> Path:
        """Return the directory of the artifact `name`. If it is missing, the main process calls `build(directory)`."""
        if self.distributed.is_main_process and not self.is_finished(name):
            build_artifact(self.get_path(name), build)
        return self.get_finished(name)

    def get_or_create_plan(self, key: str, create: Callable[[], Struct | dict[str, Any]]) -> dict[str, Any]:
        """Return, as JSON values, what `create` returned when `key` was first requested in this run directory."""
        if key not in self._plans and not self.distributed.is_main_process:
            wait_until_visible(lambda: key in self._read_plans(), self.root / RUN_MANIFEST)
            self._plans = self._read_plans()
        if key not in self._plans:
            # The JSON round trip gives the first start the same values that later starts read.
            self._plans[key] = json.loads(json.dumps(create(), default=to_dict))
            self._write_plans()
        plan: dict[str, Any] = self._plans[key]
        return plan

    def _read_plans(self) -> dict[str, Any]:
        path = self.root / RUN_MANIFEST
        return dict(read_manifest(path).get("plans", {})) if path.exists() else {}

    def _write_plans(self) -> None:
        write_manifest(self._write_root / RUN_MANIFEST, {"plans": self._plans})


def build_artifact(directory: Path, build: Callable[[Path], None]) -> None:
    """Call `build` on a partial directory, which keeps an interrupted attempt's files, and rename it to `directory`."""
    with atomic_directory(directory) as partial_directory:
        build(partial_directory)


def _roll_back(root: Path) -> None:
    """Remove what a refused first start wrote into `root`, so that its mistakes are not frozen into the run.

    Windows cannot delete a file that is still mapped, such as a token array. Renaming its directory fails too, so each
    directory either disappears or stays complete, with a manifest that lets the next start use it.
    """
    with tempfile.TemporaryDirectory(prefix=PARTIAL_MARKER, dir=root, ignore_cleanup_errors=True) as trash_directory:
        for name in _DIRECTORIES:
            with suppress(OSError):
                (root / name).rename(Path(trash_directory, name))
    if any((root / name).exists() for name in _DIRECTORIES):
        write_manifest(root / RUN_MANIFEST, {"plans": {}})
    else:
        (root / RUN_MANIFEST).unlink(missing_ok=True)
