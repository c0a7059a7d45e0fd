"""Every sharding of a step gives the same gradient. Without a GPU, torch's meta device takes the GPU code paths."""

from contextlib import nullcontext
from dataclasses import replace

import pytest
import torch
from toy import CPU, build_job

from longtail import LongtailError
from longtail.decoding.families import BUILTIN_FAMILIES
from longtail.models.hardware import Hardware
from longtail.models.loss import LossConfig
from longtail.training.trainer import Trainer


class MetaHardware(Hardware):
    """Takes a GPU's paths, and raises wherever the host asks for a value."""

    is_gpu = True

    def seeded(self, rng):
        return nullcontext()


LOSSES = [*((family, "raw") for family in BUILTIN_FAMILIES), ("ctc", "match raw")]
META = MetaHardware(torch.device("meta"), "bf16", 1)


def compute_gradient(trainer, monkeypatch):
    monkeypatch.setattr(trainer.optimizer, "step", lambda learning_rate: torch.tensor(True))
    batches = trainer.create_batch_stream(trainer.job.stages[0])
    largest_index = max(range(len(batches)), key=lambda index: len(batches[index].source))
    output = trainer.train_step([batches[largest_index]], 0.0)
    return output.metrics, [weight.grad for weight in trainer.optimizer.master_model.parameters()]


def limit_memory(trainer, rows):
    def check(model, inputs, loss):
        if len(inputs[0].source) > rows:
            raise torch.OutOfMemoryError("CUDA out of memory")

    trainer.optimizer.compute_model.register_forward_hook(check)
    return trainer


@pytest.mark.parametrize(("family", "recipe"), LOSSES)
def test_threads_and_a_shortage_of_memory_change_only_the_rounding(family, recipe, data, monkeypatch, capsys):

    job = build_job(family, recipe, batch_tokens=1600, dropout=0.2)
    expected = compute_gradient(Trainer(job, data, CPU), monkeypatch)
    torch.testing.assert_close(compute_gradient(Trainer(job, data, replace(CPU, threads=3)), monkeypatch), expected)
    torch.testing.assert_close(compute_gradient(limit_memory(Trainer(job, data, CPU), 40), monkeypatch), expected)
    assert "out of memory" in capsys.readouterr().err
    assert torch.get_num_threads() == CPU.threads


def test_a_pair_that_memory_cannot_hold_stops_the_training(data, monkeypatch):
    with pytest.raises(LongtailError, match="micro-batch of 1 pair"):
        compute_gradient(limit_memory(Trainer(build_job(), data, CPU), 0), monkeypatch)


def run_step_on_meta_device(family, recipe, data):
    trainer = Trainer(build_job(family, recipe, accumulate=2, pad_to=8), data, META)
    batches = trainer.create_batch_stream(trainer.job.stages[0])
    return trainer.train_step([batches[0], batches[1]], 1e-3)


@pytest.mark.parametrize(
    ("family", "recipe"), [("autoregressive", "raw"), ("mask-predict", "raw"), ("ctc", "match raw")]
)
def test_a_step_never_waits_for_the_device(family, recipe, data):
    output = run_step_on_meta_device(family, recipe, data)
    with pytest.raises(NotImplementedError, match="meta"):
        output.read()


@pytest.mark.parametrize(("family", "expected_call"), [("ctc", "F.ctc_loss("), ("levenshtein", ".predict_tokens(")])
def test_the_first_wait_for_the_device_is_the_documented_one(family, expected_call, data):
    """docs/scaling.md names them: PyTorch's CTC kernel, and the read of Levenshtein's draft."""
    with pytest.raises(NotImplementedError, match=r"(?i)meta") as raised:
        run_step_on_meta_device(family, "raw", data)
    assert any(expected_call in str(entry.statement) for entry in raised.traceback)


def test_two_layers_are_all_that_is_compiled_whatever_the_shapes(data):
    trainer, graphs = Trainer(build_job(pad_to=2), data, META), []
    trainer.optimizer.compute_model.transformer.compile_layers(lambda graph, inputs: graphs.append(graph) or graph)
    batches = trainer.create_batch_stream(trainer.job.stages[0])
    chosen = {
        (batch.source.shape, batch.target.shape): batch for batch in map(batches.__getitem__, range(len(batches)))
    }
    for batch in chosen.values():
        trainer.train_step([batch], 1e-3)
    assert len(chosen) >= 3
    assert 2 <= len(graphs) <= 4  # two sizes that are equal by chance at first cost one more each


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
@pytest.mark.parametrize("family", ["autoregressive", "mask-predict"])
def test_a_step_never_waits_for_a_real_gpu(family, data):
    trainer = Trainer(build_job(family, pad_to=8), data, Hardware.choose("cuda"))
    batches = trainer.create_batch_stream(trainer.job.stages[0])
    trainer.train_step([batches[0]], 1e-3)
    torch.cuda.set_sync_debug_mode("error")
    try:
        output = trainer.train_step([batches[1]], 1e-3)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert output.read()[0] > 0


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
@pytest.mark.parametrize("family", BUILTIN_FAMILIES)
def test_compiled_layers_train_like_plain_ones_on_a_gpu(family, data):
    def compute_losses(compiled):
        trainer = Trainer(build_job(family, dropout=0.0, pad_to=8), data, Hardware.choose("cuda"))
        if compiled:
            trainer.optimizer.compute_model.transformer.compile_layers()
        batches = trainer.create_batch_stream(trainer.job.stages[0])
        return [trainer.train_step([batches[step]], 3e-3).read()[0] for step in range(10)]

    assert compute_losses(compiled=True) == pytest.approx(compute_losses(compiled=False), rel=0.03)


@pytest.mark.parametrize("family", BUILTIN_FAMILIES)
def test_collation_draws_every_random_number_of_the_loss(family, data):
    trainer = Trainer(build_job(family), data, CPU)
    model, config = trainer.optimizer.compute_model.eval(), LossConfig(0.1, 0.1, use_model_roll_in=True)
    batch = trainer.create_batch_stream(trainer.stage)[0]
    first, second = model.collate_batch(batch, config), model.collate_batch(batch, config)
    assert model(first, config) == model(first, config) != model(second, config)
