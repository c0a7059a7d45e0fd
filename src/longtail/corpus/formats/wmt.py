"""WMT's XML test sets. A translation memory or an XLIFF file that is saved as .xml is read too."""

from collections.abc import Callable, Iterator
from itertools import chain, groupby

from longtail.corpus.formats import tmx, xliff
from longtail.corpus.formats.elements import Element, read_elements
from longtail.corpus.formats.records import File, ReaderOptions, Record


def read_records(file: File, options: ReaderOptions) -> Iterator[Record]:
    """Yield a record for each segment or translation unit of `file`."""
    readers: dict[str, Callable[[Iterator[Element]], Iterator[Record]]] = {
        "doc": lambda documents: chain.from_iterable(map(_convert_document, documents)),
        "tu": lambda units: map(tmx.convert_unit, units),
    }
    with file.open() as stream:
        elements = read_elements(stream, (*readers, xliff.DATA, *xliff.UNITS), file)
        for reader, group in groupby(elements, lambda element: readers.get(element.name, xliff.convert_units)):
            yield from reader(group)


def _convert_document(document: Element) -> Iterator[Record]:
    """Of several references in one language, the first is used. System outputs are ignored."""
    records: dict[object, Record] = {}
    for text in document.find_children("src") + document.find_children("ref"):
        segments = [segment for parent in (text, *text.find_children("p")) for segment in parent.find_children("seg")]
        for index, segment in enumerate(segments):
            record = records.setdefault(segment.attributes.get("id", index), Record(segment.line, {}))
            language = text.attributes.get("lang", "source" if text.name == "src" else "target")
            record.texts[language] = record.texts.get(language) or segment.get_text()
    return iter(records.values())
