"""Length-bucketed batches as a pure function of seed, stage and index, so that no data position has to be saved."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from longtail.corpus.tokens import TokenArray, TokenPairs
from longtail.decoding.arrays import Ids, pad_flat_sequences
from longtail.errors import require
from longtail.models.batch import Batch
from longtail.text.vocabulary import MAX_SENTENCE_TOKENS

WINDOW_PAIRS = 1 << 18
_SHUFFLE_STREAM, _COLLATION_STREAM, _WINDOW_ORDER_STREAM = range(3)  # keys of independent random generators


@dataclass(frozen=True)
class _Window:
    """Every n-th pair of the concatenated corpora. Only one window is in memory at a time."""

    pair_indices: Ids
    sort_keys: Ids
    batch_boundaries: list[int]  # into the pairs, once sorted by `sort_keys`


class BatchStream:
    """An infinite, shuffled sequence of micro-batches over the concatenated `corpora`.

    Args:
        corpora: the pairs to train on.
        max_tokens: the maximum size of either side of a batch, including padding.
        seed: with `stage`, determines the order and each batch's random generator.
        stage: the index of the training stage.
        max_length: pairs with a longer side are dropped, and counted in `too_long_count`.
        pad_to: padded lengths are multiples of this.
    """

    def __init__(
        self,
        corpora: Sequence[TokenPairs],
        max_tokens: int,
        seed: int,
        stage: int,
        max_length: int = MAX_SENTENCE_TOKENS,
        pad_to: int = 1,
    ) -> None:
        self._corpora, self._max_tokens, self._pad_to = corpora, max_tokens, pad_to
        self._seed_key = seed, stage
        self._max_length = min(max_length, max_tokens // pad_to * pad_to - 1)
        self._corpus_offsets = np.cumsum([0] + [len(corpus.source) for corpus in corpora])
        total_count = int(self._corpus_offsets[-1])
        self._window_count = math.ceil(total_count / WINDOW_PAIRS)
        self._batch_counts = np.zeros(self._window_count, np.int64)
        self.pair_count = 0
        for window_index in range(self._window_count):
            window = self._build_window(window_index)
            self._batch_counts[window_index] = len(window.batch_boundaries) - 1
            self.pair_count += len(window.pair_indices)
        require(self.pair_count > 0, f"no training pair is short enough: the limit is {self._max_length} tokens")
        self.too_long_count = total_count - self.pair_count
        self._loaded_window: tuple[int, int] | None = None  # (epoch, window index)

    def __len__(self) -> int:
        """Return the number of batches per epoch."""
        return int(self._batch_counts.sum())

    def __getitem__(self, index: int) -> Batch:
        selections = self._select_lines(self._get_pair_indices(index))
        sources = [corpus.source.take(lines) for corpus, lines in selections]
        targets = [corpus.target.take(lines) for corpus, lines in selections]
        aligned_source = None
        if any(corpus.aligned_source for corpus in self._corpora):
            alignments = [
                corpus.aligned_source.take(lines)
                if corpus.aligned_source
                else TokenArray(np.zeros_like(target.ids), target.offsets)
                for (corpus, lines), target in zip(selections, targets, strict=True)
            ]
            aligned_source = self._pad(alignments, bos=True)
        rng = self._create_rng(_COLLATION_STREAM, index)
        return Batch(self._pad(sources, bos=False), self._pad(targets, bos=True), rng, aligned_source)

    def _create_rng(self, *keys: int) -> np.random.Generator:
        return np.random.default_rng([*self._seed_key, *keys])

    def _get_pair_indices(self, batch_index: int) -> Ids:
        epoch, index_in_epoch = divmod(batch_index, len(self))
        window_order = self._create_rng(_WINDOW_ORDER_STREAM, epoch).permutation(self._window_count)
        window_ends = self._batch_counts[window_order].cumsum()
        position = int(np.searchsorted(window_ends, index_in_epoch, side="right"))
        window_index = int(window_order[position])
        if self._loaded_window != (epoch, window_index):
            self._load_window(epoch, window_index)
        bucket = self._batch_order[index_in_epoch - window_ends[position]]  # a negative index
        return np.sort(self._pair_order[self._batch_boundaries[bucket] : self._batch_boundaries[bucket + 1]])

    def _select_lines(self, pair_indices: Ids) -> list[tuple[TokenPairs, Ids]]:
        """Return each corpus with its line indices among the ascending `pair_indices`."""
        groups = np.split(pair_indices, np.searchsorted(pair_indices, self._corpus_offsets[1:-1]))
        return [
            (corpus, group - offset)
            for corpus, group, offset in zip(self._corpora, groups, self._corpus_offsets[:-1], strict=True)
        ]

    def _pad(self, arrays: list[TokenArray], bos: bool) -> Ids:
        lengths = np.concatenate([array.get_lengths() for array in arrays])
        return pad_flat_sequences(np.concatenate([array.ids for array in arrays]), lengths, bos, self._pad_to)

    def _build_window(self, window_index: int) -> _Window:
        pair_indices = np.arange(window_index, self._corpus_offsets[-1], self._window_count)
        selections = self._select_lines(pair_indices)
        source_lengths = np.concatenate([corpus.source.get_lengths(lines) for corpus, lines in selections])
        target_lengths = np.concatenate([corpus.target.get_lengths(lines) for corpus, lines in selections])
        lengths = np.maximum(source_lengths, target_lengths) + 1  # including EOS
        is_kept = lengths <= self._max_length + 1
        # Sorting by the longer side, then by the length difference in alternating order, minimizes padding on both.
        sort_keys = lengths * 1024 + (source_lengths - target_lengths) * (lengths % 2 * 2 - 1)
        padded_lengths = lengths + -lengths % self._pad_to
        boundaries = _find_batch_boundaries(np.sort(padded_lengths[is_kept]), self._max_tokens)
        return _Window(pair_indices[is_kept], sort_keys[is_kept], boundaries)

    def _load_window(self, epoch: int, window_index: int) -> None:
        rng = self._create_rng(_SHUFFLE_STREAM, epoch, window_index)
        window = self._build_window(window_index)
        shuffled = rng.permutation(len(window.pair_indices))
        self._pair_order = window.pair_indices[shuffled[window.sort_keys[shuffled].argsort(kind="stable")]]
        self._batch_boundaries = window.batch_boundaries
        self._batch_order = rng.permutation(len(window.batch_boundaries) - 1)
        self._loaded_window = epoch, window_index


def _find_batch_boundaries(lengths: NDArray[np.int32], max_tokens: int) -> list[int]:
    """Return the indices that split the ascending `lengths` into the longest runs of padded size <= `max_tokens`."""
    boundaries = [0]
    while (start := boundaries[-1]) < len(lengths):
        candidates = lengths[start : start + max_tokens // lengths[start]]
        padded_sizes = candidates * np.arange(1, len(candidates) + 1)
        boundaries.append(start + int((padded_sizes <= max_tokens).sum()))
    return boundaries
