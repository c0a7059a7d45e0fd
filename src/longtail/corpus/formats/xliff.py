"""XLIFF 1.2 and 2."""

from collections.abc import Iterable, Iterator

from longtail.corpus.formats.elements import Element, read_elements
from longtail.corpus.formats.inline import extract_segment_text
from longtail.corpus.formats.records import SOURCE, TARGET, File, ReaderOptions, Record
from longtail.corpus.units import DropReason

UNITS = "trans-unit", "segment"
DATA = "data"  # the code behind an inline element of XLIFF 2; it comes before its unit's segments
_UNTRANSLATED = "new", "needs-translation"
_UNREVIEWED = "needs-", "initial", "fuzzy", "mt-suggestion", "tm-suggestion", "rejected"
_UNREVIEWED_IN_TOOLS = {  # of Trados, memoQ and Phrase
    "conf": ("Draft", "RejectedTranslation", "RejectedSignOff"),
    "mq:status": ("NotStarted", "PreTranslated", "PartiallyEdited", "MachineTranslated", "Rejected"),
    "m:confirmed": ("0",),
}


def read_records(file: File, options: ReaderOptions) -> Iterator[Record]:
    """Yield a record for each segment of `file`."""
    with file.open() as stream:
        yield from convert_units(read_elements(stream, (DATA, *UNITS), file))


def convert_units(elements: Iterable[Element]) -> Iterator[Record]:
    """Yield a record for each segment in `elements`, which are those named in `UNITS` and `DATA`."""
    data, data_parent = dict[str, str](), None
    for unit in elements:
        if unit.name == DATA:
            data, data_parent = data if unit.parent is data_parent else {}, unit.parent
            data[unit.attributes.get("id", "")] = unit.get_text()
            continue
        source_language, target_language = get_languages(unit)
        labels = source_language or SOURCE, (None if target_language == source_language else target_language) or TARGET
        source, target = unit.find_child("source"), unit.find_child("target")
        sources, targets = dict(find_segment_markers(unit.find_child("seg-source"))), dict(find_segment_markers(target))
        sides: dict[str | None, tuple[Element | None, Element | None]]
        sides = {key: (marker, targets.get(key)) for key, marker in sources.items()} if targets else {}
        statuses = {status.attributes.get("id"): status.attributes for status in get_trados_statuses(unit)}
        for key, pair in (sides or {next(iter(statuses), None): (source, target)}).items():
            attributes = {**unit.attributes, **(target.attributes if target else {}), **statuses.get(key, {})}
            texts = {label: extract_segment_text(side, data) for label, side in zip(labels, pair, strict=True)}
            yield Record(
                unit.line,
                texts,
                DropReason.UNTRANSLATED
                if unit.get_inherited_attribute("translate") == "no"
                else _classify_state(attributes),
            )


def find_segment_markers(element: Element | None) -> Iterator[tuple[str | None, Element]]:
    """Yield each `<mrk mtype="seg">` in `element`, which is a sentence of an XLIFF 1.2 unit, after its `mid`."""
    for part in element.content if element else ():
        if isinstance(part, Element):
            is_segment = part.attributes.get("mtype") == "seg"
            yield from [(part.attributes.get("mid"), part)] if is_segment else find_segment_markers(part)


def get_trados_statuses(unit: Element) -> list[Element]:
    """Return the `<sdl:seg>` elements, in which Trados stores the status of each segment of `unit`."""
    return [status for definitions in unit.find_children("seg-defs") for status in definitions.find_children("seg")]


def _classify_state(attributes: dict[str, str]) -> DropReason:
    state = attributes.get("state", "")
    if state in _UNTRANSLATED:
        return DropReason.UNTRANSLATED
    if state in ("final", "signed-off", "reviewed") or attributes.get("approved") == "yes":
        return DropReason.KEPT
    qualified = " ".join(attributes.get(name, "") for name in ("state", "state-qualifier", "subState"))
    is_unreviewed = any(attributes.get(name) in values for name, values in _UNREVIEWED_IN_TOOLS.items())
    return (
        DropReason.FUZZY
        if is_unreviewed or any(state_name in qualified for state_name in _UNREVIEWED)
        else DropReason.KEPT
    )


def get_languages(unit: Element) -> tuple[str | None, str | None]:
    """Return the source and target language that apply to `unit`, or None where the file declares none."""
    source, target = (
        (element.attributes.get("xml:lang") if (element := unit.find_child(side)) else None)
        or unit.get_inherited_attribute(f"{side}-language")
        or unit.get_inherited_attribute(short)
        for side, short in ((SOURCE, "srcLang"), (TARGET, "trgLang"))
    )
    return source, target
