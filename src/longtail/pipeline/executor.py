"""The executor of task graphs: in this process, on every rank, or in worker processes."""

import multiprocessing
import os
import signal
import sys
from collections.abc import Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from multiprocessing import connection
from threading import Thread
from types import ModuleType
from typing import Any, Self

from longtail.errors import InputError, LongtailError
from longtail.machine import get_cpu_thread_count
from longtail.pipeline.graph import Task, TaskGraph
from longtail.pipeline.store import ArtifactStore, build_artifact
from longtail.process import configure_process
from longtail.progress import logger

_MAX_CPU_WORKERS = 4  # each holds a block of the corpus in memory


def execute_graph(
    graph: TaskGraph, store: ArtifactStore, targets: Iterable[str] | None = None, job_count: int = 1
) -> None:
    """Build the missing artifacts that `targets` require, by default all of `graph`. The first failure stops all.

    With a `job_count` of 1, each training and distillation has all threads, and only parallelizable tasks run
    concurrently. With more, that many run at once and share the threads. A training's thread count changes the
    order of its floating-point sums, so only a study, which compares seeds anyway, asks for that.

    Under `torchrun` every rank calls this with the same graph, and joins the distributed tasks.
    """
    distributed = store.distributed
    pending = graph.list_pending(store, targets) if distributed.is_main_process else []
    if distributed.is_main_process:
        for artifact in filter(store.is_finished, graph.tasks):
            store.get_finished(artifact)  # refuse a truncated file before any work
    if job_count > 1:
        _execute_concurrently(pending, store, job_count)
        return

    pending_artifacts = {task.artifact for task in pending}
    for task in graph.tasks.values():
        is_pending = task.artifact in pending_artifacts and not store.is_finished(task.artifact)
        if task.is_distributed:
            # This is also a barrier: the main process arrives once the task's dependencies are finished.
            is_pending = bool(distributed.broadcast(is_pending))
        if not is_pending:
            continue
        batch = _select_parallel_batch(pending, store) if task.is_parallelizable else []
        worker_count = min(len(batch), get_cpu_thread_count(), _MAX_CPU_WORKERS)
        if worker_count > 1:
            _execute_concurrently(batch, store, worker_count)
        else:
            execute_task(task, store)


def execute_task(task: Task, store: ArtifactStore) -> None:
    """Build the artifact of `task` in this process, unless it is finished. Its dependencies must be finished."""
    if task.is_distributed and not store.distributed.is_main_process:
        for dependency in task.dependencies:
            store.get_finished(dependency)
        task.bind_label()(store.get_partial_path(task.artifact))
    else:
        store.get_or_build(task.artifact, task.bind_label())


def _select_parallel_batch(pending: list[Task], store: ArtifactStore) -> list[Task]:
    """Return the parallelizable tasks that wait for no other kind of task, or none if they form a single chain."""
    batch: dict[str, Task] = {}
    has_independent_tasks = False
    for task in pending:
        unfinished = [artifact for artifact in task.dependencies if not store.is_finished(artifact)]
        if task.is_parallelizable and not store.is_finished(task.artifact) and batch.keys() >= set(unfinished):
            has_independent_tasks |= bool(batch) and next(reversed(batch)) not in unfinished
            batch[task.artifact] = task
    return list(batch.values()) if has_independent_tasks else []


def _execute_concurrently(tasks: list[Task], store: ArtifactStore, worker_count: int) -> None:
    """Start each of `tasks` once its dependencies are finished and a worker is free. Short ones run in this process."""
    waiting = list(tasks)
    with WorkerPool(max(1, get_cpu_thread_count() // worker_count)) as pool:
        while waiting or pool.running_count:
            ready_tasks = (task for task in waiting if all(map(store.is_finished, task.dependencies)))
            task = next(ready_tasks, None) if pool.running_count < worker_count else None
            if task is None:
                pool.wait_for_any()
                continue
            waiting.remove(task)
            if task.is_distributed or task.is_parallelizable:
                pool.submit(task, store)
            else:
                execute_task(task, store)


class WorkerPool:
    """Runs each task in a process of its own, with `thread_count` threads.

    On exit, it asks the remaining workers to stop, and waits until each training has saved its checkpoint. Every task
    has its own single-process executor, because a shared one kills all workers when the first has stopped.
    """

    def __init__(self, thread_count: int) -> None:
        self._thread_count = thread_count
        self._context = multiprocessing.get_context("spawn")  # fork is unsafe once torch has threads or CUDA
        # Closing the writer is the stop request: on Windows, SIGTERM to another process runs no handler.
        self._stop_reader, self._stop_writer = self._context.Pipe(duplex=False)
        self._running: dict[Future[None], tuple[Task, ProcessPoolExecutor]] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._stop_writer.close()
        for _, executor in self._running.values():
            executor.shutdown()
        self._stop_reader.close()

    @property
    def running_count(self) -> int:
        """The number of submitted tasks that `wait_for_any` has not yet collected."""
        return len(self._running)

    def submit(self, task: Task, store: ArtifactStore) -> None:
        """Start building the artifact of `task` in `store`."""
        arguments = self._stop_reader, self._thread_count, logger.getEffectiveLevel()
        executor = ProcessPoolExecutor(1, self._context, _initialize_worker, arguments)
        with _hide_main_module():
            future = executor.submit(build_artifact, store.get_path(task.artifact), task.bind_label())
        self._running[future] = task, executor

    def wait_for_any(self) -> None:
        """Wait until a task has ended. Raises its error, prefixed with its label if it is a LongtailError."""
        for future in wait(self._running, return_when=FIRST_COMPLETED).done:
            task, executor = self._running.pop(future)
            executor.shutdown()
            try:
                future.result()
            except BrokenProcessPool as error:
                raise LongtailError(f"{task.label}: its worker process was killed; check the free memory") from error
            except LongtailError as error:
                error_type = InputError if isinstance(error, InputError) else LongtailError
                raise error_type(f"{task.label}: {error}") from error


@contextmanager
def _hide_main_module() -> Iterator[None]:
    """A spawned process imports `__main__` again, which would rerun a user's script that has no `__name__` guard."""
    main_module = sys.modules["__main__"]
    sys.modules["__main__"] = ModuleType("__main__")
    try:
        yield
    finally:
        sys.modules["__main__"] = main_module


def _initialize_worker(stop_reader: Any, thread_count: int, log_level: int) -> None:
    # Signals reach only the parent, which requests one stop. A second signal would skip the checkpoint.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if hasattr(os, "setsid"):
        os.setsid()
    os.environ |= {"OMP_NUM_THREADS": str(thread_count), "TERM": "dumb"}  # workers cannot share a live progress bar
    configure_process()
    logger.setLevel(log_level)
    Thread(target=_watch_parent, args=(stop_reader,), daemon=True).start()


def _watch_parent(stop_reader: Any) -> None:
    """Raise SIGTERM in this process on a stop request. Exit at once if the parent dies, because it held the lock."""
    parent = multiprocessing.parent_process()
    assert parent
    connection.wait([stop_reader])
    if parent.is_alive():
        signal.raise_signal(signal.SIGTERM)
    parent.join()
    os._exit(1)
