"""Fill the untranslated units of an XLIFF 1.2 or 2 file, and mark them for review."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from longtail.corpus.formats.elements import Element
from longtail.corpus.formats.records import File
from longtail.corpus.formats.xliff import find_segment_markers, get_languages, get_trados_statuses
from longtail.documents.document import Document, InlineCode, Segment
from longtail.documents.xliff_inline import UnitReader, serialize_segment
from longtail.documents.xml_editing import Edit, XmlFile, set_attributes
from longtail.errors import require

_UNTRANSLATED_STATES = "new", "needs-translation", "initial", "NotStarted"
_FINAL_STATES = "final", "signed-off"
_TARGET_STATE_V1 = {"state": "needs-review-translation"}
_SEGMENT_STATE_V2 = {"state": "translated", "subState": "longtail:needs-review"}
# Attributes that approve a target, with their values for machine output: XLIFF's, then Phrase's, memoQ's and Trados's.
_UNREVIEWED = {
    "approved": "no",
    "state-qualifier": "mt-suggestion",
    "m:confirmed": "0",
    "mq:status": "MachineTranslated",
    "conf": "Draft",
}


class _Unit(NamedTuple):
    element: Element  # a <trans-unit> of XLIFF 1.2 or a <segment> of XLIFF 2
    source: Element | None
    segment: Segment


def read_document(file: File, target_language: str) -> Document:
    """Parse the XLIFF `file`. `target_language` is declared in an XLIFF 2 file that has no `trgLang`."""
    xml = XmlFile(file)
    all_units = [unit for element in xml.read_elements(("trans-unit", "unit")) for unit in _read_units(xml, element)]
    require(bool(all_units) or b"xliff" in xml.data[:4096], f"{file} is not an XLIFF file")
    reasons = list(map(_get_skip_reason, all_units))
    units = [unit for unit, reason in zip(all_units, reasons, strict=True) if not reason]

    def serialize(translations: Sequence[Segment]) -> bytes:
        edits = list(_declare_target_language(xml, units[0].element, target_language)) if units else []
        for unit, translation in zip(units, translations, strict=True):
            edits += *_mark_unreviewed(xml, unit.element), _write_target(xml, unit, translation)
        return xml.serialize(edits)

    languages = {get_languages(unit.element) for unit in units}
    return Document([unit.segment for unit in units], serialize, languages, len(units), Counter(filter(None, reasons)))


def _read_units(xml: XmlFile, container: Element) -> Iterator[_Unit]:
    """Yield a `<trans-unit>` itself, or the segments of a `<unit>`."""
    markers = dict(find_segment_markers(container.find_child("seg-source")))
    markers |= find_segment_markers(container.find_child("target"))
    locked_ids = [status.attributes.get("id", "") for status in get_trados_statuses(container) if _is_locked(status)]
    reader = UnitReader(xml, container, {mid: xml.get_markup(markers[mid]) for mid in locked_ids if mid in markers})
    for element in [container] if container.name == "trans-unit" else container.content:
        if isinstance(element, Element) and element.name in ("trans-unit", "segment", "ignorable"):
            source = element.find_child("seg-source") or element.find_child("source")
            segment = reader.read_segment(source) if source else ()
            if element.name != "ignorable":
                yield _Unit(element, source, segment)


def _get_skip_reason(unit: _Unit) -> str | None:
    element, source, target = unit.element, unit.source, unit.element.find_child("target")
    statuses = get_trados_statuses(element)
    if source is None or _is_blank(source):
        return "without source text"
    if any(map(_is_locked, filter(None, (element, element.parent, target)))) or (
        statuses and all(map(_is_locked, statuses))
    ):
        return "locked"
    has_text = any(not isinstance(part, InlineCode) and part.strip() for part in unit.segment)
    if not has_text and element.get_inherited_attribute("translate") == "no":
        return "not translatable"
    if target is None:
        return None
    state = target.attributes.get("state") or element.attributes.get("state") or element.attributes.get("mq:status")
    if _is_blank(target):
        return "empty but final" if state in _FINAL_STATES else None
    is_copy = target.get_text().split() == source.get_text().split()
    if state in _UNTRANSLATED_STATES:
        return None if is_copy else "with a draft"
    return "with the source as target and no state" if is_copy and not state else "already translated"


def _is_locked(element: Element) -> bool:
    """XLIFF has no lock. Tools add a `locked` attribute of their own, or a custom state such as `x-locked`."""
    return any(
        (name.rpartition(":")[2] == "locked" and value.lower() in ("true", "yes", "1", "locked"))
        or (name in ("state", "subState") and value.lower().endswith(("-locked", ":locked")))
        for name, value in element.attributes.items()
    )


def _is_blank(element: Element) -> bool:
    """Some tools put an empty marker for each segment into an empty target."""
    return all(
        not part.strip() if isinstance(part, str) else part.name in ("mrk", "g") and _is_blank(part)
        for part in element.content
    )


def _get_unreviewed_attributes(element: Element) -> dict[str, str]:
    return {name: value for name, value in _UNREVIEWED.items() if name in element.attributes}


def _mark_unreviewed(xml: XmlFile, unit: Element) -> Iterator[Edit]:
    for element in (unit, *(status for status in get_trados_statuses(unit) if not _is_locked(status))):
        if attributes := _SEGMENT_STATE_V2 if element.name == "segment" else _get_unreviewed_attributes(element):
            yield xml.edit_attributes(element, attributes)


def _write_target(xml: XmlFile, unit: _Unit, translation: Segment) -> Edit:
    source, target = unit.source, unit.element.find_child("target")
    assert source
    name = (
        xml.get_qualified_name(target)
        if target
        else xml.get_qualified_name(source).removesuffix(source.name) + "target"
    )
    attributes = (_get_unreviewed_attributes(target) if target else {}) | (
        _TARGET_STATE_V1 if unit.element.name == "trans-unit" else {}
    )
    if source.attributes.get("xml:space") == "preserve":
        attributes["xml:space"] = "preserve"
    start_tag = xml.get_start_tag(target) if target else f"<{name}>"
    if start_tag.endswith("/>"):
        start_tag = start_tag.removesuffix("/>").rstrip() + ">"
    markup = (
        f"{set_attributes(start_tag, attributes)}{serialize_segment(translation, xml.get_escapes(source))}</{name}>"
    )
    if target:
        return Edit(target.start, xml.get_end_offset(target), markup)
    offset = xml.get_end_offset(source)
    return Edit(offset, offset, xml.get_indentation(source) + markup)


def _declare_target_language(xml: XmlFile, unit: Element, language: str) -> Iterator[Edit]:
    """XLIFF 2 requires `trgLang` in a file that has any target."""
    root = unit
    while root.parent:
        root = root.parent
    if unit.name == "segment" and "trgLang" not in root.attributes:
        yield xml.edit_attributes(root, {"trgLang": language})
