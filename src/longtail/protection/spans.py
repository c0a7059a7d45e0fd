"""Protected spans, and the masked text in which each of them is a single marker character."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from enum import IntEnum
from itertools import compress, count
from typing import NamedTuple

# Scripts that are written without spaces. The standard library's patterns have no script properties.
UNSPACED = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u2e80-\u30ff\u31f0-\u9fff\uf900-\ufaff\uff66-\uff9f\U00020000-\U000323af"
)
COMBINING = r"\u0300-\u036f\u0591-\u05c7\u064b-\u065f\u0900-\u0963\u0966-\u0dff\u200c\u200d"  # `\w` omits these marks
# A letter, digit or underscore that needs a space before the next word. Hangul particles attach without one.
WORD_CHARACTER = rf"[^\W{UNSPACED}\uac00-\ud7af]"
ANONYMOUS = "%"  # the family of positional placeholders, which must keep their order
JOINER = "<joiner>"  # the family of a span that stands between two words in place of a space, like &nbsp;

# Markers are code points of the unassigned planes 4 to 13, in one range per kind, so that a pattern can match a kind.
_FIRST_MARKER, MARKERS_PER_KIND = 0x40000, 100_000
_is_word_character = re.compile(WORD_CHARACTER).match


class Kind(IntEnum):
    """The first four have their own slots in the vocabulary, since each has its own syntactic behaviour."""

    NAME = 0  # behaves like a noun
    NUMBER = 1
    OPEN = 2  # attaches to the next word
    CLOSE = 3  # attaches to the previous word
    SIGN = 4  # stands alone, like an emoji; inside a sentence it takes a name's slot
    BREAK = 5  # separates two texts, like <br>


class Span(NamedTuple):
    """The characters `start` to `end` of a line, and the `text` that is written for them."""

    start: int
    end: int
    kind: Kind
    text: str
    family: str = ""  # a tag's name, or ANONYMOUS


def get_marker_range(first: Kind, last: Kind | None = None) -> str:
    """Return the body of a character class that matches the markers of the kinds `first` to `last`."""
    end = (first if last is None else last) + 1
    return f"{chr(_FIRST_MARKER + first * MARKERS_PER_KIND)}-{chr(_FIRST_MARKER + end * MARKERS_PER_KIND - 1)}"


MARKERS, VALUE_MARKERS = get_marker_range(Kind.NAME, Kind.BREAK), get_marker_range(Kind.NAME, Kind.NUMBER)
TAG_MARKERS = get_marker_range(Kind.OPEN, Kind.CLOSE)
OPEN_MARKERS, CLOSE_MARKERS = get_marker_range(Kind.OPEN), get_marker_range(Kind.CLOSE)
find_markers = re.compile(f"[{MARKERS}]").findall


def get_kind(marker: str) -> Kind:
    """Return the kind of the span that `marker` stands for."""
    return Kind((ord(marker) - _FIRST_MARKER) // MARKERS_PER_KIND)


class SpanTable:
    """The spans of one line, by marker. Masked text can be edited freely, since no span depends on an offset."""

    def __init__(self) -> None:
        self._sources: dict[int, str] = {}
        self._texts: dict[int, str] = {}
        self._counts = [0] * len(Kind)
        self.families: dict[str, str] = {}

    def add(self, kind: Kind, source: str, text: str | None = None, family: str = "") -> str:
        """Return a new marker for `source`, which is written as `text`, by default unchanged.

        Both may contain markers, which the new span absorbs.
        """
        if not family and any(self.families[marker] == ANONYMOUS for marker in find_markers(source)):
            family = ANONYMOUS
        return self._add(kind, self.render_source(source), self.render(source if text is None else text), family)

    def mask(self, text: str, spans: Iterable[Span]) -> str:
        """Return `text` with a marker in place of each of `spans`, which are sorted and disjoint."""
        masks = (
            span._replace(text=self._add(span.kind, text[span.start : span.end], span.text, span.family))
            for span in spans
        )
        return replace_spans(text, masks)

    def render(self, masked: str) -> str:
        """Return `masked` with each span's target text."""
        return masked.translate(self._texts) if self._texts else masked

    def render_source(self, masked: str) -> str:
        """Return `masked` with each span's source text."""
        return masked.translate(self._sources) if self._sources else masked

    def locate_spans(self, masked: str) -> list[Span]:
        """Return the spans of `masked`, with their offsets in `render_source(masked)`."""
        spans, growth = [], 0
        for match in re.finditer(f"[{MARKERS}]", masked):
            marker, start = match[0], match.start() + growth
            length = len(self._sources[ord(marker)])
            spans.append(Span(start, start + length, get_kind(marker), self.render(marker), self.families[marker]))
            growth += length - 1
        return spans

    def match_tag_pairs(self, masked: str) -> dict[str, str]:
        """Return, for each properly nested tag marker in `masked`, the marker of its other half."""
        markers = find_markers(masked)
        pairs = match_tag_pairs([Span(0, 0, get_kind(marker), "", self.families[marker]) for marker in markers])
        return {markers[index]: markers[partner] for index, partner in pairs.items()}

    def _add(self, kind: Kind, source: str, text: str, family: str) -> str:
        code_point = _FIRST_MARKER + kind * MARKERS_PER_KIND + self._counts[kind]
        self._counts[kind] += 1
        self._sources[code_point], self._texts[code_point], self.families[chr(code_point)] = source, text, family
        return chr(code_point)


def replace_spans(line: str, spans: Iterable[Span]) -> str:
    """Return `line` with each span's text in place of its characters. `spans` are sorted and disjoint."""
    parts, position = list[str](), 0
    for span in spans:
        parts += line[position : span.start], span.text
        position = span.end
    return "".join(parts) + line[position:]


def match_tag_pairs(spans: Sequence[Span]) -> dict[int, int]:
    """Return, for the index of each properly nested tag in `spans`, the index of its other half."""
    pairs: dict[int, int] = {}
    stack: list[int] = []
    for index, span in enumerate(spans):
        if span.kind == Kind.OPEN:
            stack.append(index)
        elif span.kind == Kind.CLOSE and stack and spans[stack[-1]].family == span.family:
            pairs[index] = stack.pop()
            pairs[pairs[index]] = index
    return pairs


def forms_one_word(left: str, right: str) -> bool:
    """Return whether `left` and `right` would read as one word if they were concatenated."""
    return bool(_is_word_character(left[-1:]) and _is_word_character(right))


def find_longest_phrases[Entry](
    lengths: Sequence[Sequence[int] | None], look_up: Callable[[int, int], Entry | None]
) -> Iterator[tuple[int, int, Entry]]:
    """Yield, from left to right, the first index, last index and entry of each longest phrase.

    `lengths` has, for each unit of a text, the lengths of the phrases that start with it, in descending order.
    `look_up` takes the first and last index of a phrase, and returns its entry or None.
    """
    position = 0
    for first in compress(count(), lengths):
        for length in (lengths[first] or ()) if first >= position else ():
            if first + length <= len(lengths) and (entry := look_up(first, first + length - 1)):
                position = first + length
                yield first, position - 1, entry
                break
