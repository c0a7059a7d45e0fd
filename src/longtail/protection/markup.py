"""Spans that are recognised by their form alone: tags, placeholders, addresses and code.

Every repetition in a pattern is bounded or starts only at a word boundary, so matching takes linear time.
"""

import re
from functools import cache

from longtail.protection.codes import CODE_PATTERN, CODE_START, parse_code
from longtail.protection.slots import get_slots
from longtail.protection.spans import (
    ANONYMOUS,
    JOINER,
    MARKERS,
    UNSPACED,
    WORD_CHARACTER,
    Kind,
    Span,
    forms_one_word,
    replace_spans,
)

_W = WORD_CHARACTER
_WORD_START = rf"(?<!{_W})(?<![-.+%])"
_NAME = rf"(?:{_W}|-)++"
_DIGIT = rf"[\d{get_slots(Kind.NUMBER)}]"
# Chinese or Japanese continues without a space. Such text belongs to an address only after / or =.
_URL_TAIL = rf"(?:[/=](?:[{UNSPACED}](?<=\w))++|[^\s<>{CODE_START}\"“”«»\uff01-\uff65{UNSPACED}{MARKERS}])"
_LINK_END = r'\](?:\((?:[^\s()]|\([^\s()]{0,200}+\)){1,2000}+(?: "[^"]{0,300}+")?\)|\[[^\[\]]{0,100}+\])'
_PRINTF_OPTIONS = (
    r"[-+#0',_^]{0,3}(?:\d{1,3}|\*(?:\d\$)?)?(?:\.(?:\d{1,3}|\*(?:\d\$)?))?(?:(?:hh?|ll?|[zjtLq])(?=[diouxXf]))?"
)
_BRACES = r"\{[^{}]{0,500}+\}"
for _ in range(2):
    _BRACES = rf"\{{(?:[^{{}}]|{_BRACES}){{0,500}}+\}}"

ICU_CASE = r"=?\w{1,30}\s{0,9}\{"
ICU_SELECTOR = rf"\{{\s*+\w{{1,64}}\s*+,\s*+(?:plural|select|selectordinal)\s*+,\s*+(?:offset:\s*+\d++\s*+)?{ICU_CASE}"
_ICU_PATTERNS = rf"|(?P<case>\}}\s{{0,99}}(?:{ICU_CASE}|\}}))|(?P<count>#)"

_PATTERNS = {
    "inline_code": CODE_PATTERN.pattern,
    "literal": r"(?<!`)(?P<fence>`{1,3})[^`].{0,200}?(?<!`)(?P=fence)(?![`\w])|`[^\s`']{1,200}+'",
    "address": rf"(?<![A-Za-z])(?:[A-Za-z][A-Za-z0-9+]{{1,15}}://|(?i:www\.|mailto:)){_URL_TAIL}++"
    rf"|{_WORD_START}@?(?:{_W}|[-.+%']){{1,64}}+@{_NAME}(?:\.{_NAME})*",
    "selector": ICU_SELECTOR,
    "tag": r"""</?(?:[A-Za-z][\w:.-]{0,64}+|\d{1,4}(?=\s?/?>))"""
    r"""(?:\s(?:"(?:[^"<]|<[^"<>]{1,99}/>){0,9999}+"|[^<>]){0,4000}+)?/?>"""
    r"|&lt;/?[A-Za-z]\w{0,30}+(?: [^&<>]{0,500}+)?/?&gt;"
    r"|\[/?(?:[bius]|url|code|quote|color|size)(?:=[^\[\]]{0,2000})?\]",
    "link": rf"!?\[(?=[^\[\]]{{1,300}}+{_LINK_END})|{_LINK_END}",
    "separator": r"(?<!\b[A-Za-z]:)(?<!\\)\\[nrt](?![\w.]{0,64}\\[^nrt])|\||\t",
    "control": r"<!--[^<>]{0,4000}+>|<[?!][^<>\s][^<>]{0,4000}+>|&(?:[A-Za-z]{2,10}|#\d{1,7}|#[xX][0-9A-Fa-f]{1,6});"
    r"|(?:\x1b|\\e|\\033|\\x1[bB])\[[\d;]{0,30}[A-Za-z]|\\u[0-9A-Fa-f]{4}|\{\\[^{}]{1,200}+\}|\{%[^{}]{1,500}%\}"
    r"|[\x00-\x1f\x7f\u200e\u200f\u202a-\u202e\u2066-\u2069]",
    "placeholder": r"%(?:\d{1,3}\$|\([\w.-]{1,64}\)|<(?!PRI)\w{1,64}>)"
    rf"(?:#@\w{{1,64}}@|{_PRINTF_OPTIONS}[A-Za-z@])"
    rf"|%#@\w{{1,64}}@|%%(?:\w{{1,64}}%%)?|%[A-Za-z_]{_W}{{2,64}}%(?!\w)|<%[^<>]{{1,500}}%>"
    rf"|[$%#]?(?!\{{[:!}}]){_BRACES}|\[\[[^\[\]]{{1,100}}+\]\]|\[(?:X\d{{1,9}}X|\d{{1,9}},(?:\d{{1,9}}|\*))\]"
    rf"|(?<!{_W})\$(?:\w{{0,30}}\([^()]{{1,200}}\)|(?![A-Z]{{2}}\b)[A-Za-z_]{_W}*+(?:\.[a-z_]{_W}*+)*+\$?)"
    rf"|(?<!\S)@?:[a-z_]{_W}*+(?:\.{_W}++)*+:?",
    # A percent sign after a number is prose ("5%ig", "5 % des") unless a lone conversion letter follows it.
    "positional": rf"{_BRACES}|%[sdiuxXof](?!\w)|(?<!{_DIGIT})(?<!{_DIGIT}\s)%(?: \d{{0,2}}[dif](?![\w'’])"
    rf"|{_PRINTF_OPTIONS}(?:<PRI\w{{1,12}}>|[sdifuxXeEgGcrpo@]|[A-Za-z](?!\w)))",
    "numbered": r"%L?\d{1,2}(?!\d)",
    "option": rf"(?<![^\s(\"'])(?:(?:[@#]|--|\.(?=[A-Za-z]))[A-Za-z_]{_NAME}|-[A-Za-z](?![\w-]))"
    r"|(?<!\w)\([A-Za-z]{1,3}\)[a-z]++|\b[A-Z]{1,4}(?:&[A-Z]{1,4}\b|\+\+|#(?!\w))|\b(?i:ctrl|alt|shift|cmd|meta|win)(?:\+\w{1,9}){1,3}",
    "path": rf"(?<![^\s(\"'])(?:(?:~|\.\.?)?/{_W}[^\s/<>\"]*+/|(?:[a-z][\w.-]{{1,64}}+/){{2}}"
    rf"|[A-Za-z]:\\(?:[\w ()-]{{1,40}}+\\)*+){_URL_TAIL}*+"
    rf"|{_WORD_START}{_W}{_NAME}(?:\.{_NAME}){{0,8}}\.[a-z]{{2,6}}(?!{_W})(?::\d{{2,5}})?(?:(?=/){_URL_TAIL}++)?",
}
# Every pattern contains one of these characters. Scanning for a character set is much faster than for alternatives.
_has_markup_character = re.compile(
    rf"[(<{{%$&@#\[\\/`|+.:\x00-\x1f\x7f\u200e-\u202e\u2066-\u2069{CODE_START}-]"
    r"(?:(?<![.:\u2010-\u2029-])|(?<!\w-)(?<=-)[-A-Za-z]|(?<=[.:])[^\W\d]|(?<=[wW]\.))"
).search
_is_count = re.compile(r"%.*[diuf]$|.*(?:count|num|total|limit|\bn\b)", re.IGNORECASE).match
_is_verbatim_tag = re.compile(
    r"""[<\[](?:code|kbd|samp|var|tt|pre|script|style|sub|sup)[\s>\]]|<.*(?:\btranslate\s*=\s*["']?no\b|\bnotranslate\b)""",
    re.IGNORECASE,
).match
_BLOCK_TAGS = {"br", "hr", "p", "div", "li", "ul", "ol", "dl", "dt", "dd", "table", "tr", "td", "th", "blockquote"}
_BLOCK_TAGS |= {"title", "option", "section", "h1", "h2", "h3", "h4", "h5", "h6"}
_TRAILING_PUNCTUATION = ".,;:!?'’…*"
_PROGRAM_SYNTAX = ("address", "tag", "placeholder", "positional", "numbered")


def find_markup(line: str) -> list[Span]:
    """Return the sorted, disjoint spans of `line` that are recognised by their form."""
    if not _has_markup_character(line):
        return []
    pattern, spans, position = _compile_pattern("{" in line and bool(re.search(ICU_SELECTOR, line))), [], 0
    while match := pattern.search(line, position):
        assert match.lastgroup
        text = _strip_punctuation(match[0]) if match.lastgroup in ("address", "path") else match[0]
        position = match.start() + len(text)
        kind, family = _classify_match(match.lastgroup, text)
        spans.append(Span(match.start(), position, kind, text, family))
    spans = _merge_verbatim_elements(line, spans)
    halves = {(span.kind, span.family) for span in spans}
    return [span._replace(kind=Kind.NAME) if _is_lone_tag(span, line, halves) else span for span in spans]


def attach_signs(line: str, spans: list[Span]) -> list[Span]:
    """Return `spans` with a tag for each sign that touches a word, such as a colour code, since it is no noun."""

    def attach(span: Span) -> Span:
        before, after = line[span.start - 1 : span.start], line[span.end : span.end + 1]
        if span.kind != Kind.SIGN or not (before.isalnum() or after.isalnum()):
            return span
        family = JOINER if forms_one_word(before, after) else ""
        return span._replace(kind=Kind.CLOSE if before.isalnum() else Kind.OPEN, family=family)

    return list(map(attach, spans))


def remove_invented_markup(output: str) -> str:
    """Return a model's `output` without tags, placeholders and addresses, since its masked input contained none."""
    if not _has_markup_character(output):
        return output
    matches = (match for match in _compile_pattern(False).finditer(output) if match.lastgroup in _PROGRAM_SYNTAX)
    return replace_spans(output, (Span(*match.span(), Kind.NAME, "") for match in matches))


@cache
def _compile_pattern(has_selector: bool) -> re.Pattern[str]:
    """Compile on first use, which keeps start-up short. Only an ICU message has unbalanced braces as syntax."""
    return re.compile(
        "|".join(f"(?P<{name}>{body})" for name, body in _PATTERNS.items()) + _ICU_PATTERNS * has_selector
    )


def _classify_match(group: str, text: str) -> tuple[Kind, str]:
    match group:
        case "inline_code":
            return parse_code(text)
        case "tag":
            tag = text.replace("&lt;", "<").replace("&gt;", ">")
            name = re.split(r"[\s=/>\]]", tag.lstrip("<[/"), maxsplit=1)[0].lower()
            if tag.endswith("/>") or name in ("img", "input"):
                return Kind.BREAK if name in _BLOCK_TAGS else Kind.NAME, ""
            return Kind.CLOSE if tag[1] == "/" else Kind.OPEN, name
        case "link":
            return Kind.OPEN if text.endswith("[") else Kind.CLOSE, group
        case "selector" | "case" | "separator":
            return Kind.BREAK, ""
        case "control":
            return Kind.SIGN, ""
    is_count = group == "count" or (group in ("positional", "placeholder") and _is_count(text))
    return Kind.NUMBER if is_count else Kind.NAME, ANONYMOUS if group == "positional" else ""


def _merge_verbatim_elements(line: str, spans: list[Span]) -> list[Span]:
    """Make one span of each element whose content is not to be translated, and a break of each other block tag."""
    merged: list[Span] = []
    open_tags: dict[str, list[int]] = {}
    for span in spans:
        if span.kind == Kind.OPEN:
            open_tags.setdefault(span.family, []).append(len(merged))
        elif span.kind == Kind.CLOSE and open_tags.get(span.family):
            index = open_tags[span.family].pop()
            if index < len(merged) and merged[index].family == span.family and _is_verbatim_tag(merged[index].text):
                start, is_block = merged[index].start, span.family in (*_BLOCK_TAGS, "pre", "script", "style")
                kind = Kind.BREAK if is_block else Kind.SIGN if span.family in ("sub", "sup") else Kind.NAME
                span = Span(start, span.end, kind, line[start : span.end])
                del merged[index:]
        merged.append(span)
    return [span._replace(kind=Kind.BREAK, family="") if span.family in _BLOCK_TAGS else span for span in merged]


def _is_lone_tag(span: Span, line: str, halves: set[tuple[Kind, str]]) -> bool:
    """A tag inside the line with no other half and no word to attach to, as in "Press <Enter> now"."""
    if not span.start or span.end == len(line):
        return False
    if span.kind == Kind.OPEN:
        is_detached = line[span.end] in " .,;:!?)" or forms_one_word(line[span.start - 1], line[span.end])
        return (Kind.CLOSE, span.family) not in halves and is_detached and not line.startswith(CODE_START, span.start)
    return span.kind == Kind.CLOSE and (Kind.OPEN, span.family) not in halves and line[span.start - 1] == " "


def _strip_punctuation(address: str) -> str:
    """Drop final punctuation, and closing brackets that were opened before the address."""
    unopened = {close: address.count(close) - address.count(opening) for opening, close in ("()", "[]", "{}")}
    length = len(address)
    while (last := address[length - 1]) in _TRAILING_PUNCTUATION or unopened.get(last, 0) > 0:
        unopened[last], length = unopened.get(last, 0) - 1, length - 1
    return address[:length]
