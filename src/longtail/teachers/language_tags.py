"""The language tags of pretrained models, and how a user's language code is matched to one."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Literal

from langcodes import Language, tag_distance, tag_is_valid
from langcodes.data_dicts import MACROLANGUAGES
from langcodes.registry_parser import parse_registry

# Codes in models' tags that BCP 47 lacks or reads differently: OPUS-MT's, M2M100's and NLLB's.
_CODE_ALIASES = {"pob": "pt-BR", "ns": "nso", "kor_Hang": "ko"}
_MAX_VARIANT_DISTANCE = 5  # the largest CLDR distance between two regions of one language


@dataclass(frozen=True)
class TagConvention:
    """How one model family spells its language tags, and where it expects them."""

    pattern: re.Pattern[str]  # group 1 is the language code
    # both_sides: the source tag precedes the source, and the target tag is forced as the first output token.
    # source_token and source_text: the target tag precedes the source, as a token or as text to tokenize.
    position: Literal["both_sides", "source_token", "source_text"]
    marker: str | None = None  # a token that the vocabulary must have, where `pattern` could match ordinary text

    def find_tags(self, vocabulary: Iterable[str]) -> dict[str, str]:
        """Return the language code of each tag in `vocabulary`, by tag. It is empty for another family's model."""
        tags = {match[0]: match[1] for match in map(self.pattern.fullmatch, vocabulary) if match}
        return tags if self.marker is None or self.marker in tags else {}


TAG_CONVENTIONS = (
    TagConvention(re.compile(r"([a-z]{3}_[A-Z][a-z]{3})"), "both_sides"),  # NLLB
    TagConvention(re.compile(r"__([a-z]{2,3})__"), "both_sides"),  # M2M100
    TagConvention(re.compile(r"([a-z]{2})_[A-Z]{2}"), "both_sides", "en_XX"),  # mBART; ar_AR is not Argentina's
    TagConvention(re.compile(r">>(\w+)<<"), "source_token"),  # multilingual OPUS-MT
    TagConvention(re.compile(r"<2([a-z]{2,3}(?:_\w+)?)>"), "source_text"),  # MADLAD-400
)


def is_language_tag(token: str) -> bool:
    """Return whether `token` is a language tag of any convention."""
    return any(convention.pattern.fullmatch(token) for convention in TAG_CONVENTIONS)


def find_matching_tag(language: str, tags: Mapping[str, str]) -> str | None:
    """Return the key of `tags` whose language code suits `language` best, or None if none does.

    A code suits if it names the same language, and the same script if `language` names one. The requested region is
    preferred, then a code without a region, then another region.
    """
    for tag, code in tags.items():
        if language.lower() in (code.lower(), tag.lower()):
            return tag
    if not (requested := _parse_code(language)):
        return None
    ranks = {}
    for tag, code in tags.items():
        offered = _parse_code(code)
        if not offered or not _is_same_language(requested, offered):
            continue
        distance = tag_distance(requested, offered)
        has_other_script = requested.script not in (None, offered.maximize().script)
        if distance <= _MAX_VARIANT_DISTANCE and not has_other_script:
            has_other_region = offered.territory != requested.territory
            is_regional = offered.territory is not None
            ranks[tag] = has_other_region, is_regional, distance, offered.script is None
    return min(ranks, key=ranks.__getitem__, default=None)


def may_cover_language(declared_code: str, language: str, check_script: bool = False) -> bool:
    """Return False only if a model that declares `declared_code` certainly does not know `language`.

    The code may join several with "+". A language family (gem, mul) or a name (ROMANCE) cannot be checked. With
    `check_script`, the same language in another script does not count.
    """
    if not (requested := _parse_code(language)):
        return True

    def may_cover(code: str) -> bool:
        if not re.fullmatch(r"[a-z]{2,3}([-_]\w+)?", code) or not (declared := _parse_code(code)):
            return True
        if _is_same_language(requested, declared):
            return not check_script or find_matching_tag(language, {code: code}) is not None
        is_related = _is_macrolanguage_of(declared, requested) or _is_macrolanguage_of(requested, declared)
        return is_related or code in _load_collective_codes()

    return any(map(may_cover, declared_code.split("+")))


def _parse_code(code: str) -> Language | None:
    code = _CODE_ALIASES.get(code, code)
    return Language.get(code).prefer_macrolanguage() if tag_is_valid(code) else None


def _is_same_language(first: Language, second: Language) -> bool:
    return first.language == second.language or {first.language, second.language} == {"no", "nb"}


def _is_macrolanguage_of(macrolanguage: Language, member: Language) -> bool:
    code = MACROLANGUAGES.get(str(member.language))
    return code is not None and Language.get(code).language == macrolanguage.language


@cache
def _load_collective_codes() -> frozenset[str]:
    entries = parse_registry()  # type: ignore[no-untyped-call]
    return frozenset(entry["Subtag"] for entry in entries if entry.get("Scope") in ("collection", "special"))
