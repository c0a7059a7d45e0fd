"""The user's terms. Each travels through the model like a name, and is written exactly as the user gave it."""

import re
from collections.abc import Mapping

from longtail.errors import require
from longtail.protection.spans import WORD_CHARACTER, Kind, Span, find_longest_phrases
from longtail.text.lines import normalize_whitespace

# A term never ends inside a number, a code, a dotted name or a contraction. It may end before a possessive.
_JOINT = rf"(?<=\d)[,:](?=\d)|\.(?=[a-z\d])|-(?={WORD_CHARACTER}{{0,9}}\d)|'(?!s\b)"
_UNIT = re.compile(rf"{WORD_CHARACTER}++(?:(?:{_JOINT}){WORD_CHARACTER}++)*+|\S")


def get_match_keys(term: str) -> tuple[tuple[str, ...], tuple[str, ...] | None]:
    """Return the tokens of `term` as written, and case-folded or None if it matches only as written."""
    tokens = tuple(_UNIT.findall(normalize_whitespace(term).replace("’", "'")))
    has_inner_capital = any(token[1:] != token[1:].lower() for token in tokens)
    return tokens, None if has_inner_capital else tuple(map(str.casefold, tokens))


class Glossary:
    """The longest term wins. One with an inner capital, such as US, matches only as written; others in any case."""

    def __init__(self, terms: Mapping[str, str]) -> None:
        self._exact: dict[tuple[str, ...], str] = {}
        self._loose: dict[tuple[str, ...], str] = {}
        for source, target in terms.items():
            is_text = (
                isinstance(source, str)
                and isinstance(target, str)
                and normalize_whitespace(source)
                and normalize_whitespace(target)
            )
            require(bool(is_text), f"the glossary's entry {source!r} needs text on both sides")
            exact_key, caseless_key = get_match_keys(source)
            self._exact[exact_key] = normalize_whitespace(target)
            if caseless_key is not None:
                self._loose.setdefault(caseless_key, normalize_whitespace(target))
        lengths: dict[str, set[int]] = {}
        for units in self._exact:
            lengths.setdefault(units[0].casefold(), set()).add(len(units))
        self._lengths = {unit: sorted(values, reverse=True) for unit, values in lengths.items()}

    def find(self, text: str) -> list[Span]:
        """Return the sorted spans of the terms in `text`, each with its target."""
        matches = list(_UNIT.finditer(text.replace("’", "'")))
        units = tuple(match[0] for match in matches)
        folded_units = tuple(map(str.casefold, units))

        def look_up(first: int, last: int) -> str | None:
            return self._exact.get(units[first : last + 1]) or self._loose.get(folded_units[first : last + 1])

        return [
            Span(matches[first].start(), matches[last].end(), Kind.NAME, target)
            for first, last, target in find_longest_phrases(list(map(self._lengths.get, folded_units)), look_up)
        ]
