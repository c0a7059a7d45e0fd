"""The parts of a line that stay outside the model: list markers, enclosing tags and symbols, final punctuation."""

import re
import unicodedata
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

from longtail.protection.punctuation import FINAL_MARKS
from longtail.protection.spans import MARKERS, VALUE_MARKERS, Kind, SpanTable, find_markers, get_marker_range

_DECORATION = get_marker_range(Kind.OPEN, Kind.SIGN)
_LABEL = r"(?:\d{1,3}(?:\.\d{1,3}){0,5}|[a-z]|[ivx]{2,5}|[IVX]{2,5})"
_LIST_MARKERS = re.compile(
    rf"(?:[\s{_DECORATION}]*+(?:\(?(?:{_LABEL}|[A-Z])\)|(?<!\.\s){_LABEL}\.(?!\s[^\W\d]\.)"
    rf"|\[[ xX]\]|[^\w\s{MARKERS}$€£«]++)\s++){{0,6}}"
)
_DAY = re.compile(r"\b\d\d?\.\s$")
_LEADING = re.compile(rf"[^\w{VALUE_MARKERS}]*+")
_FINAL_RUN = re.compile(rf"\s?[{FINAL_MARKS}]++(?![^\s{MARKERS}])")
_is_marker = re.compile(f"[{MARKERS}]").match


class Frame(NamedTuple):
    """A sentence's masked text, taken apart. Its translation is `prefix + core + enclosing + final marks + suffix`."""

    prefix: str
    core: str
    enclosing: str  # what stands between the core and its final marks, such as the closing tag of the whole sentence
    final_marks: str
    suffix: str
    displaced: str = ""  # closing tags at the end of the core that followed the final marks in the source


def split_list_markers(text: str, language: str) -> tuple[str, str]:
    """Return the indentation and the list, heading or quotation markers at the start of `text`, and the rest."""
    match = _LIST_MARKERS.match(text)
    assert match
    day = _DAY.search(match[0])
    month = re.match(r"[^\W\d]+", text[match.end() :])
    end = day.start() if day and month and month[0].lower() in get_ordinal_month_names(language) else match.end()
    return text[:end], text[end:]


@cache
def get_ordinal_month_names(language: str) -> frozenset[str]:
    """Return the months of `language` if it writes ordinals with a dot, as in "3. Mai", and else an empty set."""
    from babel import Locale, UnknownLocaleError

    try:
        locale = Locale.parse(language)
    except UnknownLocaleError, ValueError:
        return frozenset()
    names = locale.months["format"]["wide"].values() if "d. M" in locale.date_formats["long"].pattern else ()
    return frozenset(map(str.lower, names))


def split_frame(masked: str, table: SpanTable, is_readable: Callable[[str], bool]) -> Frame:
    """Split off whatever surrounds the words of one sentence.

    A symbol that touches a word stays with it if `is_readable` accepts it, as in "C++" or "¿Qué". A tag stays if its
    other half is inside the sentence.
    """

    def is_attached(character: str) -> bool:
        if character.isspace() or character in FINAL_MARKS or _is_marker(character):
            return False
        return is_readable(character) or unicodedata.category(character)[0] == "M"

    leading, trailing = _LEADING.match(masked), _LEADING.match(masked[::-1])
    assert leading and trailing
    start = leading.end()
    end = max(start, len(masked) - trailing.end())
    while start and is_attached(masked[start - 1]):
        start -= 1
    while end < len(masked) and is_attached(masked[end]):
        end += 1

    partners = table.match_tag_pairs(masked)
    needed = {partners[marker] for marker in find_markers(masked[start:end]) if marker in partners}
    runs = list(_FINAL_RUN.finditer(masked, end))
    marks_start, marks_end = runs[-1].span() if runs else (len(masked), len(masked))
    start = next((index for index in range(start) if masked[index] in needed), start)
    end = next((index + 1 for index in reversed(range(end, len(masked))) if masked[index] in needed), end)
    prefix, final_marks = masked[:start], masked[marks_start:marks_end]
    if not runs:
        return Frame(prefix, masked[start:end], "", "", masked[end:])
    if end <= marks_start:
        return Frame(prefix, masked[start:end], masked[end:marks_start], final_marks, masked[marks_end:])
    displaced = masked[marks_end:end]
    return Frame(prefix, masked[start:marks_start] + displaced, "", final_marks, masked[end:], displaced)
