"""Read Parquet files, one batch of rows at a time."""

from collections.abc import Iterator
from typing import Any

from longtail.corpus.formats.jsonl import extract_texts
from longtail.corpus.formats.records import File, ReaderOptions, Record
from longtail.errors import InputError, require
from longtail.text.lines import MAX_LINE_LENGTH

MAX_GROUP_BYTES = 4 << 30
_BATCH_ROWS = 256


def read_records(file: File, options: ReaderOptions) -> Iterator[Record]:
    """Yield a record for each row of `file`."""
    import pyarrow.parquet

    with file.open() as stream:
        try:
            table = pyarrow.parquet.ParquetFile(stream, buffer_size=1 << 20, pre_buffer=False)
            for group in map(table.metadata.row_group, range(table.num_row_groups)):
                is_within_limit = group.total_byte_size <= min(
                    MAX_GROUP_BYTES, (group.num_rows + 1) * 8 * MAX_LINE_LENGTH
                )
                require(is_within_limit, f"{file} has a row group that unpacks to over the limit; write smaller ones")
            columns = [path for field in table.schema_arrow for path in _list_text_columns(field)]
            batches = table.iter_batches(_BATCH_ROWS, columns=columns, use_threads=False)
            rows = (row for batch in batches for row in batch.to_pylist())
            for row_number, texts in enumerate(map(extract_texts, rows), 1):
                longest = max(map(len, texts.values()), default=0)
                require(
                    longest <= MAX_LINE_LENGTH,
                    f"{file}, row {row_number}: over the limit of {MAX_LINE_LENGTH:,} characters",
                )
                yield Record(row_number, texts)
        except (pyarrow.ArrowException, UnicodeError) as error:
            raise InputError(f"{file} is damaged or not Parquet: {error}") from error


def _list_text_columns(field: Any) -> list[str]:
    """The column paths to read for `field`. Values of other types, such as timestamps, may have no Python form."""
    from pyarrow import types

    if field.name.lower() != "translation":
        is_text = _contains_only_text(field.type) and not types.is_nested(field.type)
        return [field.name] if is_text or field.name.lower() == "fuzzy" else []
    if types.is_struct(field.type):
        return [f"{field.name}.{child.name}" for child in field.type if _contains_only_text(child.type)]
    return [field.name] if _contains_only_text(field.type) else []


def _contains_only_text(data_type: Any) -> bool:
    from pyarrow import types

    if types.is_dictionary(data_type):
        return _contains_only_text(data_type.value_type)
    if types.is_nested(data_type):
        return all(_contains_only_text(data_type.field(index).type) for index in range(data_type.num_fields))
    predicates = types.is_string, types.is_large_string, types.is_string_view, types.is_null
    return any(predicate(data_type) for predicate in predicates)
