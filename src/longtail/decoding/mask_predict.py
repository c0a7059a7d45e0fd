"""Mask-Predict's search (Ghazvininejad et al. 2019)."""

from typing import Protocol

import numpy as np
from msgspec import Struct, field

from longtail.decoding.arrays import Hypothesis, Ids, NonAutoregressiveNetwork, Scores, compute_ranks, count_tokens
from longtail.decoding.families import ModelFamily
from longtail.errors import require_range
from longtail.text.vocabulary import BOS, EOS, MASK, PAD

# Length class c means that the target has c - LENGTH_OFFSET tokens more than the source.
LENGTH_CLASSES, LENGTH_OFFSET = 256, 128


class Options(Struct, frozen=True):
    passes: int = field(name="passes", default=10)
    length_beam: int = field(name="length_beam", default=5)
    # The weight of the length's log-probability in a candidate's score; 0 in the paper.
    length_weight: float = field(name="length_weight", default=1.0)

    def __post_init__(self) -> None:
        require_range("passes", self.passes, 1, 100)
        require_range("length_beam", self.length_beam, 1, 64)
        require_range("length_weight", self.length_weight, 0, 10)

    @property
    def rows_per_sentence(self) -> int:
        return self.length_beam


class Network[State](NonAutoregressiveNetwork[State], Protocol):
    def predict_lengths(self, encoder_output: State) -> Scores:
        """Return log-probabilities [sentence, length class]."""


def search[State](network: Network[State], source: Ids, max_lengths: Ids, options: Options) -> list[Hypothesis]:
    """Return the best length candidate for each row of `source`.

    The first pass predicts every token. Each later pass re-predicts a linearly decreasing number of the least probable.
    """
    encoder_output = network.encode(source)
    lengths, length_log_probs = _select_lengths(
        network.predict_lengths(encoder_output), count_tokens(source), max_lengths, options.length_beam
    )

    positions = np.arange(lengths.max() + 2)
    token_mask = (positions >= 1) & (positions <= lengths)
    target = np.where(positions == 0, BOS, np.where(positions == lengths + 1, EOS, PAD))
    log_probs = np.zeros(target.shape, np.float32)
    for pass_index in range(options.passes):
        mask_counts = np.maximum(1, lengths * (options.passes - pass_index) // options.passes)
        is_masked = compute_ranks(np.where(token_mask, log_probs, np.inf)) < mask_counts
        target[is_masked] = MASK
        top_tokens, top_log_probs = network.predict(encoder_output, target, is_masked, 1)
        target[is_masked], log_probs[is_masked] = top_tokens[:, 0], top_log_probs[:, 0]

    scores = (log_probs.sum(1, dtype=np.float64) + options.length_weight * length_log_probs) / lengths[:, 0]
    best_rows = scores.reshape(len(source), -1).argmax(1) + np.arange(len(source)) * options.length_beam
    return [Hypothesis(target[row, token_mask[row]].tolist(), float(scores[row]), options.passes) for row in best_rows]


def _select_lengths(log_probs: Scores, source_lengths: Ids, max_lengths: Ids, beam_size: int) -> tuple[Ids, Scores]:
    """Return the most probable lengths [sentence * beam_size, 1] from 1 to `max_lengths`, and their log-probabilities.

    If fewer than `beam_size` lengths are allowed, the best one is repeated.
    """
    lengths = source_lengths[:, None] + np.arange(LENGTH_CLASSES) - LENGTH_OFFSET
    is_allowed = (lengths >= 1) & (lengths <= max_lengths[:, None])
    classes = np.argsort(-np.where(is_allowed, log_probs, -np.inf), axis=1, kind="stable")[:, :beam_size]
    classes = np.where(np.take_along_axis(is_allowed, classes, 1), classes, classes[:, :1])
    selected_lengths = np.take_along_axis(lengths, classes, 1).clip(1, max_lengths[:, None])
    return selected_lengths.reshape(-1, 1), np.take_along_axis(log_probs, classes, 1).ravel()


FAMILY = ModelFamily(
    name="mask-predict",
    model_class="longtail.models.mask_predict:MaskPredictModel",
    search=search,
    default_options=Options(),
    validation_options=Options(passes=4, length_beam=1),
    paper_options=Options(length_weight=0.0),
    export_engine="onnxruntime",
    onnx_graphs="longtail.export.onnx:MASK_PREDICT_GRAPHS",
    supports_prior=True,
)
