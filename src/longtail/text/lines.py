"""The one reader and writer of lines. Text is UTF-8 unless the user says otherwise, and only LF ends a line."""

import bz2
import gzip
import html
import html.entities
import io
import lzma
import re
import unicodedata
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import IO, Any

from longtail.errors import InputError
from longtail.storage.atomic import atomic_write

OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
MAX_LINE_LENGTH = 1 << 20

_HTML_ENTITY = re.compile(r"&(?:amp;)*(\w{2,10}|#\d{1,7}|#[xX][0-9A-Fa-f]{1,6});")

# Control characters, and those that other tools treat as line breaks. No-break and ideographic spaces are kept.
_WHITESPACE_RUN = re.compile(r"[\x00-\x20\x7f\x85\u2028\u2029]{2,}|[\x00-\x1f\x7f\x85\u2028\u2029]")
_CONTROL_CHARACTER = re.compile(r"[\x00-\x1f\x7f\x85\u2028\u2029]")


@contextmanager
def wrap_stream_errors(name: object) -> Iterator[None]:
    """Convert an I/O or decompression error in the block into an InputError about the file `name`."""
    try:
        yield
    except (OSError, EOFError, lzma.LZMAError, zlib.error) as error:
        raise InputError(f"cannot read {name}: {getattr(error, 'strerror', None) or error}") from error


def open_bytes(path: Path) -> IO[bytes]:
    """Open `path` for binary reading, decompressed if its suffix is in OPENERS."""
    stream: IO[bytes] = OPENERS.get(path.suffix.lower(), open)(path, "rb")
    return stream


def read_lines(path: Path, encoding: str | None = None) -> Iterator[str]:
    """Yield the lines of the plain or compressed file at `path`, as `decode_lines` does."""
    with wrap_stream_errors(path), open_bytes(path) as stream:
        yield from decode_lines(stream, str(path), encoding)


def check_encoding(encoding: str | None) -> None:
    """Raise InputError unless `encoding` is None or the name of a text codec."""
    try:
        "a".encode(encoding or "utf-8")
    except LookupError:
        raise InputError(f"unknown encoding {encoding!r}; examples are utf-16, cp1252 and shift_jis") from None


def decode_lines(stream: IO[bytes], name: str, encoding: str | None = None) -> Iterator[str]:
    """Yield the lines of `stream` in NFC, without line ends and byte-order marks. `encoding` defaults to UTF-8.

    Raises InputError, with `name` and the line number, for invalid bytes, a NUL or a line over MAX_LINE_LENGTH.
    """
    text = io.TextIOWrapper(stream, encoding or "utf-8", newline="\n")
    advice = "save the file as UTF-8, or name a corpus's --encoding, such as utf-16 or cp1252"
    advice = "give its right --encoding" if encoding else advice
    line_number = 1
    try:
        while line := text.readline(MAX_LINE_LENGTH + 1):
            if len(line) > MAX_LINE_LENGTH:
                raise InputError(
                    f"{name}, line {line_number}: over the limit of {MAX_LINE_LENGTH:,} characters; only LF ends a line"
                )
            if "\0" in line:
                raise InputError(f"{name}, line {line_number}: holds a NUL byte, as UTF-16 does; {advice}")
            yield unicodedata.normalize("NFC", line.rstrip("\r\n").removeprefix("\ufeff"))
            line_number += 1
    except UnicodeDecodeError as error:
        location = f"{name}, line {line_number + _count_newlines_before(error)}"
        raise InputError(f"{location}: not valid {encoding or 'UTF-8'} ({error.reason}); {advice}") from error


def _count_newlines_before(error: UnicodeDecodeError) -> int:
    """Bytes are decoded in blocks, so the failed block may start several lines before the invalid byte."""
    is_wide = error.encoding.startswith(("utf-16", "utf-32"))
    return error.object[: error.start].decode(error.encoding if is_wide else "latin-1").count("\n")


def normalize_corpus_line(line: str) -> str:
    """Return `line` with HTML entities such as &apos; unescaped, and then as by `normalize_whitespace`."""
    if "&" in line:
        line = _HTML_ENTITY.sub(_unescape_entity, line)
    return normalize_whitespace(line)


def _unescape_entity(match: re.Match[str]) -> str:
    entity = f"&{match[1]};"
    is_known = entity.startswith("&#") or entity[1:] in html.entities.html5
    return html.unescape(entity) if is_known else entity


def normalize_whitespace(line: str) -> str:
    """Return `line` in NFC and stripped, with one space for each run of spaces and control characters."""
    if not line.isprintable() or "  " in line:
        line = _WHITESPACE_RUN.sub(" ", line)
    return unicodedata.normalize("NFC", line.strip())


def replace_control_characters(text: str) -> str:
    """Return `text` in NFC, with a space for each control character and line break. Runs of spaces are kept."""
    return unicodedata.normalize("NFC", text if text.isprintable() else _CONTROL_CHARACTER.sub(" ", text))


def has_letters(line: str) -> bool:
    """Return whether `line` contains a letter. A line without one is not translated."""
    return any(map(str.isalpha, line))


def open_for_writing(path: Path, mode: str = "wt") -> IO[Any]:
    """Open `path` in `mode` "wt" (UTF-8 with LF) or "wb", compressed if its suffix is in OPENERS."""
    text_options = {"encoding": "utf-8", "newline": "\n"} if mode == "wt" else {}
    stream: IO[Any] = OPENERS.get(path.suffix.lower(), open)(path, mode, **text_options)
    return stream


@contextmanager
def open_output_file(path: Path, mode: str = "wt") -> Iterator[IO[Any]]:
    """As `open_for_writing`, but a regular file, or the target of a symbolic link, is replaced atomically."""
    is_pipe_or_device = path.exists() and not path.is_file()
    target_context = nullcontext(path) if is_pipe_or_device else atomic_write(path.resolve())
    with target_context as target_path, open_for_writing(target_path, mode) as stream:
        yield stream


def write_lines(path: Path, lines: Iterable[str]) -> None:
    """Write `lines` to `path` in UTF-8, each followed by LF."""
    with open_for_writing(path) as stream:
        stream.writelines(line + "\n" for line in lines)
