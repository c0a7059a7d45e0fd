"""Read tables whose cells are delimited by tabs, commas, semicolons or vertical bars."""

import csv
import re
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice

from longtail.corpus.formats.headerless import is_text
from longtail.corpus.formats.headers import Row, find_header
from longtail.corpus.formats.records import File, ReaderOptions, Record
from longtail.corpus.formats.tables import SAMPLE_ROWS, read_table
from longtail.errors import InputError
from longtail.text.lines import MAX_LINE_LENGTH, has_letters

_DELIMITERS = "\t;,|"
_QUOTE_CONTEXT_ROWS = 100
_QUOTED_CELL = r'"(?:[^"\t]|"")*+"'
_QUOTED_CELL_WITH_TAB = re.compile(r'(?<![^\t])"[^"\t]*+\t[^"]*+"(?![^\t])')
_WELL_QUOTED = re.compile(rf'(?:(?:{_QUOTED_CELL}|[^"\t\n]*+)[\t\n])*+(?:"(?:[^"\t]|"")*+)?')


def read_records(file: File, options: ReaderOptions) -> Iterator[Record]:
    """Yield a record for each data row of `file`."""
    return read_table(read_rows(file, options.encoding, lambda rows: find_header(rows, options)), options, file)


def read_rows(file: File, encoding: str | None, locate_header: Callable[[Sequence[Row]], int | None]) -> Iterator[Row]:
    """Yield the rows of `file`. Raises InputError for a row that has more cells than the table has columns.

    `locate_header` returns the index of the header among the given rows, or None. The delimiter is the one under which
    it finds a header, or else the one that gives the most rows of equal width.
    """
    sample, lines = _read_lines(file, encoding)
    parses = {delimiter: _parse_sample(sample, delimiter) for delimiter in _DELIMITERS}
    for delimiter, rows in parses.items():
        if (header_index := locate_header(rows)) is not None:
            header_line, width = rows[header_index][0], _get_table_width(rows[header_index:], delimiter)
            break
    else:
        delimiter = _choose_delimiter(parses, file.suffix)
        header_line, width = 0, _get_modal_width(parses[delimiter])[0]

    for line, cells in _parse_rows(chain(sample, lines), delimiter, file):
        # Between tabs, a surplus cell without letters is a score or a count, and shifts no text.
        is_surplus = has_letters if delimiter == "\t" else str.strip
        if len(cells) > width > 0 and line > header_line and any(map(is_surplus, cells[width:])):
            if locate_header([(line, cells)]) is None:
                raise InputError(
                    f"{file}, line {line}: {len(cells)} cells where {width} are expected; quote or remove the"
                    f" {'tab' if delimiter == '\t' else repr(delimiter)} in a cell, or name every column in the header"
                )
            width = len(cells)
        yield line, cells


def escape_formula(cell: str) -> str:
    """Return `cell` escaped for a table that we write, so that a spreadsheet does not evaluate it as a formula."""
    return "'" + cell if cell.startswith(("=", "+", "-", "@")) else cell


def _read_lines(file: File, encoding: str | None) -> tuple[list[str], Iterator[str]]:
    """The first lines and the rest. CR also ends a line, as in Excel for Mac, if that gives more regular rows."""
    lines = file.lines(encoding)
    sample = list(islice(lines, SAMPLE_ROWS))
    if not any("\r" in line for line in sample):
        return sample, lines
    split_lines = (part for line in chain(sample, lines) for part in line.split("\r"))
    split_sample = list(islice((part for line in sample for part in line.split("\r")), 2 * SAMPLE_ROWS))
    unsplit_count, split_count = (
        max(_get_modal_width(_parse_sample(candidate, delimiter))[1] for delimiter in _DELIMITERS)
        for candidate in (sample, split_sample)
    )
    if len(sample) == 1 or split_count > unsplit_count:
        return list(islice(split_lines, SAMPLE_ROWS)), split_lines
    return sample, lines


def _parse_sample(lines: list[str], delimiter: str) -> list[Row]:
    rows: list[Row] = []
    with suppress(InputError):  # the sample may end inside a quoted cell
        rows.extend(row for row in _parse_rows(lines, delimiter, "") if any(row[1]))
    return rows


def _get_modal_width(rows: Sequence[Row]) -> tuple[int, int]:
    """The most common cell count above 1, and the number of rows that have it. A tie goes to the smaller."""
    counts = Counter(len(cells) for _, cells in rows if len(cells) > 1)
    return max(sorted(counts.items()), key=lambda item: item[1], default=(0, 0))


def _get_table_width(rows: Sequence[Row], delimiter: str) -> int:
    """The width of the header `rows[0]`, or of the data rows if all of them end with the same unnamed columns."""
    header, data = rows[0][1], rows[1:]
    width, row_count = _get_modal_width(data)
    # R writes a first column of row names without a header cell, which shifts every label.
    starts_with_text = 2 * sum(is_text(cells[0]) for _, cells in data) > len(data)
    has_unnamed_columns = delimiter == "\t" and row_count == len(data) > 2 and starts_with_text
    return max(width, len(header)) if has_unnamed_columns else len(header)


def _choose_delimiter(parses: dict[str, list[Row]], suffix: str) -> str:
    """For a table without a header."""
    scores: dict[str, float] = {delimiter: _get_modal_width(rows)[1] for delimiter, rows in parses.items()}
    scores["\t"] = 1.5 * sum(len(cells) > 1 for _, cells in parses["\t"])  # sentences rarely contain tabs
    delimiter = max(scores, key=scores.__getitem__)
    is_prose = delimiter in ",;" and suffix != ".csv" and scores[delimiter] < 0.9 * len(parses[delimiter]) - 3
    return "\t" if is_prose else delimiter


def _uses_csv_quoting(lines: list[str]) -> bool:
    """Between tabs, quotes are text, unless all are valid CSV quoting and some make no sense as text."""
    tab_count = max(Counter(line.count("\t") for line in lines if line).most_common(1), default=(0, 0))[0]
    text = "".join(
        (_QUOTED_CELL_WITH_TAB.sub('""""', line) if line.count("\t") > tab_count else line) + "\n" for line in lines
    )
    if '"' not in text or not _WELL_QUOTED.fullmatch(text) or (text.count('"') % 2 and len(lines) < SAMPLE_ROWS):
        return False
    cells = re.findall(rf'{_QUOTED_CELL}|[^"\t\n]+', text)
    quoted = [cell[1:-1] for cell in cells if cell[0] == '"']
    quotes_only_commas = all(("," in cell) == (cell[0] == '"') for cell in cells)  # as Excel does
    has_escapes = any('"' in cell or "\n" in cell for cell in quoted)
    quotes_all_text = len(quoted) > 0.9 * sum(cell[0] == '"' or has_letters(cell) for cell in cells)
    return quotes_only_commas or has_escapes or quotes_all_text


def _parse_rows(lines: Iterable[str], delimiter: str, name: object) -> Iterator[Row]:
    lines, offset = iter(lines), 0
    if delimiter == "\t":  # the meaning of quotes is decided at the first line that has one
        context = deque[str](maxlen=_QUOTE_CONTEXT_ROWS)
        while (text := next(lines, None)) is not None and '"' not in text:
            context.append(text)
            offset += 1
            yield offset, text.split("\t")
        sample = [] if text is None else [text, *islice(lines, SAMPLE_ROWS)]
        lines = chain(sample, lines)
        if not _uses_csv_quoting([*context, *sample]):
            yield from ((line_number, line.split("\t")) for line_number, line in enumerate(lines, offset + 1))
            return
    texts = (line.replace("\r", " ") + "\n" for line in lines)
    reader = csv.reader(texts, delimiter=delimiter, skipinitialspace=True, strict=True)
    line_number = offset + 1
    try:
        while (cells := _read_row(reader)) is not None:
            if delimiter == "\t" and offset + reader.line_num > line_number and any("\t" in cell for cell in cells):
                raise csv.Error("a quoted cell continues into the next row")
            yield line_number, cells
            line_number = offset + reader.line_num + 1
    except csv.Error as error:
        message = f'{name}, line {line_number}: {error}; a cell that starts with " has to end with it'
        raise InputError(message) from error


def _read_row(reader: Iterator[list[str]]) -> list[str] | None:
    """Return the next row or None. The csv module's field size limit is global, so it is raised only for this call."""
    previous_limit = csv.field_size_limit(MAX_LINE_LENGTH)
    try:
        return next(reader, None)
    finally:
        csv.field_size_limit(previous_limit)
