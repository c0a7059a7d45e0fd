"""Two HMM aligners, one for each direction, trained to agree (Liang, Taskar and Klein 2006).

Training is EM from a fixed initialization. It draws no random numbers, and sums in an order that does not depend on
the number of threads, so the same text always gives the same links.
"""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load, save

from longtail.alignment import kernels
from longtail.alignment.kernels import MAX_JUMP, Floats, Ints, Longs
from longtail.machine import get_cpu_thread_count
from longtail.storage.paths import wrap_read_errors

IBM_ITERATIONS, HMM_ITERATIONS = 2, 3
INITIAL_PRUNING_RATIO = 0.003
PAIR_SMOOTHING = 1e-4  # the count of a word pair that was never linked
WORD_SMOOTHING = 5.0  # added to a word's total, so that a rare word does not attract every unexplained word
COGNATE_COUNT = 1.0  # added for a word pair with identical stems
_CHUNK_CELLS = 1 << 20


@dataclass(frozen=True)
class EncodedSentences:
    """The sentences of one language, as concatenated word ids."""

    word_ids: Ints
    offsets: Longs  # [sentence + 1]
    vocabulary_size: int

    def take_first(self, sentence_count: int) -> EncodedSentences:
        """Return the first `sentence_count` sentences."""
        offsets = self.offsets[: sentence_count + 1]
        return EncodedSentences(self.word_ids[: offsets[sentence_count]], offsets, self.vocabulary_size)


@dataclass(frozen=True)
class AlignmentModel:
    """The expected counts of EM. Both directions share the link counts."""

    keys: Longs  # source word id << 32 | target word id
    link_counts: Floats  # by key
    null_counts: tuple[Floats, Floats]  # by word id, for each side
    jump_counts: Floats  # [emitted side, jump + MAX_JUMP]

    @classmethod
    def load(cls, path: Path) -> AlignmentModel:
        """Return the model in the safetensors file `path`."""
        with wrap_read_errors(path, SafetensorError):
            tensors = load(path.read_bytes())
        return cls(tensors["keys"], tensors["counts"], (tensors["source"], tensors["target"]), tensors["jumps"])

    def save(self, path: Path) -> None:
        """Write the model to the safetensors file `path`."""
        tensors: dict[str, Longs | Floats] = {"keys": self.keys, "counts": self.link_counts, "jumps": self.jump_counts}
        path.write_bytes(save(tensors | {"source": self.null_counts[0], "target": self.null_counts[1]}))

    @property
    def word_ids(self) -> tuple[Longs, Longs]:
        """The source and the target word id of each key."""
        return self.keys >> 32, self.keys & 0xFFFFFFFF

    def __add__(self, other: AlignmentModel) -> AlignmentModel:
        keys, key_indices = np.unique(np.concatenate([self.keys, other.keys]), return_inverse=True)
        link_counts = np.bincount(key_indices, np.concatenate([self.link_counts, other.link_counts]))
        null_counts = _to_pair(
            _pad_counts(counts, len(other_counts)) + other_counts
            for counts, other_counts in zip(self.null_counts, other.null_counts, strict=True)
        )
        return AlignmentModel(keys, link_counts.astype(np.float32), null_counts, self.jump_counts + other.jump_counts)


def train_alignment_model(
    source: EncodedSentences, target: EncodedSentences, cognate_keys: Longs, base: AlignmentModel | None = None
) -> AlignmentModel:
    """Return the model that EM fits to the sentence pairs of `source` and `target`.

    The word pairs in `cognate_keys` get a prior count. The counts of `base` are added as a fixed prior too.
    """
    model = _initialize_model(source, target)
    cognate_counts = np.full(len(cognate_keys), COGNATE_COUNT, np.float32)
    prior = AlignmentModel(
        cognate_keys, cognate_counts, _to_pair(map(np.zeros_like, model.null_counts)), model.jump_counts
    )
    if base:
        prior = base + prior
    for iteration in range(IBM_ITERATIONS + HMM_ITERATIONS):
        model, _ = _run_e_step(prior + model, source, target, use_jumps=iteration >= IBM_ITERATIONS)
    return prior + model


def find_best_links(model: AlignmentModel, source: EncodedSentences, target: EncodedSentences) -> tuple[Ints, Ints]:
    """Return for each word of `source` and of `target` its most probable index in the other sentence, or -1."""
    _, best_indices = _run_e_step(model, source, target, use_jumps=True)
    return best_indices


def _initialize_model(source: EncodedSentences, target: EncodedSentences) -> AlignmentModel:
    frequencies = [np.bincount(side.word_ids, minlength=side.vocabulary_size) for side in (source, target)]
    positions_by_word = source.word_ids.argsort(kind="stable")
    word_starts = np.concatenate([[0], frequencies[0].cumsum()])
    line_indices = np.arange(len(source.offsets) - 1, dtype=np.int32).repeat(np.diff(source.offsets))
    keys, link_counts = kernels.compute_initial_counts(
        positions_by_word,
        word_starts,
        line_indices,
        source.offsets,
        target.word_ids,
        target.offsets,
        frequencies[1],
        INITIAL_PRUNING_RATIO,
    )
    jumps = np.arange(-MAX_JUMP, MAX_JUMP + 1, dtype=np.float32)
    jump_counts = np.tile(1 / (1 + abs(jumps - 1)), (2, 1)).astype(np.float32)  # highest for a jump of +1
    null_counts = _to_pair((kernels.NULL_PROBABILITY * counts).astype(np.float32) for counts in frequencies)
    return AlignmentModel(keys, link_counts, null_counts, jump_counts)


def _run_e_step(
    model: AlignmentModel, source: EncodedSentences, target: EncodedSentences, use_jumps: bool
) -> tuple[AlignmentModel, tuple[Ints, Ints]]:
    """Return the expected counts under `model`, and the best link of each word."""
    sides = source, target
    hash_table = np.full((1 << (2 * len(model.keys)).bit_length(), 2), -1, np.int64)
    kernels.fill_table(hash_table, model.keys)
    smoothed_counts = np.append(model.link_counts, np.float32(0)) + np.float32(PAIR_SMOOTHING)
    word_totals = [
        np.bincount(word_ids, model.link_counts, side.vocabulary_size)
        for word_ids, side in zip(model.word_ids, sides, strict=True)
    ]
    normalizers = _to_pair((1 / (totals + WORD_SMOOTHING)).astype(np.float32) for totals in word_totals)
    null_emissions = _to_pair(
        _normalize_counts(_pad_counts(model.null_counts[i], sides[i].vocabulary_size)) for i in (0, 1)
    )
    jump_probabilities = model.jump_counts / model.jump_counts.sum(1, keepdims=True)
    jump_probabilities[:, [0, -1]] = jump_probabilities[:, [1, -2]]  # the ends hold the counts of all longer jumps
    null_posteriors = _to_pair(np.zeros(len(side.word_ids), np.float32) for side in sides)
    best_indices = _to_pair(np.full(len(side.word_ids), -1, np.int32) for side in sides)

    def process_chunk(line_range: tuple[int, int]) -> tuple[Ints, Floats, Floats]:
        start, end = line_range
        return kernels.compute_expected_counts(
            (source.word_ids, target.word_ids),
            (source.offsets[start : end + 1], target.offsets[start : end + 1]),
            hash_table,
            smoothed_counts,
            normalizers,
            null_emissions,
            jump_probabilities,
            use_jumps,
            null_posteriors,
            best_indices,
        )

    cumulative_cells = (np.diff(source.offsets) * np.diff(target.offsets)).cumsum()
    chunk_starts = np.flatnonzero(np.diff(cumulative_cells // _CHUNK_CELLS)) + 1
    boundaries = np.unique([0, *chunk_starts, len(cumulative_cells)])
    link_counts = np.zeros(len(model.keys), np.float32)
    jump_counts = np.zeros_like(jump_probabilities)
    with ThreadPoolExecutor(get_cpu_thread_count()) as pool:
        for key_indices, weights, chunk_jump_counts in pool.map(process_chunk, pairwise(boundaries)):
            np.add.at(link_counts, key_indices, weights)
            jump_counts += chunk_jump_counts
    null_counts = _to_pair(
        np.bincount(side.word_ids, posteriors, side.vocabulary_size).astype(np.float32)
        for side, posteriors in zip(sides, null_posteriors, strict=True)
    )
    keep_mask = link_counts > PAIR_SMOOTHING
    return AlignmentModel(model.keys[keep_mask], link_counts[keep_mask], null_counts, jump_counts), best_indices


def _to_pair[Value](values: Iterable[Value]) -> tuple[Value, Value]:
    source, target = values
    return source, target


def _pad_counts(counts: Floats, size: int) -> Floats:
    return np.pad(counts, (0, size - len(counts)))


def _normalize_counts(counts: Floats) -> Floats:
    probabilities: Floats = (counts + np.float32(0.01)) / (counts.sum() + np.float32(0.01) * len(counts))
    return probabilities
