"""The syntax of format strings, by the name that gettext's format flags give it.

Brace formats are parsed by `string.Formatter`. No library parses the others with offsets, so each is a pattern that
follows the description of its language in GNU gettext.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from string import Formatter

from longtail.documents.document import InlineCode
from longtail.protection.spans import Kind

type Token = tuple[int, int, str | InlineCode]  # start, end, and a directive or the text that an escape stands for


@dataclass(frozen=True)
class Grammar:
    """The syntax of one kind of format string."""

    tokenize: Callable[[str], Iterator[Token]]  # raises ValueError for a string that is invalid in this grammar
    escape: Callable[[str], str]  # from literal text to format string
    open_ended: re.Pattern[str] | None = None  # a directive that following text could extend, as 2 extends %1


CHOICE = "choice"  # the `pair_id` of the codes that precede a branch of a Java choice format

_COUNT_NAME = re.compile(r"(?:(?<![A-Za-z])(?i:count|counter|total|limit|num|number|n)|Count|Total)(?![a-z])")
_NUMERIC_CONVERSION = re.compile(r"[diufF][|>]?$")
_EXPLICIT_ARGUMENT = re.compile(r"%(?:\d+[$%:]|\|\d+\$|\(.*\)|.*\[\d+\]|(?!\d*<PRI).*[<{].+[>}]|m$)")
_FIXED_KINDS = {"%<": Kind.OPEN, "%>": Kind.CLOSE, "%{": Kind.OPEN, "%}": Kind.CLOSE, "%'": Kind.SIGN}


def _classify_value(markup: str, is_number: bool = False, is_ordered: bool = False) -> InlineCode:
    kind = Kind.NUMBER if is_number or _COUNT_NAME.search(markup) else Kind.NAME
    return InlineCode(markup, kind, is_ordered=is_ordered)


def _classify_printf(markup: str) -> InlineCode:
    if markup in _FIXED_KINDS:  # GCC's quotes and hyperlinks
        return InlineCode(markup, _FIXED_KINDS[markup], "quote" if markup[1] in "<>" else "link")
    if markup == "%n":  # Java's line separator; in C it prints nothing
        return InlineCode(markup, Kind.BREAK, is_ordered=True)
    is_number = bool(_NUMERIC_CONVERSION.search(markup)) or "<PRI" in markup
    return _classify_value(markup, is_number, is_ordered=not _EXPLICIT_ARGUMENT.match(markup))


def _classify_lisp(markup: str) -> InlineCode:
    kinds = dict.fromkeys("aswc/", Kind.NAME) | dict.fromkeys("dboxrfeg$", Kind.NUMBER) | {"p": Kind.SIGN}
    return InlineCode(markup, kinds.get(markup[-1].lower(), Kind.BREAK), is_ordered=True)


def _tokenize_doubled(sigil: str, directive: str, classify: Callable[[str], InlineCode], text: str) -> Iterator[Token]:
    """Tokenize a format whose directives start with `sigil`, and in which a doubled `sigil` is a literal one."""
    for match in re.finditer(f"{sigil}(?:{sigil}|{directive})?", text):
        if match[0] == sigil:
            raise ValueError(f"invalid directive at offset {match.start()}")
        yield *match.span(), sigil if match[0] == sigil * 2 else classify(match[0])


def _escape_percent(text: str) -> str:
    return text.replace("%", "%%")


def _escape_tilde(text: str) -> str:
    return text.replace("~", "~~")


def _build_printf_grammar(directive: str, classify: Callable[[str], InlineCode] = _classify_printf) -> Grammar:
    return Grammar(partial(_tokenize_doubled, "%", directive, classify), _escape_percent)


def _build_unescaped_grammar(directive: str, escape: Callable[[str], str] | None = None) -> Grammar:
    """Return a grammar without escapes. By default, literal text that would be a directive is split by a space."""
    pattern = re.compile(directive)
    return Grammar(
        lambda text: ((*match.span(), _classify_value(match[0])) for match in pattern.finditer(text)),
        escape or partial(pattern.sub, lambda match: f"{match[0][0]} {match[0][1:]}"),
        pattern,
    )


def _tokenize_braces(text: str) -> Iterator[Token]:
    offset = 0
    for literal, name, specification, conversion in Formatter().parse(text):
        offset += len(literal)
        if literal.endswith(("{", "}")):  # the parser ends a literal at each doubled brace
            offset += 1
            yield offset - 2, offset, literal[-1]
        if name is not None:
            end = offset + len(f"{{{name}") + (len(f"!{conversion}") if conversion else 0)
            end += len(f":{specification}}}") if text[end] == ":" else 1
            markup, is_positional = text[offset:end], name[:1] in ("", ".", "[")
            is_number = bool(specification and specification.endswith(("d", "f", "n", ",")))
            yield offset, end, _classify_value(markup, is_number, is_positional or "{}" in markup)
            offset = end


def _escape_braces(text: str) -> str:
    return text.replace("{", "{{").replace("}", "}}")


_JAVA_TOKEN = re.compile(r"''|'((?:[^']|'')*+)'?|\{(?:[^{}]|\{(?:[^{}]|\{[^{}]*+\})*+\})*+\}|[{}]")
_JAVA_CHOICE_TOKEN = re.compile(r"(?P<limit>(?:^\{\d+,choice,|\|)[^#<≤|]*+[#<≤])|\{[^{}]*+\}|\}$|''")


def _tokenize_java(text: str) -> Iterator[Token]:
    """Tokenize a `java.text.MessageFormat` pattern."""
    for match in _JAVA_TOKEN.finditer(text):
        markup = match[0]
        if markup in ("{", "}"):
            raise ValueError(f"unmatched brace at offset {match.start()}")
        if markup.startswith("'"):
            yield *match.span(), (match[1] if match[1] is not None else markup).replace("''", "'")
        elif (
            re.match(r"\{\d+,choice,", markup) and markup.count(",choice,") == 1 and "'" not in markup.replace("''", "")
        ):
            yield from _tokenize_java_choice(markup, match.start())
        else:
            yield *match.span(), _classify_value(markup)


def _tokenize_java_choice(markup: str, offset: int) -> Iterator[Token]:
    for match in _JAVA_CHOICE_TOKEN.finditer(markup):
        value: str | InlineCode
        if match["limit"] or match[0] == "}":
            value = InlineCode(match[0], Kind.BREAK, CHOICE if match["limit"] else "")
        else:
            value = "'" if match[0] == "''" else _classify_value(match[0])
        yield offset + match.start(), offset + match.end(), value


def _escape_java(text: str) -> str:
    # One pair of quotes per run: between two quoted braces, '' would be a literal apostrophe.
    return re.sub(r"[{}][{}']*", r"'\g<0>'", text.replace("'", "''"))


def escape_choice_branch(text: str) -> str:
    """Return `text` without the syntax characters of a Java choice format, whose quoting depends on the argument."""
    return text.translate(str.maketrans("'", "’", "{}|#<≤"))


_KDE = _build_unescaped_grammar(r"%[1-9]\d*")


def _tokenize_kuit(text: str) -> Iterator[Token]:
    """Tokenize a KDE string with KUIT markup, which msgfmt requires to be well-formed XML."""
    yield from _KDE.tokenize(text)
    for match in re.finditer(r"<(/?)([\w-]++)[^<>]*?(/?)>", text):
        kind = Kind.BREAK if match[3] else Kind.CLOSE if match[1] else Kind.OPEN
        yield *match.span(), InlineCode(match[0], kind, match[2])


_POSITION = r"(?:\d++\$)?"
_SIZE = rf"(?:\*{_POSITION}|\d++)?"
_WIDTH = rf"{_SIZE}(?:\.{_SIZE})?"  # with the precision
_KEY = r"\((?:[^()]|\([^()]*+\))*+\)"
_RUBY_OPTIONS = r"[-+ #\d$*.]*+"
_BOOST_OPTIONS = rf"{_POSITION}[-+ #0'_=hl]*+{_WIDTH}[hlL]*+"

_C = _build_printf_grammar(rf"{_POSITION}[-+ #0'I]*+{_WIDTH}(?:<PRI\w+>|(?:wf?\d+|[hlLqjzZt]*+)[A-Za-z@%])")
_PRINTF = _build_printf_grammar(rf"{_POSITION}[-+ #0^]*+{_WIDTH}[hl]?[A-Za-z%]")
_BRACES = Grammar(_tokenize_braces, _escape_braces)
_LISP = Grammar(
    partial(_tokenize_doubled, "~", r"(?:[-+\d,vV#]|'.)*+[:@]*+(?:/[^/]*+/|[\s\S])", _classify_lisp), _escape_tilde
)
_SMALLTALK = _build_printf_grammar("[1-9]", _classify_value)

GRAMMARS = {
    **dict.fromkeys(("c", "objc"), _C),
    **dict.fromkeys(("awk", "elisp", "gfc-internal", "librep", "lua", "tcl"), _PRINTF),
    **dict.fromkeys(("python-brace", "csharp", "c++", "rust"), _BRACES),
    **dict.fromkeys(("lisp", "scheme"), _LISP),
    **dict.fromkeys(("smalltalk", "ycp"), _SMALLTALK),
    "boost": _build_printf_grammar(rf"[1-9]\d*+%|\|{_BOOST_OPTIONS}(?:T.|[A-Za-z])?\||{_BOOST_OPTIONS}(?:T.|[A-Za-z])"),
    "gcc-internal": _build_printf_grammar(rf"[<>'{{}}]|{_POSITION}[qlwzt+#]*+{_WIDTH}[A-Za-z@]"),
    "go": _build_printf_grammar(r"[-+ #0]*+(?:\[\d+\]|[\d.*])*+[A-Za-z]"),
    "java": Grammar(_tokenize_java, _escape_java),
    "java-printf": _build_printf_grammar(rf"(?:<|{_POSITION})[-+ #0,(]*+{_WIDTH}[tT]?[A-Za-z%]"),
    "javascript": _build_printf_grammar(rf"(?:{_KEY}|{_POSITION})[-+ 0I]*+{_WIDTH}[A-Za-z%]"),
    "kde": _KDE,
    "kde-kuit": Grammar(_tokenize_kuit, lambda text: _KDE.escape(text).replace("<", "&lt;"), _KDE.open_ended),
    "object-pascal": _build_printf_grammar(rf"(?:{_SIZE}:)?-?{_WIDTH}[A-Za-z]"),
    "perl": _build_printf_grammar(
        rf"{_POSITION}[-+ #0]*+(?:(?:\*{_POSITION})?v)?{_WIDTH}(?:I32|I64|ll|[hlLqVI])?[A-Za-z_%]"
    ),
    "perl-brace": _build_unescaped_grammar(r"\{[A-Za-z_][A-Za-z_0-9]*\}"),
    "php": _build_printf_grammar(rf"{_POSITION}(?:[-+ 0]|'.)*+{_WIDTH}l?[A-Za-z]"),
    "python": _build_printf_grammar(rf"(?:{_KEY})?[-+ #0]*+{_WIDTH}[hlL]?[A-Za-z%]"),
    "qt": _build_unescaped_grammar(r"%L?[0-9]{1,2}"),
    "qt-plural": _build_unescaped_grammar("%L?n"),
    "ruby": _build_printf_grammar(rf"{_RUBY_OPTIONS}(?:\{{[^{{}}]*+\}}|(?:<[^<>]*+>{_RUBY_OPTIONS})?[A-Za-z%\n])"),
    # envsubst has no escape, and msgfmt rejects every $ that starts no variable.
    "sh": _build_unescaped_grammar(r"\$(?:\{[^{}]+\}|[A-Za-z_0-9]+)", lambda text: text.replace("$", "")),
}
