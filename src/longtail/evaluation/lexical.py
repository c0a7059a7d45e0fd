"""Accuracy of lexical choice (Ding et al. 2021): whether a hypothesis has the reference's word for a source word."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from longtail.errors import require_known
from longtail.evaluation.significance import Values, Weights
from longtail.text.words import is_word, split_pairs, split_words

if TYPE_CHECKING:
    from longtail.evaluation.training_statistics import TrainingStatistics

BUCKETS = ("high", "medium", "low")
BUCKET_SCHEMES = ("test", "training")  # the vocabulary that is cut into thirds
FREQUENCY_RANGE_STARTS = (0, 1, 2, 5, 10, 30, 100, 1000)
_LOW_BUCKET = BUCKETS.index("low")


@dataclass(frozen=True)
class LexicalChoice:
    """One occurrence of a source word, and the reference word that is aligned to it."""

    line_index: int
    word: str
    gold: str
    gold_index: int  # among the words of the reference line


class LexicalTest:
    """The lexical choices of one test set, which are independent of any system.

    Args:
        choices: The aligned source words, in text order.
        counts: The source word counts of the training corpus.
        bucket_scheme: "test" cuts the word types of `choices` into frequency thirds, "training" those of `counts`.
    """

    def __init__(self, choices: list[LexicalChoice], counts: Counter[str], bucket_scheme: str = "test") -> None:
        require_known("buckets", bucket_scheme, BUCKET_SCHEMES)
        self.choices, self.counts = choices, counts
        word_types = _sort_by_frequency({choice.word for choice in choices}, counts)
        type_indices = {word: index for index, word in enumerate(word_types)}
        self._choice_types = np.array([type_indices[choice.word] for choice in choices], np.int64)
        self._choice_lines = np.array([choice.line_index for choice in choices], np.int64)
        frequencies = [counts[word] for word in word_types]
        self._type_ranges = np.searchsorted(FREQUENCY_RANGE_STARTS, frequencies, side="right") - 1

        ranked_words = word_types if bucket_scheme == "test" else _sort_by_frequency(set(counts), counts)
        buckets = {word: len(BUCKETS) * rank // len(ranked_words) for rank, word in enumerate(ranked_words)}
        self._type_buckets = np.array([buckets.get(word, _LOW_BUCKET) for word in word_types], np.int64)
        self.is_low_frequency: NDArray[np.bool_] = self._type_buckets[self._choice_types] == _LOW_BUCKET
        self._alf_weights = self.is_low_frequency / np.bincount(self._choice_types)[self._choice_types]

    @classmethod
    def from_alignment(
        cls,
        sources: Sequence[str],
        references: Sequence[str],
        training_statistics: TrainingStatistics,
        bucket_scheme: str = "test",
    ) -> LexicalTest:
        """Return the test of the links between `sources` and `references` on which both directions agree.

        The aligner of `training_statistics` first trains further on these pairs.
        """
        word_pairs = list(split_pairs(zip(sources, references, strict=True)))
        aligner = training_statistics.load_aligner()
        bitext = aligner.train_on_pairs(word_pairs)
        bitext.report_overlong_pairs()
        links_by_line = aligner.align(bitext).iter_links("intersection")
        choices = [
            LexicalChoice(line_index, source[i], target[j], j)
            for line_index, ((source, target), links) in enumerate(zip(word_pairs, links_by_line, strict=True))
            for i, j in sorted(links)
            if is_word(source[i]) and is_word(target[j])
        ]
        return cls(choices, training_statistics.counts[0], bucket_scheme)

    def compute_hits(self, hypotheses: Sequence[str]) -> Values:
        """Return 1 for each choice whose line of `hypotheses` has an unconsumed copy of its gold word, and else 0."""
        remaining_words = [Counter(split_words(hypothesis)) for hypothesis in hypotheses]
        hits = np.zeros(len(self.choices))
        for index, choice in enumerate(self.choices):
            if remaining_words[choice.line_index][choice.gold]:
                remaining_words[choice.line_index][choice.gold] -= 1
                hits[index] = 1
        return hits

    def compute_accuracy(self, choice_scores: Values) -> dict[str, float | None]:
        """Return the mean of `choice_scores` in percent, for "all" and for each bucket. An empty bucket has None."""
        means = self._average_by_type(choice_scores)
        by_bucket = {name: _average_percent(means[self._type_buckets == index]) for index, name in enumerate(BUCKETS)}
        return {"all": _average_percent(means)} | by_bucket

    def compute_accuracy_by_frequency(self, choice_scores: Values) -> list[float | None]:
        """Return the mean of `choice_scores` in percent for each of `FREQUENCY_RANGE_STARTS`, or None if empty."""
        means = self._average_by_type(choice_scores)
        return [_average_percent(means[self._type_ranges == index]) for index in range(len(FREQUENCY_RANGE_STARTS))]

    def compute_resampled_alf(self, choice_scores: Values, sentence_weights: Weights) -> float:
        """Return the ALF of `choice_scores` in the resample `sentence_weights`, or NaN if it has no Low word.

        Each occurrence keeps its weight from the whole set. Averaging by type again would favour repeated words,
        since a resample misses a third of the words that occur once.
        """
        weights = sentence_weights[self._choice_lines] * self._alf_weights
        return 100 * float(weights @ choice_scores / weights.sum()) if weights.any() else np.nan

    def count_buckets(self) -> dict[str, Any]:
        """Return the sizes of the buckets and of the frequency ranges, under "buckets" and "frequencies"."""
        choice_frequencies = np.array([self.counts[choice.word] for choice in self.choices], np.int64)
        choice_buckets = self._type_buckets[self._choice_types]
        buckets = {}
        for index, name in enumerate(BUCKETS):
            frequencies = choice_frequencies[choice_buckets == index].tolist()
            type_count = int((self._type_buckets == index).sum())
            buckets[name] = {
                "types": type_count,
                "tokens": len(frequencies),
                "most_seen": max(frequencies, default=None),
            }
        ranges = [
            {"from": start, "types": int((self._type_ranges == index).sum())}
            for index, start in enumerate(FREQUENCY_RANGE_STARTS)
        ]
        return {"buckets": buckets, "frequencies": ranges}

    def _average_by_type(self, choice_scores: Values) -> Values:
        means: Values = np.bincount(self._choice_types, choice_scores) / np.bincount(self._choice_types)
        return means


def _sort_by_frequency(words: set[str], counts: Counter[str]) -> list[str]:
    return sorted(words, key=lambda word: (-counts[word], word))


def _average_percent(ratios: Values) -> float | None:
    return round(100 * float(ratios.mean()), 2) if len(ratios) else None
