"""Truecasing: a model reads a word best in the letter case that it was trained on."""

import re

from longtail.protection.names import is_inflected
from longtail.protection.profile import TextProfile
from longtail.protection.spans import UNSPACED
from longtail.protection.word_table import OFTEN_TITLE, OFTEN_UPPER, TITLE, USUALLY_TITLE, USUALLY_UPPER, WORD

_has_caseless_letter = re.compile(f"[{UNSPACED}\uac00-\ud7af]").search
_DOTTED_I_LANGUAGES = ("tr", "az")  # in which I and i are different letters
_MAX_ACRONYM_LETTERS = 2  # a lone word in capitals of this length, such as IT, is an acronym rather than emphasis
_MAX_MINOR_WORD_LETTERS = 3


def truecase(sentence: str, profile: TextProfile, language: str) -> tuple[str, bool]:
    """Return `sentence` in its words' usual case, at the same length, and whether it was written in capitals.

    This covers a sentence in capitals, one in title case, and emphasised words in capitals. Names and codes stay.
    """
    if sentence[1:].islower():
        return sentence, False
    words = [word for word in WORD.findall(sentence) if word.isalpha()]
    is_all_caps = _is_all_caps(words) and not _has_caseless_letter(sentence)
    is_title_case = not is_all_caps and _is_title_case(words, profile)
    first_word = WORD.search(sentence)

    def recase(match: re.Match[str]) -> str:
        word, is_first = match[0], bool(first_word and match.start() == first_word.start())
        lower = (word.replace("I", "ı").replace("İ", "i") if language in _DOTTED_I_LANGUAGES else word).lower()
        if word == lower or len(lower) != len(word) or not word.isalpha():
            return word
        flags = profile.words.get_flags(lower)
        if is_all_caps:
            is_marked = word.isupper() and not flags & USUALLY_UPPER
        elif len(word) > 1 and word.isupper():
            context = sentence[max(0, match.start() - 3) : match.start()], sentence[match.end() : match.end() + 3]
            is_emphasis = len(word) > _MAX_ACRONYM_LETTERS or any(len(side) == 3 and side.isupper() for side in context)
            is_marked = bool(flags) and is_emphasis and not flags & (USUALLY_UPPER | OFTEN_UPPER)
        else:
            is_marked = is_title_case and word.istitle() and not flags & (USUALLY_UPPER | OFTEN_TITLE)
        if not is_marked or not (flags or is_inflected(lower, profile)):
            return word
        is_capitalized = flags & (USUALLY_TITLE | TITLE * is_first) if flags else profile.capitalizes_nouns or is_first
        return word[0] + lower[1:] if is_capitalized or (is_first and is_title_case) else lower

    return WORD.sub(recase, sentence), is_all_caps


def convert_to_upper_case(text: str, language: str) -> str:
    """Return `text` in the capitals of `language`."""
    return (text.replace("i", "İ") if language in _DOTTED_I_LANGUAGES else text).upper()


def _is_all_caps(words: list[str]) -> bool:
    """In capitals, except for a name such as iPhone."""
    others = [word for word in words if not word.isupper()]
    upper_letter_count = sum(len(word) for word in words if word.isupper())
    return (
        upper_letter_count > 1
        and 4 * len(others) <= len(words)
        and not any(word.istitle() or word.islower() for word in others)
    )


def _is_title_case(words: list[str], profile: TextProfile) -> bool:
    """Every major word has a capital, and enough of them usually have none."""
    lower_words = [word for word in words if word.islower()]
    if any(len(word) > _MAX_MINOR_WORD_LETTERS and not profile.is_function_word(word) for word in lower_words):
        return False
    flags = [profile.words.get_flags(word) for word in words[1:] if word.istitle()]
    unexpected_count = sum(bool(value) and not value & (USUALLY_TITLE | USUALLY_UPPER | OFTEN_TITLE) for value in flags)
    return unexpected_count >= max(1 + bool(lower_words), len(lower_words) / 2)
