"""The n-gram matching loss for CTC models (after Shao and Feng 2022).

The CTC loss requires the whole target in order. Human translations vary too much in order for that, and a one-pass
model learns a mixture of their orders. This loss credits each n-gram at any position, so it can learn from raw text.
"""

from collections.abc import Iterator

import torch
from torch import Tensor
from torch.nn import functional as F

from longtail.text.vocabulary import BOS, EOS, PAD

MAX_NGRAM_ORDER = 3  # with bigrams only, a model learns to emit a phrase at both of its probable positions
_MIN_LOG_PROB = -20.0


def compute_ngram_mismatch(blank_log_probs: Tensor, token_log_probs: Tensor, target: Tensor) -> Tensor:
    """Return [B]: the fraction of unmatched n-grams in the longer of the expected output and the target.

    Args:
        blank_log_probs: [B, L], for the blank at each canvas position; 0 at padding.
        token_log_probs: [B, N, L], for each token of `target` at each canvas position.
        target: [B, N], from BOS to EOS, both of which count as tokens.
    """
    is_same_token, token_mask = target[:, :, None] == target[:, None, :], target != PAD
    probabilities = token_log_probs.exp() * (target > EOS)[..., None]
    # CTC merges a token at two adjacent positions. The probability of that is available only for the target's tokens.
    merge_counts = (probabilities * _shift_right(probabilities, 1)).sum(2) / is_same_token.sum(2)
    expected_length = (1 - blank_log_probs.exp()).sum(1) - merge_counts.sum(1) + 2
    length = torch.maximum(expected_length, token_mask.sum(1))

    with_boundaries = torch.cat([(target == BOS)[..., None], probabilities, (target == EOS)[..., None]], 2)
    is_repeat = target[:, 1:] == target[:, :-1]
    expected_counts = _compute_expected_counts(F.pad(blank_log_probs, (1, 1)), with_boundaries, is_repeat)
    is_same_ngram, match_ratios = is_same_token, []
    for offset, counts in enumerate(expected_counts):  # n-grams of order offset + 1
        if offset:
            is_same_ngram = is_same_ngram[:, :-1, :-1] & is_same_token[:, offset:, offset:]
        matches = (counts / is_same_ngram.sum(2)).clamp(max=1) * token_mask[:, offset:]
        match_ratios.append(matches.sum(1) / (length - offset))
    return 1 - torch.stack(match_ratios).mean(0)


def _compute_expected_counts(blank_log_probs: Tensor, probabilities: Tensor, is_repeat: Tensor) -> Iterator[Tensor]:
    """Yield [B, N + 1 - n] for each order n: the output's expected count of the n-gram at each target position."""
    cumulative = blank_log_probs.clamp(min=_MIN_LOG_PROB).cumsum(1)
    # [B, from, to]: the probability that only blanks lie between two positions.
    transitions = (_shift_right(cumulative, 1)[:, None] - cumulative[:, :, None]).clamp(max=0).exp().triu(1)
    yield (probabilities * (1 - _shift_right(probabilities, 1))).sum(2)
    ends = probabilities  # that the n-gram has been emitted, with its last token at this position
    for offset in range(1, MAX_NGRAM_ORDER):
        prefixes = ends[:, :-1]
        starts = probabilities[:, offset:] * (
            prefixes @ transitions - is_repeat[:, offset - 1 :, None] * _shift_right(prefixes, 1)
        )
        yield starts.sum(2)
        if offset + 1 < MAX_NGRAM_ORDER:
            ends = _scan_linear_recurrence(starts, probabilities[:, offset:])


def _scan_linear_recurrence(inputs: Tensor, factors: Tensor) -> Tensor:
    """Return x with `x[t] = inputs[t] + factors[t] * x[t - 1]`, by a parallel prefix scan."""
    for power in range((inputs.shape[-1] - 1).bit_length()):
        inputs = inputs + factors * _shift_right(inputs, 1 << power)
        factors = factors * _shift_right(factors, 1 << power)
    return inputs


def _shift_right(values: Tensor, distance: int) -> Tensor:
    return F.pad(values[..., :-distance], (distance, 0))
