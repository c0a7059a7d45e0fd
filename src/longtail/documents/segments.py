"""Translate segments with a function that translates lines of plain text."""

import re
from collections.abc import Callable, Iterable, Sequence

from longtail.documents.document import InlineCode, Segment, build_segment, find_unpaired_tags
from longtail.protection.codes import CODE_END, CODE_PATTERN, CODE_START, format_code, parse_code
from longtail.protection.markup import find_markup
from longtail.protection.spans import ANONYMOUS, Kind

type TranslateLines = Callable[[list[str]], list[str]]

_LINE_BREAKS = "\t\n\v\f\r\x85\u2028\u2029"
_BREAKS_TO_SPACES = str.maketrans(dict.fromkeys(_LINE_BREAKS, " "))
_SEPARATOR = re.compile(f"[{_LINE_BREAKS}]+|{CODE_PATTERN.pattern}")
_SPLIT_AT_CODES = re.compile(f"({CODE_PATTERN.pattern})").split

# In a segment's mask, each inline code is one noncharacter, so that a pattern can match text and codes together.
_NAME, _NUMBER, _OTHER = "\ufdd3", "\ufdd4", "\ufdd5"
_MASKS = {Kind.NAME: _NAME, Kind.NUMBER: _NUMBER}
_VALUE = f"[{_NAME}{_NUMBER}]"
_OPAQUE = re.compile(
    # ECMA-48 control sequences (CSI and OSC), then single control characters.
    rf"\x1b\[[0-?{_NAME}{_NUMBER}]*+[ -/]*+[@-~]|\x1b\][^\a\x1b]*+(?:\a|\x1b\\)"
    rf"|[\x00-\x08\x0e-\x1f\x7f{CODE_START}{CODE_END}{_OTHER}]"
    # Placeholders with the characters that belong to their value: 0x%x, v%d.%d, %s/%s, %dms, %d%%.
    rf"|(?:\b(?:\d\w*+|[A-Za-z](?={_NUMBER})))?{_VALUE}(?:[-+.,:/=@_x\d]{{0,3}}{_VALUE})*+"
    rf"(?:\d++|(?<={_NUMBER})(?:%|[A-Za-z]{{1,3}}\b))?",
    re.ASCII,
)


def translate_segments(segments: Sequence[Segment], translate_lines: TranslateLines) -> list[Segment]:
    """Return one translation for each of `segments`.

    A segment is split into lines at line breaks, tabs and `Kind.BREAK` codes, and the whitespace around each line is
    preserved. `translate_lines` receives each distinct line once, with the codes of `protection.codes` in it.
    """
    encoded = {segment: _EncodedSegment(segment) for segment in segments}
    lines = [(encoder, line) for encoder in encoded.values() for line in encoder.lines]
    outputs = _translate_distinct((line for _, line in lines), translate_lines)

    # The text processor cannot keep the order of a code inside another span, such as the %s of <a href="%s">.
    # Where such a code moved, the text between the spans is translated fragment by fragment instead.
    invalid = {line: _split_at_markup(line) for encoder, line in lines if not encoder.is_valid(line, outputs[line])}
    fragments = _translate_distinct((text for parts in invalid.values() for text in parts[::2]), translate_lines)
    for line, parts in invalid.items():
        outputs[line] = _join_translations(parts, fragments)

    translations = {
        segment: encoder.decode(_join_translations(encoder.parts, outputs)) for segment, encoder in encoded.items()
    }
    return [translations[segment] for segment in segments]


class _EncodedSegment:
    """A segment as text with codes. `parts` alternates between lines (even indices) and their separators."""

    def __init__(self, segment: Segment) -> None:
        self._contents: dict[str, Segment] = {}  # by code
        self._families: dict[str, str] = {}  # by pair_id
        text = self._encode_multiline_markup(self._encode_opaque_parts(segment))
        separators = (match for match in _SEPARATOR.finditer(text) if _is_separator(match[0]))
        self.parts = _split_at_ranges(text, (match.span() for match in separators))
        self.lines = [line.strip() for line in self.parts[::2] if line.strip()]

    def decode(self, text: str) -> Segment:
        """Return `text` with each code replaced by the parts that it stands for."""
        return build_segment(part for run in _SPLIT_AT_CODES(text) for part in self._contents.get(run, (run,)))

    def is_valid(self, line: str, output: str) -> bool:
        """Return whether `output` has each code of `line` once, ordered codes in order, and tags that nest alike."""
        expected, actual = CODE_PATTERN.findall(line), CODE_PATTERN.findall(output)
        return expected == actual or (
            sorted(expected) == sorted(actual)
            and list(filter(self._is_ordered, expected)) == list(filter(self._is_ordered, actual))
            and find_unpaired_tags(self.decode(line)) == find_unpaired_tags(self.decode(output))
        )

    def _is_ordered(self, code: str) -> bool:
        return any(isinstance(part, InlineCode) and part.is_ordered for part in self._contents[code])

    def _add_code(self, content: Segment, kind: Kind, pair_id: str, is_ordered: bool) -> str:
        if kind in (Kind.OPEN, Kind.CLOSE):
            family = self._families.setdefault(pair_id, str(len(self._families)))
        else:
            family = ANONYMOUS if is_ordered else ""
        code = format_code(len(self._contents), kind, family)
        self._contents[code] = content
        return code

    def _encode_opaque_parts(self, segment: Segment) -> str:
        atoms = [atom for part in segment for atom in (part if isinstance(part, str) else (part,))]
        mask = "".join(part if isinstance(part, str) else _MASKS.get(part.kind, _OTHER) for part in segment)

        def encode_match(match: re.Match[str]) -> str:
            content = build_segment(atoms[match.start() : match.end()])
            codes = [part for part in content if isinstance(part, InlineCode)]
            if not codes or match[0].startswith("\x1b"):  # "bold" must stay before "reset"
                return self._add_code(content, Kind.SIGN, "", is_ordered=True)
            kind = min(code.kind for code in codes)  # NUMBER only if no code is a NAME
            return self._add_code(content, kind, codes[0].pair_id, any(code.is_ordered for code in codes))

        return _OPAQUE.sub(encode_match, mask)

    def _encode_multiline_markup(self, text: str) -> str:
        """Encode the markup of `text` now if one line alone would not show it: a wrapped tag, or an ICU message."""
        if not any(map(_is_separator, _SEPARATOR.findall(text))):
            return text
        single_line = text.translate(_BREAKS_TO_SPACES)
        spans = [span for span in find_markup(single_line) if not CODE_PATTERN.fullmatch(span.text)]
        if all(span.kind != Kind.BREAK and span.text == text[span.start : span.end] for span in spans):
            return text
        parts = _split_at_ranges(text, ((span.start, span.end) for span in spans))
        parts[1::2] = [
            self._add_code(self.decode(markup), span.kind, f"<{span.family}>", span.family == ANONYMOUS)
            for markup, span in zip(parts[1::2], spans, strict=True)
        ]
        return "".join(parts)


def _is_separator(text: str) -> bool:
    return not text.startswith(CODE_START) or parse_code(text)[0] == Kind.BREAK


def _split_at_ranges(text: str, ranges: Iterable[tuple[int, int]]) -> list[str]:
    """Return the text between `ranges` at even indices and the text of each range at odd indices."""
    parts, offset = list[str](), 0
    for start, end in ranges:
        parts += text[offset:start], text[start:end]
        offset = end
    return [*parts, text[offset:]]


def _split_at_markup(line: str) -> list[str]:
    return _split_at_ranges(line, ((span.start, span.end) for span in find_markup(line)))


def _translate_distinct(texts: Iterable[str], translate_lines: TranslateLines) -> dict[str, str]:
    lines = list(dict.fromkeys(filter(None, map(str.strip, texts))))
    return dict(zip(lines, translate_lines(lines), strict=True)) if lines else {}


def _join_translations(parts: list[str], translations: dict[str, str]) -> str:
    """Join `parts`, with the text at even indices translated and the whitespace around it preserved."""
    return "".join(
        part.replace(line, translations[line], 1) if index % 2 == 0 and (line := part.strip()) else part
        for index, part in enumerate(parts)
    )
