"""The interface of the format readers: each module has `read_records(file, options)`, which yields records."""

import re
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property, lru_cache
from importlib import import_module
from pathlib import Path
from typing import IO, NamedTuple

from longtail.corpus.files import normalize_file_name
from longtail.corpus.formats.unsupported import SIGNATURE_BYTES, reject_unsupported_format
from longtail.corpus.units import DropReason
from longtail.errors import InputError, require
from longtail.text.languages import parse_locale, score_language_match
from longtail.text.lines import check_encoding, decode_lines, open_bytes, wrap_stream_errors

FORMATS = {  # a file with any other suffix is read as a delimited table
    **dict.fromkeys((".tsv", ".csv", ".tab"), "delimited"),
    **dict.fromkeys((".xlsx", ".xlsm", ".xls", ".ods"), "workbook"),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), "jsonl"),
    **dict.fromkeys((".xlf", ".xliff", ".sdlxliff", ".mqxliff", ".mxliff"), "xliff"),
    **dict.fromkeys((".po", ".pot"), "po"),
    **dict.fromkeys((".sgm", ".sgml"), "sgml"),
    ".parquet": "parquet",
    ".tmx": "tmx",
    ".xml": "wmt",
    ".zip": "archive",
}
MAX_RECORD_BYTES = 16 << 20
MAX_DOCUMENT_BYTES = 256 << 20  # for formats that cannot be streamed

SOURCE, TARGET = ROLES = "source", "target"
_ROLE_NAMES = {
    **dict.fromkeys(("source", "src", "original", "msgid", "input", "term", "default", "1"), SOURCE),
    **dict.fromkeys(
        ("target", "tgt", "trg", "translation", "translated", "msgstr", "output", "reference", "2"), TARGET
    ),
}


class Record(NamedTuple):
    """The texts of one row, translation unit or entry."""

    line: int  # or row number
    texts: dict[str, str]  # by label: a language or a header, as spelled in the file
    drop_reason: DropReason = DropReason.KEPT


@dataclass(frozen=True)
class ReaderOptions:
    """What to read from a bilingual file."""

    languages: tuple[str, str]
    encoding: str | None = None  # for formats that do not declare theirs
    columns: tuple[str, str] | None = None  # labels or column numbers, which override `languages`
    is_glossary: bool = False

    @classmethod
    def parse(cls, languages: tuple[str, str], encoding: str | None, columns: str | None) -> ReaderOptions:
        """Return the options for the values of --encoding and --columns. Raises InputError for an invalid one."""
        check_encoding(encoding)
        if columns is None:
            return cls(languages, encoding)
        names = [name.strip() for name in columns.split(",")]
        is_pair = len(names) == 2 and all(names) and names[0] != names[1]
        require(is_pair, f"--columns takes two names or numbers, as in 2,3, not {columns!r}")
        options = cls(languages, encoding, (names[0], names[1]))
        require(-1 not in (options.column_indices or ()), "--columns counts from 1")
        return options

    @cached_property
    def column_indices(self) -> list[int] | None:
        """The zero-based source and target index, if `columns` are numbers."""
        if self.columns and all(map(str.isdecimal, self.columns)):
            return [int(column) - 1 for column in self.columns]
        return None

    @cached_property
    def column_names(self) -> set[str]:
        """The case-folded labels in `columns`, without numbers."""
        columns = (column for column in self.columns or () if not column.isdecimal())
        return {name for column in columns for name in column.casefold().split("+")}

    def matches_language(self, label: str) -> bool:
        """Return whether `label` names the source or the target language."""
        return any(score_language_match(language, label) for language in self.languages)


@dataclass(frozen=True)
class File:
    """An input file: plain, compressed, or a `member` of a zip archive."""

    path: Path
    member: str | None = None

    def __str__(self) -> str:
        return f"{self.member} in {self.path}" if self.member else str(self.path)

    @property
    def name(self) -> str:
        return normalize_file_name(Path(self.member or self.path).name)

    @property
    def suffix(self) -> str:
        return Path(self.name).suffix

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        """Open the decompressed content. An I/O error while it is read becomes an InputError."""
        with wrap_stream_errors(self), ExitStack() as stack:
            try:
                if self.member:
                    yield stack.enter_context(stack.enter_context(zipfile.ZipFile(self.path)).open(self.member))
                else:
                    yield stack.enter_context(open_bytes(self.path))
            except (zipfile.BadZipFile, NotImplementedError) as error:
                raise InputError(f"cannot read {self}: {error}") from error

    def lines(self, encoding: str | None) -> Iterator[str]:
        """Yield the lines, decoded from `encoding` or else from UTF-8."""
        with self.open() as stream:
            yield from decode_lines(stream, str(self), encoding)

    def read_bytes(self) -> bytes:
        """Return the decompressed content. Raises InputError above `MAX_DOCUMENT_BYTES`."""
        with self.open() as stream:
            data = stream.read(MAX_DOCUMENT_BYTES + 1)
        require(
            len(data) <= MAX_DOCUMENT_BYTES, f"{self} is over the limit of {MAX_DOCUMENT_BYTES >> 20} MiB; split it"
        )
        return data


def read_records(file: File, options: ReaderOptions) -> Iterator[Record]:
    """Return the records of `file`, from the reader that its suffix selects."""
    file_format = FORMATS.get(file.suffix, "delimited")
    if file_format not in ("workbook", "parquet", "archive"):
        with file.open() as stream:
            reject_unsupported_format(file, file.suffix, stream.read(SIGNATURE_BYTES))
    reader = import_module(f"longtail.corpus.formats.{file_format}")
    return map(_apply_metadata, reader.read_records(file, options))


def assign_language(record: Record, role: str, language: str) -> Record:
    """Return `record` with its text of the `role` source or target labelled as `language`."""
    texts = {language if get_role(label) == role else label: text for label, text in record.texts.items()}
    return record._replace(texts=texts)


def _apply_metadata(record: Record) -> Record:
    """Apply the columns in which a row states its languages, or that it is fuzzy."""
    for label, text in record.texts.items():
        if (role := get_language_role(label)) and text.strip():
            record = assign_language(record, role, text.strip())
        elif label.lower() == "fuzzy" and text.strip().lower() in ("true", "yes", "1"):
            record = record._replace(drop_reason=DropReason.FUZZY)
    return record


@lru_cache(maxsize=4096)
def get_language_role(label: str) -> str | None:
    """Return the role whose language the column `label` states, as "Target language" does, or None."""
    words = _split_label(label)
    return _ROLE_NAMES.get(words[0]) if len(words) == 2 and words[1] in ("lang", "language", "locale") else None


def _split_label(label: str) -> list[str]:
    return re.sub(r"_|(?<=[a-z])(?=[A-Z])", " ", label).lower().split()


@lru_cache(maxsize=4096)
def get_role(label: str) -> str | None:
    """Return SOURCE or TARGET for a `label` such as "Source text", or None."""
    words = _split_label(label)
    is_plain = 0 < len(words) < 3 and words[-1] in (words[0], "text", "sentence", "string", "segment", "term")
    return _ROLE_NAMES.get(words[0]) if is_plain else None


def is_language(label: str) -> bool:
    """Return whether `label` names a language with an ISO 639-1 code. Most short words name some other language."""
    if not (locale := parse_locale(label)) or len(locale.language) != 2:
        return False
    from langcodes import tag_is_valid

    return tag_is_valid(locale.language)
