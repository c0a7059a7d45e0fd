import errno
import json
from copy import replace
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file
from toy import CPU, build_job

from longtail import LongtailError, Translator
from longtail.training import checkpoints, jobs
from longtail.training.jobs import train_model
from longtail.training.settings import PAPER_DEFAULTS, WeightInit
from longtail.training.trainer import Trainer


def read_summary(directory):
    return json.loads((directory / "training.json").read_text())


def mock_validation(monkeypatch, scores):
    """Validation gives these scores in turn. Returns the weights that each one was asked about."""
    scores, validated_weights = iter(scores), []

    def validate(trainer, stage, search=None):
        validated_weights.append({name: tensor.clone() for name, tensor in trainer.optimizer.get_weights().items()})
        return next(scores)

    monkeypatch.setattr(Trainer, "validate", validate)
    return validated_weights


def inject_nan_gradients(monkeypatch, when):
    original = Trainer.train_step

    def train_step(trainer, batches, learning_rate):
        if when(trainer.state.step):
            trainer.optimizer.accumulate(
                [weight.detach() * torch.nan for weight in trainer.optimizer.compute_model.parameters()]
            )
        return original(trainer, batches, learning_rate)

    monkeypatch.setattr(Trainer, "train_step", train_step)


def test_every_stage_runs_and_the_best_of_the_last_are_averaged(data, tmp_path, monkeypatch):
    validated_weights = mock_validation(monkeypatch, [50, 50, 50, 9, 1, 8, 7, 2, 6, 5, 9])
    train_model(build_job(recipe="raw:3 > forward:7", steps=10, validate_every=1), data, CPU, tmp_path, "test")
    assert [(stage["best_step"], stage["best_valid_bleu"]) for stage in read_summary(tmp_path)["stages"]] == [
        (3, 50),
        (4, 9),
    ]
    assert read_summary(tmp_path)["averaged_steps"] == [4, 6, 7, 9, 10]
    mean = {
        name: sum(validated_weights[step - 1][name] for step in (4, 6, 7, 9, 10)) / 5 for name in validated_weights[0]
    }
    torch.testing.assert_close(load_file(tmp_path / "model.safetensors"), mean)


def test_a_clearly_worse_average_gives_way_to_the_best_checkpoint(data, tmp_path, monkeypatch):
    validated_weights = mock_validation(monkeypatch, [1, 20, 10, 19])
    train_model(build_job(steps=3, validate_every=1), data, CPU, tmp_path, "test")
    torch.testing.assert_close(load_file(tmp_path / "model.safetensors"), validated_weights[1], atol=0, rtol=0)


def test_a_non_finite_step_is_skipped_and_counted(data, tmp_path, monkeypatch):
    inject_nan_gradients(monkeypatch, lambda step: step in (3, 4, 11))
    train_model(build_job(), data, CPU, tmp_path, "test")
    assert read_summary(tmp_path)["skipped_steps"] == 3
    assert all(tensor.isfinite().all() for tensor in load_file(tmp_path / "model.safetensors").values())


def test_persistent_non_finite_steps_stop_the_run_and_keep_the_checkpoint(data, tmp_path, monkeypatch):
    inject_nan_gradients(monkeypatch, lambda step: step >= 6)
    with pytest.raises(LongtailError, match="not finite for 10 steps in a row"):
        train_model(build_job(steps=30, validate_every=5), data, CPU, tmp_path, "test")
    tensors, state = checkpoints.load_checkpoint(checkpoints.get_checkpoint_path(tmp_path))
    assert state.step == 5
    assert all(tensor.isfinite().all() for tensor in tensors.values())
    assert not (tmp_path / "model.json").exists()


def test_a_full_disk_leaves_the_previous_checkpoint(data, tmp_path, monkeypatch):
    original, path = Path.write_bytes, checkpoints.get_checkpoint_path(tmp_path)

    def write_half(target, content):
        if path.exists() and path.name in target.name:
            original(target, content[: len(content) // 2])
            raise OSError(errno.ENOSPC, "No space left on device")
        return original(target, content)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", write_half)
        with pytest.raises(OSError, match="No space"):
            train_model(build_job(validate_every=5, average=1), data, CPU, tmp_path, "test")
    assert checkpoints.load_checkpoint(path)[1].step == 5
    train_model(build_job(validate_every=5, average=1), data, CPU, tmp_path, "test")
    assert read_summary(tmp_path)["stages"][0]["end"] == 20


def test_resuming_from_pretraining_equals_training_straight_through(data, tmp_path):
    two_stages = build_job(recipe="raw > forward:2", steps=12)
    for name in ("pretrained", "branched", "straight"):
        (tmp_path / name).mkdir()
    jobs.pretrain(two_stages, data, CPU, tmp_path / "pretrained", "test")
    train_model(two_stages, data, CPU, tmp_path / "branched", "test", WeightInit(tmp_path / "pretrained", "resume"))
    train_model(two_stages, data, CPU, tmp_path / "straight", "test")
    assert len({(tmp_path / name / "model.safetensors").read_bytes() for name in ("branched", "straight")}) == 1
    assert [stage["start"] for stage in read_summary(tmp_path / "branched")["stages"]] == [4]


def test_training_leaves_the_callers_random_state_alone(data, tmp_path):
    before = torch.get_rng_state()
    train_model(build_job(steps=2), data, CPU, tmp_path, "test")
    assert torch.equal(torch.get_rng_state(), before)


def test_the_paper_always_takes_the_average(data, tmp_path, monkeypatch):
    mock_validation(monkeypatch, [1, 20, 10, 5])
    train_model(build_job(steps=3, validate_every=1, **PAPER_DEFAULTS), data, CPU, tmp_path, "test")
    assert read_summary(tmp_path)["averaged_steps"] == [1, 2, 3]


def read_stage_boundaries(directory):
    return [(stage["start"], stage["end"]) for stage in read_summary(directory)["stages"]]


@pytest.mark.parametrize(
    ("reached", "expected"), [(18.0, [(0, 10), (10, 34), (34, 70)]), (17.9, [(0, 20), (20, 40), (40, 70)])]
)
def test_raw_pretraining_stops_at_nine_tenths_of_the_reference(data, tmp_path, monkeypatch, reached, expected):
    monkeypatch.setattr(Trainer, "validate", lambda self, *_: reached if self.state.step >= 10 else 1.0)
    job = replace(build_job(recipe="lfr", steps=70, validate_every=5, batch_tokens=64), reference_bleu=20.0)
    train_model(job, data, CPU, tmp_path, "test")
    assert read_stage_boundaries(tmp_path) == expected
    points = [json.loads(line) for line in (tmp_path / "curves.jsonl").read_text().splitlines()]
    assert max(point["step"] for point in points if point["stage"] == "raw") == expected[0][1]


def test_an_early_stop_outlives_a_kill(data, tmp_path, monkeypatch):
    monkeypatch.setattr(Trainer, "validate", lambda *_: 50.0)
    job = replace(build_job(recipe="lfr", steps=28, validate_every=4, schedule="staged-cosine"), reference_bleu=20.0)
    uninterrupted, resumed = tmp_path / "whole", tmp_path / "cut"
    uninterrupted.mkdir(), resumed.mkdir()
    train_model(job, data, CPU, uninterrupted, "test")
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        inject_nan_gradients(patch, lambda step: step == 5 and 1 / 0)
        train_model(job, data, CPU, resumed, "test")
    train_model(job, data, CPU, resumed, "test")
    assert read_stage_boundaries(resumed) == [(0, 4), (4, 13), (13, 28)]
    assert (resumed / "model.safetensors").read_bytes() == (uninterrupted / "model.safetensors").read_bytes()


@pytest.mark.parametrize(("last", "rising"), [(31.0, True), (30.4, False), (25.0, False)])
def test_the_summary_says_whether_validation_was_still_rising(data, tmp_path, monkeypatch, last, rising):
    mock_validation(monkeypatch, [10, 20, 30, 29, last])
    train_model(build_job(steps=5, validate_every=1, average=1), data, CPU, tmp_path, "test")
    assert read_summary(tmp_path)["still_rising"] is rising


def test_the_weakest_search_that_validates_about_best_is_stored_unless_the_job_names_one(data, tmp_path, monkeypatch):
    monkeypatch.setattr(
        Trainer, "validate", lambda _, stage, search=None: -0.4 * abs(search.blank_penalty - 1.5) if search else 0
    )
    for name, decoding, stored in (("free", None, 1.0), ("named", {"blank_penalty": 0.0}, 0.0)):
        (tmp_path / name).mkdir()
        train_model(replace(build_job("ctc", steps=2), decoding=decoding), data, CPU, tmp_path / name, "test")
        assert Translator(tmp_path / name).options.blank_penalty == stored
