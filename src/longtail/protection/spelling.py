"""Correct a typo in a common word, by a noisy-channel model that leaves plausible unknown words alone."""

import math
import re
from collections import Counter
from functools import cached_property, lru_cache
from itertools import filterfalse

from longtail.protection.lexicon import CACHED_WORDS
from longtail.protection.profile import TextProfile
from longtail.protection.spans import MARKERS

_LOWER_CASE_WORD = re.compile(rf"(?<![\w'’{MARKERS}])[^\W\d_]{{2,24}}+(?![\w{MARKERS}]|['’](?!s\b))")
_LOG_TYPO_ODDS = -2.0  # the prior of a typo against a new word; chosen on Multi30k's validation set
_EDIT_KINDS, _ALPHABET_SIZE = 4, 25
_SWAP_LETTERS = 7  # only in a word this long can two letters be swapped that are not adjacent
_SMOOTHING = 2.0


class SpellingCorrector:
    """Compares two explanations of an unknown word: a common word with a typo, or a new word of the language."""

    def __init__(self, profile: TextProfile, language: str) -> None:
        self._profile, self._language = profile, language
        self._correct_word = lru_cache(CACHED_WORDS)(self._find_correction)

    def correct(self, text: str, units: list[str]) -> str:
        """Return `text`, whose folded words are `units`, with its typos corrected. A capitalised word may be a name."""
        common_words, get_flags = self._profile.common_words, self._profile.words.get_flags
        unknown = set(filterfalse(get_flags, filterfalse(common_words.__contains__, units)))
        if not unknown or not common_words:
            return text
        return _LOWER_CASE_WORD.sub(
            lambda match: self._correct_word(match[0]) if match[0] in unknown else match[0], text
        )

    def _find_correction(self, word: str) -> str:
        from rapidfuzz import process
        from rapidfuzz.distance import OSA

        profile = self._profile
        if not word.islower() or any(
            word.endswith(end) and word[: -len(end)] in profile.words for end in profile.endings
        ):
            return word
        scores = {}
        for length in range(len(word) - 1, len(word) + 2):
            choices, max_edits = self._words_by_length.get(length, []), 1 + (length == len(word) >= _SWAP_LETTERS)
            for candidate, edits, _ in process.extract(
                word, choices, scorer=OSA.distance, score_cutoff=max_edits, limit=None
            ):
                if probability := _compute_typo_probability(candidate, word, edits):
                    scores[candidate] = math.log(probability * profile.common_words[candidate] / 1e6) + _LOG_TYPO_ODDS
        best = max(scores, key=scores.__getitem__, default=None)
        return best if best and scores[best] > self._score_spelling(word) and self._is_misspelt(word) else word

    def _is_misspelt(self, word: str) -> bool:
        """A small corpus lacks most words, so only a dictionary can tell. It is asked last, since it loads slowly."""
        from simplemma import is_known

        try:
            return not is_known(word, self._language)
        except ValueError:  # no dictionary for this language
            return False

    def _score_spelling(self, word: str) -> float:
        """The log-probability of `word` under an interpolated character trigram model of the common words."""
        counts, padded, total = self._ngram_counts, f"^^{word}$", 0.0
        for end in range(3, len(padded) + 1):
            probability = 1 / _ALPHABET_SIZE
            for order in (1, 2, 3):
                ngram = padded[end - order : end]
                probability = (counts[ngram] + _SMOOTHING * order * probability) / (
                    counts[ngram[:-1]] + _SMOOTHING * order
                )
            total += math.log(probability)
        return total

    @cached_property
    def _words_by_length(self) -> dict[int, list[str]]:
        words: dict[int, list[str]] = {}
        for word in filter(str.isalpha, self._profile.common_words):
            words.setdefault(len(word), []).append(word)
        return words

    @cached_property
    def _ngram_counts(self) -> Counter[str]:
        text = "".join(f"^^{word}$" for word in self._profile.common_words)
        counts = Counter(text)
        counts.update(map(str.__add__, text, text[1:], strict=False))
        counts.update(map("".join, zip(text, text[1:], text[2:], strict=False)))
        counts[""], counts["^"] = len(text), counts["^"] // 2
        return counts


def _compute_typo_probability(intended: str, typed: str, edit_count: int) -> float:
    """The probability that one typo turns `intended` into `typed`, which is `edit_count` edits away."""
    probability = 1 / (_EDIT_KINDS * len(intended))
    if sorted(intended) == sorted(typed):
        return float(probability / len(intended) ** (edit_count - 1))
    if edit_count > 1:
        return 0.0
    if len(typed) < len(intended) or any(typed == intended[: i + 1] + intended[i:] for i in range(len(intended))):
        return probability  # a deleted or a doubled letter
    return 0.0 if typed.startswith(intended) else probability / _ALPHABET_SIZE  # an ending is rather an inflection
