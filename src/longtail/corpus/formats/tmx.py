"""TMX translation memories."""

from collections.abc import Iterator

from longtail.corpus.formats.elements import Element, read_elements
from longtail.corpus.formats.inline import extract_segment_text
from longtail.corpus.formats.records import File, ReaderOptions, Record


def read_records(file: File, options: ReaderOptions) -> Iterator[Record]:
    """Yield a record for each translation unit of `file`."""
    with file.open() as stream:
        yield from map(convert_unit, read_elements(stream, ("tu",), file))


def convert_unit(unit: Element) -> Record:
    """Return the record of the <tu> element `unit`, with the first non-empty segment of each language."""
    texts: dict[str, str] = {}
    for variant in unit.find_children("tuv"):
        if language := variant.attributes.get("xml:lang") or variant.attributes.get("lang"):
            texts[language] = texts.get(language) or extract_segment_text(variant.find_child("seg"))
    return Record(unit.line, texts)
