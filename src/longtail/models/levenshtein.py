"""The Levenshtein Transformer (Gu et al. 2019): one decoder with heads that delete, insert and fill placeholders."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from longtail.decoding.arrays import BoolMask, Ids, Scores
from longtail.decoding.levenshtein import apply_edits
from longtail.models.base import gather_positions
from longtail.models.batch import (
    Batch,
    TensorBatch,
    TokenLabels,
    collate_token_labels,
    create_scalar,
    sample_token_mask,
)
from longtail.models.loss import LossConfig, sample_softmax_candidates
from longtail.models.non_autoregressive import NonAutoregressiveModel
from longtail.models.presets import TransformerConfig
from longtail.models.roll_in import GAP_CLASSES, RollIn, find_common_subsequence
from longtail.models.transformer import EncoderOutput, compute_sinusoids, soft_copy
from longtail.text.vocabulary import EOS, MASK, PAD, SPECIAL_TOKEN_COUNT

GAP_LABEL_SMOOTHING = 0.01
# With model roll-in, the fractions of rows that fill a fully masked target, that learn insertion on the model's own
# draft, and that learn insertion on an empty sentence.
FULLY_MASKED_RATIO, MODEL_DRAFT_RATIO, EMPTY_DRAFT_RATIO = 0.3, 0.7, 0.2


@dataclass(frozen=True, kw_only=True)
class LevenshteinBatch(TensorBatch):
    decoder_input: Tensor  # [B, T]: the target with placeholders
    labels: TokenLabels
    roll_in: RollIn  # stays on the host
    deletion_scale: Tensor  # scalar: 1 / the number of tokens in all shards
    gap_scale: Tensor  # scalar: 1 / an upper bound of the number of gaps in all shards


class LevenshteinModel(NonAutoregressiveModel):
    """Edits a sentence iteratively. Implements `decoding.levenshtein.Network`."""

    def __init__(self, config: TransformerConfig, vocabulary_size: int, dropout: float = 0.0) -> None:
        super().__init__(config, vocabulary_size, dropout, banned_tokens=tuple(range(SPECIAL_TOKEN_COUNT)))
        self.delete_head = nn.Linear(config.width, 2, bias=False)
        self.gap_head = nn.Linear(2 * config.width, GAP_CLASSES, bias=False)

    def collate_batch(self, batch: Batch, config: LossConfig) -> LevenshteinBatch:
        """Draw every random mask, and collate the first of the three decoder passes.

        The LFR scripts learn insertion on the reference with random tokens deleted. Decoding only sees an empty
        sentence or one that lacks the difficult words, so with `config.use_model_roll_in` most rows are of those kinds.
        """

        def sample_rows(ratio: float) -> BoolMask:
            return batch.rng.random((len(batch.target), 1)) < ratio * config.use_model_roll_in

        non_padding, token_mask = batch.target != PAD, batch.target > EOS
        kept_mask = non_padding & ~sample_token_mask(batch.target, batch.rng)
        kept_mask &= ~(token_mask & sample_rows(FULLY_MASKED_RATIO))
        uses_model_draft = sample_rows(MODEL_DRAFT_RATIO)
        emptied_mask = token_mask & sample_rows(EMPTY_DRAFT_RATIO)
        max_insertion_input = np.where(uses_model_draft, non_padding, kept_mask) & ~emptied_mask
        max_gap_count = int(max_insertion_input.sum()) - len(batch.target)
        # Kept tokens are candidates too: a repeated neighbour is the error that deletion most often has to repair.
        tokens = batch.target[token_mask]
        candidates = sample_softmax_candidates(tokens, self.vocabulary_size, config.softmax_ratio, batch.rng)

        # The expert may align a kept token to another occurrence of it, which moves placeholders but keeps their count.
        rows = batch.rows
        target = batch.target[rows]
        placeholder_mask = token_mask & ~kept_mask
        is_aligned = find_common_subsequence(apply_edits(target, kept_mask[rows]), target)[1]
        placeholder_mask[rows] = token_mask[rows] & ~is_aligned
        return LevenshteinBatch(
            source=torch.from_numpy(batch.source[rows]),
            softmax_token_ids=torch.from_numpy(candidates.token_ids),
            softmax_weights=torch.from_numpy(candidates.weights),
            decoder_input=torch.from_numpy(np.where(placeholder_mask[rows], MASK, target)),
            labels=collate_token_labels(batch, placeholder_mask, candidates, config),
            roll_in=RollIn(target, placeholder_mask[rows], kept_mask[rows], uses_model_draft[rows], emptied_mask[rows]),
            deletion_scale=create_scalar(1 / len(tokens)),
            gap_scale=create_scalar(1 / max_gap_count),
        )

    def forward(self, batch: LevenshteinBatch, config: LossConfig) -> Tensor:
        """Fill the placeholders, delete from the result, then insert into what remains.

        Unlike the other families' `forward`, this synchronizes twice: the second and third passes are labelled by the
        expert, on the host, from the predictions of the pass before.
        """
        softmax = self.create_softmax(batch, config)
        encoder_output = self.transformer.encode(batch.source)
        states = gather_positions(self.decode(batch.decoder_input, encoder_output), batch.labels.positions)
        token_loss = self.compute_token_loss(states, batch.labels, softmax, config)

        draft = batch.roll_in.fill_placeholders(softmax.predict_tokens(states).numpy(force=True))
        deletion = batch.roll_in.collate_deletion(draft).to(self.device)
        states = gather_positions(self.decode(deletion.decoder_input, encoder_output), deletion.positions)
        deletion_logits = self.delete_head(states)
        deletion_loss = F.cross_entropy(deletion_logits.float(), deletion.labels, reduction="sum")

        model_keeps = (deletion_logits[:, 1] <= deletion_logits[:, 0]).numpy(force=True)
        insertion = batch.roll_in.collate_insertion(draft, model_keeps).to(self.device)
        states = _concatenate_neighbours(self.decode(insertion.decoder_input, encoder_output))
        gap_logits = self.gap_head(gather_positions(states, insertion.positions))
        gap_loss = F.cross_entropy(
            gap_logits.float(), insertion.labels, reduction="sum", label_smoothing=GAP_LABEL_SMOOTHING
        )
        return token_loss + deletion_loss * batch.deletion_scale + gap_loss * batch.gap_scale

    def decode(self, target: Tensor, encoder_output: EncoderOutput) -> Tensor:
        copied_states = soft_copy(target, encoder_output, boundary_width=1)
        # Rotary positions are relative, and the number of missing tokens depends on the absolute length difference.
        length_difference = encoder_output.mask.sum((1, 2, 3)) - (target != PAD).sum(1)
        length_embedding = compute_sinusoids(length_difference, copied_states.shape[-1])[:, None].to(copied_states)
        return self.transformer.decode_bidirectional(target, copied_states + length_embedding, encoder_output)

    def predict_edits(self, encoder_output: EncoderOutput, target: Ids) -> tuple[Scores, Scores]:
        states = self.compute_states(target, encoder_output)
        deletion_logits, gap_logits = self.delete_head(states), self.gap_head(_concatenate_neighbours(states))
        return deletion_logits.float().numpy(force=True), gap_logits.float().numpy(force=True)


def _concatenate_neighbours(states: Tensor) -> Tensor:
    """Return [B, T - 1, 2 * D]: the states on both sides of each gap."""
    return torch.cat([states[:, :-1], states[:, 1:]], -1)
