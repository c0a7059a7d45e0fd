"""Edit an XML file in place, so that every byte outside the edits stays as it was."""

import codecs
import io
import re
from collections.abc import Container, Iterable, Mapping
from typing import NamedTuple

from longtail.corpus.formats.elements import Element, get_declared_encoding, read_elements
from longtail.corpus.formats.records import File
from longtail.storage.paths import wrap_read_errors

_TAG = re.compile(rb"""<([^\s/>]+)(?:"[^"]*+"|'[^']*+'|[^>])*+>""")
_ATTRIBUTE = re.compile(r"""\s+([^\s=]+)\s*=\s*(?:"[^"]*"|'[^']*')""")
_CHARACTER_REFERENCE = re.compile(r"&#(?:0*(\d{1,6})|x0*([0-9A-Fa-f]{1,5}));")
_FORBIDDEN = (*range(0x09), 0x0B, 0x0C, *range(0x0E, 0x20), 0xFFFE, 0xFFFF)
_ESCAPES = {ord("&"): "&amp;", ord("<"): "&lt;", ord(">"): "&gt;", ord("\r"): "&#13;"}
_UTF16_ENCODINGS = {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}


class Edit(NamedTuple):
    """Replaces the bytes from `start` to `end` of `XmlFile.data` with `markup`."""

    start: int
    end: int
    markup: str


class XmlFile:
    """An XML file, held as UTF-8 so that the parser's byte offsets index `data`."""

    def __init__(self, file: File) -> None:
        original = file.read_bytes()
        self._file = file
        self._encoding = _UTF16_ENCODINGS.get(original[:2]) or get_declared_encoding(original)
        with wrap_read_errors(file.path, LookupError):
            self.data = original.decode(self._encoding).encode()
        self.newline = "\r\n" if b"\r\n" in self.data else "\n"

    def read_elements(self, names: Container[str]) -> list[Element]:
        """Return each outermost element whose local name is in `names`."""
        return list(read_elements(io.BytesIO(self.data), names, self._file, "utf-8"))

    def get_start_tag(self, element: Element) -> str:
        """Return the start tag of `element` as the file spells it."""
        return self._match_start_tag(element)[0].decode()

    def get_qualified_name(self, element: Element) -> str:
        """Return the name of `element` with its namespace prefix."""
        return self._match_start_tag(element)[1].decode()

    def get_end_offset(self, element: Element) -> int:
        """Return the offset of the first byte after `element`."""
        start_tag = self._match_start_tag(element)
        return start_tag.end() if start_tag[0].endswith(b"/>") else self.data.index(b">", element.end) + 1

    def get_end_tag(self, element: Element) -> str:
        """Return the end tag of `element`, which must have content."""
        return self.data[element.end : self.get_end_offset(element)].decode()

    def get_markup(self, element: Element) -> str:
        """Return `element` with its tags and content, as the file spells it."""
        return self.data[element.start : self.get_end_offset(element)].decode()

    def get_indentation(self, element: Element) -> str:
        """Return the whitespace before `element`."""
        start = element.start
        while self.data[start - 1 : start].isspace():
            start -= 1
        return self.data[start : element.start].decode()

    def get_escapes(self, element: Element) -> dict[int, str]:
        """Return a `str.translate` table that escapes text, with the character references that `element` uses."""
        references = {
            int(match[1]) if match[1] else int(match[2], 16): match[0]
            for match in _CHARACTER_REFERENCE.finditer(self.get_markup(element))
        }
        return _ESCAPES | {ord("\n"): self.newline} | references | dict.fromkeys(_FORBIDDEN, "")

    def edit_attributes(self, element: Element, attributes: Mapping[str, str]) -> Edit:
        """Return the edit that sets `attributes` on `element`."""
        return Edit(*self._match_start_tag(element).span(), set_attributes(self.get_start_tag(element), attributes))

    def serialize(self, edits: Iterable[Edit]) -> bytes:
        """Return the file in its original encoding, with `edits` applied. They must not overlap."""
        parts, offset = list[str](), 0
        for start, end, markup in sorted(edits):
            parts += self.data[offset:start].decode(), markup
            offset = end
        return ("".join(parts) + self.data[offset:].decode()).encode(self._encoding, "xmlcharrefreplace")

    def _match_start_tag(self, element: Element) -> re.Match[bytes]:
        match = _TAG.match(self.data, element.start)
        assert match
        return match


def set_attributes(start_tag: str, attributes: Mapping[str, str]) -> str:
    """Return `start_tag` with `attributes` appended, and without its own attributes of those names."""
    body = start_tag.removesuffix(">").removesuffix("/").rstrip()
    retained = _ATTRIBUTE.sub(lambda match: "" if match[1] in attributes else match[0], body)
    return retained + "".join(f' {name}="{value}"' for name, value in attributes.items()) + start_tag[len(body) :]
