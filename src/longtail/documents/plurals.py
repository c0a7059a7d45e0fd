"""Choose the source text for each plural form of a PO entry."""

from collections.abc import Sequence

from longtail.corpus.formats.po import Entry, PluralRule
from longtail.documents.format_strings import FormatString
from longtail.errors import require_modules
from longtail.protection.markup import find_markup
from longtail.protection.spans import Kind

_WORDS_FOR_ONE = "one", "a", "an", "1"
_TUPLE_FORMATS = {"python-format", "ruby-format"}  # in which an unused positional argument is an error


def select_plural_sources(entry: Entry, rule: PluralRule) -> list[FormatString]:
    """Return the string to translate for each form of `rule`: one that is right for every n that selects the form."""
    plural = FormatString.parse(entry.msgid_plural, entry.flags)
    sources = [plural] * rule.form_count
    if rule.singular_form == rule.plural_form:
        return sources
    singular = FormatString.parse(entry.msgid, entry.flags)
    if not (rule.is_singular_only_one and _can_omit_arguments(singular, plural, entry.flags)):
        # French uses this form for 0 too, and Russian for 21, so it needs every placeholder of the plural.
        with_count = FormatString.parse(_insert_count(entry.msgid, entry.msgid_plural), entry.flags)
        expected = _list_placeholders(plural)
        singular = next((string for string in (singular, with_count) if _list_placeholders(string) == expected), plural)
    sources[rule.singular_form] = singular
    return sources


def get_language_rule(language: str) -> str:
    """Return the `Plural-Forms` value for `language`, or gettext's default if Babel does not know the language."""
    require_modules("adding a Plural-Forms header", "install longtail with its dependencies", "babel")
    from babel import UnknownLocaleError
    from babel.messages.plurals import get_plural

    try:
        return get_plural(language.replace("-", "_")).plural_forms
    except UnknownLocaleError, ValueError:
        return get_plural("en").plural_forms


def _can_omit_arguments(singular: FormatString, plural: FormatString, flags: Sequence[str]) -> bool:
    """Return whether `singular` formats correctly with the arguments that the program passes for `plural`."""
    (positional, named), (plural_positional, plural_named) = _list_directives(singular), _list_directives(plural)
    expected = plural_positional[: len(positional)] if _TUPLE_FORMATS.isdisjoint(flags) else plural_positional
    has_gap = any(markup.startswith("%1$") for markup in plural_named - named) and bool(named)
    return positional == expected and named <= plural_named and not has_gap


def _list_directives(string: FormatString) -> tuple[list[str], set[str]]:
    """Return the positional directives of `string` in order, and the named or numbered ones."""
    values = [code for code in string.directives if code.kind in (Kind.NAME, Kind.NUMBER)]
    return [code.markup for code in values if code.is_ordered], {code.markup for code in values if not code.is_ordered}


def _list_placeholders(string: FormatString) -> tuple[list[str], set[str]]:
    """As `_list_directives`, with the placeholders that no format flag declares."""
    positional, named = _list_directives(string)
    spans = (span for part in string.segment if isinstance(part, str) for span in find_markup(part))
    return positional, named | {span.text for span in spans if span.kind in (Kind.NAME, Kind.NUMBER)}


def _insert_count(singular: str, plural: str) -> str:
    """Return "%d file" for "One file" and "%d files", so that the noun is still translated in the singular."""
    singular_words, plural_words = singular.split(" "), plural.split(" ")
    if len(singular_words) != len(plural_words):
        return singular
    return " ".join(
        plural_word if word.lower() in _WORDS_FOR_ONE and not plural_word.isalpha() else word
        for word, plural_word in zip(singular_words, plural_words, strict=True)
    )
