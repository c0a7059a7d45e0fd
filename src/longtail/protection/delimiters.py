"""Quotation marks, brackets and Markdown emphasis. A pair travels through the model as a pair of tags."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from longtail.protection.spans import (
    CLOSE_MARKERS,
    OPEN_MARKERS,
    VALUE_MARKERS,
    WORD_CHARACTER,
    Kind,
    Span,
    SpanTable,
)

QUOTE, BRACKET = "<quote>", "<bracket>"  # span families that no tag can have
_DOUBLE_QUOTES = {'"': '"”', "“": '”"', "„": '“”"', "”": "”", "«": "»", "»": "«»", "「": "」", "『": "』", "＂": "＂"}
_BRACKETS = {"(": ")", "[": "]", "（": "）", "【": "】", "《": "》", "‘": "’'", "‚": "‘’", "‹": "›"}
_SYMMETRIC = ("'", '\\"', "\\'", "*", "**", "***", "_", "__", "~~")
_CLOSERS = {opener: tuple(closers) for opener, closers in (_DOUBLE_QUOTES | _BRACKETS).items()}
_CLOSERS |= {delimiter: (delimiter,) for delimiter in _SYMMETRIC}
_UNAMBIGUOUS = "(（【《「『)）】》」』"
_DELIMITER = re.compile(
    r"""\\["']|\*{1,3}|_{1,2}|~~|«\s(?=\w)|(?<=\S)\s»(?!\w)|["“„”«»「」『』＂()\[\]（）【】《》‘’‚‹›']"""
)
_has_delimiter = re.compile(r"""[*_~"“„”«»「『＂(\[（【《‘‚‹']""").search
_is_word = re.compile(rf"{WORD_CHARACTER}|[{VALUE_MARKERS}]").match
_ADJACENT_TAGS = re.compile(f"[{OPEN_MARKERS}]{{2,}}|[{CLOSE_MARKERS}]{{2,}}")
_MAX_DEPTH = 8


class Delimiter(NamedTuple):
    match: re.Match[str]
    can_open: bool
    can_close: bool

    @property
    def text(self) -> str:
        return self.match[0].strip()


def find_delimiters(text: str, quotes: tuple[str, str] | None = None) -> list[Span]:
    """Return the sorted spans of the delimiters in `text` that form pairs, and of unpaired double quotation marks.

    `quotes` are the opening and closing marks to write for double quotation marks; by default they are kept.
    """
    spans: list[Span] = []
    stack: list[Delimiter] = []

    def add_span(delimiter: Delimiter, kind: Kind, opener: str, is_paired: bool) -> None:
        is_quote = opener in _DOUBLE_QUOTES
        target = quotes[kind == Kind.CLOSE] if quotes and is_quote and is_paired else delimiter.match[0]
        if is_paired or is_quote:
            family = QUOTE if is_quote else BRACKET if opener in _BRACKETS or opener == "'" else opener
            spans.append(Span(*delimiter.match.span(), kind, target, family))

    for delimiter in _scan_delimiters(text):
        candidates = reversed(range(max(0, len(stack) - _MAX_DEPTH), len(stack))) if delimiter.can_close else ()
        index = next((index for index in candidates if delimiter.text in _CLOSERS[stack[index].text]), None)
        if index is not None:
            add_span(stack[index], Kind.OPEN, stack[index].text, is_paired=True)
            add_span(delimiter, Kind.CLOSE, stack[index].text, is_paired=True)
            del stack[index:]
        elif delimiter.can_open and delimiter.text in _CLOSERS:
            stack.append(delimiter)
        elif delimiter.can_close and not text[delimiter.match.start() - 1].isdecimal():  # 5" means inches
            add_span(delimiter, Kind.CLOSE, delimiter.text, is_paired=False)
    for delimiter in stack:
        add_span(delimiter, Kind.OPEN, delimiter.text, is_paired=False)
    return sorted(spans)


def merge_nested_tags(masked: str, table: SpanTable) -> str:
    """Return `masked` with one pair of markers for tags that enclose the same words, as in `<b><i>word</i></b>`."""
    runs = _ADJACENT_TAGS.findall(masked)
    if not runs:
        return masked
    partners, closing_runs, merged = table.match_tag_pairs(masked), set(runs), {}
    for run in runs:
        closers = "".join(partners.get(marker, "?") for marker in reversed(run))
        if closers in closing_runs and run < closers:
            family = table.families[run[0]]
            merged[run], merged[closers] = (
                table.add(Kind.OPEN, run, None, family),
                table.add(Kind.CLOSE, closers, None, family),
            )
    return _ADJACENT_TAGS.sub(lambda match: merged.get(match[0], match[0]), masked)


def _scan_delimiters(text: str) -> Iterator[Delimiter]:
    """A delimiter opens before a word and closes after one. Inside a word, as in "don't" or "file(s)", it is text."""
    for match in _DELIMITER.finditer(text) if _has_delimiter(text) else ():
        before, after = text[match.start() - 1 : match.start()], text[match.end() : match.end() + 1]
        is_strong = match[0] in ("**", "~~")  # Markdown allows these inside a word
        can_open = bool(after.strip()) and not match[0][0].isspace() and (is_strong or not _is_word(before))
        can_close = bool(before.strip()) and not match[0][-1].isspace()
        yield Delimiter(match, can_open, can_close and (is_strong or match[0] in _UNAMBIGUOUS or not _is_word(after)))
