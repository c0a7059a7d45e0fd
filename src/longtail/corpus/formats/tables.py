"""Convert the rows of a table, from a text file or a worksheet, to records."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice

from longtail.corpus.formats.headerless import infer_labels
from longtail.corpus.formats.headers import ColumnLabels, HeaderTracker, Row, find_header, parse_header
from longtail.corpus.formats.records import ReaderOptions, Record

SAMPLE_ROWS = 1000  # the layout of a table is determined from this many rows
# Spreadsheets localize error values: #VALUE! is also #WERT! and #¡VALOR!, and #N/A is also #NV and #N/D.
_ERROR_VALUE = re.compile(r"#[¡¿]?[\w/ .]{2,20}[!?]|#\w{1,2}[/.]\w\.?|#NV|#GETTING_DATA|#{3,}|Err:\d{3}")


def read_table(rows: Iterable[Row], options: ReaderOptions, name: object) -> Iterator[Record]:
    """Yield a record for each data row of `rows`. A spreadsheet's error value is read as an empty cell.

    Raises InputError, citing `name`, if the columns to read are not certain.
    """
    non_empty_rows = (row for row in rows if any(map(str.strip, row[1])))
    sample = list(islice(non_empty_rows, SAMPLE_ROWS))
    if not sample:
        return
    header_index = find_header(sample, options)
    header = None if header_index is None else sample[header_index][1]
    if options.columns and options.column_indices:
        labels = dict(zip(options.column_indices, options.columns, strict=True))
    elif header:
        labels = parse_header(header, options, name)
    else:
        labels = infer_labels([(line, list(map(_clear_error, cells))) for line, cells in sample], options, name)

    sample = sample[_count_title_rows(sample, labels) if header_index is None else header_index + 1 :]
    tracker = HeaderTracker(header, labels, sample, options, name)
    for line, cells in chain(sample, non_empty_rows):
        if not tracker.consume_header(line, cells):
            columns = tracker.labels.items()
            yield Record(line, {label: _clear_error(cells[index]) for index, label in columns if index < len(cells)})


def _count_title_rows(rows: list[Row], labels: ColumnLabels) -> int:
    """The rows above the first one that fills every labelled column."""
    for row_index, (_, cells) in enumerate(rows):
        if all(index < len(cells) and cells[index].strip() for index in labels):
            return row_index
    return 0


def _clear_error(cell: str) -> str:
    if "#" not in cell and "Err:" not in cell:
        return cell
    is_error = _ERROR_VALUE.fullmatch(cell.strip()) and not any(map(str.islower, cell.replace("Err:", "")))
    return "" if is_error else cell
