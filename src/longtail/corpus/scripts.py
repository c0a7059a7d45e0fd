"""Detect text that is written in a script which its language does not use."""

from functools import cache
from typing import NamedTuple
from xml.etree import ElementTree

import regex

from longtail.text.languages import parse_locale

_MIN_FOREIGN_RATIO = 0.8
_MIN_FOREIGN_BYTES = 5  # fewer are a symbol or a unit, such as μΩ
_MIN_LATIN_WORDS = 3
# ISO 15924 codes for writing systems that Unicode lists as several scripts, or under another code.
_UNICODE_SCRIPTS = {"Jpan": "Hani Hira Kana", "Kore": "Hang Hani", "Hans": "Hani Bopo", "Hant": "Hani Bopo"}
_LATIN_LETTER = regex.compile(r"\p{Latin}")
_LOWER_CASE_WORD = regex.compile(r"(?<!\S)\p{Ll}+(?=[,.!?]?(?!\S))")


class _ScriptPatterns(NamedTuple):
    native: regex.Pattern[str]  # matches a run of letters in the language's scripts
    foreign: regex.Pattern[str]  # matches a run of letters in any other script
    has_latin: bool


def is_wrong_script(text: str, language: str, translation: str = "") -> bool:
    """Return whether `text` is almost entirely in a script that `language` does not use.

    Words that also occur in its `translation` are names or codes, and do not count. The result is False for a language
    whose scripts are unknown.
    """
    patterns = _compile_patterns(language)
    if not patterns or (patterns.has_latin and text.isascii()) or not patterns.foreign.search(text):
        return False
    translation = translation.casefold()
    foreign = "".join(word for word in patterns.foreign.findall(text) if word.casefold() not in translation)
    if len(foreign.encode()) < _MIN_FOREIGN_BYTES:
        return False
    if not _LATIN_LETTER.sub("", foreign):
        # Every language writes product names, keys and commands in Latin letters, so only a sentence counts.
        words = [word for word in _LOWER_CASE_WORD.findall(text) if word not in translation]
        return len(words) >= _MIN_LATIN_WORDS and not patterns.native.search(text)
    native_count = sum(len(word) for word in patterns.native.findall(text) if word.casefold() not in translation)
    if len(foreign) < _MIN_FOREIGN_RATIO * (len(foreign) + native_count):
        return False
    return not parse_locale(text)  # a language menu shows each language's name in its own script


@cache
def _compile_patterns(language: str) -> _ScriptPatterns | None:
    locale = parse_locale(language)
    if not locale:
        return None
    codes = [locale.script] if locale.script else _load_language_scripts().get(locale.language, [])
    scripts = "".join(rf"\p{{scx={script}}}" for code in codes for script in _UNICODE_SCRIPTS.get(code, code).split())
    if not scripts:
        return None
    try:
        native = regex.compile(rf"[\p{{L}}&&[{scripts}]]+", regex.VERSION1)
        foreign = regex.compile(rf"[\p{{L}}--[{scripts}\p{{Common}}\p{{Inherited}}]]+", regex.VERSION1)
    except regex.error:  # an ISO 15924 code that is not a Unicode script, such as Latf for Fraktur
        return None
    return _ScriptPatterns(native, foreign, "Latn" in codes)


@cache
def _load_language_scripts() -> dict[str, list[str]]:
    """The scripts in modern use for each language, from CLDR. langcodes itself gives only the likeliest one."""
    from language_data.util import data_filename

    root = ElementTree.fromstring(data_filename("supplementalData.xml").read_bytes())
    entries = (entry for entry in root.iterfind("languageData/language") if entry.get("alt") != "secondary")
    return {entry.attrib["type"]: entry.get("scripts", "").split() for entry in entries}
