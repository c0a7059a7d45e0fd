"""Recognize the header rows of a table: the first one, and the later ones of concatenated files."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property, lru_cache

from longtail.corpus.formats.records import ROLES, ReaderOptions, get_language_role, get_role, is_language
from longtail.errors import InputError, require
from longtail.text.languages import parse_locale, score_language_match

Row = tuple[int, list[str]]  # line number and cells
ColumnLabels = dict[int, str]  # by column index
MAX_HEADER_ROWS = 30  # the first header must be among this many non-empty rows
_MAX_TITLE_ROWS = 5  # after this many full-width rows, the table has no header
_MIN_DATA_ROWS = 2  # rows of its own width below a header, which distinguish it from a title
_MAX_LABEL_LENGTH = 40
_LANGUAGE_WORD = re.compile(r"\b(?:[A-Z]{2}|[^\W\d_]{4,})\b")
_WORD = re.compile(r"[^\W\d_]+")


def find_header(rows: Sequence[Row], options: ReaderOptions) -> int | None:
    """Return the index in `rows` of the header, or None if the table has none.

    The header is the row that best names both sides, or else a first row that names any two languages. A title may
    name them too, but is narrower than the table.
    """
    non_empty = [[cell.strip() for cell in row if cell.strip()] for _, row in rows[: 2 * MAX_HEADER_ROWS]]
    width = max(Counter(map(len, non_empty[len(non_empty) // 2 :])).most_common(1), default=(0, 0))[0]
    ranks, is_first, full_row_count = {}, True, 0
    complete_index = None  # of the latest row that names both sides
    for index, cells in enumerate(non_empty[:MAX_HEADER_ROWS]):
        if len(cells) < 2:
            continue
        if len(options.column_names.intersection(map(str.casefold, cells))) > 1:
            return index
        recurring = _find_recurring_cells(rows[index], rows[: 2 * MAX_HEADER_ROWS])
        # Only short cells are looked up, because the language name tables are slow to load.
        short = [cell for cell in cells if cell.count(" ") < 4 and not cell.isdecimal() and cell not in recurring]
        roles = set(map(get_role, short)) - {None}
        if any(map(get_language_role, short)) and roles == set(ROLES):
            return index  # the language names in the rows below are data
        labels = _strip_qualifiers(short, options)
        matches = [
            {label for label in labels if score_language_match(language, label)} for language in options.languages
        ]
        has_both = all(matches) and len(matches[0] | matches[1]) > 1
        has_other_pair = is_first and _count_languages(short) > 1
        if has_both or len(roles) + any(matches) > 1 or has_other_pair:
            ranks[index] = len(cells) >= width, has_both
            complete_index = index if has_both or len(roles) > 1 else None
        elif complete_index is not None and index - complete_index >= _MIN_DATA_ROWS:
            widths = set(map(len, non_empty[complete_index : index + 1]))
            if len(widths) == 1:
                return complete_index  # a better candidate below would be a second header
        is_first = False
        full_row_count += len(cells) >= width
        if full_row_count > _MAX_TITLE_ROWS or ranks.get(index) == (True, True):
            break
    return max(ranks, key=ranks.__getitem__, default=None)


def parse_header(cells: Sequence[str], options: ReaderOptions, name: object) -> ColumnLabels:
    """Return the label of each named column. Raises InputError, citing `name`, if several could hold one side."""
    header = [cell.strip() for cell in cells]
    labels = {index: label for index, label in enumerate(_strip_qualifiers(header, options)) if label}
    advice = "select two with --columns SRC,TGT, as in --columns 2,3"
    text_labels = [labels[index] for index in get_text_columns(labels, options)]
    if not options.columns:
        for language in options.languages:
            locales = [parse_locale(label) for label in text_labels if score_language_match(language, label)]
            require(len(set(locales)) == len(locales), f"{name} has several columns for {language}; {advice}")
        # Beside "Source" or "Translation", a column such as "German example" need not hold the German side.
        qualified = [header[index] for index, label in labels.items() if label != header[index]]
        role_labels = [label for label in labels.values() if get_role(label) and not parse_locale(label)]
        if qualified and role_labels and len(text_labels) > 1 and len({*text_labels, *role_labels}) > 2:
            raise InputError(f"{name}: the text may be in {qualified[0]!r} or in {role_labels[0]!r}; {advice}")
    for label, count in Counter(map(str.casefold, text_labels)).items():
        require(count == 1, f"{name} has {count} columns named {label!r}; {advice}")
    return labels


def get_text_columns(labels: ColumnLabels, options: ReaderOptions) -> list[int]:
    """Return the indices of the columns that may be read as the source or the target."""
    if options.column_names:
        return [index for index, label in labels.items() if label.casefold() in options.column_names]
    if names_both_languages(labels.values(), options):
        return [index for index, label in labels.items() if options.matches_language(label)]
    return [index for index, label in labels.items() if options.matches_language(label) or get_role(label)]


def names_both_languages(labels: Iterable[str], options: ReaderOptions) -> bool:
    """Return whether `labels` has one for the source language and one for the target language."""
    labels = list(labels)
    return all(any(score_language_match(language, label) for label in labels) for language in options.languages)


class HeaderTracker:
    """Tracks a table's column `labels` through the repeated headers of concatenated files.

    Args:
        header: the cells of the first header, or None if the table has none.
        labels: the initial column labels.
        sample: the first data rows.
        options: the requested languages and columns.
        name: the table's name, for error messages.
    """

    def __init__(
        self,
        header: Sequence[str] | None,
        labels: ColumnLabels,
        sample: Sequence[Row],
        options: ReaderOptions,
        name: object,
    ) -> None:
        self.labels = labels
        self._header = [cell.strip() for cell in header or ()]
        self._options, self._name = options, name
        self._is_positional = not header or options.column_indices is not None
        self._text_columns = list(options.column_indices or get_text_columns(labels, options))
        self._text_labels = {self._header[index] for index in self._text_columns if index < len(self._header)}
        self._text_labels |= {*options.languages, *options.column_names}
        self._sample = sample[:MAX_HEADER_ROWS]

    def consume_header(self, line_number: int, cells: Sequence[str]) -> bool:
        """Return whether the row `cells` is a header, and if so update `labels`.

        Raises InputError for a header that does not name the same columns as the first one.
        """
        if sum(0 < len(cell) <= _MAX_LABEL_LENGTH for cell in cells) < 2:
            return False
        cells = [cell.strip() for cell in cells]
        if self._is_positional and cells == self._header:
            return True
        if sum(map(self._may_be_label, cells)) < 2:
            return False
        cells = _strip_qualifiers(cells, self._options)
        if not self._is_positional and self._remap_columns(cells):
            return True
        if self._is_conflicting_header(cells):
            first = f"the first one ({', '.join(filter(None, self._header))})" if self._header else "the rows above"
            raise InputError(
                f"{self._name}, line {line_number}: a header ({', '.join(filter(None, cells))}) that does not match"
                f" {first}; split the file there or, if that row is data, give column numbers, as in --columns 1,2"
            )
        return False

    def _remap_columns(self, cells: list[str]) -> bool:
        """Update `labels` if `cells` has an equivalent of every label that decides what is read."""
        required = [self.labels[index] for index in self._text_columns]
        required += [label for label in self.labels.values() if get_language_role(label)]
        keys = list(map(_get_label_key, cells))
        spellings = {_get_label_key(label): label for label in self.labels.values()}
        if not spellings.keys() <= set(keys):  # the row may be data, whose metadata columns name languages
            keys = [None if index in self._language_columns else key for index, key in enumerate(keys)]
        if len(required) < 2 or any(keys.count(_get_label_key(label)) != 1 for label in required):
            return False
        language_keys = {_get_label_key(self.labels.get(index, "")) for index in self._language_columns}
        self._language_columns = {index for index, key in enumerate(keys) if key in language_keys}
        self._text_columns = [keys.index(_get_label_key(self.labels[index])) for index in self._text_columns]
        self.labels = {index: spellings.get(keys[index], cell) for index, cell in enumerate(cells) if cell}
        return True

    def _is_conflicting_header(self, cells: list[str]) -> bool:
        options = self._options
        texts = [cells[index] for index in self._text_columns if index < len(cells)]
        if len(texts) > 1 and len(set(map(_get_label_key, texts))) == 1:
            return False  # a language's name and its translation, such as German and Deutsch
        if (
            self._is_positional
            and len(texts) == 2
            and all(map(score_language_match, options.languages, texts, strict=True))
        ):
            return False
        labels = [cell for index, cell in enumerate(cells) if cell and index not in self._language_columns]
        if names_both_languages(labels, options):
            return True
        if options.column_indices:
            return False
        if any(map(options.matches_language, texts)) and _count_languages(labels) > 1:
            return True
        roles = {get_role(text) for text in texts if not text.isdecimal()} - {None}
        # Three-letter codes are excluded, because many are common words, such as "cat" and "run".
        has_other_pair = _count_languages(text for text in texts if len(text) != 3) > 1
        return len(roles) > 1 or (has_other_pair and bool(self._header))

    def _may_be_label(self, cell: str) -> bool:
        """A test on single words, which the cache answers; looking up every cell as a language name is too slow."""
        if cell and cell in self._text_labels:
            return True
        if len(cell) > _MAX_LABEL_LENGTH or cell.count(" ") > 2 or cell.endswith((".", "!", "?")):
            return False
        return any(map(_is_label_word, _WORD.findall(cell)[:2]))

    @cached_property
    def _language_columns(self) -> set[int]:
        """The metadata columns whose values are languages."""
        cells = ((index, cell.strip()) for _, row in self._sample for index, cell in enumerate(row))
        counts = Counter(index for index, cell in cells if index not in self._text_columns and is_language(cell))
        return {index for index, count in counts.items() if count >= min(2, len(self._sample))}


def _get_label_key(label: str) -> object:
    """Equal for two spellings of one label, such as en and English, or src and Source."""
    if len(label) > _MAX_LABEL_LENGTH or label.isdecimal():
        return label
    return parse_locale(label) or get_role(label) or label.casefold()


@lru_cache(maxsize=1 << 16)
def _is_label_word(word: str) -> bool:
    return bool(get_role(word)) or is_language(word)


def _count_languages(cells: Iterable[str]) -> int:
    return len({parse_locale(cell) for cell in cells if is_language(cell)})


def _find_recurring_cells(row: Row, rows: Sequence[Row]) -> set[str]:
    """The cells of `row` whose value fills much of their column, as in a column that states each row's language."""
    others = [cells for _, cells in rows if cells != row[1]]
    counts = Counter(
        cell.strip() for cells in others for cell, other in zip(row[1], cells, strict=False) if cell == other
    )
    return {cell for cell, count in counts.items() if count >= max(2, len(others) / 4)}


def _strip_qualifiers(header: list[str], options: ReaderOptions) -> list[str]:
    """Replace a cell such as "German copy" with "German", if no other cell mentions that language."""
    labels = list(header)
    for language in () if options.columns else options.languages:
        if any(score_language_match(language, cell) for cell in header):
            continue
        mentions = [
            (index, word)
            for index, cell in enumerate(header)
            if not cell.endswith((".", "!", "?")) and not parse_locale(cell)
            for word in _LANGUAGE_WORD.findall(cell)
            if score_language_match(language, word)
        ]
        if len(mentions) == 1:
            index, labels[index] = mentions[0]
    return labels
