"""The names of units and currencies in two languages, from the Unicode CLDR."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, Literal

from longtail.protection.lexicon import fold_case

_UNITS = (
    *(f"length-{name}" for name in ("millimeter", "centimeter", "meter", "kilometer", "inch", "foot", "yard", "mile")),
    *(f"mass-{name}" for name in ("milligram", "gram", "kilogram", "tonne", "ounce", "pound")),
    *(f"volume-{name}" for name in ("milliliter", "liter", "gallon", "pint", "cubic-meter")),
    *(f"area-{name}" for name in ("square-meter", "square-kilometer", "square-foot", "square-mile", "hectare", "acre")),
    *(f"digital-{name}" for name in ("kilobyte", "megabyte", "gigabyte", "terabyte")),
    *("speed-kilometer-per-hour", "speed-mile-per-hour", "temperature-celsius", "temperature-fahrenheit"),
    *("power-watt", "power-kilowatt", "electric-volt"),
)
# Currencies that share a name. CLDR has only full names such as "US dollars", and the bare name is their common word.
_CURRENCIES = (
    "USD CAD AUD",
    "EUR",
    "GBP EGP SYP",
    "JPY",
    "CNY",
    "CHF DJF GNF",
    "MXN ARS CLP",
    "INR PKR LKR",
    "RUB BYN",
)


def get_unit_names(source_language: str, target_language: str) -> dict[str, str]:
    """Return, for each folded name of a unit or currency in the source language, the target's patterns.

    They are the singular and the plural pattern between a tab, with {0} for the number. A name with two different
    translations is left out. The result is empty if CLDR lacks a language.
    """
    source, target = _load_locale(source_language), _load_locale(target_language)
    if not source or not target:
        return {}
    spellings = [source, _load_locale("en-GB")] if source.language == "en" else [source]
    # Two patterns cannot serve a language with more plural forms, but its abbreviations do not inflect.
    is_abbreviated = bool(target.plural_form.tags & {"two", "few"})
    translations = defaultdict(set)
    for locale in spellings:
        for source_patterns, patterns in zip(_get_patterns(locale), _get_patterns(target, is_abbreviated), strict=True):
            for pattern in source_patterns.values():
                if pattern.startswith("{0}"):
                    name = fold_case(pattern.removeprefix("{0}").strip())
                    plural = patterns.get("other")
                    translations[name].add(f"{patterns.get('one', plural)}\t{plural}" if plural else "")
    return {name: min(patterns) for name, patterns in translations.items() if len(patterns) == 1 and all(patterns)}


def _load_locale(language: str) -> Any:
    from babel import Locale, UnknownLocaleError

    try:
        return Locale.parse(language.replace("-", "_"))
    except UnknownLocaleError, ValueError:
        return None


def _get_patterns(locale: Any, is_abbreviated: bool = False) -> Iterator[dict[str, str]]:
    """For each unit and then each currency, its patterns by plural category."""
    from babel.numbers import get_currency_name, get_currency_symbol, get_currency_unit_pattern
    from babel.units import format_unit

    counts = {locale.plural_form(count): count for count in (100, 5, 2, 1)}
    counts.setdefault("other", 5)
    length: Literal["short", "long"] = "short" if is_abbreviated else "long"
    for unit in _UNITS:
        texts = {category: format_unit(count, unit, length, locale=locale) for category, count in counts.items()}
        yield {
            category: re.sub(r"\d+", "{0}", text, count=1) for category, text in texts.items() if re.search(r"\d", text)
        }
    for family in _CURRENCIES:
        codes, patterns = family.split(), {}
        for category, count in counts.items():
            names = [re.split(r"[\s-]", get_currency_name(code, count, locale)) for code in codes]
            shared = [word for word in names[0] if len(word) > 2 and all(word in name for name in names)]
            name = min(shared, key=len, default=" ".join(names[0]))
            name = get_currency_symbol(codes[0], locale) if is_abbreviated else name
            if len(codes) > 1 and (is_abbreviated or not shared):  # the name would add a country
                continue
            patterns[category] = get_currency_unit_pattern(codes[0], count, locale).replace("{1}", name)
        yield patterns
