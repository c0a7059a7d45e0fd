from dataclasses import replace

import pytest
import torch
from toy import CPU, build_job

from longtail.training.adam import AdamW
from longtail.training.muon import Muon, orthogonalise
from longtail.training.trainer import Trainer


@pytest.mark.parametrize("size", [1e-6, 1.0, 1e4])
def test_orthogonalise_evens_out_the_singular_values(size):
    matrices = torch.randn(3, 32, 96, generator=torch.Generator().manual_seed(0)) * torch.linspace(0.2, 1, 96) * size
    result = orthogonalise(matrices)
    values = torch.linalg.svdvals(result)
    assert values.min() > 0.6
    assert values.max() < 1.25
    left, _, right = torch.linalg.svd(matrices, full_matrices=False)
    assert torch.cosine_similarity(result.flatten(1), (left @ right).flatten(1)).min() > 0.95
    assert not orthogonalise(torch.zeros(1, 4, 4)).any()


def test_muon_moves_like_torchs():
    torch.manual_seed(0)
    start = [torch.randn(shape) * 0.1 for shape in [(32, 96), (96, 32), (48, 64)]]
    actual, expected = ([matrix.clone().requires_grad_() for matrix in start] for _ in range(2))
    muon = Muon(actual, weight_decay=0.1, dtype=torch.float32)
    reference = torch.optim.Muon(expected, lr=0.01, weight_decay=0.1, adjust_lr_fn="match_rms_adamw")
    for _ in range(5):
        for parameter, reference_parameter in zip(actual, expected, strict=True):
            parameter.grad = torch.randn_like(parameter)
            reference_parameter.grad = parameter.grad.clone()
        muon.step(0.01, torch.tensor(1.0), torch.tensor(True))
        reference.step()
    for parameter, reference_parameter, initial in zip(actual, expected, start, strict=True):
        assert (parameter - reference_parameter).norm() < 0.3 * (reference_parameter - initial).norm()


def test_adamw_moves_exactly_like_torchs():
    torch.manual_seed(0)
    start = {"used": torch.randn(8, 4), "unused": torch.randn(4)}
    actual, expected = ({name: w.clone().requires_grad_() for name, w in start.items()} for _ in range(2))
    adam = AdamW(actual, weight_decay=0.1)
    reference = torch.optim.AdamW(expected.values(), lr=0.01, betas=(0.9, 0.98), weight_decay=0.1, fused=True)
    for grad_scale in (1.0, 4.0, 2.0):
        actual["used"].grad = torch.randn(8, 4)
        expected["used"].grad = actual["used"].grad / grad_scale
        adam.step(0.01, torch.tensor(grad_scale), torch.tensor(True))
        reference.step()
    torch.testing.assert_close(actual, expected, atol=0, rtol=0)


def test_accumulated_gradients_equal_those_of_one_batch(data, monkeypatch):
    def compute_gradients(split):
        trainer = Trainer(build_job(dropout=0.0, softmax_share=1.0), data, CPU)
        monkeypatch.setattr(trainer.optimizer, "step", lambda learning_rate: torch.tensor(True))
        batch = trainer.create_batch_stream(trainer.job.stages[0])[0]
        trainer.train_step([replace(batch, source=batch.source[rows], target=batch.target[rows]) for rows in split], 0)
        return [weight.grad for weight in trainer.optimizer.master_model.parameters()]

    torch.testing.assert_close(compute_gradients([slice(0, 5), slice(5, None)]), compute_gradients([slice(None)]))
