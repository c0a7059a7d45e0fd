"""Read Excel workbooks: every visible sheet that contains a table."""

import io
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from typing import IO, Any

from longtail.corpus.formats.headerless import count_text_columns, is_multicolumn
from longtail.corpus.formats.headers import Row, find_header, names_both_languages, parse_header
from longtail.corpus.formats.records import (
    MAX_DOCUMENT_BYTES,
    TARGET,
    File,
    ReaderOptions,
    Record,
    assign_language,
    get_role,
    is_language,
)
from longtail.corpus.formats.tables import SAMPLE_ROWS, read_table
from longtail.corpus.units import DropReason
from longtail.errors import InputError, require
from longtail.text.languages import parse_locale
from longtail.text.lines import MAX_LINE_LENGTH

MAX_PART_BYTES = 4 * MAX_DOCUMENT_BYTES
MAX_ROWS, MAX_COLUMNS = 1 << 20, 256


def read_records(file: File, options: ReaderOptions) -> Iterator[Record]:
    """Yield a record for each data row of each table in `file`."""
    require(file.suffix in (".xlsx", ".xlsm"), f"{file} is not an .xlsx workbook; save it as one, or as CSV")
    try:
        with closing(_open_workbook(io.BytesIO(file.read_bytes()), file)) as workbook:
            visible = (sheet for sheet in workbook.worksheets if sheet.sheet_state == "visible")
            samples = {sheet.title: list(islice(_read_rows(sheet, file), SAMPLE_ROWS)) for sheet in visible}
            for title, is_target_language in _select_sheets(samples, options, file).items():
                table = read_table(_read_rows(workbook[title], file), options, f"{file}, sheet {title!r}")
                yield from _apply_sheet_language(table, title, options) if is_target_language else table
    except InputError:
        raise
    except Exception as error:  # openpyxl propagates the errors of zipfile, of the XML parser and of its own checks
        raise InputError(f"{file} is damaged or not a workbook: {error}") from error


def _select_sheets(samples: dict[str, list[Row]], options: ReaderOptions, file: File) -> dict[str, bool]:
    """The titles of the sheets to read, each with whether it names the sheet's target language."""
    samples = {title: rows for title, rows in samples.items() if rows}
    if len(samples) < 2:
        return dict.fromkeys(samples, False)
    labelled, unlabelled = [], []  # by whether a header names both requested languages
    other_languages, headerless = [], []
    for title, rows in samples.items():
        if (header_index := find_header(rows, options)) is None:
            if is_multicolumn(rows) and count_text_columns(rows) > 1:  # otherwise it holds notes or figures
                headerless.append(title)
                unlabelled.append(title)
            continue
        header = rows[header_index][1]
        labels = header if options.column_indices else list(parse_header(header, options, file).values())
        if names_both_languages(labels, options):
            labelled.append(title)
        elif options.columns or any(get_role(label) and not parse_locale(label) for label in labels):
            unlabelled.append(title)
        else:
            other_languages.append(title)

    titles = [title for title in samples if title in labelled + unlabelled + other_languages]
    if headerless and len(titles) > 1 and not options.column_indices:
        raise InputError(
            f"{file}: the sheet {headerless[0]!r} has no header that names its languages; add one, hide the sheet, or"
            " read the same columns of every sheet, as in --columns 1,2"
        )
    if labelled and unlabelled and not options.columns:
        raise InputError(
            f"{file}: the sheet {labelled[0]!r} names both languages in its header, but {unlabelled[0]!r} does not;"
            " use the same header in both, or hide one"
        )
    has_language_titles = _has_language_titles(unlabelled, options, file)
    return {title: has_language_titles and title in unlabelled for title in titles or list(samples)[:1]}


def _has_language_titles(titles: list[str], options: ReaderOptions, file: File) -> bool:
    """Whether each of `titles` names its sheet's target language. IT or HR may also be a department."""
    languages = list(filter(is_language, titles))
    if len(set(map(parse_locale, languages))) < 2 and all(map(options.matches_language, languages)):
        return False  # every sheet is read, whatever the titles mean
    is_certain = languages == titles and any(map(options.matches_language, titles))
    if not is_certain and not options.columns:
        ambiguous = next((title for title in languages if not options.matches_language(title)), languages[0])
        raise InputError(
            f"{file}: the sheet title {ambiguous!r} may or may not name a language; name the languages in each sheet's"
            " header, or read every sheet with --columns SRC,TGT"
        )
    return is_certain


def _apply_sheet_language(table: Iterator[Record], language: str, options: ReaderOptions) -> Iterator[Record]:
    if not options.matches_language(language):
        return (record._replace(texts={}, drop_reason=DropReason.OTHER_LANGUAGES) for record in table)
    if options.columns and language.casefold() not in options.column_names:
        return table
    return (assign_language(record, TARGET, language) for record in table)


def _open_workbook(stream: IO[bytes], file: File) -> Any:
    import openpyxl

    archive = zipfile.ZipFile(stream)
    for part in archive.infolist():
        require(part.file_size <= MAX_PART_BYTES, f"{file} unpacks to over the limit of {MAX_PART_BYTES >> 30} GiB")
        with archive.open(part) as content:
            require(b"<!ENTITY" not in content.read(4096), f"{file} declares XML entities, which are never expanded")
    with warnings.catch_warnings(action="ignore"):  # about unknown styles and extensions
        return openpyxl.load_workbook(stream, read_only=True, data_only=True, keep_links=False)


def _read_rows(sheet: Any, file: File) -> Iterator[Row]:
    sheet.reset_dimensions()  # some writers store wrong ones
    for row_number, values in enumerate(islice(sheet.iter_rows(values_only=True), MAX_ROWS), 1):
        try:
            cells = ["" if value is None else _unescape_cell(str(value)) for value in values[:MAX_COLUMNS]]
        except UnicodeError:
            raise InputError(f"{file}, sheet {sheet.title!r}, row {row_number}: an unpaired surrogate") from None
        if any(map(str.strip, cells)):
            is_within_limit = max(map(len, cells)) <= MAX_LINE_LENGTH
            require(is_within_limit, f"{file}, row {row_number}: over the limit of {MAX_LINE_LENGTH:,} characters")
            yield row_number, cells


def _unescape_cell(text: str) -> str:
    """An escape such as _xD83D_ is one UTF-16 code unit, so a character outside the BMP takes two."""
    if "_x" not in text:
        return text
    from openpyxl.utils.escape import unescape

    unescaped: str = unescape(text)
    return unescaped.encode("utf-16", "surrogatepass").decode("utf-16")
