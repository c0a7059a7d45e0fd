"""Decide which labels of a bilingual file hold the source and the target text."""

import re
from collections.abc import Iterator
from itertools import islice

from longtail.corpus.formats.records import (
    FORMATS,
    ROLES,
    File,
    ReaderOptions,
    Record,
    get_language_role,
    get_role,
    is_language,
)
from longtail.errors import InputError
from longtail.text.languages import (
    detect_swapped_sides,
    score_language_match,
    select_matching_labels,
    select_single_variety,
)

SideLabels = tuple[list[str], list[str]]  # for the source and for the target, in order of preference
_SCHEMALESS_FORMATS = "tmx", "xliff", "wmt", "jsonl", "archive", "workbook"  # any record may introduce a label
_SAMPLE_RECORDS = 1000
_MAX_LISTED_LABELS = 12
_LANGUAGE_PAIR = re.compile(r"(?<![a-z])(?!my|to)(?=([a-z]{2,12})(?:[-_2]|[-_]to[-_])(?!to)([a-z]{2,12})(?![a-z]))")
_KEY_LABELS = "id", "no"  # Indonesian and Norwegian, or a column of keys


class LanguagesNotFoundError(InputError):
    """A valid file has no text in the requested languages."""


def select_labels(records: Iterator[Record], file: File, options: ReaderOptions) -> SideLabels:
    """Return the labels of each side's text in the `records` of `file`.

    Raises LanguagesNotFoundError if a side has none, and InputError if several varieties of a language match.
    """
    sample = list(islice(records, _SAMPLE_RECORDS))
    labels = dict.fromkeys(label for record in sample for label in record.texts)
    if FORMATS.get(file.suffix) in _SCHEMALESS_FORMATS or any(map(get_language_role, labels)):
        labels |= dict.fromkeys(label for record in records for label in record.texts)
    if not labels:
        raise LanguagesNotFoundError(f"{file} holds no pair of sentences")
    if options.columns:
        source, target = (
            [label for label in labels if label.casefold() in column.casefold().split("+")]
            for column in options.columns
        )
    else:
        candidates = [label for label in labels if not _is_key_column(label, sample)]
        source = select_matching_labels(options.languages[0], candidates, str(file), "--src")
        target = select_matching_labels(options.languages[1], candidates, str(file), "--tgt")
        if not source or not target:
            source, target = _complete_from_roles((source, target), list(labels), sample, file, options)
    if not source or not target or set(source) & set(target):
        raise LanguagesNotFoundError(
            f"{file} holds no pair of {' and '.join(options.columns or options.languages)}; it has"
            f" {', '.join(islice(labels, _MAX_LISTED_LABELS))}."
            " Give two of those as --src and --tgt, or as --columns SRC,TGT"
        )
    if options.columns:
        return source, target
    unused = [label for label in labels if label not in source + target]  # for a record that lacks the bare language
    return source + select_single_variety(options.languages[0], unused), target + select_single_variety(
        options.languages[1], unused
    )


def _complete_from_roles(
    matched: SideLabels, labels: list[str], sample: list[Record], file: File, options: ReaderOptions
) -> SideLabels:
    """Assign the labels that only say "source" or "target" to the languages that no label `matched`."""
    first, second = ([label for label in labels if get_role(label) == role] for role in ROLES)
    if any(matched):
        _is_reversed_in_name(file, options)  # raises if the name gives another language for the unlabelled side
        remaining = first + second if len(first + second) == 1 else []
        return matched[0] or remaining, matched[1] or remaining
    if len(first) != 1 or len(second) != 1:
        return [], []
    is_reversed = _is_reversed_in_name(file, options)
    first_text, second_text = (" ".join(record.texts.get(label, "") for record in sample) for label in first + second)
    if detect_swapped_sides((first_text, second_text), options.languages):
        return second, first
    if is_reversed and not detect_swapped_sides((second_text, first_text), options.languages):
        return second, first
    return first, second


def _is_reversed_in_name(file: File, options: ReaderOptions) -> bool:
    """Whether the file name has the target language first, as memory.de-en.tsv for en-de. Another pair is refused."""
    other_pair = None
    for pair in _LANGUAGE_PAIR.findall(file.name):
        for is_reversed, languages in ((False, pair), (True, pair[::-1])):
            if all(map(score_language_match, options.languages, languages, strict=True)):
                return is_reversed
        if any(map(options.matches_language, pair)) and all(map(is_language, pair)) and pair[0] != pair[1]:
            other_pair = pair
    if other_pair:
        raise LanguagesNotFoundError(
            f"{file} holds {' and '.join(other_pair)} by its name, not {' and '.join(options.languages)};"
            " give those as --src and --tgt, or say what to read with --columns SRC,TGT"
        )
    return False


def _is_key_column(label: str, sample: list[Record]) -> bool:
    cells = [record.texts[label] for record in sample if label.lower() in _KEY_LABELS and label in record.texts]
    return 2 * sum(bool(re.fullmatch(r"\S*\d\S*", cell)) for cell in cells) > len(cells)
