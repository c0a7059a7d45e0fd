"""Label-smoothed cross-entropy over a sampled softmax. The output layer is the largest matrix of a small model."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from longtail.decoding.arrays import Ids, Scores

_CPU_CHUNK_LOGITS, _GPU_CHUNK_LOGITS = 1 << 20, 1 << 28
_SAMPLE_SIZE_MULTIPLE = 64  # matrix kernels are planned anew for each new shape, so there should be few shapes


@dataclass(frozen=True)
class LexicalPrior:
    """The raw-data prior's table on the device, and its interpolation weight at one step."""

    token_ids: Tensor  # [source token, K]: target tokens
    probabilities: Tensor  # [source token, K]
    weight: float


@dataclass(frozen=True)
class LossConfig:
    """The settings of one step's loss.

    `forward` reads only `label_smoothing` and the prior's table, which are constant. `collate_batch` reads the rest,
    and passes on as tensors the values that change between steps.
    """

    label_smoothing: float
    softmax_ratio: float  # fraction of the tokens outside the batch that is sampled; 1 is the full softmax
    progress: float = 0.0  # fraction of the training steps done
    use_model_roll_in: bool = False  # Levenshtein also learns insertion on its own output
    prior: LexicalPrior | None = None
    use_matching: bool = False  # see `models.matching`


@dataclass(frozen=True)
class SampledSoftmaxCandidates:
    """The tokens that a batch's softmax is normalized over, on the host."""

    token_ids: Ids  # the batch's distinct labels in ascending order, then the sampled tokens
    weights: Scores  # importance weights: how many vocabulary tokens each one represents
    label_count: int

    def get_columns(self, labels: Ids) -> Ids:
        """Return the index in `token_ids` of each of the batch's `labels`."""
        return np.searchsorted(self.token_ids[: self.label_count], labels)


def sample_softmax_candidates(
    labels: Ids, vocabulary_size: int, ratio: float, rng: np.random.Generator
) -> SampledSoftmaxCandidates:
    """Return the tokens in `labels` and a uniform sample of at least `ratio` of the others (Jean et al. 2015)."""
    present = np.unique(labels)
    absent = np.delete(np.arange(vocabulary_size), present)
    size = math.ceil((len(present) + ratio * len(absent)) / _SAMPLE_SIZE_MULTIPLE) * _SAMPLE_SIZE_MULTIPLE
    sampled = rng.choice(absent, min(vocabulary_size, size) - len(present), replace=False)
    weights = np.ones(len(present) + len(sampled), np.float32)
    weights[len(present) :] = len(absent) / max(1, len(sampled))
    return SampledSoftmaxCandidates(np.concatenate([present, sampled]), weights, len(present))


@dataclass(frozen=True)
class SampledSoftmax:
    """The output layer over K candidate tokens, on the device."""

    token_ids: Tensor  # [K]
    weights: Tensor  # [K]
    embeddings: Tensor  # [K, D]
    label_smoothing: float

    def compute_loss(self, states: Tensor, columns: Tensor) -> Tensor:
        """Return the summed cross-entropy of `states` [N, D] for the labels at `columns` [N] of `token_ids`."""
        total: Tensor = _CrossEntropy.apply(states, self.embeddings, self.weights, columns, self.label_smoothing)
        return total

    def compute_log_probs(self, states: Tensor, columns: Tensor) -> Tensor:
        """Return fp32 [B, N, L]: the log-probabilities that `states` [B, L, D] give their row's `columns` [B, N]."""
        bias = self.weights.log().to(states.dtype)
        sentence_count = max(1, get_chunk_size(states, len(self.embeddings)) // states.shape[1])
        chunks = zip(torch.split(states, sentence_count), torch.split(columns, sentence_count), strict=True)
        results = []
        for state_chunk, column_chunk in chunks:
            # In bf16, a probability near 1 would round to 1, and its gradient to 0.
            log_probs = F.linear(state_chunk, self.embeddings, bias).log_softmax(-1, dtype=torch.float32)
            results.append(log_probs.gather(2, column_chunk[:, None].expand(-1, states.shape[1], -1)))
        return torch.cat(results).mT

    @torch.no_grad()
    def predict_tokens(self, states: Tensor) -> Tensor:
        """Return [N]: the candidate token with the highest logit for each of `states` [N, D]."""
        chunks = torch.split(states, get_chunk_size(states, len(self.embeddings)))
        columns = torch.cat([(chunk @ self.embeddings.T).max(1).indices for chunk in chunks])
        return self.token_ids[columns]


def get_chunk_size(states: Tensor, column_count: int) -> int:
    """Return how many rows of logits, each `column_count` wide, to compute at once on the device of `states`."""
    return max(256, (_CPU_CHUNK_LOGITS if states.is_cpu else _GPU_CHUNK_LOGITS) // column_count)


class _CrossEntropy(torch.autograd.Function):
    """Fused projection and cross-entropy. The forward pass computes each chunk's gradient while it is in cache."""

    @staticmethod
    def forward(
        ctx: Any, states: Tensor, embeddings: Tensor, weights: Tensor, labels: Tensor, smoothing: float
    ) -> Tensor:
        bias = weights.log().to(states.dtype)
        smoothing_mass = (weights * (smoothing / weights.sum())).to(states.dtype)
        states_grad, embeddings_grad = torch.empty_like(states), torch.zeros_like(embeddings)
        total = states.new_zeros((), dtype=torch.float32)
        chunk_size = get_chunk_size(states, len(embeddings))
        for start in range(0, len(states), chunk_size):
            rows = slice(start, start + chunk_size)
            chunk = states[rows]
            # Indexing, because `scatter_` on a CPU converts a whole bf16 matrix to fp32 and back.
            label_index = torch.arange(len(chunk), device=states.device), labels[rows]
            logits_grad = torch.addmm(bias, chunk, embeddings.T).softmax(-1)  # becomes softmax - smoothed target
            label_probabilities = logits_grad[label_index].float()
            total -= label_probabilities.clamp(min=1e-30).log().sum()
            logits_grad.index_put_(label_index, (label_probabilities - (1 - smoothing)).to(logits_grad.dtype))
            logits_grad.sub_(smoothing_mass)
            torch.mm(logits_grad, embeddings, out=states_grad[rows])
            embeddings_grad.addmm_(logits_grad.T, chunk)
        ctx.save_for_backward(states_grad, embeddings_grad)
        # Label smoothing adds smoothing * (label logit - mean logit).
        correction = smoothing * embeddings[labels] - smoothing_mass @ embeddings
        return total + (states * correction).sum(dtype=torch.float32)

    @staticmethod
    def backward(ctx: Any, output_grad: Tensor) -> tuple[Tensor, Tensor, None, None, None]:
        states_grad, embeddings_grad = ctx.saved_tensors
        return states_grad * output_grad, embeddings_grad * output_grad, None, None, None
