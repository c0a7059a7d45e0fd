"""The text of a TMX or XLIFF segment, without the codes of the document that it came from."""

import re
from collections.abc import Mapping

from longtail.corpus.formats.elements import Element
from longtail.protection.markup import find_markup
from longtail.protection.spans import Kind, forms_one_word

OPENING_CODES, CLOSING_CODES = ("bpt", "bx", "sc"), ("ept", "ex", "ec")
STANDALONE_CODES = ("ph", "x", "ut", "it", "cp")
_TEXT_TAG = re.compile(r"\{(?:\d{1,3}|[biu])>|<(?:\d{1,3}|[biu])\}")  # Phrase writes its tags as text
_MEMOQ_VALUE = re.compile(r'<mq:\w+ [^<>]*?val="([^"]*)"')


def extract_segment_text(element: Element | None, data: Mapping[str, str] | None = None) -> str:
    """Return the text of `element` without its formatting codes.

    A standalone code is kept if it is a placeholder such as %s, and otherwise separates words. `data` maps ids to the
    codes that XLIFF 2 stores outside the segment.
    """
    parts, needs_separator = [""], False
    for part in element.content if element else ():
        if isinstance(part, str):
            text = _TEXT_TAG.sub("", part)
        elif part.name in STANDALONE_CODES:
            text = _get_placeholder(part, data or {})
            needs_separator = needs_separator or not text
        elif part.name in OPENING_CODES + CLOSING_CODES:
            text = ""
            needs_separator = needs_separator or any(span.kind == Kind.BREAK for span in find_markup(part.get_text()))
        else:
            text = "" if part.attributes.get("mtype") == "x-sdl-deleted" else extract_segment_text(part, data)
        if text:
            is_joined = forms_one_word(parts[-1].rstrip(".,!?:;") or parts[-1], text)
            parts.append(" " * (needs_separator and is_joined) + text)
            needs_separator = False
    return "".join(parts)


def _get_placeholder(code: Element, data: Mapping[str, str]) -> str:
    content = data.get(code.attributes.get("dataRef", ""), code.get_text()).strip()
    equivalents = (code.attributes.get(name, "") for name in ("equiv-text", "equiv", "disp"))
    for text in (content, *_MEMOQ_VALUE.findall(content), *equivalents):
        spans = find_markup(text)
        is_value = len(spans) == 1 and spans[0].text == text and spans[0].kind in (Kind.NAME, Kind.NUMBER, Kind.SIGN)
        if is_value and not set(text) & set("<\\"):
            return text
    return ""
