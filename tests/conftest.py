import os

os.environ.setdefault("OMP_NUM_THREADS", "1")  # models this small are fastest on one thread, and workers share cores

import json
import shutil
from functools import cache

import pytest
from filelock import FileLock
from hypothesis import settings
from toy import build_quick_config, build_training_data

import longtail
from longtail.commands.synthetic import write_corpus
from longtail.console import configure_logging
from longtail.progress import logger
from longtail.report import plots

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")

configure_logging()  # as the command line does, so that capsys sees the log
logger.propagate = True  # and so does caplog

SLOWEST_TEST_FILES = "families commands recipes pretrained run hints ranks manual study prior export faults"


def pytest_collection_modifyitems(items):
    """Workers take a file at a time. With the slowest first, they end together."""
    ranks = {f"test_{name}": rank for rank, name in enumerate(SLOWEST_TEST_FILES.split())}
    items.sort(key=lambda item: (ranks.get(item.path.stem, len(ranks)), item.path))


@pytest.fixture(scope="session")
def corpus(tmp_path_factory):
    """A directory with `train`, `valid` and `test` in the synthetic languages. Tests must not change it."""
    directory = tmp_path_factory.mktemp("corpus")
    write_corpus(directory, {"train": 600, "valid": 30, "test": 30}, nouns=16)
    return directory


@pytest.fixture(scope="session")
def data(corpus, tmp_path_factory):
    return build_training_data(corpus, tmp_path_factory.mktemp("tokens"))


@pytest.fixture(scope="session")
def finished(corpus, tmp_path_factory, worker_id):
    """A run directory whose models have learnt the toy task, and its report. Tests must not change it."""
    base_directory = tmp_path_factory.getbasetemp()
    run_directory = (base_directory if worker_id == "master" else base_directory.parent) / "finished"
    with FileLock(run_directory.with_suffix(".lock")):  # the first worker trains, and the others reuse its models
        report = longtail.run(build_quick_config(corpus, run_directory, baseline=True, steps=210, teacher_steps=300))
        return shutil.copytree(run_directory, tmp_path_factory.mktemp("worker") / "run"), report


@pytest.fixture(scope="session", autouse=True)
def isolate_cache_directory(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LONGTAIL_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session", autouse=True)
def cache_learning_curves():
    """Many runs share their teachers, whose curves are a large part of a short run's time."""
    plot = plots.plot_learning_curve
    cached_plot = cache(lambda arguments: plot(*json.loads(arguments)))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(plots, "plot_learning_curve", lambda *arguments: cached_plot(json.dumps(arguments)))
        yield
