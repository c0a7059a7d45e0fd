"""Per-line values of a corpus, stored on disk and read in chunks of bounded size."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

CHUNK_LINES = 1 << 19


class DiskColumn:
    """An append-only array of `dtype` in the file `path`, which is truncated first."""

    def __init__(self, path: Path, dtype: type) -> None:
        self._path, self._dtype, self._size = path, np.dtype(dtype), 0
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(b"")

    @property
    def chunk_count(self) -> int:
        return -(-self._size // CHUNK_LINES)

    def extend(self, values: NDArray[Any]) -> None:
        with open(self._path, "ab") as stream:
            stream.write(values.astype(self._dtype).tobytes())
        self._size += len(values)

    def chunks(self) -> Iterator[tuple[slice, NDArray[Any]]]:
        """Yield consecutive index ranges with their values."""
        for start in range(0, self._size, CHUNK_LINES):
            values = np.fromfile(self._path, self._dtype, CHUNK_LINES, offset=start * self._dtype.itemsize)
            yield slice(start, start + len(values)), values

    def partitions(self) -> Iterator[tuple[NDArray[np.int64], NDArray[np.uint64]]]:
        """Yield ascending indices with their hashes, partitioned so that equal hashes are in the same partition."""
        paths = [self._path.with_suffix(f".{index}") for index in range(self.chunk_count)]
        for span, values in self.chunks():
            owners = values % np.uint64(len(paths))
            order = owners.argsort(kind="stable")
            rows = np.column_stack([(span.start + order).astype(np.uint64), values[order]])
            parts = np.split(rows, np.searchsorted(owners[order], np.arange(1, len(paths), dtype=np.uint64)))
            for path, part in zip(paths, parts, strict=True):
                with open(path, "ab" if span.start else "wb") as stream:
                    stream.write(part.tobytes())
        for path in paths:
            lines, values = np.fromfile(path, np.uint64).reshape(-1, 2).T
            yield lines.astype(np.int64), values
