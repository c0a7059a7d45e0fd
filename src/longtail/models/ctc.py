"""A one-pass model: CTC over an upsampled source, trained with glancing (GLAT; Qian et al. 2021).

Shapes: B sentences, L decoder positions (the canvas), N labels, D width.
"""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from longtail.decoding.arrays import Ids, count_tokens
from longtail.decoding.ctc import BLANK, create_canvas
from longtail.models.base import gather_positions
from longtail.models.batch import Batch, TensorBatch, create_scalar, get_flat_indices
from longtail.models.loss import LossConfig, SampledSoftmax, sample_softmax_candidates
from longtail.models.matching import compute_ngram_mismatch
from longtail.models.non_autoregressive import NonAutoregressiveModel
from longtail.models.presets import TransformerConfig
from longtail.models.transformer import EncoderOutput, soft_copy
from longtail.text.vocabulary import BOS, EOS, MASK, PAD

INITIAL_GLANCE_RATIO, FINAL_GLANCE_RATIO = 0.5, 0.3
_MATCHING_LOSS_WEIGHT = 5.0  # keeps the gradient norm near that of the CTC loss, which the optimizer's moments reflect


@dataclass(frozen=True, kw_only=True)
class CTCBatch(TensorBatch):
    """An alignment can emit only its sentence's symbols, so the dynamic programs run over 1 + N of them."""

    canvas: Tensor  # [B, L]: MASK at each decoder position, then PAD
    symbols: Tensor  # [B, 1 + N]: the blank, then the sentence's tokens
    symbol_columns: Tensor  # [B, 1 + N], into the sampled softmax's tokens
    labels: Tensor  # [B, N]: the first index in `symbols` of each target token
    label_lengths: Tensor  # [B]
    host_lengths: tuple[Ids, Ids]  # of the canvases and the labels; `F.ctc_loss` reads them on the host
    glance_samples: Tensor  # [B, L], uniform in [0, 1)
    glance_ratio: Tensor  # scalar
    loss_positions: Tensor  # flat indices into [B * L], without the sentences whose target exceeds the canvas
    scale: Tensor  # scalar: 1 / the number of labels in all shards


@dataclass(frozen=True, kw_only=True)
class MatchingBatch(TensorBatch):
    canvas: Tensor  # [B, L]
    target: Tensor  # [B, T]
    symbol_columns: Tensor  # [B, 1 + T]: the blank and each target position, in the sampled softmax's tokens
    scale: Tensor  # scalar


class CTCModel(NonAutoregressiveModel):
    """Emits a token or a blank at each of `canvas_factor` * source length positions. See `decoding.ctc.Network`."""

    def __init__(
        self, config: TransformerConfig, vocabulary_size: int, dropout: float = 0.0, canvas_factor: float = 2.0
    ) -> None:
        super().__init__(config, vocabulary_size, dropout, banned_tokens=(PAD, BOS, EOS, MASK))
        self.canvas_factor = canvas_factor

    @staticmethod
    def fit_hyperparameters(source_lengths: np.ndarray, target_lengths: np.ndarray) -> dict[str, float]:
        """Return an upsampling factor 10% above the 99.5th percentile of length ratios, capped at 3 medians."""
        median_ratio, high_ratio = np.quantile(target_lengths / (source_lengths + 1), [0.5, 0.995])
        required_factor = 1.1 * min(high_ratio, 3 * median_ratio)
        return {"canvas_factor": max(2.0, math.ceil(4 * required_factor) / 4)}

    def collate_batch(self, batch: Batch, config: LossConfig) -> CTCBatch | MatchingBatch:
        return self._collate_matching(batch, config) if config.use_matching else self._collate_ctc(batch, config)

    def forward(self, batch: CTCBatch | MatchingBatch, config: LossConfig) -> Tensor:
        softmax = self.create_softmax(batch, config)
        if isinstance(batch, MatchingBatch):
            return self._compute_matching_loss(batch, softmax)
        return self._compute_ctc_loss(batch, softmax)

    def decode(self, target: Tensor, encoder_output: EncoderOutput) -> Tensor:
        copied_states = soft_copy(target, encoder_output, boundary_width=0)
        return self.transformer.decode_bidirectional(target, copied_states, encoder_output)

    def create_masked_target(self, source: Ids) -> Ids:
        return create_canvas(source, self.canvas_factor)

    def _collate_ctc(self, batch: Batch, config: LossConfig) -> CTCBatch:
        canvas = self.create_masked_target(batch.source)
        canvas_lengths, label_lengths = (canvas != PAD).sum(1), count_tokens(batch.target)
        symbols = _prepend_blank(batch.target[:, 1:-1])
        tokens = symbols[:, 1:]
        repeat_counts = ((tokens[:, 1:] == tokens[:, :-1]) & (tokens[:, 1:] != BLANK)).sum(1)
        is_feasible = canvas_lengths >= label_lengths + repeat_counts  # a blank must separate repeated tokens
        candidates = sample_softmax_candidates(symbols, self.vocabulary_size, config.softmax_ratio, batch.rng)
        glance_samples = batch.rng.random(canvas.shape, np.float32)
        glance_ratio = INITIAL_GLANCE_RATIO + (FINAL_GLANCE_RATIO - INITIAL_GLANCE_RATIO) * config.progress

        rows = batch.rows
        return CTCBatch(
            source=torch.from_numpy(batch.source[rows]),
            softmax_token_ids=torch.from_numpy(candidates.token_ids),
            softmax_weights=torch.from_numpy(candidates.weights),
            skipped_pair_count=int((~is_feasible[rows]).sum()),
            canvas=torch.from_numpy(canvas[rows]),
            symbols=torch.from_numpy(symbols[rows]),
            symbol_columns=torch.from_numpy(candidates.get_columns(symbols[rows])),
            labels=torch.from_numpy((tokens[rows, :, None] == symbols[rows, None, :]).argmax(2)),
            label_lengths=torch.from_numpy(label_lengths[rows]),
            host_lengths=(canvas_lengths[rows], label_lengths[rows]),
            glance_samples=torch.from_numpy(glance_samples[rows]),
            glance_ratio=create_scalar(glance_ratio),
            loss_positions=get_flat_indices((canvas[rows] != PAD) & is_feasible[rows, None]),
            scale=create_scalar(1 / max(1, int(label_lengths[is_feasible].sum()))),
        )

    def _compute_ctc_loss(self, batch: CTCBatch, softmax: SampledSoftmax) -> Tensor:
        symbol_embeddings = F.embedding(batch.symbol_columns, softmax.embeddings).mT  # [B, D, 1 + N]
        encoder_output = self.transformer.encode(batch.source)
        decoder_input = self._apply_glancing(batch, softmax, symbol_embeddings, encoder_output)
        states = self.decode(decoder_input, encoder_output)

        # `F.ctc_loss` needs normalized input, so it gets the softmax over `symbols`. Each position then lacks the log
        # of those symbols' mass under the sampled softmax: the difference of any one symbol's two log-probabilities.
        # The most probable symbol is used, and so serves as the position's label in label smoothing.
        local_log_probs = (states @ symbol_embeddings).float().log_softmax(-1)
        canvas_lengths, label_lengths = map(torch.from_numpy, batch.host_lengths)
        local_losses = F.ctc_loss(
            local_log_probs.transpose(0, 1),
            batch.labels,
            canvas_lengths,
            label_lengths,
            reduction="none",
            zero_infinity=True,
        )
        best_log_probs, best_symbols = gather_positions(local_log_probs, batch.loss_positions).max(1)
        best_columns = batch.symbol_columns[batch.loss_positions // batch.canvas.shape[1], best_symbols]
        total = local_losses.sum() + best_log_probs.sum()
        total = total + softmax.compute_loss(gather_positions(states, batch.loss_positions), best_columns)
        return total * batch.scale

    @torch.no_grad()
    def _apply_glancing(
        self, batch: CTCBatch, softmax: SampledSoftmax, symbol_embeddings: Tensor, encoder_output: EncoderOutput
    ) -> Tensor:
        """Return the canvas with the Viterbi alignment revealed at random, in proportion to a first pass's errors."""
        canvas_mask = batch.canvas != PAD
        states = self.decode(batch.canvas, encoder_output)
        path = viterbi_align((states @ symbol_embeddings).float(), batch.labels, canvas_mask, batch.label_lengths)
        alignment = batch.symbols.gather(1, path)
        predictions = softmax.predict_tokens(states.flatten(0, 1)).view_as(alignment)
        error_counts = ((predictions != alignment) & canvas_mask).sum(1, keepdim=True)
        glance_mask = batch.glance_samples < batch.glance_ratio * error_counts / canvas_mask.sum(1, keepdim=True)
        return torch.where(glance_mask & canvas_mask, alignment, batch.canvas)

    def _collate_matching(self, batch: Batch, config: LossConfig) -> MatchingBatch:
        symbols = _prepend_blank(batch.target)
        candidates = sample_softmax_candidates(symbols, self.vocabulary_size, config.softmax_ratio, batch.rng)
        return MatchingBatch(
            source=torch.from_numpy(batch.source[batch.rows]),
            softmax_token_ids=torch.from_numpy(candidates.token_ids),
            softmax_weights=torch.from_numpy(candidates.weights),
            canvas=torch.from_numpy(self.create_masked_target(batch.source)[batch.rows]),
            target=torch.from_numpy(batch.target[batch.rows]),
            symbol_columns=torch.from_numpy(candidates.get_columns(symbols[batch.rows])),
            scale=create_scalar(_MATCHING_LOSS_WEIGHT / batch.token_count),
        )

    def _compute_matching_loss(self, batch: MatchingBatch, softmax: SampledSoftmax) -> Tensor:
        states = self.decode(batch.canvas, self.transformer.encode(batch.source))
        log_probs = softmax.compute_log_probs(states, batch.symbol_columns)
        is_padding = batch.canvas == PAD
        blank_log_probs = log_probs[:, 0].masked_fill(is_padding, 0)
        token_log_probs = log_probs[:, 1:].masked_fill(is_padding[:, None], -torch.inf)
        mismatch = compute_ngram_mismatch(blank_log_probs, token_log_probs, batch.target)
        token_counts = (batch.target > BOS).sum(1).float()
        return (mismatch @ token_counts) * batch.scale


def _prepend_blank(target: Ids) -> Ids:
    """Return [B, 1 + T]: a blank, then `target` with its special tokens replaced by blanks."""
    return np.pad(np.where(target > EOS, target, BLANK), ((0, 0), (1, 0)), constant_values=BLANK)


def viterbi_align(scores: Tensor, labels: Tensor, canvas_mask: Tensor, label_lengths: Tensor) -> Tensor:
    """Return [B, L]: the symbols of the highest-scoring CTC alignment that collapses to `labels`.

    Args:
        scores: [B, L, symbols]. Symbol 0 is the blank.
        labels: [B, N], symbol indices.
        canvas_mask: [B, L], false at padding.
        label_lengths: [B].
    """
    states = F.pad(torch.stack([torch.zeros_like(labels), labels], 2).flatten(1), (0, 1))  # blank, label, ..., blank
    emissions = scores.gather(2, states[:, None].expand(-1, scores.shape[1], -1))
    # A path may skip the blank between two labels unless they are equal.
    skip_scores = torch.where(states != F.pad(states, (2, 0))[:, :-2], 0.0, -torch.inf)
    best = torch.full_like(skip_scores, -torch.inf)
    best[:, 0] = 0
    backpointers = []  # per position, how many states the best path advanced: 0, 1 or 2
    for position in range(scores.shape[1]):
        previous = F.pad(best, (2, 0), value=-torch.inf)
        incoming, advance = torch.stack([best, previous[:, 1:-1], previous[:, :-2] + skip_scores], 2).max(2)
        best = torch.where(canvas_mask[:, position, None], incoming + emissions[:, position], best)
        backpointers.append(advance * canvas_mask[:, position, None])

    state = 2 * label_lengths[:, None]  # a path ends in the final blank or in the last label
    state = state - (best.gather(1, state - 1) > best.gather(1, state)).long()
    reversed_path = []
    for advance in reversed(backpointers):
        reversed_path.append(state)
        state = (state - advance.gather(1, state)).clamp(min=0)
    return states.gather(1, torch.cat(reversed_path[::-1], 1))
