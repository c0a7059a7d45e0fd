"""Numbers and codes. A number keeps its digits and its unit; only a certain amount takes the target's separators."""

import re
import unicodedata
from decimal import Decimal
from typing import NamedTuple

from longtail.protection.profile import TextProfile
from longtail.protection.spans import COMBINING, WORD_CHARACTER, Kind, SpanTable, get_marker_range

_W, _NUMBER_MARKER = WORD_CHARACTER, f"[{get_marker_range(Kind.NUMBER)}]"
NUMBER = re.compile(r"\d{1,3}(?:[ \u00a0\u202f\u2009]\d{3})++(?!\d)(?:[.,]\d++)?|\d++(?:[.,:/'’]\d++)*+")
GROUPED = re.compile(r"[1-9]\d{0,2}([., \u00a0\u202f\u2009'’])\d{3}(?:\1\d{3})*")
DECIMAL = re.compile(r"\d+([.,])\d\d?")
NEXT_WORD = re.compile(r"\s?(%|[^\W\d]{1,30})")

_CURRENCY = r"(?:[A-Z]{0,3}[$¢£¥\u20a0-\u20c0]|USD|EUR|GBP|JPY|CHF|CNY|RMB|CAD|AUD|INR|RUB|BRL|SEK|NOK|DKK|PLN)"
_SYMBOLS = (
    "[kcmµμnd]m|[kmµμ]g|[mcd]l|[kMGTP]i?B|[kMG]bps|[kMG]?Hz|[kMG]Wh?|kV|mAh?|dB|k?Pa|hPa|kcal|kJ|[µμn]s"
    "|mph|kph|rpm|fps|dpi|psi|ppm|px|pt|ft|yd|lbs?|oz|tbsp|tsp"
)
_UNIT = re.compile(
    rf"(?:(?P<percent>\s?[%‰])|\s?(?:°\s?[CF]\b|°|{_CURRENCY}(?![\w$]))|\s?(?P<clock>(?i:[ap]\.\s?m\.|pm\b))"
    rf"|[\s-]?(?:(?i:{_SYMBOLS})|(?P<word>(?i:am)|ha|min?|[gc]al|ms|[mglsVWLh]))[²³]?(?:/(?:[hslm]|min|km|kg)[²³]?)?(?![\w'’-]))"
)
_TOKEN = re.compile(
    rf"(?P<prefix>(?:(?<![^\s(])[-−+.~≈])?(?:{_CURRENCY}\s?)?)"
    rf"(?P<number>(?:{NUMBER.pattern})(?:[-–](?:{NUMBER.pattern}))?|{_NUMBER_MARKER})"
    rf"|{_W}(?:{_W}|[{COMBINING}]|\.(?=\d)(?<=\d\.))*+"
)
_SUFFIX = re.compile(rf"{_W}*+")
_has_number = re.compile(rf"\d|{_NUMBER_MARKER}").search
_MYRIAD_EXPONENTS = {"": 0, "万": 4, "萬": 4, "亿": 8, "億": 8, "兆": 12, "万亿": 12, "萬億": 12}
_MYRIAD_NUMBER, _MYRIAD_UNIT = r"\d{1,9}+(?:,\d{3}){0,2}+(?:\.\d{1,4})?+", "万亿|萬億|[万萬亿億]|兆(?=\\d)"
_MYRIADS = re.compile(
    rf"(?<![千百十兆万萬亿億])(?:{_MYRIAD_NUMBER}[-–])?(?:{_MYRIAD_NUMBER}(?:{_MYRIAD_UNIT})){{1,3}}+(?:\d{{4}})?+(?![\d千百])"
)
_is_month = re.compile(r"(?:0?[1-9]|1[0-2])[月월]").match
_is_decade = re.compile(r"(?:\d\d|'|’|\b(?i:the|his|her|their|my|y?our|early|mid|late)[ -])\d0s$").search
_is_clock_time = re.compile(r"\s?[ap]\.?\s?m\b", re.IGNORECASE).match
_IP_ADDRESS = re.compile(r"[1-9]\d{0,2}(?:\.[1-9]\d\d){3}")
_PREVIOUS_WORD = re.compile(r"(\w+) $")
_CONTEXT_CHARACTERS = 40


class Unit(NamedTuple):
    end: int
    singular: str  # the target's pattern, with {0} for the number
    plural: str
    kind: Kind = Kind.NAME  # with its unit, a number behaves like a noun


def get_digits(number: str) -> str:
    """Return the digits of `number` in ASCII."""
    return "".join(str(unicodedata.decimal(character, "")) for character in number)


def get_suffix_key(suffix: str) -> str:
    """Return the word table's key for letters that follow digits, as in "21st"."""
    return "0" + suffix


def get_amount_key(next_word: str) -> str:
    """Return the word table's key for a word that follows amounts, rather than versions or sections."""
    return "0," + next_word


def mask_numbers(masked: str, table: SpanTable, profile: TextProfile, language: str) -> str:
    """Mask the numbers of one sentence, each with its sign, currency and unit, and the codes that contain digits."""
    if not _has_number(masked):
        return masked
    parts, position = list[str](), 0
    while match := _TOKEN.search(masked, position):
        if match["number"]:
            replacement, end = _mask_number(match, table, profile, language)
        else:
            replacement, end = table.add(Kind.NAME, match[0]) if _has_number(match[0]) else match[0], match.end()
        parts += masked[position : match.start()], replacement
        position = end
    return "".join(parts) + masked[position:]


def find_unit(text: str, start: int, end: int, profile: TextProfile, language: str) -> Unit | None:
    """Return the unit or currency that follows the number `text[start:end]`, if any."""
    if (symbol := _UNIT.match(text, end)) and not _is_decade(text[max(0, start - 6) : symbol.end()]):
        word = symbol["word"]  # may also be an ordinary word of the language
        is_clock = word and word.lower() == "am" and language == "en"
        if not word or is_clock or symbol[0] == word or not profile.is_function_word(word):
            return Unit(
                symbol.end(), "{0}" + symbol[0], "{0}" + symbol[0], Kind.NUMBER if symbol["percent"] else Kind.NAME
            )
    if profile.units and (entry := next(profile.units.find(text[end : end + _CONTEXT_CHARACTERS]), None)):
        name = entry[0]
        source_name, after = text[end + name.start : end + name.end], text[end + name.end : end + name.end + 1]
        starts_word = after == "-" or (len(source_name) == 1 and after.isalpha())  # as 米 (metre) does 米兰 (Milan)
        if not text[end : end + name.start].strip() and not starts_word:
            singular, plural = name.text.split("\t")
            if not text[start].isdecimal() and any(profile.units.look_up(source_name + s) for s in profile.endings):
                plural = singular  # a placeholder's value is unknown, but the source has the singular
            return Unit(end + name.end, singular, plural)
    return None


def _mask_number(match: re.Match[str], table: SpanTable, profile: TextProfile, language: str) -> tuple[str, int]:
    """The replacement for a match of `_TOKEN`, and the index at which the replaced text ends."""
    text, prefix, number, (start, end) = match.string, match["prefix"], match["number"], match.span("number")
    if not profile.has_same_script:
        if _is_month(text, start):  # other scripts write a month as a word
            return match[0], end
        if myriads := _MYRIADS.match(text, start):
            amount = _sum_myriads(myriads[0]).replace(",", (profile.separators or ",,,")[2])
            return table.add(Kind.NUMBER, prefix + myriads[0], prefix + amount), myriads.end()

    unit, suffix = find_unit(text, start, end, profile, language), _SUFFIX.match(text, end)
    assert suffix
    if not unit and suffix[0] and not (suffix[0].islower() and get_suffix_key(suffix[0]) in profile.words):
        return table.add(Kind.NAME, match[0] + suffix[0]), suffix.end()
    has_currency = bool(re.search(_CURRENCY, prefix))
    target = _localize_number(match, profile, has_unit=has_currency or unit is not None)
    if not unit:
        return table.add(Kind.NAME if has_currency else Kind.NUMBER, match[0], prefix + target), end
    target = (unit.singular if number == "1" else unit.plural).replace("{0}", prefix + target)
    return table.add(unit.kind, text[match.start() : unit.end], target), unit.end


def _sum_myriads(text: str) -> str:
    """The value of a numeral such as 1億2000万, with commas. Both ends of a range such as 3-5万 share its unit."""
    *range_start, numeral = re.split("[-–]", text.replace(",", ""))
    terms = [(Decimal(digits), _MYRIAD_EXPONENTS[unit]) for digits, unit in re.findall(r"([\d.]+)(\D*)", numeral)]
    values = [Decimal(digits).scaleb(terms[0][1]) for digits in range_start]
    values.append(sum((value.scaleb(exponent) for value, exponent in terms), Decimal(0)))
    return "-".join(f"{value.normalize():,f}" for value in values)


def _localize_number(match: re.Match[str], profile: TextProfile, has_unit: bool) -> str:
    number, text = match["number"], match.string
    if not profile.separators or number.isdecimal() or len(number) > _CONTEXT_CHARACTERS:
        return number
    before = text[max(0, match.start() - _CONTEXT_CHARACTERS) : match.start("number")]
    is_ip_address = _IP_ADDRESS.fullmatch(number) and max(map(int, number.split("."))) < 256
    if (
        is_ip_address
        or _is_clock_time(text, match.end())
        or (before.endswith("+") and " " in number)
        or re.search(r"[a-z]\($", before)
    ):
        return number  # the other two are a telephone number, and the arguments in rgb(255,255,255)
    next_word, previous_word = NEXT_WORD.match(text, match.end()), _PREVIOUS_WORD.search(before)
    has_unit = has_unit or bool(next_word and get_amount_key(next_word[1]) in profile.words)
    precedes_noun = bool(next_word and not profile.is_function_word(next_word[1]))
    follows_label = bool(previous_word and not profile.is_function_word(previous_word[1]))  # as in "ports 80,443"
    # A list seldom has the form "1,234" or "12,500", so one of the two signs of an amount is enough for those.
    first = re.split("[-–]", number)[0]
    has_amount_form = len(first) < 7 and (first[1:2] == profile.separators[0] or first.endswith("00"))
    counts_noun = precedes_noun + (not follows_label) + has_amount_form >= 2
    return re.sub(
        "[^-–]+", lambda part: _convert_separators(part[0], profile.separators, has_unit, counts_noun), number
    )


def _convert_separators(number: str, separators: list[str], has_unit: bool, counts_noun: bool) -> str:
    group, point, target_group, target_point = separators
    whole, has_point, fraction = number.partition(point)
    if has_point and not fraction.isdecimal():
        return number
    ending, grouped = target_point * bool(has_point) + fraction, GROUPED.fullmatch(whole)
    if not grouped or not (grouped[1] == group or grouped[1].isspace()):
        return whole + ending if whole.isdecimal() and has_unit else number
    # "80,443" may be a list, but no list has an item such as 050.
    is_amount = has_unit or counts_noun or has_point or f"{grouped[1]}0" in whole
    # Where the language groups by another sign, a plain space may separate two numbers: "on May 5 300 came".
    separator = " " if grouped[1] == " " and not group.isspace() else target_group
    return whole.replace(grouped[1], separator) + ending if is_amount else number
