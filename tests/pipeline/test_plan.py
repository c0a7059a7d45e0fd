import re

import pytest
import torch
from toy import build_quick_config, snapshot_files

import longtail
from longtail import InputError, RunConfig
from longtail.models.presets import PRESETS
from longtail.pipeline import defaults
from longtail.pipeline.run import prepare_and_plan
from longtail.pipeline.spec import RunSpec
from longtail.pipeline.store import ArtifactStore
from longtail.training import probe


@pytest.fixture(autouse=True)
def steady_pace(monkeypatch):
    monkeypatch.setattr(
        probe, "measure_throughput", lambda *args, **kwargs: probe.Throughput(step_seconds=1.0, token_seconds=1e-3)
    )


@pytest.fixture
def plan(corpus, tmp_path):
    def plan(**changes):
        values = {"steps": None, "teacher_steps": None, "dry_run": True} | changes
        return longtail.run(build_quick_config(corpus, tmp_path / "run", **values))["plan"]

    return plan


def test_a_dry_run_prints_the_plan_and_writes_nothing(plan, tmp_path, capsys):
    plan(steps=700, teacher_steps=600)
    shown = capsys.readouterr().err
    assert "raw 200 > reverse+forward 200 > forward 200 > match raw+reverse 100" in shown
    assert "Estimated time: 27 min" in shown  # 1,500 steps of a second, validation, and translating
    assert not (tmp_path / "run").exists()


def test_the_plan_gives_each_models_hyperparameters(plan, capsys):
    plan(
        steps=700, student_training={"batch_tokens": 256, "accumulate": 2, "learning_rate": 0.002, "dropout": [0, 0.2]}
    )
    stderr = capsys.readouterr().err
    assert re.search(r"parameters +batch tokens +learning rate +dropout +epochs", stderr)
    assert re.search(r"student +0\.\d\dM +512 +0\.002 +0/0\.2 +\d+\.\d\n", stderr)


def test_a_dry_run_plans_for_an_absent_gpu(plan, monkeypatch, capsys):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)
    gpu_plan = plan(device="cuda", precision="auto")
    assert "made for cuda, bf16" in capsys.readouterr().err
    assert gpu_plan["estimated_seconds"] is None
    assert gpu_plan["teacher"]["steps"] < plan()["teacher"]["steps"]  # a GPU takes larger batches
    for changes, message in (({"time": "1h"}, "leave --time out"), ({"dry_run": False}, "no device cuda:0$")):
        with pytest.raises(InputError, match=message):
            plan(device="cuda", **changes)


def test_a_dry_run_shows_what_is_done(finished, corpus, capsys):
    before = snapshot_files(finished[0])
    longtail.run(build_quick_config(corpus, finished[0], steps=50, teacher_steps=300, dry_run=True))
    assert capsys.readouterr().err.count(" done\n") == 5
    assert snapshot_files(finished[0]) == before


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"baseline": True},
        {"recipe": "kd", "bit": False},
        {"teacher_steps": 100},
        {"recipe": "diversification", "teachers": 2},
        {"training": {"dropout": [0.1, 0.2]}},
        {"paper": True},
        {"recipe": "raw", "warm_start": False},
    ],
)
@pytest.mark.parametrize(("time", "seconds"), [("10m", 600), ("0.25h", 900)])
def test_the_plan_fills_the_time_budget(plan, changes, time, seconds):
    assert 0.85 * seconds < plan(time=time, **changes)["estimated_seconds"] <= seconds


def test_a_tight_budget_takes_a_cheaper_search_and_a_smaller_model(plan, monkeypatch, capsys):
    def pace(job, data, hardware, steps, engine):
        return probe.Throughput(
            step_seconds=(job.shape.width / 64) ** 2, token_seconds=0.01 * engine.keywords["options"].rows_per_sentence
        )

    monkeypatch.setattr(probe, "measure_throughput", pace)
    assert plan(preset=None, time="10h")["teacher"]["preset"] == "mini"
    assert "beam 5" in capsys.readouterr().err
    tight = plan(preset=None, time="15m")
    assert (tight["teacher"]["preset"], tight["student"]["preset"]) == ("tiny", "tiny")
    assert tight["estimated_seconds"] <= 900
    assert "beam 1" in capsys.readouterr().err


def test_a_hopeless_budget_is_refused(plan):
    with pytest.raises(InputError, match="--time 5s is too short"):
        plan(time="5s")


@pytest.mark.parametrize("time", [None, "10m"])
def test_steps_never_change_the_teachers(plan, time):
    assert plan(time=time, steps=50)["teacher"] == plan(time=time)["teacher"]


def test_the_plan_is_frozen_at_first_start(corpus, tmp_path, monkeypatch):
    def planned(out):
        spec = RunSpec(build_quick_config(corpus, out, preset=None, steps=None, teacher_steps=None), has_student=True)
        with ArtifactStore.open(out, dry_run=False) as store:
            run_plan = prepare_and_plan(spec, store)
            return run_plan.teacher, run_plan.student

    first = planned(tmp_path / "run")
    monkeypatch.setattr(defaults, "get_default_preset", lambda work: "small")
    monkeypatch.setattr(defaults, "MIN_STEPS", 5000)
    assert planned(tmp_path / "run") == first != planned(tmp_path / "new")


def test_defaults_grow_with_the_corpus_and_the_hardware():
    def chosen(pairs, is_gpu):
        work = defaults.Workload(pairs, 25 * pairs, 1000, is_gpu, defaults.estimate_relative_speed(is_gpu, "fp32", 2))
        return PRESETS[defaults.get_default_preset(work)].width, defaults.get_teacher_token_budget(work)

    for smaller, larger in (((30_000, False), (300_000, False)), ((300_000, False), (300_000, True))):
        assert all(a < b for a, b in zip(chosen(*smaller), chosen(*larger), strict=True))
    assert [defaults.get_default_vocabulary_size(size) for size in (100, 4e6, 1e10)] == [1000, 8000, 32_000]


@pytest.mark.parametrize("steps", [300, 3000, 100_000])
def test_validation_is_a_small_part_of_the_work(steps):
    work = defaults.Workload(30_000, 450_000, 3000, False, 1.0)
    settings = defaults.resolve_training_settings(work, PRESETS["small"], steps, {})
    validations = steps / settings.validate_every + 3
    assert validations >= 10
    assert validations * settings.validation_sentences * 15 < 0.08 * steps * settings.batch_tokens


def test_flags_take_precedence_over_the_config_file(tmp_path):
    text = 'src = "en"\ntgt = "de"\ntrain = "a"\nout = "b"\nteacher-steps = 5\nseed = 2\n[training]\ndropout = 0\n'
    (tmp_path / "run.toml").write_bytes(("\ufeff" + text.replace("\n", "\r\n")).encode())
    config = RunConfig.load(tmp_path / "run.toml", seed=3)
    assert (config.teacher_steps, config.seed, config.get_overrides("student")) == (5, 3, {"dropout": 0.0})


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"baselin": True}, "did you mean 'baseline'"),
        ({"training": {"drop_out": 0.1}}, "did you mean 'dropout'"),
        ({"student_training": {"dropout": 1.5}}, "dropout must be"),
        ({"training": {"optimizer": "sgd"}}, "muon, adam"),
        ({"preset": "smal"}, "did you mean 'small'"),
        ({"steps": "many"}, "steps must be a whole number"),
        ({"steps": True}, "steps must be a whole number"),
        ({"training": {"width": 65}}, "width must be"),
        ({"precision": "fp7"}, "unknown precision"),
        ({"training": {"dropout": [0.1, 2]}}, "dropout must be"),
        ({"training": {"dropout": []}}, "list of dropouts is empty"),
        ({"teacher_options": {"prefx": ""}}, "did you mean 'prefix'"),
        ({"adapt_teacher": True}, "needs --teacher"),
        ({"init": "model", "preset": "mini"}, "keeps its model's size"),
        ({"teacher": ""}, "teacher is empty"),
        ({"reference_bleu": 120}, "at most 100"),
        ({"seed": -1}, "seed must be"),
        ({"time": "2"}, "time must look like"),
        ({"tgt": "EN"}, "both"),
        ({"tgt": "../x"}, "not a language code"),
    ],
)
def test_mistakes_in_settings_are_named(changes, message):
    with pytest.raises(InputError, match=message):
        RunConfig.load(None, **{"src": "en", "tgt": "de", "train": "a", "out": "b"} | changes)
