import numpy as np
import pytest
import torch
from torch.nn import functional as F

from longtail.models import loss
from longtail.models.base import select_top_k
from longtail.models.dropout import apply_dropout, use_dropout_rng
from longtail.models.loss import SampledSoftmax, sample_softmax_candidates

VOCABULARY_SIZE = 300


@pytest.fixture
def problem():
    torch.manual_seed(0)
    states, embeddings = (torch.randn(rows, 16).mul(0.5).requires_grad_() for rows in (600, VOCABULARY_SIZE))
    return states, embeddings, np.random.default_rng(0).integers(5, 40, 600)


def compute_sampled_loss(states, embeddings, labels, ratio, smoothing, seed=0):
    candidates = sample_softmax_candidates(labels, VOCABULARY_SIZE, ratio, np.random.default_rng(seed))
    token_ids, weights = torch.from_numpy(candidates.token_ids), torch.from_numpy(candidates.weights)
    softmax = SampledSoftmax(token_ids, weights, embeddings[token_ids], smoothing)
    total = softmax.compute_loss(states, torch.from_numpy(candidates.get_columns(labels)))
    return total, *torch.autograd.grad(0.3 * total, (states, embeddings))


def compute_reference_loss(states, embeddings, labels, smoothing):
    total = F.cross_entropy(states @ embeddings.T, torch.from_numpy(labels), reduction="sum", label_smoothing=smoothing)
    return total, *torch.autograd.grad(0.3 * total, (states, embeddings))


@pytest.mark.parametrize("smoothing", [0.0, 0.1])
def test_the_full_softmax_equals_torchs_in_value_and_gradient(problem, smoothing, monkeypatch):
    monkeypatch.setattr(loss, "_CPU_CHUNK_LOGITS", 1)  # several chunks, the last one short
    torch.testing.assert_close(
        compute_sampled_loss(*problem, 1.0, smoothing),
        compute_reference_loss(*problem, smoothing),
        atol=1e-4,
        rtol=1e-4,
    )


def test_the_sampled_softmax_averages_to_the_full_one(problem):
    draws = [compute_sampled_loss(*problem, 0.25, 0.1, seed) for seed in range(200)]
    for mean, expected in zip(
        (sum(parts) / 200 for parts in zip(*draws, strict=True)), compute_reference_loss(*problem, 0.1), strict=True
    ):
        assert (mean - expected).norm() < 0.08 * expected.norm()


def test_select_top_k_equals_topk():
    scores = torch.randn(50, 640, generator=torch.Generator().manual_seed(0))
    scores[0, :9] += 10  # all in one block
    for count in (1, 6, 30):
        token_ids, top = select_top_k(scores, count)
        assert torch.equal(token_ids, scores.topk(count).indices)
        assert torch.equal(top, scores.topk(count).values)


def test_dropout_keeps_the_mean_and_draws_anew():
    with use_dropout_rng(np.random.default_rng(0), first_row=0):
        first, second = (apply_dropout(torch.ones(200, 10, 50), 0.3) for _ in range(2))
    assert float((first == 0).float().mean()) == pytest.approx(0.3, abs=0.01)
    assert float(first.mean()) == pytest.approx(1, abs=0.01)
    assert float(((first == 0) & (second == 0)).float().mean()) == pytest.approx(0.09, abs=0.01)


def test_in_bf16_a_token_that_is_nearly_certain_keeps_its_gradient():
    def compute_gradient(dtype):
        states = torch.tensor([[[7.0, 0.0]]], dtype=dtype, requires_grad=True)
        layer = SampledSoftmax(None, torch.ones(2), torch.eye(2, dtype=dtype), 0.0)
        return torch.autograd.grad(layer.compute_log_probs(states, torch.tensor([[0]])).sum(), states)[0].float()

    torch.testing.assert_close(compute_gradient(torch.bfloat16), compute_gradient(torch.float32), atol=0, rtol=0.01)
