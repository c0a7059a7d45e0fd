"""Decide which pairs to train on. Neither the text nor its hashes are held in memory."""

import hashlib
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from longtail.corpus.checks import Shift, find_shifts
from longtail.corpus.columns import DiskColumn
from longtail.corpus.filters import FilterChain
from longtail.corpus.units import DropReason, Pair, Unit
from longtail.text.lines import normalize_corpus_line

MAX_RATIO = 3.5
_BATCH_PAIRS = 20_000
_RATIO_SMOOTHING = 5  # bytes added to each side, which keeps short pairs such as "OK" and "Einverstanden"


def _hash_text(text: str) -> int:
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest(), "little")


def _hash_pair(pair: Pair) -> int:
    return _hash_text("\n".join(pair))


def hash_sentences(sentences: Iterable[str]) -> NDArray[np.uint64]:
    """Return a case-insensitive hash of each of `sentences`."""
    return np.fromiter((_hash_text(sentence.casefold()) for sentence in sentences), np.uint64)


def hash_pairs(pairs: Iterable[Pair]) -> NDArray[np.uint64]:
    """Return a case-sensitive hash of each of `pairs`."""
    return np.fromiter(map(_hash_pair, pairs), np.uint64)


def find_duplicates(hashes: NDArray[np.uint64]) -> NDArray[np.bool_]:
    """Return a mask of the `hashes` that also occur at a lower index."""
    is_duplicate = np.ones(len(hashes), bool)
    is_duplicate[np.unique(hashes, return_index=True)[1]] = False
    return is_duplicate


def count_drop_codes(codes: NDArray[np.int8], reasons: Sequence[str]) -> dict[str, Any]:
    """Return `{"read": N, "kept": N, "dropped": {reason: N}}`, where each of `codes` is an index into `reasons`."""
    counts = {
        reason: int(np.count_nonzero(codes == code)) for code, reason in enumerate(reasons) if code != DropReason.KEPT
    }
    dropped = {reason: count for reason, count in counts.items() if count}
    return {"read": len(codes), "kept": len(codes) - sum(dropped.values()), "dropped": dropped}


class CorpusCleaner:
    """Applies the filters, and the rules that compare pairs with each other, in one pass over a corpus.

    `drop_codes` has one byte for each pair: an index into `reasons`, which is `DropReason.KEPT` for a pair to train on.
    `shifts` lists the ranges in which the two sides are misaligned.

    Args:
        units: the corpus.
        languages: its source and target language.
        scratch_directory: where the hashes are stored. It must exist for as long as methods are called.
    """

    def __init__(self, units: Iterable[Unit], languages: tuple[str, str], scratch_directory: Path) -> None:
        self._filters = FilterChain(languages)
        self.reasons = self._filters.reasons
        self.shifts: list[Shift] = []
        hash_columns = [DiskColumn(scratch_directory / name, np.uint64) for name in ("sources", "targets", "pairs")]
        self._source_hashes, self._target_hashes, self._pair_hashes = hash_columns
        log_ratios, log_lengths = (DiskColumn(scratch_directory / name, np.float64) for name in ("ratios", "lengths"))
        stream, drop_codes = iter(units), bytearray()
        while rows := list(map(self._measure_unit, islice(stream, _BATCH_PAIRS))):
            *hashes, source_bytes, target_bytes, codes = np.array(rows, np.uint64).T
            for column, values in zip(hash_columns, hashes, strict=True):
                column.extend(values)
            # Byte ratios relative to the corpus's median suit every script; word counts do not suit Chinese.
            log_ratios.extend(np.log((source_bytes + _RATIO_SMOOTHING) / (target_bytes + _RATIO_SMOOTHING)))
            log_lengths.extend(np.log(target_bytes + _RATIO_SMOOTHING))
            drop_codes += codes.astype(np.int8).tobytes()
        self.drop_codes = np.frombuffer(drop_codes, np.int8)
        if self.get_kept_mask().any():
            self._drop_by_length(log_ratios, log_lengths)
        self._drop_duplicates()

    def get_kept_mask(self) -> NDArray[np.bool_]:
        """Return a mask of the pairs that are not dropped."""
        mask: NDArray[np.bool_] = self.drop_codes == DropReason.KEPT
        return mask

    def get_counts(self) -> dict[str, Any]:
        """Return the numbers of pairs that were read, kept, and dropped for each reason."""
        return count_drop_codes(self.drop_codes, self.reasons)

    def hold_out(self, count: int, reason: DropReason) -> None:
        """Hold out one pair for each of the `count` lowest source hashes, and drop the pairs that overlap those.

        `reason` is HELD_OUT_VALID or HELD_OUT_TEST. The sample is uniform and does not depend on the seed.
        """
        self.drop_codes[self._find_lowest(self._source_hashes, count)] = reason
        is_valid = reason == DropReason.HELD_OUT_VALID
        for column in (self._source_hashes, self._target_hashes) if is_valid else (self._source_hashes,):
            hashes = np.concatenate([values[self.drop_codes[span] == reason] for span, values in column.chunks()])
            self._drop_hashes(column, hashes, DropReason.OVERLAP_VALID if is_valid else DropReason.OVERLAP_TEST)

    def exclude_valid(self, pairs: list[Pair]) -> None:
        """Drop the pairs that share either side with the validation `pairs`."""
        for side, column in enumerate((self._source_hashes, self._target_hashes)):
            self._drop_hashes(column, hash_sentences(pair[side] for pair in pairs), DropReason.OVERLAP_VALID)

    def exclude_test(self, sources: Iterable[str]) -> None:
        """Drop the pairs whose source is in the test `sources`. References are not used, so none affects a model."""
        self._drop_hashes(self._source_hashes, hash_sentences(sources), DropReason.OVERLAP_TEST)

    def keep_sample(self, count: int) -> None:
        """Keep only the `count` pairs with the lowest hashes, so that a larger sample contains every smaller one."""
        indices = self._find_lowest(self._pair_hashes, count)
        self.drop_codes[self.get_kept_mask()] = DropReason.NOT_SAMPLED
        self.drop_codes[indices] = DropReason.KEPT

    def _measure_unit(self, unit: Unit) -> tuple[int, ...]:
        """Three hashes, two byte counts and the drop code."""
        source, target = pair = normalize_corpus_line(unit.source), normalize_corpus_line(unit.target)
        hashes = _hash_text(source.casefold()), _hash_text(target.casefold()), _hash_pair(pair)
        return (
            *hashes,
            len(source.encode()),
            len(target.encode()),
            unit.drop_reason or self._filters.get_drop_code(pair),
        )

    def _drop_by_length(self, log_ratios: DiskColumn, log_lengths: DiskColumn) -> None:
        """Drop the misaligned ranges, and the pairs whose length ratio is an outlier."""
        stride = log_ratios.chunk_count
        sample = [
            ratios[self.drop_codes[span] == DropReason.KEPT][::stride].copy() for span, ratios in log_ratios.chunks()
        ]
        median = float(np.median(np.concatenate(sample)))
        for (span, ratios), (_, lengths) in zip(log_ratios.chunks(), log_lengths.chunks(), strict=True):
            self.shifts += find_shifts(ratios + lengths, lengths, span.start)
        for shift in self.shifts:
            codes = self.drop_codes[shift.start : shift.end]
            codes[codes == DropReason.KEPT] = DropReason.MISALIGNED
        self._drop_where(log_ratios, lambda ratios: abs(ratios - median) > np.log(MAX_RATIO), DropReason.LENGTH_RATIO)

    def _drop_duplicates(self) -> None:
        for indices, hashes in self._pair_hashes.partitions():
            is_kept = self.drop_codes[indices] == DropReason.KEPT
            self.drop_codes[indices[is_kept][find_duplicates(hashes[is_kept])]] = DropReason.DUPLICATE

    def _find_lowest(self, column: DiskColumn, count: int) -> NDArray[np.int64]:
        """The index of one kept pair for each of the `count` lowest hashes in `column`."""
        lowest, indices = np.zeros(0, np.uint64), np.zeros(0, np.int64)
        for span, hashes in column.chunks():
            kept = np.flatnonzero(self.drop_codes[span] == DropReason.KEPT)
            lowest, firsts = np.unique(np.concatenate([lowest, hashes[kept]]), return_index=True)
            lowest, indices = lowest[:count], np.concatenate([indices, span.start + kept])[firsts[:count]]
        return indices

    def _drop_hashes(self, column: DiskColumn, hashes: NDArray[np.uint64], reason: DropReason) -> None:
        self._drop_where(column, partial(np.isin, test_elements=hashes), reason)

    def _drop_where(
        self, column: DiskColumn, predicate: Callable[[NDArray[Any]], NDArray[np.bool_]], reason: DropReason
    ) -> None:
        for span, values in column.chunks():
            codes = self.drop_codes[span]
            codes[predicate(values) & (codes == DropReason.KEPT)] = reason
