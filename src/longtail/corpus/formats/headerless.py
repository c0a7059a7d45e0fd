"""Identify the two text columns of a table that has no header, or refuse the table."""

import re
from collections.abc import Sequence
from itertools import combinations

import numpy as np

from longtail.corpus.formats.headers import ColumnLabels, Row
from longtail.corpus.formats.records import ROLES, ReaderOptions, is_language
from longtail.errors import InputError, require
from longtail.text.lines import has_letters

_MIN_EVIDENCE_ROWS = 20  # no statistic is trusted on fewer rows
_MIN_PAIR_CORRELATION, _MAX_OTHER_CORRELATION = 0.8, 0.5
_MAX_CORRELATED_COLUMNS = 30
_MAX_CATEGORY_RATIO = 0.1  # distinct values per cell, in a column such as the part of speech
_BOILERPLATE_PREFIX_LENGTH = 32
_IDENTIFIER = re.compile(r"\S*(://|[\d_]|\w\.\w)\S*|[A-Za-z+/=]{30,}")  # a URL, a key or base64


def infer_labels(rows: Sequence[Row], options: ReaderOptions, name: object) -> ColumnLabels:
    """Return the labels of the source and target columns, and of any columns that state their languages.

    Raises InputError, citing `name`, unless the sample `rows` identifies them with certainty.
    """
    require(
        is_multicolumn(rows),
        f"{name} does not have two columns; a corpus in two files is named by their prefix, as data/train for"
        " data/train.en",
    )
    columns = _transpose(rows)
    labels = _find_language_columns(columns)
    candidates = [index for index, cells in enumerate(columns) if index not in labels and any(map(has_letters, cells))]
    if sum(map(any, columns)) > 2:
        candidates = [index for index in candidates if _is_text_column(columns[index])]
    elif len(columns[0]) > 2 and sum(_is_mostly_text(columns[index]) for index in candidates) == 1:
        candidates = []  # keys and their strings, in one language
    require(len(candidates) > 1, f"{name} does not have two columns of text; select two, as in --columns 1,2")
    # The lengths of a term and its translation correlate less than those of two example sentences beside them.
    if len(candidates) > 2 and not options.is_glossary:
        candidates = _find_correlated_pair(columns, candidates) or candidates
    if len(candidates) > 2:
        numbers = ", ".join(str(index + 1) for index in candidates)
        first_row = ", ".join(repr(columns[index][0][:30]) for index in candidates[:6])
        raise InputError(
            f"{name} has text in the columns {numbers} (first row: {first_row}), and no header that names the two"
            " languages; select two with --columns SRC,TGT, by header name or by number from 1"
        )
    return labels | dict(zip(candidates, ROLES, strict=True))


def is_multicolumn(rows: Sequence[Row]) -> bool:
    """Return whether most of the non-empty `rows`, apart from a few title rows, have two or more cells."""
    count = sum(map(_has_two_cells, rows))
    return count > 0 and 2 * count >= len(rows) - 3


def count_text_columns(rows: Sequence[Row]) -> int:
    """Return the number of columns in `rows` whose non-empty cells are mostly text."""
    return sum(map(_is_text_column, _transpose(rows)))


def is_text(cell: str) -> bool:
    """Return whether `cell` could be a sentence or a term, as opposed to a number, a key or a URL."""
    cell = cell.strip()
    return has_letters(cell) and not (cell.isascii() and _IDENTIFIER.fullmatch(cell))


def _has_two_cells(row: Row) -> bool:
    return sum(bool(cell.strip()) for cell in row[1]) > 1


def _transpose(rows: Sequence[Row]) -> list[list[str]]:
    table = [cells for _, cells in filter(_has_two_cells, rows)]
    width = max(map(len, table), default=0)
    return [[cells[index].strip() if index < len(cells) else "" for cells in table] for index in range(width)]


def _find_language_columns(columns: list[list[str]]) -> ColumnLabels:
    """The two columns in which each row states its languages, as an exported phrasebook does."""
    if len(columns) < 4:
        return {}
    indices = [
        index for index, cells in enumerate(columns) if len(set(cells)) < len(cells) and all(map(is_language, cells))
    ]
    return {index: f"{role} language" for index, role in zip(indices, ROLES, strict=True)} if len(indices) == 2 else {}


def _is_mostly_text(cells: Sequence[str]) -> bool:
    return 2 * sum(map(is_text, cells)) > len(cells)


def _is_text_column(column: Sequence[str]) -> bool:
    """Empty cells are ignored, since a target column may be mostly untranslated."""
    cells = list(filter(None, column))
    is_constant = len(cells) > 2 and len(set(cells)) == 1
    is_categorical = len(set(cells)) <= _MAX_CATEGORY_RATIO * len(cells)
    prefixes = {cell[:_BOILERPLATE_PREFIX_LENGTH] for cell in cells}
    is_boilerplate = len(cells) >= _MIN_EVIDENCE_ROWS and len(prefixes) == 1  # such as a licence and a credit
    return _is_mostly_text(cells) and not (is_constant or is_categorical or is_boilerplate)


def _find_correlated_pair(columns: list[list[str]], candidates: list[int]) -> list[int] | None:
    """The two columns whose lengths correlate strongly, if no other two correlate even moderately."""
    if len(columns[0]) < _MIN_EVIDENCE_ROWS or len(candidates) > _MAX_CORRELATED_COLUMNS:
        return None
    correlations = {
        pair: _correlate_lengths(*(columns[index] for index in pair)) for pair in combinations(candidates, 2)
    }
    best, second_best, *_ = sorted(correlations, key=correlations.__getitem__, reverse=True)
    is_certain = correlations[best] >= _MIN_PAIR_CORRELATION and correlations[second_best] <= _MAX_OTHER_CORRELATION
    return list(best) if is_certain else None


def _correlate_lengths(first: Sequence[str], second: Sequence[str]) -> float:
    """Over the rows that have both cells. It is 0 if there are too few of those."""
    lengths = np.log1p([(len(left), len(right)) for left, right in zip(first, second, strict=True) if left and right])
    if len(lengths) < _MIN_EVIDENCE_ROWS or not np.ptp(lengths, axis=0).all():
        return 0.0
    return float(np.corrcoef(lengths.T)[0, 1])
