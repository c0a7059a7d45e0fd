"""Translate a file or a pipe, a bounded number of lines at a time."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, nullcontext
from itertools import islice
from pathlib import Path
from queue import Queue
from threading import Thread
from typing import IO

from longtail.errors import InputError, require
from longtail.text.lines import decode_lines, open_output_file, read_lines

CHUNK_LINES = 4096


def open_input(path: Path | None, is_lines: bool = True) -> Iterator[list[str]]:
    """Return chunks of lines from `path` or stdin, or none unless `is_lines`.

    A regular file is validated in a first pass, so that a decoding error is reported before any translation.
    """
    require(path is None or path.exists(), f"cannot find {path}")
    if not is_lines:
        return iter(())
    if path is None:
        # Not sys.stdin: Python aborts at exit if a thread is still waiting on that.
        return _read_available_chunks(decode_lines(open(sys.stdin.fileno(), "rb", closefd=False), "standard input"))
    if not path.is_file() and not path.is_dir():
        return _read_available_chunks(read_lines(path))
    for _ in read_lines(path):
        pass
    lines = read_lines(path)
    return iter(lambda: list(islice(lines, CHUNK_LINES)), [])


def translate_stream(
    translate: Callable[[list[str]], list[str]], chunks: Iterator[list[str]], output: Path | None
) -> None:
    """Write each chunk's translation to `output` or stdout. A regular file is replaced only when all is done."""
    with ExitStack() as stack:
        stream: IO[str]
        if output is None:
            stream = stack.enter_context(open(sys.stdout.fileno(), "w", encoding="utf-8", newline="\n", closefd=False))
        else:
            stream = stack.enter_context(open_output_file(output))
        for chunk in chunks:
            stream.writelines(line + "\n" for line in translate(chunk))
            stream.flush()


def write_output(data: bytes, output: Path | None) -> None:
    """Write `data` to `output` or stdout. A regular file is replaced atomically."""
    with nullcontext(sys.stdout.buffer) if output is None else open_output_file(output, "wb") as stream:
        stream.write(data)
        stream.flush()


def _read_available_chunks(lines: Iterator[str]) -> Iterator[list[str]]:
    """Return chunks of the `lines` that are available without blocking: one if interactive, else up to CHUNK_LINES."""
    queue: Queue[str | Exception] = Queue(CHUNK_LINES)

    def enqueue_lines() -> None:
        try:
            for line in lines:
                queue.put(line)
            queue.put(EOFError())
        except (InputError, OSError) as error:
            queue.put(error)

    def dequeue_chunks() -> Iterator[list[str]]:
        while True:
            items = [queue.get(), *(queue.get() for _ in range(queue.qsize()))]
            if chunk := [item for item in items if isinstance(item, str)]:
                yield chunk
            if isinstance(items[-1], EOFError):
                return
            if isinstance(items[-1], Exception):
                raise items[-1]

    Thread(target=enqueue_lines, daemon=True).start()
    return dequeue_chunks()
