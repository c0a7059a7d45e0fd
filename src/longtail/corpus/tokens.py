"""Sentences as memory-mapped arrays of subword ids."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from longtail.corpus.files import Corpus
from longtail.text.lines import read_lines
from longtail.text.vocabulary import Vocabulary

_ID, _OFFSET = np.dtype("<i4"), np.dtype("<i8")
_CHUNK_LINES, _SAMPLE_LINES = 20_000, 500_000


@dataclass(frozen=True, eq=False)
class TokenArray:
    """One side of a corpus: `<prefix>.ids` holds every id, and `<prefix>.offsets` where each sentence starts."""

    ids: NDArray[np.int32]
    offsets: NDArray[np.int64]

    @classmethod
    def open(cls, prefix: Path) -> TokenArray:
        """Return the memory-mapped array that `write` stored at `prefix`."""
        ids, offsets = np.memmap(f"{prefix}.ids", _ID, "r"), np.memmap(f"{prefix}.offsets", _OFFSET, "r")
        return cls(np.asarray(ids), np.asarray(offsets))

    @classmethod
    def write(
        cls, prefix: Path, lines: Iterable[str], encode: Callable[[Sequence[str]], list[list[int]]]
    ) -> TokenArray:
        """Store the token ids that `encode` returns for `lines` at `prefix`, and return the opened array."""
        stream, end = iter(lines), 0
        with open(f"{prefix}.ids", "wb") as ids, open(f"{prefix}.offsets", "wb") as offsets:
            offsets.write(np.zeros(1, _OFFSET).tobytes())
            while sentences := encode(list(islice(stream, _CHUNK_LINES))):
                ends = end + np.cumsum([len(sentence) for sentence in sentences], dtype=_OFFSET)
                ids.write(np.fromiter(chain.from_iterable(sentences), _ID).tobytes())
                offsets.write(ends.tobytes())
                end = int(ends[-1])
        return cls.open(prefix)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, index: int) -> NDArray[np.int32]:
        return self.ids[self.offsets[index] : self.offsets[index + 1]]

    def get_lengths(self, lines: NDArray[np.int64] | slice = slice(None)) -> NDArray[np.int32]:
        """Return the token count of the sentences at the indices `lines`."""
        return (self.offsets[1:][lines] - self.offsets[:-1][lines]).astype(np.int32)

    def take(self, lines: NDArray[np.int64]) -> TokenArray:
        """Return an in-memory copy of the sentences at the indices `lines`."""
        lengths = self.get_lengths(lines)
        offsets = np.concatenate([[0], lengths.cumsum()])
        id_indices = (self.offsets[lines] - offsets[:-1]).repeat(lengths) + np.arange(offsets[-1])
        return TokenArray(self.ids[id_indices], offsets)


@dataclass(frozen=True)
class TokenPairs:
    """The token ids of a parallel corpus."""

    source: TokenArray
    target: TokenArray
    aligned_source: TokenArray | None = None  # for the raw-data prior: each target token's source token, or PAD
    phrases: TokenPairs | None = None  # added by augmentation, and valid in both directions
    noise: TokenPairs | None = None  # added by augmentation, and valid only in this direction

    @classmethod
    def open(cls, directory: Path, prefix: str = "") -> TokenPairs:
        """Map the arrays that `write` stored in `directory`, with the pairs that augmentation added."""
        names = [name for name in ("phrases", "noise") if (directory / f"{prefix}{name}.source.ids").exists()]
        added = {name: cls.open(directory, f"{name}.") for name in names}
        source, target = (TokenArray.open(directory / f"{prefix}{side}") for side in ("source", "target"))
        return cls(source, target, None, added.get("phrases"), added.get("noise"))

    @classmethod
    def write(cls, directory: Path, corpus: Corpus, vocabulary: Vocabulary, prefix: str = "") -> TokenPairs:
        """Encode `corpus`, which must not be empty, into files of `directory` whose names start with `prefix`."""
        for side, path in (("source", corpus.source), ("target", corpus.target)):
            TokenArray.write(directory / f"{prefix}{side}", read_lines(path), vocabulary.encode)
        return cls.open(directory, prefix)

    def list_partitions(self) -> list[TokenPairs]:
        """Return all that a model trains on: these pairs, and those that augmentation added."""
        return [pairs for pairs in (self, self.phrases, self.noise) if pairs]

    def sample_indices(self) -> NDArray[np.int64]:
        """Return evenly spaced line indices, at most `_SAMPLE_LINES`, for corpus statistics."""
        return np.arange(0, len(self.source), math.ceil(len(self.source) / _SAMPLE_LINES))

    def sample_lengths(self) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
        """Return the source and target token counts at `sample_indices`."""
        lines = self.sample_indices()
        return self.source.get_lengths(lines), self.target.get_lengths(lines)

    def swapped(self) -> TokenPairs:
        """Return the pairs with their sides swapped, without the direction-specific `aligned_source` and `noise`."""
        return TokenPairs(self.target, self.source, phrases=self.phrases and self.phrases.swapped())
