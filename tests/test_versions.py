"""After a task's version is incremented, derived artifacts are rebuilt and finished models are reused."""

import json
import shutil

import pytest
from release import EXPECTED, build_release_config, extract_release
from toy import build_graph, read_pairs, snapshot_files, write_pairs

import longtail
from longtail import InputError
from longtail.corpus.files import Corpus
from longtail.corpus.tokens import TokenPairs
from longtail.pipeline.executor import execute_graph
from longtail.pipeline.store import ArtifactStore
from longtail.storage.versions import TASK_VERSIONS, get_cache_key, get_version, list_cache_keys
from longtail.teachers import distill
from longtail.text.lines import write_lines
from longtail.training.trainer import Trainer

REUSE_MESSAGE = "earlier longtail version"


@pytest.fixture(autouse=True)
def reset_versions(monkeypatch):
    """Start at version 1, for which the release's artifacts are current."""
    for task in TASK_VERSIONS:
        monkeypatch.setitem(TASK_VERSIONS, task, 1)


@pytest.fixture
def release(tmp_path):
    return extract_release(tmp_path)


def increment_versions(*tasks):
    for task in tasks:
        TASK_VERSIONS[task] += 1


def list_tasks(config):
    with ArtifactStore.open(config.out, dry_run=False) as run_directory:
        return build_graph(config, run_directory)


@pytest.mark.parametrize("task", TASK_VERSIONS)
def test_version_1_is_the_input_key_and_each_increment_gives_a_new_key(task):
    keys = [get_cache_key(task, "input")]
    for _ in range(2):
        increment_versions(task)
        keys.insert(0, get_cache_key(task, "input"))
    assert list_cache_keys(task, "input") == keys
    assert (len(set(keys)), keys[-1]) == (3, "input")


@pytest.mark.parametrize(
    ("task", "dependents"),
    [
        ("cleaning", set()),
        ("known_words", {"hints", "tokens", "prior", "training", "distillation"}),
        ("inference", {"distillation", "scores", "export"}),
    ],
)
def test_an_increment_propagates_to_dependent_tasks(task, dependents):
    increment_versions(task)
    assert {name for name in TASK_VERSIONS if get_version(name) == 2} == {task, *dependents}


def test_derived_artifacts_are_rebuilt_and_finished_models_are_reused(release, monkeypatch, capsys):
    run_directory = release / "run"
    release_report = json.loads((run_directory / "report.json").read_text())
    before = {directory: snapshot_files(directory) for directory in run_directory.glob("*/*")}
    increment_versions(*TASK_VERSIONS)
    monkeypatch.delattr(Trainer, "__init__")
    monkeypatch.delattr(distill, "distill")
    report = longtail.run(build_release_config(release))

    assert capsys.readouterr().err.count(REUSE_MESSAGE) == 1
    assert (report["models"], report["distilled"]) == (release_report["models"], release_report["distilled"])
    assert {directory: snapshot_files(directory) for directory in before} == before
    rebuilt = [path.relative_to(run_directory).as_posix() for path in run_directory.glob("*/*") if path not in before]
    assert sorted(name[:-12] for name in rebuilt if "student" not in name and "teacher" not in name) == [
        "corpora/",
        "scores/corpora-",
        "scores/test-",
        "scores/words-",
        "tokens/",
        "tokens/aligned-",
        "vocabularies/known-",
    ]
    outputs = [system["output"].removesuffix("/output.txt") for system in report["tests"][0]["systems"].values()]
    assert {report["export"]["folder"], *outputs} <= set(rebuilt)


def test_an_unfinished_model_restarts_on_new_token_arrays(release, monkeypatch):
    run_directory, config = release / "run", build_release_config(release, recipe="kd", steps=2)
    earlier = list_tasks(config).outputs["student"]
    (run_directory / f"{earlier}.partial/.scratch").mkdir(parents=True)
    (run_directory / f"{earlier}.partial/.scratch/checkpoint.safetensors").write_text("unreadable")
    stale_directories = {*run_directory.glob("tokens/*"), *run_directory.glob("vocabularies/hints-*")}
    increment_versions("known_words")

    opened, open_tokens = [], TokenPairs.open
    monkeypatch.setattr(
        TokenPairs, "open", lambda directory, *prefix: opened.append(directory) or open_tokens(directory, *prefix)
    )
    graph = list_tasks(config)
    student = graph.outputs["student"]
    assert student != earlier
    assert graph.models["teacher"].artifact == EXPECTED["teachers"]["teacher"]["model"].removeprefix("run/")
    with ArtifactStore.open(run_directory) as store:
        execute_graph(graph, store)
    assert (run_directory / student / "model.safetensors").exists()
    assert len({path.name.removesuffix(".partial") for path in opened}) == 2  # the raw and the distilled corpus
    assert stale_directories.isdisjoint(opened)
    assert len(list(run_directory.glob("vocabularies/hints-*"))) == 2

    increment_versions("training", "tokens")
    assert list_tasks(config).outputs["student"] == student  # an intermediate version is reused too


def test_a_model_is_reused_when_its_imported_translations_and_prior_are_rebuilt(release):
    write_lines(release / "forward.txt", [target for _, target in read_pairs(release / "data/train")])
    options = {"student": "mask-predict", "recipe": "kd", "prior": "wad", "steps": 2}
    config = build_release_config(release, forward_data=release / "forward.txt", **options)
    before = list_tasks(config)
    (release / "run" / before.outputs["student"]).mkdir()
    increment_versions("translation_import", "prior")
    after = list_tasks(config)
    assert after.corpora["forward"] != before.corpora["forward"]
    assert after.outputs["prior"] != before.outputs["prior"]
    assert after.models["student"] == before.models["student"]


def test_a_rebuilt_corpus_excludes_the_test_sets_of_the_first_start(release):
    write_pairs(release / "later", read_pairs(release / "data/train")[:20])
    config = build_release_config(release, test=release / "later")
    before = list_tasks(config)
    increment_versions("cleaning")
    after = list_tasks(config)
    assert len(list(release.glob("run/corpora/*"))) == 2
    assert after.outputs == before.outputs


def test_a_new_reader_version_recomputes_the_text_digest(release, monkeypatch):
    config = build_release_config(release)
    calls, compute_digest = [], Corpus.text_digest
    monkeypatch.setattr(Corpus, "text_digest", lambda corpus: calls.append(corpus) or compute_digest(corpus))
    list_tasks(config)
    assert not calls
    increment_versions("reading")
    list_tasks(config)
    assert len(calls) == 2  # the training and the validation corpus


def test_the_export_command_does_not_reuse_a_stale_export(release):
    arguments = {"out": release / "export-int8", "valid": release / "data/train", "precision": "int8"}
    assert longtail.export_model(release / "run", **arguments)["precision"] == "int8"
    increment_versions("export")
    with pytest.raises(InputError, match=REUSE_MESSAGE):
        longtail.export_model(release / "run", **arguments)


def test_the_distill_command_reuses_finished_text_and_restarts_unfinished_text(release, monkeypatch, capsys):
    arguments, finished, unfinished = (release / "run", release / "data/valid"), release / "a", release / "b"
    with monkeypatch.context() as patch:
        patch.setattr(distill, "remove_shards", lambda *_: None)
        counts = longtail.distill(*arguments, finished)
    shutil.copytree(finished, unfinished)
    (unfinished / "train.xb").unlink()
    shard = next(unfinished.glob(".shards-*/*.txt"))
    shard.write_text("stale\n" * len(shard.read_text().splitlines()))
    before = (finished / "train.xb").stat().st_mtime_ns
    increment_versions("distillation")

    assert longtail.distill(*arguments, finished) == longtail.distill(*arguments, unfinished) == counts
    assert capsys.readouterr().err.count(REUSE_MESSAGE) == 1
    assert (finished / "train.xb").stat().st_mtime_ns == before
    assert (unfinished / "train.xb").read_text() == (finished / "train.xb").read_text()
    assert not shard.exists()
