"""Parse and compare language labels such as en, EN, en-US, eng and English."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import NamedTuple

from longtail.errors import InputError, require

_TAG = re.compile(r"[a-z]{2,3}(-([a-z]{4}|[a-z]{2}|\d{3})){0,2}")
_TAG_PREFIX = re.compile(rf"{_TAG.pattern}(?=-|$)")  # without variants and extensions, as in ca-ES-valencia
_LEGACY_TAGS = {"zh-chs": "zh-hans", "zh-cht": "zh-hant"}  # of .NET
_MODIFIER_SCRIPTS = {  # by a substring of the modifier, as in sr@latin, sr@Latn and sr@ijekavianlatin
    "lat": "Latn",
    "iqtelif": "Latn",
    "cyr": "Cyrl",
    "arab": "Arab",
    "deva": "Deva",
    "shaw": "Shaw",
}
_HEADER_WORDS = re.compile(
    r"\b(text|sentence|source|target|src|tgt|trg|translation|original|term|segment|lang|language)s?\b"
)
_ENGLISH_STOP_WORDS = re.compile(r"(?i)\b(?:the|and|you|your|with|that|this|should|which|from)\b")
_MIN_STOP_WORD_RATIO = 0.02  # of all words, in a text that is taken for English
_MAX_LABEL_LENGTH = 40
_LANGUAGE_ALIASES = {"nb": "no", "fil": "tl"}
_SCRIPT_GROUPS = {"Hans": "CJK", "Hant": "CJK", "Jpan": "CJK", "Kore": "HANGUL", "HIRAGANA": "CJK", "KATAKANA": "CJK"}


class Locale(NamedTuple):
    """The subtags of a BCP 47 language tag."""

    language: str
    script: str | None = None
    region: str | None = None

    def format_tag(self) -> str:
        """Return the tag, such as sr-Latn-RS."""
        return "-".join(filter(None, self))


def check_languages(source: str, target: str) -> None:
    """Raise InputError unless `source` and `target` are distinct codes that are safe to use in file names."""
    for code in (source, target):
        require(bool(re.fullmatch(r"\w[\w-]{0,31}", code)), f"{code!r} is not a language code such as en or pt-BR")
    require(source.lower() != target.lower(), f"src and tgt are both {source!r}")


@lru_cache(maxsize=4096)
def parse_locale(label: str) -> Locale | None:
    """Return the locale of `label`, which is a code, a name, or a header such as `text_en`; None if it names none."""
    without_header_words = _HEADER_WORDS.sub("", label.lower().replace("_", " "))
    text = " ".join(re.findall(r"[^\W_]+", without_header_words))
    if not text or len(text) > _MAX_LABEL_LENGTH or label.rstrip()[-1] in ".!?":
        return None
    from langcodes import Language, tag_is_valid  # slow to import, and most commands never get here

    tag = text.replace(" ", "-")
    if not _TAG.fullmatch(tag):
        return _parse_language_name(text)
    if not tag_is_valid(tag):
        return Locale(tag)
    parsed = Language.get(tag).prefer_macrolanguage()
    language = str(parsed.language)
    return Locale(_LANGUAGE_ALIASES.get(language, language), parsed.script, parsed.territory)


def _parse_language_name(text: str) -> Locale | None:
    """Parse a language name, which may be followed by a script, a region or a code."""
    from langcodes import Language, tag_is_valid

    def find_exact_name(kind: str, name: str) -> Language | None:
        try:
            match = Language.find_name(kind, name)
        except LookupError:
            return None
        # langcodes also accepts a name that is only a prefix of the text.
        is_prefix_match = " " in name and match == find_exact_name(kind, name.rpartition(" ")[0])
        return None if is_prefix_match else match

    words = text.split()
    for word_count in range(len(words), 0, -1):
        language = find_exact_name("language", " ".join(words[:word_count]))
        if not language:
            continue
        locale = parse_locale(str(language))
        suffix = " ".join(words[word_count:])
        if not locale or not suffix:
            return locale
        suffix_locale = parse_locale(suffix) if _TAG.fullmatch(suffix.replace(" ", "-")) else None
        if suffix_locale and suffix_locale.language == locale.language:
            return suffix_locale
        if len(suffix) == 2 and tag_is_valid(f"und-{suffix}"):
            return parse_locale(f"{locale.language}-{suffix}")
        subtags = find_exact_name("territory", suffix) or find_exact_name("script", suffix)
        return Locale(locale.language, subtags.script, subtags.territory) if subtags else None
    return None


def get_language_code(language: str) -> str:
    """Return the shortest code of the label `language`, without script or region."""
    code = re.split("[-_]", language.lower())[0]
    if len(code) <= 2:
        return code
    locale = parse_locale(language)
    return locale.language if locale else code


def score_language_match(requested: str, label: str) -> int:
    """Return how well `label` matches the `requested` language.

    The score is 4 for the same locale, 3 for an equivalent one, 2 for its bare language, 1 for a variety of a bare
    `requested` language, and 0 for no match.
    """
    if requested.casefold() == label.strip().casefold():
        return 4
    expected, actual = parse_locale(requested), parse_locale(label)
    if not expected or not actual or expected.language != actual.language:
        return 0
    if expected == actual:
        return 4
    if not (actual.script or actual.region):
        return 2
    if not (expected.script or expected.region):
        return 1
    is_other_region = expected.region and actual.region and expected.region != actual.region
    return 0 if is_other_region or _get_likely_script(expected) != _get_likely_script(actual) else 3


def is_same_language(first: str, second: str) -> bool:
    """Return whether two labels name the same language in the same script, whatever their regions and variants.

    A label without a script has the likeliest one for its language and region, so `zh_TW` is not `zh`.
    """
    return _get_language_and_script(first) == _get_language_and_script(second)


def convert_posix_locale(name: str) -> str:
    """Return the POSIX locale `name` with a script instead of codeset and modifier: sr_Latn_RS for sr_RS@latin."""
    language, _, region = re.split("[.@]", name.strip())[0].partition("_")
    modifier = name.partition("@")[2].lower()
    script = next((script for word, script in _MODIFIER_SCRIPTS.items() if word in modifier), None)
    return "_".join(filter(None, (language, script, region)))


def _get_language_and_script(label: str) -> tuple[str, str | None]:
    tag = convert_posix_locale(label).lower().replace("_", "-")
    match = _TAG_PREFIX.match(_LEGACY_TAGS.get(tag, tag))
    locale = parse_locale(match[0] if match else label)
    return (locale.language, _get_likely_script(locale)) if locale else (tag, None)


def select_matching_labels(requested: str, labels: Iterable[str], location: str, flag: str) -> list[str]:
    """Return those `labels` that name the locale nearest to `requested`, sorted; empty if none matches.

    Raises InputError, which names `location` and the option `flag`, if two different locales match equally well.
    """
    scores = {label: score_language_match(requested, label) for label in labels}
    best_score = max(scores.values(), default=0)
    best_labels = sorted(label for label, score in scores.items() if score == best_score > 0)
    if len(set(map(parse_locale, best_labels))) > 1:
        example = parse_locale(best_labels[0]) or Locale(best_labels[0])
        raise InputError(
            f"{location} has {' and '.join(best_labels)}, and {requested} could be either;"
            f" say which, as in {flag} {example.format_tag()}"
        )
    return best_labels


def select_single_variety(requested: str, labels: Iterable[str]) -> list[str]:
    """Return the `labels` that are varieties of the bare language `requested`, if they all name the same variety."""
    varieties = [label for label in labels if score_language_match(requested, label) == 1]
    return varieties if len(set(map(parse_locale, varieties))) == 1 else []


def get_dominant_script(character_counts: Mapping[str, int]) -> str:
    """Return the most frequent script in `character_counts`, as the first word of its letters' Unicode names."""
    script_weights = Counter[str]()
    for character, count in character_counts.items():
        if character.isalpha():
            script = unicodedata.name(character, "").partition(" ")[0]
            # Weighted by UTF-8 length, since one CJK character stands for several Latin letters.
            script_weights[_SCRIPT_GROUPS.get(script, script)] += count * len(character.encode())
    return max(script_weights, key=script_weights.__getitem__, default="")


def detect_swapped_sides(texts: tuple[str, str], languages: tuple[str, str]) -> str | None:
    """Return the evidence that each of `texts` is in the other one's entry of `languages`, or None if there is none."""
    scripts = [get_dominant_script(Counter(text)) for text in texts]
    if scripts[0] != scripts[1] and list(map(_get_expected_script, languages)) == scripts[::-1]:
        source_script, target_script = (script.title().replace("Cjk", "Han") for script in scripts)
        return f"the {languages[0]} side is in {source_script} script and the {languages[1]} side in {target_script}"
    for side, other_side in ((0, 1), (1, 0)):
        if get_language_code(languages[side]) == "en" != get_language_code(languages[other_side]):
            stop_word_counts = [len(_ENGLISH_STOP_WORDS.findall(text)) for text in texts]
            other_word_count = len(texts[other_side].split())
            threshold = max(5, 10 * stop_word_counts[side], _MIN_STOP_WORD_RATIO * other_word_count)
            if stop_word_counts[other_side] >= threshold:
                return f"the {languages[other_side]} side reads as English and the {languages[side]} side does not"
    return None


def _get_expected_script(language: str) -> str | None:
    """Return the usual script of `language`, named as by `get_dominant_script`."""
    from langcodes import Language

    locale = parse_locale(language)
    script_code = _get_likely_script(locale) if locale else None
    if script_code is None:
        return None
    return _SCRIPT_GROUPS.get(script_code) or Language.make(script=script_code).script_name().upper()


def _get_likely_script(locale: Locale) -> str | None:
    from langcodes import Language, tag_is_valid

    tag = locale.format_tag()
    return Language.get(tag).maximize().script if tag_is_valid(tag) else None
