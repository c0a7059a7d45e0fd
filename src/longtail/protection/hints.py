"""Hints: a model reads a rare word's translation in its place, since it copies far better than it memorises."""

from collections.abc import Container

from longtail.protection.lexicon import PlainEntries
from longtail.protection.spans import Span
from longtail.protection.word_table import WORD

DEFAULT_MAX_FREQUENCY, MAX_FREQUENCY = 12, 50  # occurrences of the source phrase in the training corpus
FREQUENCY_LIMITS = (0, 5, DEFAULT_MAX_FREQUENCY, 25, MAX_FREQUENCY)  # among which validation chooses


def parse_hints(text: str) -> dict[str, tuple[str, int]]:
    """Return the entries in `text`, which has a source phrase, its translation and its frequency on each line."""
    rows = (line.split("\t") for line in text.split("\n")[:-1])
    return {source: (target, int(frequency)) for source, target, frequency in rows}


def format_hints(entries: PlainEntries) -> str:
    """Return `entries` in the form that `parse_hints` reads."""
    return "".join(f"{source}\t{target}\t{frequency}\n" for source, (target, frequency) in entries.items())


def has_only_known_words(phrase: str, known_words: Container[str]) -> bool:
    """Return False for a phrase with a name or a code, which a word table does not store."""
    return all(word in known_words for word in WORD.findall(phrase))


def fit_hint(hint: Span, text: str) -> Span:
    """Return `hint` capitalised if it starts `text`, and separated from a preceding word of an unspaced script."""
    target = hint.text[0].upper() + hint.text[1:] if not hint.start and text[0].isupper() else hint.text
    return hint._replace(text=" " * text[: hint.start][-1:].isalpha() + target)
