"""Convert between format strings and segments, in the grammars that a PO entry's flags name."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

from longtail.documents.document import InlineCode, Segment, build_segment
from longtail.documents.grammars import CHOICE, GRAMMARS, Grammar, Token, escape_choice_branch
from longtail.protection.spans import Kind


@dataclass(frozen=True)
class FormatString:
    """A parsed source string. Without `grammars` it is plain text, left to the text processor's generic protection."""

    segment: Segment
    grammars: tuple[Grammar, ...]

    @classmethod
    def parse(cls, text: str, flags: Iterable[str]) -> Self:
        """Parse `text` in the grammar of each of `flags`, such as `c-format`.

        Unknown flags, `no-*-format` flags and grammars in which `text` is invalid are ignored, as in msgfmt.
        """
        names = (flag.removeprefix("possible-").removesuffix("-format") for flag in flags if flag.endswith("-format"))
        tokens: dict[Grammar, list[Token]] = {}
        for grammar in filter(None, map(GRAMMARS.get, names)):
            with suppress(ValueError):
                tokens[grammar] = list(grammar.tokenize(text))
        parts, offset = list[str | InlineCode](), 0
        merged = (token for grammar_tokens in tokens.values() for token in grammar_tokens)
        for start, end, value in sorted(merged, key=lambda token: (token[0], -token[1])):
            if start >= offset:  # two grammars may match the same directive
                parts += text[offset:start], value
                offset = end
        return cls(build_segment([*parts, text[offset:]]), tuple(tokens))

    @property
    def directives(self) -> list[InlineCode]:
        """The directives of the string, in order."""
        return [part for part in self.segment if isinstance(part, InlineCode)]

    def serialize(self, translation: Segment) -> str:
        """Return `translation` as a format string with the directives of this one, and all other text escaped."""
        escapes = dict.fromkeys(grammar.escape for grammar in self.grammars)
        fragments, directive, is_choice_branch = list[str](), "", False
        for part in translation:
            if isinstance(part, InlineCode):
                directive = part.markup
                is_choice_branch = part.pair_id == CHOICE if part.kind == Kind.BREAK else is_choice_branch
                fragments.append(directive)
                continue
            text = escape_choice_branch(part) if is_choice_branch else part
            for escape in escapes:
                text = escape(text)
            fragments.append(f" {text}" if self._extends_directive(directive, text) else text)
        return "".join(fragments)

    def _extends_directive(self, directive: str, text: str) -> bool:
        matches = (grammar.open_ended.match(directive + text) for grammar in self.grammars if grammar.open_ended)
        return any(match and match.end() > len(directive) for match in matches)
