"""Sentence splitting, so that the model gets what it was trained on: one sentence of a usual length."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from itertools import accumulate

from longtail.protection.spans import CLOSE_MARKERS, MARKERS, VALUE_MARKERS
from longtail.protection.structure import get_ordinal_month_names

_has_inner_end = re.compile(r"[.!?。！？।؟։።۔…][^\w.!?。！？]{0,20}+\w").search
_ends_in_initial = re.compile(r"(?<!\S)[^\W\d]\.\s*$").search
_ends_in_small_number = re.compile(r"(?<![\w.,:])\d\d?\.\s*$").search
_PAUSES = [re.compile(r"[.!?;:] |[。！？；：]"), re.compile(r", |[，、]"), re.compile(" ")]
_CLOSERS = re.compile(f"[{CLOSE_MARKERS}]*+")
_VALUE = re.compile(f"[{VALUE_MARKERS}]")
# sentencex slices by bytes, and panics at a space or a surrogate that is not a single byte.
_NOT_SHOWN = re.compile(rf"[^\S ]|[{MARKERS}\ud800-\udfff]")
_SHOWN_NAME = "Xxx"  # longer than an initial


def find_sentence_ends(masked: str, language: str) -> Iterator[int]:
    """Yield the end index of each sentence in `masked`, including its closing tags. The last is `len(masked)`."""
    shown = masked if masked.isascii() else _NOT_SHOWN.sub(" ", _VALUE.sub(_SHOWN_NAME, masked))
    if _has_inner_end(shown):
        offsets = list(
            accumulate((len(_SHOWN_NAME) if _VALUE.match(character) else 1 for character in masked), initial=0)
        )
        end = 0
        for sentence in _segment_text(shown, language):
            if (start := shown.find(sentence.strip(), end)) < 0:
                break
            end = start + len(sentence.strip())
            is_initial = sentence[-4:].isupper() and _ends_in_initial(sentence[-4:]) and not shown.isupper()
            closers = _CLOSERS.match(masked, bisect_left(offsets, end))
            assert closers
            # A quoted question may be only a part of its sentence: "Why?" he asked.
            is_continued = closers[0] and masked[closers.end() : closers.end() + 2].lstrip()[:1].islower()
            is_ordinal = _ends_in_small_number(sentence[-8:]) and get_ordinal_month_names(language)
            if closers.end() < len(masked) and not is_initial and not is_ordinal and not is_continued:
                yield closers.end()
    yield len(masked)


def find_clause_ends(text: str, max_characters: int) -> Iterator[int]:
    """Yield the end index of parts of at most `max_characters`, cut at the strongest pause in their second half."""
    start = 0
    while len(text) - start > max_characters:
        pauses = (pause.search(text, start + max_characters // 2, start + max_characters) for pause in _PAUSES)
        start = next((match.end() for match in pauses if match), start + max_characters)
        yield start
    yield len(text)


def _segment_text(text: str, language: str) -> list[str]:
    from sentencex import segment

    try:
        sentences: list[str] = segment(language, text)
    except BaseException as error:  # a Rust panic is no Exception, and its class cannot be imported
        if type(error).__name__ != "PanicException":
            raise
        return []
    return sentences
