"""Measures of a system's output that need no alignment: rare words, invented words, and the source's numbers."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from typing import Any

from longtail.text.words import is_word, split_words

MAX_RECALL_FREQUENCY = 20  # `rare_recall` covers words with a training count from 1 to this
# A sign, an integer part with any language's thousands separators, and a fractional part.
_NUMBER = re.compile(r"((?<!\S)[-−])?(\d{1,3}(?:[.,'’ \u00a0\u202f\u2009]\d{3})+(?!\d)|\d+)(?:[.,](\d+))?")

_Number = tuple[bool, str, str]  # is negative, integer digits, fractional digits


class WordUsage:
    """Classifies output words by their training counts.

    Args:
        sources: The source lines of the test set.
        references: One list of lines for each reference translation.
        counts: The source and target word counts of the training corpus.
        rare_limit: The highest training count of a rare target word.
    """

    def __init__(
        self,
        sources: Sequence[str],
        references: Sequence[Sequence[str]],
        counts: tuple[Counter[str], Counter[str]],
        rare_limit: int,
    ) -> None:
        self._source_counts, self._target_counts = counts
        self._rare_limit = rare_limit
        self._attested_words = [
            {word for line in lines for word in _extract_words(line)}
            for lines in zip(sources, *references, strict=True)
        ]
        self._expected_words = [
            Counter(word for word in _extract_words(line) if 0 < self._target_counts[word] <= MAX_RECALL_FREQUENCY)
            for line in references[0]
        ]

    def measure_words(self, hypotheses: Sequence[str]) -> dict[str, Any]:
        """Return the rare and unseen percentages of the words of `hypotheses`, their invented words and rare recall.

        Unseen words do not count as rare, since malformed words are unseen too.
        """
        token_count = rare_count = unseen_count = invented_count = recalled_count = 0
        for hypothesis, attested, expected in zip(hypotheses, self._attested_words, self._expected_words, strict=True):
            words = Counter(_extract_words(hypothesis))
            token_count += words.total()
            recalled_count += (words & expected).total()
            for word, count in words.items():
                if not self._target_counts[word]:
                    unseen_count += count
                    if word not in attested and word not in self._source_counts:
                        invented_count += count
                elif self._target_counts[word] <= self._rare_limit:
                    rare_count += count
        expected_count = sum(words.total() for words in self._expected_words)
        return {
            "rare_share": _compute_percent(rare_count, token_count),
            "unseen_share": _compute_percent(unseen_count, token_count),
            "invented_words": invented_count,
            "rare_recall": _compute_percent(recalled_count, expected_count),
        }


def count_numbers(
    sources: Sequence[str], references: Sequence[Sequence[str]], hypotheses: Sequence[str]
) -> dict[str, int]:
    """Return how many numbers of `sources` the `hypotheses` "kept", "changed" into another number, or "lost".

    Only numbers that one of `references` keeps in digits are counted.
    """
    counts = {"kept": 0, "changed": 0, "lost": 0}
    for source, hypothesis, *reference_lines in zip(sources, hypotheses, *references, strict=True):
        in_source, in_hypothesis = _extract_numbers(source), _extract_numbers(hypothesis)
        in_references = Counter[_Number]()
        for line in reference_lines:
            in_references |= _extract_numbers(line)
        expected = in_source & in_references
        missing_count = (expected - in_hypothesis).total()
        unexpected_count = (in_hypothesis - (in_source | in_references)).total()
        changed_count = min(missing_count, unexpected_count)
        counts["kept"] += (expected & in_hypothesis).total()
        counts["changed"] += changed_count
        counts["lost"] += missing_count - changed_count
    return counts


def _extract_numbers(line: str) -> Counter[_Number]:
    return Counter(
        (bool(sign), _to_ascii_digits(integer), _to_ascii_digits(fraction))
        for sign, integer, fraction in _NUMBER.findall(line)
    )


def _to_ascii_digits(text: str) -> str:
    return "".join(str(unicodedata.digit(character, "")) for character in text)


def _extract_words(line: str) -> list[str]:
    return list(filter(is_word, split_words(line)))


def _compute_percent(count: int, total: int) -> float | None:
    return round(100 * count / total, 2) if total else None
