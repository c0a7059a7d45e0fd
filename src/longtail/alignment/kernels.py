"""The aligner's inner loops, compiled by Numba. A corpus side is its concatenated word ids and sentence offsets."""

from collections.abc import Callable
from typing import Any, cast

import numpy as np
from numba import njit
from numpy.typing import NDArray

Ints = NDArray[np.int32]
Longs = NDArray[np.int64]
Floats = NDArray[np.float32]

MAX_WORDS = 500  # a pair with a longer side gets no links: its cost grows with the cube of its length
MAX_JUMP = 24  # every longer jump has the probability of this one
NULL_PROBABILITY = 0.2
MIN_LINK_POSTERIOR = 0.002  # a link with a lower posterior is not counted
MIN_FORWARD_MASS = 1e-5  # a state with a lower forward probability is pruned
_EMPTY = -1
_FIBONACCI_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


def _compile_kernel[Kernel: Callable[..., Any]](function: Kernel) -> Kernel:
    """Return `function` compiled on first call, and cached on disk if Numba finds a writable directory."""
    options: dict[str, Any] = {"nogil": True, "fastmath": True, "error_model": "numpy"}
    try:
        return cast(Kernel, njit(cache=True, **options)(function))
    except RuntimeError:  # "no locator available": a read-only install without a writable home directory
        return cast(Kernel, njit(**options)(function))


@_compile_kernel
def compute_initial_counts(
    positions_by_word: Longs,
    word_starts: Longs,
    line_indices: Ints,
    source_offsets: Longs,
    target_ids: Ints,
    target_offsets: Longs,
    target_frequencies: Longs,
    pruning_ratio: float,
) -> tuple[Longs, Floats]:
    """Return the keys `source id << 32 | target id` and their link counts under a diagonal prior alone.

    Source words are processed one at a time and pruned at once, so the full co-occurrence table is never in memory.

    Args:
        positions_by_word: The positions of the source tokens, sorted by word id.
        word_starts: Where each word id starts in `positions_by_word`.
        line_indices: The sentence index of each source position.
        source_offsets: Where each source sentence starts.
        target_ids: The word id of each target token.
        target_offsets: Where each target sentence starts.
        target_frequencies: The count of each target word id.
        pruning_ratio: A pair is kept if its count reaches this fraction of the frequency of its rarer word.
    """
    sums, seen_ids = np.zeros(len(target_frequencies), np.float32), np.empty(len(target_frequencies), np.int32)
    keys, counts = np.empty(1024, np.int64), np.empty(1024, np.float32)
    size = 0
    for source_id in range(len(word_starts) - 1):
        seen_count = 0
        for position in positions_by_word[word_starts[source_id] : word_starts[source_id + 1]]:
            line_index = line_indices[position]
            source_length = source_offsets[line_index + 1] - source_offsets[line_index]
            target_start = target_offsets[line_index]
            target_length = target_offsets[line_index + 1] - target_start
            if max(source_length, target_length) > MAX_WORDS:
                continue
            relative_position = (position - source_offsets[line_index] + 0.5) / source_length
            scale = 4 / (source_length + target_length)
            for j in range(target_length):
                target_id = target_ids[target_start + j]
                if sums[target_id] == 0:
                    seen_ids[seen_count] = target_id
                    seen_count += 1
                sums[target_id] += scale / (1 + 4 * abs((j + 0.5) / target_length - relative_position))
        if size + seen_count > len(keys):
            keys = np.concatenate((keys, np.empty(size + seen_count, np.int64)))
            counts = np.concatenate((counts, np.empty(size + seen_count, np.float32)))
        source_frequency = word_starts[source_id + 1] - word_starts[source_id]
        for target_id in seen_ids[:seen_count]:
            if sums[target_id] >= pruning_ratio * min(source_frequency, target_frequencies[target_id]):
                keys[size], counts[size] = source_id << 32 | target_id, sums[target_id]
                size += 1
            sums[target_id] = 0
    return keys[:size], counts[:size]


@_compile_kernel
def _find_slot(hash_table: Longs, key: int) -> int:
    """Return the row of `key`, or the empty row for it, in an open-addressed `hash_table` of (key, index) rows."""
    slot = np.int64((np.uint64(key) * _FIBONACCI_MULTIPLIER) >> np.uint64(32)) & (len(hash_table) - 1)
    while hash_table[slot, 0] != key and hash_table[slot, 0] != _EMPTY:
        slot = (slot + 1) & (len(hash_table) - 1)
    return slot  # type: ignore[return-value]


@_compile_kernel
def fill_table(hash_table: Longs, keys: Longs) -> None:
    """Insert each of `keys`, with its index, into the empty `hash_table`."""
    for key_index in range(len(keys)):
        slot = _find_slot(hash_table, keys[key_index])
        hash_table[slot, 0], hash_table[slot, 1] = keys[key_index], key_index


@_compile_kernel
def compute_posteriors(
    emissions: Floats, null_emissions: Floats, jump_probabilities: Floats, jump_counts: Floats, use_jumps: bool
) -> None:
    """Overwrite `emissions` with the link posteriors of one sentence pair, by the forward-backward algorithm.

    The model is Vogel, Ney and Tillmann's (1996), with Och and Ney's (2003) null states, which keep the previous
    position. The chain starts just before the other sentence and ends just after it.

    Args:
        emissions: [n, m], the probability of each word given each word of the other sentence.
        null_emissions: [n], the probability of each word given the null word.
        jump_probabilities: The weight of each jump from -MAX_JUMP to MAX_JUMP.
        jump_counts: The expected count of each jump is added to this.
        use_jumps: False gives IBM model 1.
    """
    n, m = emissions.shape
    p_null, p_link = np.float32(NULL_PROBABILITY), np.float32(1 - NULL_PROBABILITY)
    if not use_jumps:
        for j in range(n):
            scale = np.float32(1) / (emissions[j].sum() + null_emissions[j] * m * p_null / p_link)
            for i in range(m):
                emissions[j, i] *= scale
        return

    # State s is position s - 1. The jump from state s to position i has weight `weights[m - s + i]`.
    weights, jump_usage = np.empty(2 * m + 1, np.float32), np.zeros(2 * m + 1, np.float32)
    for k in range(2 * m + 1):
        weights[k] = jump_probabilities[min(max(k - m + 1, -MAX_JUMP), MAX_JUMP) + MAX_JUMP]
    normalizers = np.empty(m + 1, np.float32)
    for s in range(m + 1):
        normalizers[s] = p_link / weights[m - s : 2 * m - s].sum()

    alpha, link_alpha = np.zeros((n + 1, m + 1), np.float32), np.zeros((n, m), np.float32)
    scales = np.empty(n, np.float32)
    alpha[0, 0] = 1
    for j in range(n):
        row = link_alpha[j]
        for s in range(m + 1):
            mass = alpha[j, s] * normalizers[s]
            if mass > MIN_FORWARD_MASS:
                window = weights[m - s : 2 * m - s]
                for i in range(m):
                    row[i] += mass * window[i]
        total = p_null * null_emissions[j]
        for i in range(m):
            row[i] *= emissions[j, i]
            total += row[i]
        scales[j] = np.float32(1) / total
        alpha[j + 1, 0] = alpha[j, 0] * p_null * null_emissions[j] * scales[j]
        for i in range(m):
            row[i] *= scales[j]
            alpha[j + 1, i + 1] = row[i] + alpha[j, i + 1] * p_null * null_emissions[j] * scales[j]

    beta, emitted_beta = np.empty(m + 1, np.float32), np.empty(m, np.float32)
    total = np.float32(0)
    for s in range(m + 1):
        beta[s] = weights[2 * m - s]
        total += beta[s] * alpha[n, s]
    for s in range(m + 1):
        beta[s] /= total
    for j in range(n - 1, -1, -1):
        for i in range(m):
            emitted_beta[i] = emissions[j, i] * beta[i + 1] * scales[j]
            emissions[j, i] = link_alpha[j, i] * beta[i + 1]
        for s in range(m + 1):
            mass, successor_sum = alpha[j, s] * normalizers[s], np.float32(0)
            if mass > MIN_FORWARD_MASS:
                window, usage_window = weights[m - s : 2 * m - s], jump_usage[m - s : 2 * m - s]
                for i in range(m):
                    successor_sum += window[i] * emitted_beta[i]
                    usage_window[i] += mass * emitted_beta[i]
            beta[s] = successor_sum * normalizers[s] + beta[s] * p_null * null_emissions[j] * scales[j]
    for k in range(2 * m + 1):
        jump_counts[min(max(k - m + 1, -MAX_JUMP), MAX_JUMP) + MAX_JUMP] += jump_usage[k] * weights[k]


@_compile_kernel
def compute_expected_counts(
    word_ids: tuple[Ints, Ints],
    offsets: tuple[Longs, Longs],
    hash_table: Longs,
    counts: Floats,
    normalizers: tuple[Floats, Floats],
    null_emissions: tuple[Floats, Floats],
    jump_probabilities: Floats,
    use_jumps: bool,
    null_posteriors: tuple[Floats, Floats],
    best_indices: tuple[Ints, Ints],
) -> tuple[Ints, Floats, Floats]:
    """Run one E step over the pairs between `offsets`. A link's count is the product of its two posteriors.

    Each tuple holds a source and a target array.

    Args:
        word_ids: The word id of each token.
        offsets: Where each sentence starts, and where the last one ends.
        hash_table: From a key to its index in `counts`.
        counts: The smoothed link counts. The last is that of a pair which is not in `hash_table`.
        normalizers: The reciprocal of each word's total count.
        null_emissions: The probability of each word given the null word.
        jump_probabilities: [side, jump].
        use_jumps: False gives IBM model 1.
        null_posteriors: Output: the probability that each token is unaligned.
        best_indices: Output: the index of each token's best link, or -1.

    Returns:
        The key index of each counted link, its count, and the jump counts of each direction.
    """
    lengths = offsets[0][1:] - offsets[0][:-1], offsets[1][1:] - offsets[1][:-1]
    cell_count = np.minimum(lengths[0] * lengths[1], MAX_WORDS**2).sum()
    key_indices, weights = np.empty(cell_count, np.int32), np.empty(cell_count, np.float32)
    size = 0
    min_weight = MIN_LINK_POSTERIOR if use_jumps else MIN_LINK_POSTERIOR * MIN_LINK_POSTERIOR
    jump_counts = np.zeros(jump_probabilities.shape, np.float32)
    for line_index in range(len(lengths[0])):
        m, n = lengths[0][line_index], lengths[1][line_index]
        source_start, target_start = offsets[0][line_index], offsets[1][line_index]
        if min(m, n) == 0 or max(m, n) > MAX_WORDS:
            continue
        source_end, target_end = source_start + m, target_start + n
        source, target = word_ids[0][source_start:source_end], word_ids[1][target_start:target_end]
        pair_indices = np.empty((m, n), np.int32)
        reverse, forward = np.empty((m, n), np.float32), np.empty((n, m), np.float32)
        for i in range(m):
            for j in range(n):
                pair_indices[i, j] = hash_table[_find_slot(hash_table, np.int64(source[i]) << 32 | target[j]), 1]
        for i in range(m):
            for j in range(n):
                reverse[i, j] = counts[pair_indices[i, j]] * normalizers[1][target[j]]
                forward[j, i] = counts[pair_indices[i, j]] * normalizers[0][source[i]]
        compute_posteriors(reverse, null_emissions[0][source], jump_probabilities[0], jump_counts[0], use_jumps)
        compute_posteriors(forward, null_emissions[1][target], jump_probabilities[1], jump_counts[1], use_jumps)
        _select_best_links(
            reverse, null_posteriors[0][source_start:source_end], best_indices[0][source_start:source_end]
        )
        _select_best_links(
            forward, null_posteriors[1][target_start:target_end], best_indices[1][target_start:target_end]
        )
        for i in range(m):
            for j in range(n):
                weight = reverse[i, j] * forward[j, i]
                if weight > min_weight and pair_indices[i, j] != _EMPTY:
                    key_indices[size], weights[size] = pair_indices[i, j], weight
                    size += 1
    return key_indices[:size].copy(), weights[:size].copy(), jump_counts


@_compile_kernel
def _select_best_links(link_posteriors: Floats, null_posteriors: Floats, best_indices: Ints) -> None:
    for j in range(link_posteriors.shape[0]):
        total = np.float32(0)
        best_posterior, best_index = np.float32(0), -1
        for i in range(link_posteriors.shape[1]):
            total += link_posteriors[j, i]
            if link_posteriors[j, i] > best_posterior:
                best_posterior, best_index = link_posteriors[j, i], i
        null_posteriors[j] = 1 - total if total < 1 else 0
        best_indices[j] = best_index if best_posterior > null_posteriors[j] else -1
