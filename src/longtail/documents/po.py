"""Fill the empty entries of a PO file. A filled entry is marked fuzzy, so gettext ignores it until it is reviewed."""

import re
from collections import Counter
from collections.abc import Sequence

from longtail.corpus.formats.po import Catalog, Entry, PluralRule, parse_plural_rule, read_catalog
from longtail.corpus.formats.records import File
from longtail.documents.document import Document, Segment
from longtail.documents.format_strings import FormatString
from longtail.documents.plurals import get_language_rule, select_plural_sources
from longtail.errors import InputError

_PREAMBLE = re.compile(r'\s*(?:"|msgctxt|#(?!~))')  # the lines of an entry that precede its msgid
_CREDITS = "translator-credits", "translator_credits"  # GNOME shows their translation as the translators' names


def read_document(file: File, target_language: str) -> Document:
    """Parse the PO `file`. `target_language` supplies the plural rule if the header has none."""
    catalog = read_catalog(file, None)
    reasons = [_get_skip_reason(entry) for entry in catalog.entries]
    entries = [entry for entry, reason in zip(catalog.entries, reasons, strict=True) if not reason]
    added_rule = get_language_rule(target_language) if _needs_plural_rule(catalog, entries) else None
    rule = catalog.plural_rule or parse_plural_rule(added_rule or "") or PluralRule()
    sources = [
        select_plural_sources(entry, rule) if entry.msgid_plural else [FormatString.parse(entry.msgid, entry.flags)]
        for entry in entries
    ]

    def serialize(translations: Sequence[Segment]) -> bytes:
        # Lines keep their terminators, so that an edit can add or remove lines without changing any index.
        lines, remaining = [*(f"{line}\n" for line in catalog.lines[:-1]), catalog.lines[-1]], iter(translations)
        if entries and catalog.header_index is not None:
            _complete_header(lines, catalog.msgstr_ranges[catalog.header_index], added_rule)
        for entry, forms in zip(entries, sources, strict=True):
            texts = [catalog.escape(source.serialize(next(remaining))) for source in forms]
            _write_msgstrs(lines, catalog.msgstr_ranges[entry.line_index], entry, texts)
            if "fuzzy" not in entry.flags:
                _add_fuzzy_flag(lines, entry.line_index)
        try:
            return "".join(lines).encode(catalog.encoding)
        except UnicodeError as error:
            raise InputError(
                f"{file} is in {catalog.encoding}, which cannot encode its translation; `msgconv -t utf-8` converts it"
            ) from error

    segments = [source.segment for forms in sources for source in forms]
    return Document(segments, serialize, {catalog.languages}, len(entries), Counter(filter(None, reasons)))


def _get_skip_reason(entry: Entry) -> str | None:
    if all(entry.msgstrs):
        return "fuzzy" if "fuzzy" in entry.flags else "already translated"
    if any(entry.msgstrs):
        return "partly translated"
    if "read-only" in entry.flags:
        return "locked"
    if entry.msgid in _CREDITS:
        return "not translatable"
    return None if entry.msgid else "without source text"


def _needs_plural_rule(catalog: Catalog, entries: list[Entry]) -> bool:
    """Plurals that are already translated rely on gettext's default rule, so their file gets no other."""
    return (
        catalog.plural_rule is None
        and catalog.header_index is not None
        and any(entry.msgid_plural for entry in entries)
        and not any(entry.msgid_plural and any(entry.msgstrs) for entry in catalog.entries)
    )


def _get_line_end(line: str) -> str:
    return line[len(line.rstrip("\r\n")) :]


def _replace_lines(lines: list[str], line_range: slice, text: str) -> None:
    lines[line_range] = [text, *[""] * (line_range.stop - line_range.start - 1)]


def _write_msgstrs(lines: list[str], line_range: slice, entry: Entry, texts: list[str]) -> None:
    keywords = [f"msgstr[{form}]" for form in range(len(texts))] if entry.msgid_plural else ["msgstr"]
    fields = (f'{keyword} "{text}"' for keyword, text in zip(keywords, texts, strict=True))
    newline = _get_line_end(lines[entry.line_index])
    _replace_lines(lines, line_range, newline.join(fields) + _get_line_end(lines[line_range.stop - 1]))


def _add_fuzzy_flag(lines: list[str], msgid_index: int) -> None:
    insertion_index = msgid_index
    for index in range(msgid_index - 1, -1, -1):
        line = lines[index].lstrip()
        if line.startswith("#,"):
            lines[index] = lines[index].replace("#,", "#, fuzzy," if line[2:].strip() else "#, fuzzy", 1)
            return
        if line.startswith(("msgctxt", "#|")):
            insertion_index = index
        elif line and not _PREAMBLE.match(line):
            break
    lines[insertion_index] = f"#, fuzzy{_get_line_end(lines[msgid_index])}{lines[insertion_index]}"


def _complete_header(lines: list[str], line_range: slice, plural_rule: str | None) -> None:
    """Replace the placeholders of a template's header that would make the filled file unusable."""
    header = "".join(lines[line_range]).replace("charset=CHARSET", "charset=UTF-8")
    if plural_rule:
        field = f"Plural-Forms: {plural_rule}"
        header, replaced_count = re.subn(r'Plural-Forms:.*?(?=\\n|"\s*\Z)', field, header, count=1, flags=re.DOTALL)
        if not replaced_count:
            newline = _get_line_end(lines[0])
            body, _, tail = header.rpartition('"')
            header = body.removesuffix("\\n") + f'\\n"{newline}"{field}\\n"{tail}'
    _replace_lines(lines, line_range, header)
