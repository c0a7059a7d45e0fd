import os
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest
from toy import ROOT, build_graph, build_quick_config, snapshot_files

from longtail.alignment.aligner import Aligner
from longtail.pipeline import data, executor
from longtail.pipeline.executor import execute_graph
from longtail.pipeline.graph import Task, TaskGraph
from longtail.pipeline.store import ArtifactStore

UNGUARDED_SCRIPT = """
import os, sys
from longtail.pipeline.executor import WorkerPool
from longtail.pipeline.graph import Task
from longtail.pipeline.store import ArtifactStore

print("started")
with ArtifactStore.open(sys.argv[1]) as store, WorkerPool(1) as pool:
    pool.submit(Task("a", "tokens/a", os.listdir), store)
    pool.wait_for_any()
"""


@pytest.fixture
def store(tmp_path):
    with ArtifactStore.open(tmp_path / "run") as store:
        yield store


def test_an_intermediate_artifact_is_built_only_for_an_unfinished_task(store):
    built = []
    graph = TaskGraph()
    for name, dependencies, is_intermediate in (("a", [], True), ("unused", [], True), ("b", ["a"], False)):
        build = partial(lambda name, directory: built.append(name), name)
        graph.add(Task(name, name, build, dependencies, is_intermediate=is_intermediate))
    execute_graph(graph, store)
    store.get_path("a").rename(store.root / "moved")
    execute_graph(graph, store)
    assert built == ["a", "b"]


def test_raw_is_aligned_once_for_its_hints_and_both_tokenizations(corpus, store, monkeypatch):
    calls, train_on_pairs = [], Aligner.train_on_pairs
    monkeypatch.setattr(Aligner, "train_on_pairs", lambda *arguments: calls.append(1) or train_on_pairs(*arguments))
    graph = build_graph(build_quick_config(corpus, store.root, recipe="raw", warm_start=False, max_pairs=60), store)
    execute_graph(graph, store, [task.artifact for task in graph.tasks.values() if task.is_intermediate])
    assert len(list(store.root.glob("tokens/*/tokens.json"))) == 2
    assert len(calls) == 1


def test_workers_write_the_same_tokens_as_the_main_process(corpus, tmp_path, monkeypatch):
    submitted, submit = [], executor.WorkerPool.submit
    monkeypatch.setattr(executor.WorkerPool, "submit", lambda *args: submitted.append(args[1].label) or submit(*args))
    monkeypatch.setattr(data, "MIN_PARALLEL_PAIRS", 1)
    contents = []
    for thread_count in (1, 2):
        monkeypatch.setattr(executor, "get_cpu_thread_count", partial(int, thread_count))
        options = {"recipe": "kd", "forward_data": corpus / "train.xb", "max_pairs": 60}
        config = build_quick_config(corpus, tmp_path / str(thread_count), **options)
        with ArtifactStore.open(config.out) as store:
            graph = build_graph(config, store)
            execute_graph(graph, store, [task.artifact for task in graph.tasks.values() if task.is_intermediate])
        contents.append({path: content for path, (content, _) in snapshot_files(Path(config.out, "tokens")).items()})
    assert submitted == ["hint extraction", "forward alignment", "forward tokenization with hints"]
    assert contents[0] == contents[1]


def test_a_worker_does_not_rerun_a_script_without_a_main_guard(tmp_path):
    (tmp_path / "script.py").write_text(UNGUARDED_SCRIPT)
    command = [sys.executable, tmp_path / "script.py", tmp_path / "run"]
    result = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"PYTHONPATH": str(ROOT / "src")})
    assert (result.returncode, result.stdout, result.stderr) == (0, "started\n", "")
    assert (tmp_path / "run/tokens/a").is_dir()
