"""Cleanup and shutdown under simulated Windows semantics: open files cannot be deleted, and SIGTERM runs no handler."""

import os
import time
from multiprocessing.process import BaseProcess
from pathlib import Path

import filelock
import pytest
from release import build_release_config, extract_release
from toy import build_graph

from longtail import InputError
from longtail.pipeline.executor import WorkerPool, execute_graph
from longtail.pipeline.store import ArtifactStore
from longtail.storage.directories import LOCK_FILE, stage_output_directory
from longtail.training.checkpoints import get_checkpoint_path, load_checkpoint

TIMEOUT_SECONDS = 120


@pytest.fixture(autouse=True)
def simulate_windows(monkeypatch):
    locks, unlink = [], os.unlink

    class WindowsFileLock(filelock.FileLock):
        def acquire(self, **options):
            locks.append(self)
            return super().acquire(**options)

        def release(self, force=False):
            was_locked = self.is_locked
            super().release(force)
            if was_locked:
                unlink(self.lock_file)

    def unlink_unless_open(path, **options):
        if Path(path).name == LOCK_FILE and any(lock.is_locked for lock in locks):
            raise PermissionError(13, "The file is being used by another process", path)
        unlink(path, **options)

    monkeypatch.setattr(filelock, "FileLock", WindowsFileLock)
    monkeypatch.setattr(os, "unlink", unlink_unless_open)
    monkeypatch.setattr(BaseProcess, "terminate", BaseProcess.kill)


def start_refused_run(output_directory):
    with (
        pytest.raises(InputError, match="the original cause"),
        ArtifactStore.open(output_directory, dry_run=False) as store,
    ):
        store.get_or_create_plan("plan", lambda: {"size": 1})
        for name in ("corpora/a", "tokens/b"):
            store.get_or_build(name, lambda directory: (directory / "data").write_text("content"))
        raise InputError("the original cause")


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_a_refused_first_run_leaves_no_directory(tmp_path):
    start_refused_run(tmp_path / "run")
    assert not list(tmp_path.iterdir())


def test_a_failed_delivery_leaves_no_directory(tmp_path):
    with (
        pytest.raises(InputError, match="the original cause"),
        stage_output_directory(tmp_path / "out", "manifest.json"),
    ):
        raise InputError("the original cause")
    assert not list(tmp_path.iterdir())


def test_a_directory_with_a_mapped_file_stays_usable_and_freezes_no_plan(tmp_path, monkeypatch):
    rename = Path.rename

    def rename_unless_mapped(path, target):
        if path.name == "tokens":
            raise PermissionError(13, "Access is denied", path)
        return rename(path, target)

    monkeypatch.setattr(Path, "rename", rename_unless_mapped)
    start_refused_run(tmp_path / "run")
    assert sorted(path.name for path in (tmp_path / "run").iterdir()) == ["run.json", "tokens"]
    with ArtifactStore.open(tmp_path / "run", dry_run=False) as store:
        assert store.get_or_create_plan("plan", lambda: {"size": 2}) == {"size": 2}
        assert (store.get_or_build("tokens/b", pytest.fail) / "data").read_text() == "content"


def test_a_stopped_worker_saves_its_checkpoint(tmp_path):
    options = {"student": "autoregressive", "recipe": "kd", "hints": False, "steps": 100_000}
    options["student_training"] = {"validate_every": 100_000}  # a validation would save a checkpoint too
    config = build_release_config(extract_release(tmp_path), **options)
    with ArtifactStore.open(config.out) as store:
        graph = build_graph(config, store)
        task = graph.tasks[graph.outputs["student"]]
        execute_graph(graph, store, task.dependencies)
        model_directory = store.get_partial_path(task.artifact)
        with WorkerPool(thread_count=1) as pool:
            pool.submit(task, store)
            curve_path = model_directory / "curves.jsonl"
            wait_until(lambda: curve_path.exists() and curve_path.stat().st_size > 0)
    assert load_checkpoint(get_checkpoint_path(model_directory))[1].step >= 10
