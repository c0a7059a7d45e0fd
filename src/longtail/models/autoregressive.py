"""The autoregressive Transformer, which predicts each token from those before it."""

from dataclasses import dataclass
from typing import cast

import numpy as np
import torch
from torch import Tensor

from longtail.decoding.arrays import BoolMask, Ids, Scores
from longtail.models.base import TranslationModel, gather_positions, select_top_k
from longtail.models.batch import Batch, TensorBatch, TokenLabels, collate_token_labels
from longtail.models.loss import LossConfig, sample_softmax_candidates
from longtail.models.presets import TransformerConfig
from longtail.models.transformer import DecoderLayer, EncoderOutput, KeysValues
from longtail.text.vocabulary import BOS, EOS, MASK, PAD, UNK


@dataclass(frozen=True, kw_only=True)
class AutoregressiveBatch(TensorBatch):
    decoder_input: Tensor  # [B, T - 1]: the target without its last position
    labels: TokenLabels


@dataclass(frozen=True)
class DecoderState:
    encoder_output: EncoderOutput
    kv_cache: list[KeysValues] | None  # per layer, with one row per sentence and beam


class AutoregressiveModel(TranslationModel):
    """Trained with teacher forcing. Implements `decoding.autoregressive.Network`."""

    def __init__(self, config: TransformerConfig, vocabulary_size: int, dropout: float = 0.0) -> None:
        super().__init__(config, vocabulary_size, dropout, banned_tokens=(PAD, UNK, BOS, MASK))

    def collate_batch(self, batch: Batch, config: LossConfig) -> AutoregressiveBatch:
        label_mask = batch.target > BOS
        labels = batch.target[label_mask]
        candidates = sample_softmax_candidates(labels, self.vocabulary_size, config.softmax_ratio, batch.rng)
        return AutoregressiveBatch(
            source=torch.from_numpy(batch.source[batch.rows]),
            softmax_token_ids=torch.from_numpy(candidates.token_ids),
            softmax_weights=torch.from_numpy(candidates.weights),
            decoder_input=torch.from_numpy(batch.target[batch.rows, :-1]),
            labels=collate_token_labels(batch, label_mask, candidates, config, shift=1),
        )

    def forward(self, batch: AutoregressiveBatch, config: LossConfig) -> Tensor:
        states = gather_positions(self._force_decode(batch.source, batch.decoder_input), batch.labels.positions)
        return self.compute_token_loss(states, batch.labels, self.create_softmax(batch, config), config)

    def score_words(self, source: Ids, target: Ids, sentence_indices: Ids, word_masks: BoolMask) -> Scores:
        """Return each word's log-probability given the reference tokens before it."""
        token_mask = target > EOS
        states = self._force_decode(self.to_tensor(source), self.to_tensor(target[:, :-1]))
        log_probs = np.zeros(target.shape, np.float32)
        log_probs[token_mask] = self.score_labels(self.select_states(states, token_mask[:, 1:]), target[token_mask])
        word_log_probs: Scores = (log_probs[sentence_indices] * word_masks).sum(1)
        return word_log_probs

    def compute_cross_attention(self, source: Ids, target: Ids) -> Scores:
        """Return [B, T - 1, S]: the penultimate decoder layer's attention to `source`, averaged over heads."""
        layer = cast(DecoderLayer, self.transformer.decoder[max(0, len(self.transformer.decoder) - 2)])
        weights = []
        with layer.cross.register_forward_pre_hook(lambda _, args: weights.append(layer.cross.compute_weights(*args))):
            self._force_decode(self.to_tensor(source), self.to_tensor(target[:, :-1]))
        return weights[0].mean(1).numpy(force=True)

    def start(self, source: Ids) -> DecoderState:
        return DecoderState(self.transformer.encode(self.to_tensor(source)), None)

    def step(self, state: DecoderState, last_tokens: Ids, top_k: int) -> tuple[DecoderState, Ids, Scores, Scores]:
        embedded = self.transformer.embed(self.to_tensor(last_tokens.reshape(-1, 1)))
        states, kv_cache = self.transformer.decode(embedded, state.encoder_output, None, state.kv_cache)
        log_probs = self.compute_log_probs(states[:, 0])
        token_ids, top_log_probs = select_top_k(log_probs, top_k)
        return (
            DecoderState(state.encoder_output, kv_cache),
            token_ids.view(*last_tokens.shape, top_k).numpy(force=True),
            top_log_probs.view(*last_tokens.shape, top_k).numpy(force=True),
            log_probs[:, EOS].numpy(force=True).reshape(last_tokens.shape),
        )

    def select(self, state: DecoderState, sentence_indices: Ids, parent_beams: Ids) -> DecoderState:
        assert state.kv_cache is not None
        encoder_output = state.encoder_output
        sentence_count, row_count = len(encoder_output.mask), len(state.kv_cache[0][0])
        rows = (sentence_indices[:, None] * (row_count // sentence_count) + parent_beams).ravel()
        if np.array_equal(rows, np.arange(row_count)):
            return state
        index = self.to_tensor(rows)
        kv_cache = [(keys.index_select(0, index), values.index_select(0, index)) for keys, values in state.kv_cache]
        if len(sentence_indices) != sentence_count:
            encoder_output = encoder_output.select(self.to_tensor(sentence_indices))
        return DecoderState(encoder_output, kv_cache)

    def _force_decode(self, source: Tensor, decoder_input: Tensor) -> Tensor:
        """Return [B, T - 1, D]: the states that predict the token after each of `decoder_input`."""
        encoder_output = self.transformer.encode(source)
        return self.transformer.decode(self.transformer.embed(decoder_input), encoder_output, None)[0]
