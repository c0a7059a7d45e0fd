"""Read JSON Lines, or one JSON list of the same objects."""

import json
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

from longtail.corpus.formats.records import File, ReaderOptions, Record, get_role, is_language
from longtail.errors import InputError, require


def read_records(file: File, options: ReaderOptions) -> Iterator[Record]:
    """Yield a record for each object in `file`."""
    for record_number, row in _read_values(file, options):
        require(isinstance(row, dict), f"{file}, record {record_number}: not an object with a text for each language")
        texts = extract_texts(row)
        try:
            "".join(chain(texts, texts.values())).encode()
        except UnicodeError:
            raise InputError(f"{file}, record {record_number}: an unpaired surrogate") from None
        yield Record(record_number, texts)


def extract_texts(row: dict[str, Any]) -> dict[str, str]:
    """Return the texts of `row` by label, from flat fields or either form of Hugging Face's `translation` field."""
    nested = next((value for key, value in row.items() if key.lower() == "translation"), None)
    flags = {key: "true" for key, value in row.items() if key.lower() == "fuzzy" and value in (True, "true")}
    if isinstance(nested, list) and all(isinstance(entry, tuple) for entry in nested):  # a Parquet map
        nested = dict(nested)
    if isinstance(nested, dict):
        languages, texts = nested.get("language"), nested.get("translation")
        has_lists = isinstance(languages, list) and isinstance(texts, list)
        row = dict(zip(map(str, nested["language"]), nested["translation"], strict=False)) if has_lists else nested
    return {key: value or "" for key, value in row.items() if isinstance(value, str | None)} | flags


def _read_values(file: File, options: ReaderOptions) -> Iterator[tuple[int, Any]]:
    """Each top-level value or list item, with its line number or position."""
    with file.open() as stream:
        start = stream.read(4096).decode(options.encoding or "utf-8", errors="ignore")
    if not start.lstrip("\ufeff \t\r\n").startswith("["):
        lines = (
            (line_number, line) for line_number, line in enumerate(file.lines(options.encoding), 1) if line.strip()
        )
        head = list(islice(lines, 2))
        has_object_line = any(line.lstrip().startswith("{") and line.rstrip().endswith("}") for _, line in head)
        if not head or (len(head) > 1 and has_object_line):
            return (
                (line_number, _parse_json(line, f"{file}, line {line_number},"))
                for line_number, line in chain(head, lines)
            )

    document = _parse_json(file.read_bytes(), str(file), options.encoding)
    if isinstance(document, list):
        return enumerate(document, 1)
    labels = extract_texts(document) if isinstance(document, dict) else {}
    require(
        sum(
            bool(options.columns or options.matches_language(key) or is_language(key) or get_role(key))
            for key in labels
        )
        > 1,
        f"{file} is a single JSON object, such as a key-value map; expected a list of objects or one object per line,"
        f' as in {{"{options.languages[0]}": "...", "{options.languages[1]}": "..."}}',
    )
    return enumerate([document], 1)


def _parse_json(text: str | bytes, location: str, encoding: str | None = None) -> Any:
    try:
        if isinstance(text, bytes):
            text = text.decode(encoding or "utf-8").removeprefix("\ufeff")
        return json.loads(text, strict=False)
    except UnicodeError:
        raise InputError(f"{location} is not valid {encoding or 'UTF-8'}; give its --encoding") from None
    except (ValueError, RecursionError) as error:
        if getattr(error, "msg", None) == "Extra data":
            raise InputError(
                f"{location} has several JSON values; write each on one line, or all in one list"
            ) from None
        raise InputError(f"{location} is not valid JSON: {error}") from error
