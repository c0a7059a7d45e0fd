"""Convert the content of an XLIFF `<source>` to a segment."""

import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby

from longtail.corpus.formats.elements import Element
from longtail.corpus.formats.inline import CLOSING_CODES, OPENING_CODES, STANDALONE_CODES
from longtail.documents.document import InlineCode, Segment, build_segment, find_unpaired_tags
from longtail.documents.xml_editing import XmlFile
from longtail.protection.spans import Kind

_ANGULAR_TAG = re.compile(r"(START|CLOSE)_(\w{1,99}?)(?:_\d+)?")  # Angular writes both halves of a tag as <x>
_WHITESPACE = re.compile(r"[ \t\n]+")

type _Token = tuple[str | InlineCode, bool]  # a part, and whether it is translatable


class UnitReader:
    """Reads the sources of one unit in document order, since an `<sm>` annotation can end in a later segment."""

    def __init__(self, xml: XmlFile, unit: Element, locked_markers: Mapping[str, str]) -> None:
        """`locked_markers` has the markup to write for each locked `<mrk mtype="seg">`, by its `mid`."""
        self._xml, self._locked_markers = xml, locked_markers
        self._annotations = {
            "": unit.get_inherited_attribute("translate") != "no"
        }  # by id; the last one that is open applies

    def read_segment(self, source: Element) -> Segment:
        """Return the content of `source`, in which each run that is not translatable is one inline code."""
        escapes, parts = self._xml.get_escapes(source), list[str | InlineCode]()
        for is_translatable, tokens in groupby(self._tokenize(source), lambda token: token[1]):
            run = [part for part, _ in tokens]
            if is_translatable:
                parts += run
            else:  # a run with half of a pair must not move
                parts.append(
                    InlineCode(serialize_segment(run, escapes), Kind.BREAK if find_unpaired_tags(run) else Kind.NAME)
                )
        segment = build_segment(parts)
        is_newline_escaped = escapes[ord("\n")].startswith("&")
        return (
            segment
            if source.get_inherited_attribute("xml:space") == "preserve" or is_newline_escaped
            else _unwrap_lines(segment)
        )

    @property
    def _is_translatable(self) -> bool:
        return next(reversed(self._annotations.values()))

    def _tokenize(self, parent: Element) -> Iterator[_Token]:
        for child in parent.content:
            if isinstance(child, str):
                yield child, self._is_translatable
                continue
            attributes, annotation_id = child.attributes, f"#{child.attributes.get('id', child.start)}"
            translate = "no" if attributes.get("mtype") == "protected" else attributes.get("translate")
            if translate:
                self._annotations[annotation_id] = translate != "no"
            yield from self._tokenize_element(child)
            if child.name == "em":
                self._annotations.pop(f"#{attributes.get('startRef')}", None)
            elif translate and child.name != "sm":
                self._annotations.pop(annotation_id, None)

    def _tokenize_element(self, element: Element) -> Iterator[_Token]:
        xml, attributes = self._xml, element.attributes
        is_segment = attributes.get("mtype") == "seg"
        is_ordered = attributes.get("canReorder") in ("no", "firstNo")
        if is_segment and (marker := self._locked_markers.get(attributes.get("mid", ""))):
            yield InlineCode(marker, Kind.BREAK), True
        elif element.name in (*STANDALONE_CODES, *OPENING_CODES, *CLOSING_CODES) or not element.content:
            yield InlineCode(xml.get_markup(element), *_classify_leaf(element), is_ordered), self._is_translatable
        else:
            pair_id = f"@{element.start}"
            # Segment markers separate sentences, unless they are part of a run that is not translatable.
            opening, closing = (Kind.BREAK,) * 2 if is_segment and self._is_translatable else (Kind.OPEN, Kind.CLOSE)
            yield InlineCode(xml.get_start_tag(element), opening, pair_id, is_ordered), self._is_translatable
            yield from self._tokenize(element)
            yield InlineCode(xml.get_end_tag(element), closing, pair_id, is_ordered), self._is_translatable


def serialize_segment(segment: Iterable[str | InlineCode], escapes: Mapping[int, str]) -> str:
    """Return `segment` as XML content, with its text escaped by the `str.translate` table `escapes`."""
    return "".join(part.translate(escapes) if isinstance(part, str) else part.markup for part in segment)


def _classify_leaf(element: Element) -> tuple[Kind, str]:
    """Return the kind and the pair id of an inline element without translatable content."""
    name, attributes = element.name, element.attributes
    if attributes.get("ctype") == "lb" or attributes.get("subType") == "xlf:lb" or attributes.get("mtype") == "seg":
        return Kind.BREAK, ""
    if name == "x" and (match := _ANGULAR_TAG.fullmatch(attributes.get("id", ""))):
        return Kind.OPEN if match[1] == "START" else Kind.CLOSE, match[2]
    pair_id = attributes.get("rid") or attributes.get("startRef") or attributes.get("id", "")
    if name in (*OPENING_CODES, "sm") or attributes.get("pos") == "open":
        return Kind.OPEN, pair_id
    if name in (*CLOSING_CODES, "em") or attributes.get("pos") == "close":
        return Kind.CLOSE, pair_id
    return Kind.SIGN if name == "cp" else Kind.NAME, ""


def _unwrap_lines(segment: Segment) -> Segment:
    """Replace each single line break inside `segment`, with its indentation, by a space. Blank lines stay."""

    def unwrap_text(index: int, text: str) -> str:
        def replace_whitespace(match: re.Match[str]) -> str:
            is_outer = (index, match.start()) == (0, 0) or (index, match.end()) == (len(segment) - 1, len(text))
            return " " if match[0].count("\n") == 1 and not is_outer else match[0]

        return _WHITESPACE.sub(replace_whitespace, text) if "\n" in text else text

    return tuple(unwrap_text(index, part) if isinstance(part, str) else part for index, part in enumerate(segment))
