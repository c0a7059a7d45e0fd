"""Stream the records of an XML file. No entity is expanded, and nothing outside the file is read."""

import codecs
import re
from collections.abc import Container, Iterator
from dataclasses import dataclass, field
from typing import IO
from xml.parsers import expat

from longtail.corpus.formats.records import MAX_RECORD_BYTES
from longtail.errors import InputError

MAX_DEPTH, MAX_ELEMENTS = 200, 200_000  # MAX_ELEMENTS is per record
_BLOCK_BYTES = 1 << 16
_ENCODING_DECLARATION = re.compile(rb"""<\?xml[^>]{0,99}encoding\s*=\s*["']([\w.-]+)""")
_PARSER_ENCODINGS = "utf", "iso-8859-", "windows-12"


@dataclass(slots=True, eq=False)
class Element:
    """An XML element with its position in the file."""

    name: str  # without its prefix
    attributes: dict[str, str]
    parent: Element | None
    line: int
    start: int  # in bytes
    end: int = 0  # where its end tag starts, unless it has none
    content: list[Element | str] = field(default_factory=list)  # kept only within a record

    def find_children(self, name: str) -> list[Element]:
        """Return the child elements called `name`."""
        return [child for child in self.content if isinstance(child, Element) and child.name == name]

    def find_child(self, name: str) -> Element | None:
        """Return the first child element called `name`, or None."""
        return next(iter(self.find_children(name)), None)

    def get_inherited_attribute(self, attribute: str) -> str | None:
        """Return the value of `attribute` on this element or its nearest ancestor that has it, or None."""
        element: Element | None = self
        while element and attribute not in element.attributes:
            element = element.parent
        return element.attributes[attribute] if element else None

    def get_text(self) -> str:
        """Return the text of this element and all its descendants."""
        return "".join(part if isinstance(part, str) else part.get_text() for part in self.content)


def get_declared_encoding(data: bytes) -> str:
    """Return the encoding that the XML declaration at the start of `data` names, or "utf-8"."""
    match = _ENCODING_DECLARATION.match(data)
    return match[1].decode().lower() if match else "utf-8"


def read_elements(
    stream: IO[bytes], record_names: Container[str], file_name: object, encoding: str | None = None
) -> Iterator[Element]:
    """Yield each outermost element of `stream` whose name is in `record_names`, with its content.

    `encoding` overrides the declared one. Raises InputError, naming `file_name`, for invalid or oversized XML.
    """
    parser = expat.ParserCreate(encoding)
    finished_records: list[Element] = []
    stack: list[Element] = []
    record: Element | None = None
    element_count = 0

    def raise_error(cause: str) -> None:
        raise InputError(f"{file_name}, line {parser.CurrentLineNumber}: {cause}")

    def handle_start_tag(tag: str, attributes: dict[str, str]) -> None:
        nonlocal record, element_count
        parent = stack[-1] if stack else None
        element = Element(tag.rpartition(":")[2], attributes, parent, parser.CurrentLineNumber, parser.CurrentByteIndex)
        stack.append(element)
        if len(stack) > MAX_DEPTH:
            raise_error(f"elements are nested over the limit of {MAX_DEPTH} deep")
        if record and parent:
            parent.content.append(element)
            element_count += 1
            if element_count > MAX_ELEMENTS:
                raise_error(f"one record is over the limit of {MAX_ELEMENTS:,} elements")
        elif element.name in record_names:
            record, element_count = element, 0

    def handle_end_tag(tag: str) -> None:
        nonlocal record
        element = stack.pop()
        element.end = parser.CurrentByteIndex
        if element is record:
            finished_records.append(element)
            record = None

    def handle_text(text: str) -> None:
        if record:
            stack[-1].content.append(text)

    parser.buffer_text = True
    parser.StartElementHandler = handle_start_tag
    parser.EndElementHandler = handle_end_tag
    parser.CharacterDataHandler = handle_text
    parser.EntityDeclHandler = lambda name, *_: raise_error(f"declares the entity {name}; entities are never expanded")
    parser.SkippedEntityHandler = lambda name, _: raise_error(f"&{name}; is not one of XML's own entities")
    block = stream.read(_BLOCK_BYTES)
    declared_encoding = get_declared_encoding(block)
    decoder = None
    pending_bytes = previous_offset = 0
    while True:
        is_final = not block
        try:
            if not (encoding or decoder or declared_encoding.startswith(_PARSER_ENCODINGS)):  # such as Shift_JIS
                decoder = codecs.getincrementaldecoder(declared_encoding)()
            parser.Parse(decoder.decode(block, is_final) if decoder else block, is_final)
        except InputError:
            raise
        except (expat.ExpatError, ValueError, LookupError) as error:
            raise InputError(f"{file_name} is not valid XML: {error}") from error
        # Text between records, such as an embedded original, is discarded and does not count towards the limit.
        has_discarded_text = not record and parser.CurrentByteIndex > previous_offset
        pending_bytes = 0 if finished_records or has_discarded_text else pending_bytes + len(block)
        previous_offset = parser.CurrentByteIndex
        if pending_bytes > MAX_RECORD_BYTES:
            raise_error(f"no record ends within the limit of {MAX_RECORD_BYTES >> 20} MiB")
        yield from finished_records
        finished_records.clear()
        if is_final:
            return
        block = stream.read(_BLOCK_BYTES)
