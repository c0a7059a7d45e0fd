"""Spans that are recognised against the training corpus: names, identifiers and unseen characters."""

import re
import unicodedata

from longtail.protection.profile import TextProfile
from longtail.protection.spans import COMBINING, MARKERS, VALUE_MARKERS, WORD_CHARACTER, Kind, SpanTable, get_kind
from longtail.protection.word_table import OFTEN_UPPER, UPPER, USUALLY_UPPER, WORD

_WORD = rf"(?:{WORD_CHARACTER}|[{COMBINING}])++"
_TOKEN = re.compile(_WORD)
# A joiner before a value is left for `merge_joined_values`.
_WORD_OR_SYMBOL = re.compile(rf"{_WORD}|(?![-/:.][{VALUE_MARKERS}])[^\s{MARKERS}]")
_JOINED_VALUES = re.compile(rf"[{VALUE_MARKERS}](?:[-/:.x]?[{VALUE_MARKERS}])++")
_is_after_hyphenated_value = re.compile(rf"(?<=[{VALUE_MARKERS}]-)").match
_is_before_hyphenated_value = re.compile(rf"-[{VALUE_MARKERS}]").match
_MIN_PART_LETTERS, _MIN_STEM_LETTERS, _LONG_PART_LETTERS, _MAX_WORD_LETTERS = 3, 4, 6, 50


def mask_unseen(masked: str, table: SpanTable, profile: TextProfile) -> str:
    """Mask each run of symbols that the model has never read, and each word that contains such a character."""
    if profile.characters.issuperset(masked):
        return masked
    runs: list[tuple[int, int, Kind]] = []
    for match in _WORD_OR_SYMBOL.finditer(masked):
        if not profile.characters.issuperset(match[0]):
            kind = Kind.NAME if match[0][0].isalnum() else Kind.SIGN
            is_joiner = unicodedata.category(match[0][0])[0] in "MC"  # as inside an emoji sequence
            if runs and runs[-1][1] == match.start() and (runs[-1][2] == kind or is_joiner):
                runs[-1] = runs[-1][0], match.end(), runs[-1][2]
            else:
                runs.append((*match.span(), kind))
    return _mask_ranges(masked, runs, table)


def mask_names(masked: str, table: SpanTable, profile: TextProfile) -> str:
    """Mask the names and identifiers of one sentence. "Ada Quorvath" becomes a single span."""
    if (
        masked.isascii() and masked[1:].islower() and "_" not in masked
    ):  # most sentences: only the first word can be one
        first_word = WORD.match(masked)
        if not first_word or first_word[0] in profile.words:
            return masked
    runs: list[tuple[int, int, Kind]] = []
    for index, match in enumerate(_TOKEN.finditer(masked)):
        word, (start, end) = match[0], match.span()
        is_beside_value = _is_after_hyphenated_value(masked, start) or _is_before_hyphenated_value(masked, end)
        is_code = "_" in word or (is_beside_value and (word.isupper() or len(word) == 1 or word not in profile.words))
        if is_code or (profile.copies_names and _is_name(word, profile, is_first=not index)):
            if runs and masked[runs[-1][1] : start] in (" ", "-"):
                start = runs.pop()[0]
            runs.append((start, end, Kind.NAME))
    return _mask_ranges(masked, runs, table)


def merge_joined_values(masked: str, table: SpanTable) -> str:
    """Make one span of values that are written as one token, such as `XK-47`, `0x%x` or `%Y-%m-%d`."""

    def merge(match: re.Match[str]) -> str:
        return table.add(min(get_kind(marker) for marker in match[0] if not marker.isascii()), match[0])

    return masked if masked.isascii() else _JOINED_VALUES.sub(merge, masked)


def is_inflected(word: str, profile: TextProfile) -> bool:
    """Return whether `word` is a known word with another ending."""
    endings, word = ["", *profile.endings], word.lower()
    stems = [word.removesuffix(ending) for ending in endings if word.endswith(ending)]
    return any(stem + ending in profile.words for stem in stems if len(stem) >= _MIN_STEM_LETTERS for ending in endings)


def _mask_ranges(masked: str, runs: list[tuple[int, int, Kind]], table: SpanTable) -> str:
    parts, position = list[str](), 0
    for start, end, kind in runs:
        parts += masked[position:start], table.add(kind, masked[start:end])
        position = end
    return "".join(parts) + masked[position:]


def _is_name(word: str, profile: TextProfile, is_first: bool) -> bool:
    """A capitalised word that the word table lacks, or an acronym that it has only as an ordinary word."""
    if word == word.lower():
        return False
    if flags := profile.words.get_flags(word):
        return len(word) > 1 and word.isupper() and not flags & (UPPER | USUALLY_UPPER | OFTEN_UPPER)
    if not word.istitle() or len(word) > _MAX_WORD_LETTERS:
        return True
    if profile.capitalizes_nouns:
        return not is_inflected(word, profile) and not _is_compound(word, profile)
    return not (is_first and is_inflected(word, profile))


def _is_compound(word: str, profile: TextProfile) -> bool:
    """It starts with one known word and ends with another, or does either with a long one."""
    heads = [size for size in range(_MIN_PART_LETTERS, len(word) - 1) if word[:size] in profile.words]
    tails = [size for size in range(_MIN_STEM_LETTERS, len(word) - 2) if is_inflected(word[-size:], profile)]
    head, tail = max(heads, default=0), max(tails, default=0)
    return max(head, tail) >= _LONG_PART_LETTERS or bool(head and tail and head + tail >= len(word) - 2)
