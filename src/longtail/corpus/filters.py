"""The corpus filters: named rules that drop one sentence pair, or one line of monolingual text."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from typing import NamedTuple

from longtail.corpus.scripts import is_wrong_script
from longtail.corpus.units import DropReason
from longtail.errors import require
from longtail.plugins import load_plugins
from longtail.text.lines import has_letters

MAX_BYTES = 3000
MAX_REGISTERED_FILTERS = 100  # a drop code must fit in an int8
FilterFunction = Callable[[Sequence[str], Sequence[str]], bool]


class CorpusFilter(NamedTuple):
    """A rule that `should_drop(texts, languages)` decides. `name` is the reported drop reason."""

    name: str
    should_drop: FilterFunction
    version: int = 1


def is_untranslated(source: str, target: str) -> bool:
    """Return whether `target` is a copy of `source` that is longer than a name or a number."""
    if source.casefold() != target.casefold():
        return False
    wide_count = sum(letter.isalpha() and unicodedata.east_asian_width(letter) == "W" for letter in source)
    word_count = max(wide_count / 2, sum(map(has_letters, source.split())))  # Chinese has no spaces
    is_sentence = source.endswith(tuple(".!?。！？"))
    return word_count > (2 if is_sentence else 4) or (word_count > 0 and len(source.encode()) > 40)


def _has_empty_side(texts: Sequence[str], languages: Sequence[str]) -> bool:
    return not all(texts)


def _has_long_side(texts: Sequence[str], languages: Sequence[str]) -> bool:
    return max(map(len, map(str.encode, texts))) > MAX_BYTES


def _is_copy(texts: Sequence[str], languages: Sequence[str]) -> bool:
    return len(texts) == 2 and is_untranslated(*texts)


def _has_wrong_script(texts: Sequence[str], languages: Sequence[str]) -> bool:
    translations = texts[::-1] if len(texts) == 2 else [""]
    return any(map(is_wrong_script, texts, languages, translations, strict=True))


_BUILTIN_FILTERS = (
    CorpusFilter("empty", _has_empty_side),
    CorpusFilter("too_long", _has_long_side),
    CorpusFilter("copy", _is_copy),
    CorpusFilter("wrong_script", _has_wrong_script),
)
_registered_filters: dict[str, CorpusFilter] = {}


def register_filter(name: str, should_drop: FilterFunction, *, version: int = 1) -> None:
    """Add a filter to the cleaning of every training corpus and monolingual text in this process.

    Registered filters run after the built-in ones, in the order of registration. Registering a name again replaces its
    filter.

    Args:
        name: the reported drop reason, in snake case.
        should_drop: called as `should_drop(texts, languages)`, with the source and the target of a pair or with one
            monolingual line, and their languages. It returns whether to drop them.
        version: part of the cleaned corpus's cache key, as `name` is. Increase it whenever `should_drop` changes.
    """
    load_plugins()  # first, so that the order of filters does not depend on when plugins are needed
    is_valid_name = isinstance(name, str) and re.fullmatch(r"[a-z][a-z0-9_]*", name) is not None
    require(is_valid_name, f"a filter's name must be in snake case, such as has_url, not {name!r}")
    require(name.upper() not in DropReason.__members__, f"the filter name {name!r} is a built-in drop reason")
    require(callable(should_drop), f"should_drop of the filter {name!r} must be callable, not {should_drop!r}")
    require(isinstance(version, int), f"version of the filter {name!r} must be an integer, not {version!r}")
    filter_count = len(_registered_filters.keys() | {name})
    require(filter_count <= MAX_REGISTERED_FILTERS, f"at most {MAX_REGISTERED_FILTERS} filters can be registered")
    _registered_filters[name] = CorpusFilter(name, should_drop, version)


def get_filter_versions() -> list[tuple[str, int]]:
    """Return the name and version of each registered filter. Unpacked into a cache key, an empty list adds nothing."""
    load_plugins()
    return [(name, corpus_filter.version) for name, corpus_filter in _registered_filters.items()]


class FilterChain:
    """The built-in and the currently registered filters, for text in `languages`.

    A drop code is an index into `reasons`: a value of `DropReason`, or a higher one for a registered filter.
    """

    def __init__(self, languages: Sequence[str]) -> None:
        load_plugins()
        self._languages = tuple(languages)
        self.reasons = [*(reason.name.lower() for reason in DropReason), *_registered_filters]
        filters = *_BUILTIN_FILTERS, *_registered_filters.values()
        self._rules = [(self.reasons.index(name), should_drop) for name, should_drop, _ in filters]

    def get_drop_code(self, texts: Sequence[str]) -> int:
        """Return the code of the first filter that drops `texts`, one for each language, or `DropReason.KEPT`."""
        for code, should_drop in self._rules:
            if should_drop(texts, self._languages):
                return code
        return DropReason.KEPT
