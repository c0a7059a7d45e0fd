"""`TranslationModel`, the base class of every family: the Transformer, its output layer and the token-level loss."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional as F

from longtail.decoding.arrays import BoolMask, Ids, Scores
from longtail.models.batch import Batch, TensorBatch, TokenLabels, copy_to_device
from longtail.models.loss import LossConfig, SampledSoftmax, get_chunk_size
from longtail.models.presets import TransformerConfig
from longtail.models.transformer import VOCABULARY_BLOCK_SIZE, Transformer


class TranslationModel(nn.Module):
    """A family adds its heads, `collate_batch`, `forward`, and the methods that its search calls.

    A subclass is constructed as `cls(config, vocabulary_size, dropout, **cls.fit_hyperparameters(...))`. The names of
    submodules and parameters are the keys of `model.safetensors`.
    """

    logit_mask: Tensor  # [padded vocabulary]: -inf for tokens that decoding must not emit, else 0

    def __init__(
        self, config: TransformerConfig, vocabulary_size: int, dropout: float, banned_tokens: tuple[int, ...]
    ) -> None:
        super().__init__()
        self.vocabulary_size = vocabulary_size
        self.transformer = Transformer(config, vocabulary_size, dropout)
        logit_mask = torch.zeros(len(self.transformer.embedding))
        logit_mask[list(banned_tokens)] = -torch.inf
        logit_mask[vocabulary_size:] = -torch.inf
        self.register_buffer("logit_mask", logit_mask, persistent=False)

    @property
    def device(self) -> torch.device:
        return self.logit_mask.device

    @staticmethod
    def fit_hyperparameters(source_lengths: np.ndarray, target_lengths: np.ndarray) -> dict[str, float]:
        """Return constructor arguments that depend on the corpus's sentence lengths. They are stored with the model."""
        return {}

    def collate_batch(self, batch: Batch, config: LossConfig) -> TensorBatch:
        """Return the input of `forward` for the shard `batch.rows`, as host tensors.

        All sampling (from `batch.rng`) and all data-dependent indexing happens here, in NumPy. It reads no weights.
        """
        raise NotImplementedError

    def forward(self, batch: Any, config: LossConfig) -> Tensor:
        """Return the shard's part of the micro-batch's mean loss. `batch` is from `collate_batch`, on `device`."""
        raise NotImplementedError

    def score_words(self, source: Ids, target: Ids, sentence_indices: Ids, word_masks: BoolMask) -> Scores | None:
        """Return the log-probability of each word of `target`, or None if the family does not define it.

        Word i is the tokens at `word_masks[i]` [words, T] in row `sentence_indices[i]`.
        """
        return None

    def to_tensor(self, array: NDArray[Any]) -> Tensor:
        """Return `array` on `device`, without synchronizing."""
        return copy_to_device(torch.from_numpy(array), self.device)

    def select_states(self, states: Tensor, position_mask: BoolMask) -> Tensor:
        """Return [N, D]: `states` [B, T, D] where the host array `position_mask` [B, T] is true."""
        return gather_positions(states, self.to_tensor(np.flatnonzero(position_mask)))

    def create_softmax(self, batch: TensorBatch, config: LossConfig) -> SampledSoftmax:
        """Return the output layer over the sampled tokens of `batch`."""
        embeddings = F.embedding(batch.softmax_token_ids, self.transformer.embedding)
        return SampledSoftmax(batch.softmax_token_ids, batch.softmax_weights, embeddings, config.label_smoothing)

    def compute_token_loss(
        self, states: Tensor, labels: TokenLabels, softmax: SampledSoftmax, config: LossConfig
    ) -> Tensor:
        """Return the scaled cross-entropy of `states` [N, D], the decoder states at `labels.positions`.

        At aligned positions, it is interpolated with the KL divergence from the lexical prior (Ding et al. 2021).
        """
        total = softmax.compute_loss(states, labels.columns)
        if config.prior and labels.prior:
            indices, source_token_ids = labels.prior.indices, labels.prior.source_token_ids
            log_probs = self.compute_log_probs(states[indices]).gather(1, config.prior.token_ids[source_token_ids])
            divergence = F.kl_div(log_probs, config.prior.probabilities[source_token_ids], reduction="sum")
            replaced_loss = softmax.compute_loss(states[indices], labels.columns[indices])
            total = total + labels.prior.weight * (divergence - replaced_loss)
        return total * labels.scale

    def score_labels(self, states: Tensor, labels: Ids) -> Scores:
        """Return [N]: the log-probability that each of `states` [N, D] gives its token in `labels`."""
        chunk_size = get_chunk_size(states, self.vocabulary_size)
        label_chunks = torch.split(self.to_tensor(labels[:, None]), chunk_size)
        log_probs = [
            self.compute_log_probs(state_chunk).gather(1, label_chunk)[:, 0]
            for state_chunk, label_chunk in zip(torch.split(states, chunk_size), label_chunks, strict=True)
        ]
        return torch.cat(log_probs).numpy(force=True)

    def predict_top_k(self, states: Tensor, top_k: int) -> tuple[Ids, Scores]:
        """Return the `top_k` most probable tokens for `states` [N, D], and their log-probabilities, each [N, top_k]."""
        chunks = torch.split(states, get_chunk_size(states, self.vocabulary_size))
        results = [select_top_k(self.compute_log_probs(chunk), top_k) for chunk in chunks]
        token_ids, log_probs = (torch.cat(parts).numpy(force=True) for parts in zip(*results, strict=True))
        return token_ids, log_probs

    def compute_log_probs(self, states: Tensor) -> Tensor:
        """Return fp32 log-probabilities [N, padded vocabulary] for `states` [N, D], under the full softmax."""
        return F.linear(states, self.transformer.embedding, self.logit_mask).log_softmax(-1, dtype=torch.float32)


def gather_positions(states: Tensor, positions: Tensor) -> Tensor:
    """Return [N, D]: `states` [B, T, D] at the flat `positions`. Only these go through the output layer."""
    return states.flatten(0, 1).index_select(0, positions)


def select_top_k(scores: Tensor, top_k: int) -> tuple[Tensor, Tensor]:
    """Return the indices and values of `scores.topk(top_k)`, several times faster on a CPU.

    The top k entries of a row lie in the k blocks with the largest maxima, so only those are searched.
    """
    blocks = scores.view(len(scores), -1, VOCABULARY_BLOCK_SIZE)
    top_blocks = blocks.amax(2).topk(min(top_k, blocks.shape[1])).indices
    rows = torch.arange(len(scores), device=scores.device)[:, None]
    values, indices = blocks[rows, top_blocks].flatten(1).topk(top_k)
    block_starts = top_blocks.gather(1, indices // VOCABULARY_BLOCK_SIZE) * VOCABULARY_BLOCK_SIZE
    return block_starts + indices % VOCABULARY_BLOCK_SIZE, values
