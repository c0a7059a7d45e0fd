"""Training batches: `Batch` in NumPy on the host, and the `TensorBatch` that a model's `collate_batch` makes of it."""

from copy import deepcopy
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from longtail.decoding.arrays import BoolMask, Ids, compute_ranks, count_tokens
from longtail.models.loss import LossConfig, SampledSoftmaxCandidates
from longtail.text.vocabulary import BOS, EOS


@dataclass(frozen=True)
class Batch:
    """A micro-batch of padded token ids, of which `rows` is the shard to compute.

    Collation draws random numbers and counts labels over all rows, so the losses of the shards sum to the batch's.
    """

    source: Ids  # [B, S], ending in EOS
    target: Ids  # [B, T], from BOS to EOS
    rng: np.random.Generator
    aligned_source: Ids | None = None  # [B, T]: the source token aligned to each target token, or a special token
    rows: slice = field(default_factory=lambda: slice(None))

    @property
    def token_count(self) -> int:
        """Target tokens in all rows, including EOS."""
        return int((self.target > BOS).sum())

    def get_shard(self, start: int, end: int) -> Batch:
        """Return the shard of rows `start` to `end`, with a copy of `rng` so that every shard draws the same values."""
        return replace(self, rng=deepcopy(self.rng), rows=slice(start, end))


@dataclass(frozen=True, kw_only=True)
class TensorGroup:
    """A dataclass of tensors and nested groups that move to a device together."""

    def to(self, device: torch.device) -> Self:
        """Return this group with its tensors on `device`. Fields of other types stay on the host."""
        if device.type == "cpu":
            return self
        moved: dict[str, Any] = {}
        for name, value in vars(self).items():
            if isinstance(value, TensorGroup):
                moved[name] = value.to(device)
            elif isinstance(value, Tensor):
                moved[name] = copy_to_device(value, device)
        return replace(self, **moved)


@dataclass(frozen=True, kw_only=True)
class TensorBatch(TensorGroup):
    """The input of `forward`. Each family adds its decoder input and labels."""

    source: Tensor  # [B, S]
    softmax_token_ids: Tensor  # [K]: see `SampledSoftmaxCandidates`
    softmax_weights: Tensor  # [K]
    skipped_pair_count: int = 0  # pairs that the family cannot represent; for reporting, never read by `forward`


@dataclass(frozen=True, kw_only=True)
class PriorLabels(TensorGroup):
    """The predictions that the lexical prior applies to."""

    indices: Tensor  # [M], into the N predictions of `TokenLabels`
    source_token_ids: Tensor  # [M]: the aligned source tokens
    weight: Tensor  # scalar


@dataclass(frozen=True, kw_only=True)
class TokenLabels(TensorGroup):
    """The labels of a token-level cross-entropy."""

    positions: Tensor  # [N], into the decoder's flattened [B * T] states
    columns: Tensor  # [N], into the sampled softmax's tokens
    scale: Tensor  # scalar: 1 / the number of labels in all shards
    prior: PriorLabels | None


def collate_token_labels(
    batch: Batch, label_mask: BoolMask, candidates: SampledSoftmaxCandidates, config: LossConfig, shift: int = 0
) -> TokenLabels:
    """Return the labels of the shard `batch.rows`.

    Args:
        batch: the micro-batch.
        label_mask: [B, T], the target positions to predict, for all rows of `batch`.
        candidates: the sampled softmax, which must include every label.
        config: supplies the lexical prior, if any.
        shift: the decoder state at position t predicts the target token at t + `shift`.
    """
    shard_mask = label_mask[batch.rows]
    prior = None
    if config.prior and batch.aligned_source is not None:
        aligned_source = batch.aligned_source[batch.rows][shard_mask]
        is_aligned = aligned_source > EOS
        prior = PriorLabels(
            indices=get_flat_indices(is_aligned),
            source_token_ids=torch.from_numpy(aligned_source[is_aligned]),
            weight=create_scalar(config.prior.weight),
        )
    return TokenLabels(
        positions=get_flat_indices(shard_mask[:, shift:]),
        columns=torch.from_numpy(candidates.get_columns(batch.target[batch.rows][shard_mask])),
        scale=create_scalar(1 / int(label_mask.sum())),
        prior=prior,
    )


def sample_token_mask(target: Ids, rng: np.random.Generator) -> BoolMask:
    """Return a mask over `target` with k random tokens of each N-token sentence, for k uniform in 1..N."""
    mask_counts = rng.integers(1, count_tokens(target), endpoint=True)
    random_keys = np.where(target > EOS, rng.random(target.shape), np.inf)
    return compute_ranks(random_keys) < mask_counts[:, None]


def get_flat_indices(mask: BoolMask) -> Tensor:
    """Return the indices at which the flattened `mask` is true, as a host tensor."""
    return torch.from_numpy(np.flatnonzero(mask))


def create_scalar(value: float) -> Tensor:
    """Return `value` as a 0-d fp32 host tensor. A Python number in `forward` would be a constant of a traced graph."""
    return torch.from_numpy(np.array(value, np.float32))


def copy_to_device(tensor: Tensor, device: torch.device) -> Tensor:
    """Return the host `tensor` on `device`. A CUDA copy goes through pinned memory, so that it never synchronizes."""
    if device.type == "cuda":
        tensor = tensor.contiguous().pin_memory()
    return tensor.to(device, non_blocking=True)
