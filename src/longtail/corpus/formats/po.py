"""gettext catalogs (PO files)."""

import codecs
import gettext
import re
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from longtail.corpus.formats.records import SOURCE, TARGET, File, ReaderOptions, Record
from longtail.corpus.units import DropReason
from longtail.errors import InputError, require, require_modules
from longtail.text.languages import convert_posix_locale

MAX_PLURAL_FORMS = 10  # polib reads one digit of the index in msgstr[N]

_CHARSET = re.compile(rb'"Content-Type:[^"\n]{0,99}charset=([\w-]+)', re.IGNORECASE)
_STRING_LINE = re.compile(r'(msgctxt|msgid|msgid_plural|msgstr(?:\[\d+\])?)?\s*"(?:[^"\\]++|\\.)*+"')
_PLURAL_FORMS = re.compile(r"nplurals\s*=\s*(\d{1,9})\s*;\s*plural\s*=([^;]+)")
_SAMPLE_COUNTS = (*range(200), 1000, 1_000_000)

# polib decodes neither \a nor octal and hexadecimal byte escapes.
_BYTE_ESCAPE = r"\\(?:a|[0-7]{1,3}|x[0-9A-Fa-f]{1,2})"
_BYTE_ESCAPES = re.compile(rf"\\\\|(?:{_BYTE_ESCAPE})+")
_NAMED_ESCAPES = {character: f"\\{name}" for character, name in zip('\a\b\t\n\v\f\r"\\', 'abtnvfr"\\', strict=True)}
_NEEDS_ESCAPE = re.compile(r'[\x00-\x1f\x7f"\\](?=([0-9A-Fa-f])?)')
# polib ends a line at these characters too, so noncharacters replace them while it parses.
_SEPARATORS, _SUBSTITUTES = "\r\v\f\x1c\x1d\x1e\x85\u2028\u2029", "".join(map(chr, range(0xFDD7, 0xFDE0)))
_SEPARATOR = re.compile(f"[{_SEPARATORS}]")
_RESTORE_SEPARATORS = str.maketrans(_SUBSTITUTES, _SEPARATORS)


@dataclass(frozen=True)
class PluralRule:
    """What a `Plural-Forms` header implies. The defaults are gettext's for a catalog without one."""

    form_count: int = 2
    singular_form: int = 0  # for n = 1
    plural_form: int = 1  # for n = 5
    is_singular_only_one: bool = True  # False if `singular_form` also serves another n, such as 0 or 21


@dataclass(frozen=True)
class Entry:
    """A message that is not obsolete, with its strings unescaped."""

    line_index: int  # of its msgid
    msgid: str
    msgid_plural: str
    msgstrs: list[str]
    flags: list[str]


@dataclass(frozen=True)
class Catalog:
    """A parsed PO file, with the lines needed to edit it in place."""

    lines: list[str]  # with CR, without LF and the byte-order mark
    encoding: str
    languages: tuple[str | None, str | None]
    entries: list[Entry]
    header_index: int | None  # the line of the header's msgid, if the file starts with a header
    msgstr_ranges: dict[int, slice]  # the lines of each message's msgstrs, by the line of its msgid
    plural_rule: PluralRule | None  # None unless the header has a valid one
    byte_escapes: dict[str, str]  # how the file spells each control character, such as \x1b or \033

    def escape(self, text: str) -> str:
        """Return `text` as the content of a PO string literal."""

        def escape_character(match: re.Match[str]) -> str:
            character, is_before_digit = match[0], bool(match[1])
            spelling = None if is_before_digit else self.byte_escapes.get(character)  # a digit would extend \x1b
            return _NAMED_ESCAPES.get(character) or spelling or f"\\{ord(character):03o}"

        return _NEEDS_ESCAPE.sub(escape_character, text)


def read_catalog(file: File, encoding: str | None) -> Catalog:
    """Parse the PO `file`. `encoding` applies only if its header declares no charset."""
    require_modules(f"reading {file}", "install longtail with its dependencies", "polib")
    import polib

    data = file.read_bytes()
    if data.startswith(codecs.BOM_UTF8):
        encoding = "utf-8-sig"
    elif (match := _CHARSET.search(data)) and match[1] != b"CHARSET":  # the placeholder in a template
        encoding = match[1].decode()
    encoding, byte_escapes = encoding or "utf-8", dict[str, str]()
    try:
        lines = data.decode(encoding).split("\n")
        msgstr_ranges = _locate_messages(lines)
        text = "\n".join(_normalize_line(line, encoding, byte_escapes) for line in lines)
        parsed = polib.pofile(text + "\n", encoding="utf-8")
    except (OSError, LookupError, ValueError) as error:
        raise InputError(f"{file} is not a valid PO file in {encoding}: {error}") from error
    messages = [message for message in parsed if not message.obsolete]
    indices = list(msgstr_ranges)
    header_count = len(indices) - len(messages)
    require(
        header_count in (0, 1),
        f"{file} is not a valid PO file: it has {len(indices)} msgids for {len(messages)} entries",
    )
    # polib's `linenum` is the first line of an entry, counted from 1, with its comments.
    entries = [_convert_message(indices[bisect_left(indices, message.linenum - 1)], message) for message in messages]
    header_index = indices[0] if header_count and all(entry.line_index > indices[0] for entry in entries[:1]) else None
    source, target = (convert_posix_locale(parsed.metadata.get(key, "")) for key in ("X-Source-Language", "Language"))
    rule = parse_plural_rule(parsed.metadata.get("Plural-Forms", ""))
    return Catalog(
        lines, encoding, (source or None, target or None), entries, header_index, msgstr_ranges, rule, byte_escapes
    )


def parse_plural_rule(header_value: str) -> PluralRule | None:
    """Return the rule that a `Plural-Forms` value states, or None if it is invalid, as in a template."""
    if not (match := _PLURAL_FORMS.search(header_value)):
        return None
    try:
        forms = dict(zip(_SAMPLE_COUNTS, map(gettext.c2py(match[2].strip()), _SAMPLE_COUNTS), strict=True))
    except ValueError, ZeroDivisionError:
        return None
    if not 0 <= min(forms.values()) <= max(forms.values()) < int(match[1]) <= MAX_PLURAL_FORMS:
        return None
    return PluralRule(int(match[1]), forms[1], forms[5], list(forms.values()).count(forms[1]) == 1)


def read_records(file: File, options: ReaderOptions) -> Iterator[Record]:
    """Yield a record for each entry of `file`; for a plural, one for n = 1 and one for n = 5."""
    catalog = read_catalog(file, options.encoding)
    source_language, target_language = catalog.languages
    labels = source_language or SOURCE, (None if target_language == source_language else target_language) or TARGET
    rule = catalog.plural_rule or PluralRule()
    for entry in catalog.entries:
        last_form = len(entry.msgstrs) - 1
        # Where both are one form, as in Japanese, it translates the plural.
        sources = {
            min(rule.singular_form, last_form): entry.msgid,
            min(rule.plural_form, last_form): entry.msgid_plural or entry.msgid,
        }
        for form, source in sorted(sources.items()):
            texts = dict(zip(labels, (source, entry.msgstrs[form]), strict=True))
            yield Record(entry.line_index + 1, texts, DropReason.FUZZY if "fuzzy" in entry.flags else DropReason.KEPT)


def _locate_messages(lines: list[str]) -> dict[int, slice]:
    """Return the lines of each message's msgstrs, by the index of its msgid.

    Raises ValueError for an unterminated string or a missing msgstr, as in a truncated file. polib accepts both.
    """
    ranges: dict[int, slice] = {}
    msgid_index, keyword = 0, ""
    for index, line in enumerate(map(str.strip, lines)):
        if not line or line.startswith("#"):
            continue
        if not (match := _STRING_LINE.fullmatch(line)):
            raise ValueError(f"line {index + 1} is neither a comment nor one quoted string after an optional keyword")
        keyword = match[1] or keyword
        if match[1] == "msgid":
            msgid_index, ranges[index] = index, slice(0, 0)
        elif keyword.startswith("msgstr") and ranges:
            ranges[msgid_index] = slice(ranges[msgid_index].start or index, index + 1)
    for index, line_range in ranges.items():
        if not line_range.stop:
            raise ValueError(f"the msgid on line {index + 1} has no msgstr")
    return ranges


def _normalize_line(line: str, encoding: str, byte_escapes: dict[str, str]) -> str:
    """Return `line` in the subset of the syntax that polib reads, and add its control escapes to `byte_escapes`."""

    def decode_escapes(match: re.Match[str]) -> str:
        if match[0] == "\\\\":
            return match[0]
        text = match[0].encode().decode("unicode_escape").encode("latin-1").decode(encoding)
        byte_escapes.setdefault(text, match[0])
        return "".join(_NAMED_ESCAPES[character] if character in '\n"\\' else character for character in text)

    line = line.strip()
    if "\\" in line and not line.startswith("#"):
        line = _BYTE_ESCAPES.sub(decode_escapes, line)
    return _SEPARATOR.sub(lambda match: _SUBSTITUTES[_SEPARATORS.index(match[0])], line)


def _convert_message(line_index: int, message: Any) -> Entry:
    translations = [text for _, text in sorted(message.msgstr_plural.items())] or [message.msgstr]
    msgid, msgid_plural, *msgstrs = (
        text.translate(_RESTORE_SEPARATORS) if not text.isprintable() else text
        for text in (message.msgid, message.msgid_plural, *translations)
    )
    return Entry(line_index, msgid, msgid_plural or (msgid if message.msgstr_plural else ""), msgstrs, message.flags)
