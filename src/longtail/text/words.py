"""Word tokenization for alignment and counting. The rules are language-independent and need no dictionary."""

from collections import Counter
from collections.abc import Iterable, Iterator

import regex

# Scripts written without spaces give one unit for each character. Katakana marks whole loanwords.
UNSPACED = r"\p{Han}\p{Hiragana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_WORD = regex.compile(
    rf"[{UNSPACED}]\p{{M}}*|[\p{{Katakana}}ー]+|[[\p{{L}}\p{{M}}\p{{N}}\u200c\u200d]--[{UNSPACED}\p{{Katakana}}]]+|\S",
    regex.V1,
)
_UNSPACED = regex.compile(f"[{UNSPACED}]")

Span = tuple[int, int]


def split_words(line: str) -> list[str]:
    """Return the lower-cased words of `line`: each run of letters and digits, and each other non-space character."""
    return [word.lower() for word in _WORD.findall(line)]


def split_pairs(pairs: Iterable[tuple[str, str]]) -> Iterator[tuple[list[str], list[str]]]:
    """Yield `split_words` of the source and the target of each of `pairs`."""
    return ((split_words(source), split_words(target)) for source, target in pairs)


def count_words(pairs: Iterable[tuple[str, str]]) -> tuple[tuple[Counter[str], Counter[str]], int]:
    """Return the word counts of each side of `pairs`, without punctuation, and the number of pairs."""
    source_counts, target_counts = Counter[str](), Counter[str]()
    pair_count = 0
    for source_words, target_words in split_pairs(pairs):
        source_counts.update(source_words)
        target_counts.update(target_words)
        pair_count += 1
    return (_drop_punctuation(source_counts), _drop_punctuation(target_counts)), pair_count


def _drop_punctuation(counts: Counter[str]) -> Counter[str]:
    return Counter({word: count for word, count in counts.items() if is_word(word)})


def find_word_spans(line: str) -> list[Span]:
    """Return the character span in `line` of each of its `split_words`."""
    return [match.span() for match in _WORD.finditer(line)]


def find_token_spans(line: str) -> list[Span]:
    """Return the span of each token of the pretokenized `line`. Only the ASCII space and the tab separate tokens."""
    return [match.span() for match in regex.finditer(r"[^ \t]+", line)]


def is_word(word: str) -> bool:
    """Return whether `word`, an item of `split_words`, is not punctuation."""
    return word[0].isalnum()


def is_unspaced(word: str) -> bool:
    """Return whether `word` starts in a script that is written without spaces."""
    return bool(_UNSPACED.match(word))
