"""Marks inside a word are lifted off, so that the model reads the whole word."""

import re
from collections.abc import Container
from typing import NamedTuple

from longtail.protection.delimiters import BRACKET, QUOTE
from longtail.protection.spans import (
    OPEN_MARKERS,
    TAG_MARKERS,
    UNSPACED,
    VALUE_MARKERS,
    WORD_CHARACTER,
    SpanTable,
    find_markers,
)

_LETTER = rf"(?:(?![\d_]){WORD_CHARACTER})"
_INVISIBLE = re.compile(r"[\u00ad\u2060\ufeff]|(?<=\w)\u200b(?=\w)")
_APOSTROPHE = re.compile(r"(?<=\w)['’](?=\w)")
_ACCELERATOR = re.compile(
    rf"(?<![\w&~.\\/{VALUE_MARKERS}])(?P<head>{_LETTER}*+)(?P<mark>[&_~])(?P<tail>{_LETTER}++)(?![\w&~])"
    rf"|(?<=[{UNSPACED}\uac00-\ud7af])\((?P<appended>[&_~][A-Za-z])\)"
)
_TAGGED_WORD = re.compile(rf"(?<!\w){_LETTER}++(?:[{TAG_MARKERS}]++{_LETTER}++)++")
_LEADING_OPENERS = re.compile(f"[{OPEN_MARKERS}]*")
_has_unspaced_letter = re.compile(rf"[{UNSPACED}\uac00-\ud7af]").search
_MIN_WORD_LETTERS, _MAX_ACCELERATORS = 3, 8


class Accelerator(NamedTuple):
    """The keyboard accelerator of a menu item, such as the `&` of `&File`."""

    mark: str
    letter: str
    word: str  # which identifies its sentence


def remove_invisible_marks(text: str, apostrophe: str | None) -> str:
    """Return `text` without soft hyphens and word joiners, and with `apostrophe`, if given, inside its words."""
    text = text if text.isascii() else _INVISIBLE.sub("", text)
    return _APOSTROPHE.sub(apostrophe, text) if apostrophe else text


def unescape_apostrophes(text: str) -> str:
    """Return `text` with `'` for each `\\'` that is an apostrophe rather than one of a pair of quotation marks."""
    has_opening_quote = re.search(r"(?<![^\s(])\\'", text)
    return re.sub(r"(?<=[^\s(])\\'" + r"(?=\w)" * bool(has_opening_quote), "'", text)


def lift_accelerators(text: str, known_words: Container[str]) -> tuple[str, list[Accelerator]]:
    """Return `text` without its accelerator marks, and those marks. `R&D` and `file_name` have none."""
    if "&" not in text and "_" not in text and "~" not in text:
        return text, []
    accelerators: list[Accelerator] = []
    has_emphasis = bool(re.search(r"[^\s_]_(?!\w)", text))

    def is_known(part: str) -> bool:
        return len(part) >= _MIN_WORD_LETTERS and part in known_words

    def is_accelerator(head: str, mark: str, tail: str) -> bool:
        word = head + tail
        if not head:
            return len(word) > 1 if mark == "&" else not has_emphasis and (word.istitle() or is_known(word))
        if is_known(word):
            return mark == "&" or (tail.islower() and not (is_known(head) and is_known(tail)))
        is_fragment = not is_known(head) and not is_known(tail) and len(word) > _MIN_WORD_LETTERS
        return is_fragment and tail.islower() and word.istitle() and (mark == "&" or len(head) < _MIN_WORD_LETTERS)

    def lift(match: re.Match[str]) -> str:
        if match["appended"]:
            accelerators.append(Accelerator(match["appended"][0], match["appended"][1], text[match.start() - 1]))
            return ""
        head, mark, tail = match.group("head", "mark", "tail")
        if not is_accelerator(head, mark, tail):
            return match[0]
        accelerators.append(Accelerator(mark, tail[0], head + tail))
        return head + tail

    lifted = _ACCELERATOR.sub(lift, text)
    return (lifted, accelerators) if len(accelerators) <= _MAX_ACCELERATORS else (text, [])


def insert_accelerator(masked: str, accelerator: Accelerator) -> str:
    """Return the translation `masked` with the accelerator on its source letter, or else on the first letter.

    Chinese, Japanese and Korean menus append the source letter in parentheses.
    """
    if _has_unspaced_letter(masked):
        return f"{masked}({accelerator.mark}{accelerator.letter.upper()})"
    letter, is_free = re.escape(accelerator.letter), f"(?<!{re.escape(accelerator.mark)})"
    patterns = rf"{is_free}\b{letter}", is_free + letter, rf"{is_free}[^\W\d_]", f"[{VALUE_MARKERS}]", ""
    index = next(match.start() for pattern in patterns if (match := re.search(pattern, masked, re.IGNORECASE)))
    return masked[:index] + accelerator.mark + masked[index:]


def move_tags_out_of_words(masked: str, table: SpanTable, known_words: Container[str]) -> str:
    """Return `masked` with `<b>w</b>oman` as `<b>woman</b>`. The tags keep their order, and so their nesting."""
    if masked.isascii() or not _TAGGED_WORD.search(masked):
        return masked
    movable = {tag for tag in table.match_tag_pairs(masked) if table.families[tag] not in (QUOTE, BRACKET)}

    def move(match: re.Match[str]) -> str:
        parts, tags = re.split(f"[{TAG_MARKERS}]+", match[0]), "".join(find_markers(match[0]))
        word, openers = "".join(parts), _LEADING_OPENERS.match(tags)
        assert openers
        starts_with_word = len(parts[0]) >= _MIN_WORD_LETTERS and parts[0] in known_words
        if not movable.issuperset(tags) or (starts_with_word and word not in known_words):
            return match[0]
        return openers[0] + word + tags[openers.end() :]

    return _TAGGED_WORD.sub(move, masked)
