"""The conditional masked language model (CMLM) behind Mask-Predict (Ghazvininejad et al. 2019)."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from longtail.decoding.arrays import BoolMask, Ids, Scores, count_tokens
from longtail.decoding.mask_predict import LENGTH_CLASSES, LENGTH_OFFSET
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
from longtail.models.transformer import EncoderOutput, compute_sinusoids, soft_copy
from longtail.text.vocabulary import EOS, MASK, SPECIAL_TOKEN_COUNT

LENGTH_LOSS_WEIGHT = 0.1


@dataclass(frozen=True, kw_only=True)
class MaskPredictBatch(TensorBatch):
    decoder_input: Tensor  # [B, T]: the target, partly masked
    labels: TokenLabels
    length_classes: Tensor  # [B]
    length_scale: Tensor  # scalar: `LENGTH_LOSS_WEIGHT` / the number of sentences in all shards


class MaskPredictModel(NonAutoregressiveModel):
    """Predicts the target length and the masked target tokens. Implements `decoding.mask_predict.Network`."""

    def __init__(self, config: TransformerConfig, vocabulary_size: int, dropout: float = 0.0) -> None:
        super().__init__(config, vocabulary_size, dropout, banned_tokens=tuple(range(SPECIAL_TOKEN_COUNT)))
        self.length_head = nn.Linear(config.width, LENGTH_CLASSES, bias=False)

    def collate_batch(self, batch: Batch, config: LossConfig) -> MaskPredictBatch:
        label_mask = sample_token_mask(batch.target, batch.rng)
        labels = batch.target[label_mask]
        candidates = sample_softmax_candidates(labels, self.vocabulary_size, config.softmax_ratio, batch.rng)
        source, target = batch.source[batch.rows], batch.target[batch.rows]
        length_classes = count_tokens(target) - count_tokens(source) + LENGTH_OFFSET
        return MaskPredictBatch(
            source=torch.from_numpy(source),
            softmax_token_ids=torch.from_numpy(candidates.token_ids),
            softmax_weights=torch.from_numpy(candidates.weights),
            decoder_input=torch.from_numpy(np.where(label_mask[batch.rows], MASK, target)),
            labels=collate_token_labels(batch, label_mask, candidates, config),
            length_classes=torch.from_numpy(length_classes.clip(0, LENGTH_CLASSES - 1)),
            length_scale=create_scalar(LENGTH_LOSS_WEIGHT / len(batch.source)),
        )

    def forward(self, batch: MaskPredictBatch, config: LossConfig) -> Tensor:
        encoder_output = self.transformer.encode(batch.source)
        states = gather_positions(self.decode(batch.decoder_input, encoder_output), batch.labels.positions)
        token_loss = self.compute_token_loss(states, batch.labels, self.create_softmax(batch, config), config)
        length_loss = F.cross_entropy(
            self._compute_length_logits(encoder_output), batch.length_classes, reduction="sum"
        )
        return token_loss + length_loss * batch.length_scale

    def decode(self, target: Tensor, encoder_output: EncoderOutput) -> Tensor:
        copied_states = soft_copy(target, encoder_output, boundary_width=1)
        return self.transformer.decode_bidirectional(target, copied_states, encoder_output)

    def predict_lengths(self, encoder_output: EncoderOutput) -> Scores:
        return self._compute_length_logits(encoder_output).log_softmax(-1).numpy(force=True)

    def predict_fully_masked(self, source: Ids, target: Ids, top_k: int) -> tuple[Ids, Scores]:
        """Return the `top_k` tokens and log-probabilities at each token of `target`, with all of them masked."""
        token_mask = target > EOS
        return self.predict(self.encode(source), np.where(token_mask, MASK, target), token_mask, top_k)

    def score_words(self, source: Ids, target: Ids, sentence_indices: Ids, word_masks: BoolMask) -> Scores:
        """Return each word's log-probability with only that word masked."""
        encoder_output = self.encode(source)
        chunk_count = math.ceil(len(sentence_indices) / len(source))
        word_log_probs = []
        for words in np.array_split(np.arange(len(sentence_indices)), chunk_count):
            sentences, mask = sentence_indices[words], word_masks[words]
            references = target[sentences]
            states = self.compute_states(np.where(mask, MASK, references), self.select(encoder_output, sentences))
            log_probs = self.score_labels(self.select_states(states, mask), references[mask])
            word_log_probs.append(np.bincount(mask.nonzero()[0], log_probs, len(words)))
        return np.concatenate(word_log_probs).astype(np.float32)

    def _compute_length_logits(self, encoder_output: EncoderOutput) -> Tensor:
        source_mask = encoder_output.mask[:, 0, 0, :, None]
        mean = (encoder_output.states * source_mask).sum(1) / source_mask.sum(1)
        # Mean pooling discards the source length, so it is added as a sinusoidal embedding.
        length_embedding = compute_sinusoids(source_mask.sum((1, 2)), mean.shape[-1]).to(mean.dtype)
        logits: Tensor = self.length_head(mean + length_embedding)
        return logits.float()
