"""The NumPy types and padded layouts that searches, networks and batches share."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from longtail.text.vocabulary import BOS, EOS, PAD

Ids = NDArray[np.int64]
Scores = NDArray[np.float32]
BoolMask = NDArray[np.bool_]


@dataclass(frozen=True)
class Hypothesis:
    token_ids: list[int]  # without BOS and EOS
    score: float  # mean log-probability
    passes: int  # decoder steps, passes or rounds used


class NonAutoregressiveNetwork[State](Protocol):
    """A model that predicts all positions in parallel. `State` is the engine's opaque encoder output."""

    def encode(self, source: Ids) -> State:
        """Return the encoder output for the padded `source` [sentence, position]."""

    def select(self, encoder_output: State, sentence_indices: Ids) -> State:
        """Return the rows of `encoder_output` at `sentence_indices`."""

    def predict(self, encoder_output: State, target: Ids, position_mask: BoolMask, top_k: int) -> tuple[Ids, Scores]:
        """Return the `top_k` tokens and their log-probabilities, each [N, top_k], where `position_mask` is true.

        `target` and `position_mask` are [sentence * candidate, position].
        """


def pad_sequences(sentences: Sequence[Sequence[int] | NDArray[np.int32]], bos: bool) -> Ids:
    """Return one padded row per sentence, with EOS appended and, if `bos` (for targets), BOS prepended."""
    if len(sentences) == 1:  # the general path costs a few percent of a small export's latency
        return np.array([[*[BOS] * bos, *sentences[0], EOS]], np.int64)
    return pad_flat_sequences(np.concatenate(sentences), np.array([len(sentence) for sentence in sentences]), bos)


def pad_flat_sequences(token_ids: NDArray[np.integer], lengths: NDArray[np.integer], bos: bool, pad_to: int = 1) -> Ids:
    """Return `pad_sequences` of concatenated `token_ids`. Excluding BOS, the width is a multiple of `pad_to`."""
    start, width = int(bos), (int(lengths.max()) // pad_to + 1) * pad_to
    rows = np.full((len(lengths), start + width), PAD, np.int64)
    rows[:, :start] = BOS
    rows[:, start:][np.arange(width) < lengths[:, None]] = token_ids
    rows[np.arange(len(lengths)), start + lengths] = EOS
    return rows


def count_tokens(rows: Ids) -> Ids:
    """Return the length of each of the padded `rows`, without BOS and EOS."""
    counts: Ids = (rows > EOS).sum(-1)
    return counts


def compute_ranks(values: NDArray[np.floating]) -> Ids:
    """Return the ascending rank of each of `values` in its row. Ties are ranked from left to right."""
    return values.argsort(-1, kind="stable").argsort(-1)
