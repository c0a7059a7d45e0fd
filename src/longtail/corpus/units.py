"""The format-independent interface of a parallel corpus."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path
from typing import NamedTuple

from longtail.storage.hashing import hash_file
from longtail.text.lines import normalize_corpus_line

Pair = tuple[str, str]


class DropReason(IntEnum):
    """Why a pair is not trained on. The first that applies is counted; only its lower-case name is stored."""

    KEPT = 0
    UNTRANSLATED = 1
    FUZZY = 2
    OTHER_LANGUAGES = 3
    EMPTY = 4
    TOO_LONG = 5
    COPY = 6
    WRONG_SCRIPT = 7
    MISALIGNED = 8
    LENGTH_RATIO = 9
    DUPLICATE = 10
    HELD_OUT_VALID = 11
    HELD_OUT_TEST = 12
    OVERLAP_VALID = 13
    OVERLAP_TEST = 14
    NOT_SAMPLED = 15


class Unit(NamedTuple):
    """An unnormalized pair with its location. `drop_reason` is set if the file marks it as unusable."""

    source: str
    target: str
    file: str
    line: int
    drop_reason: DropReason = DropReason.KEPT


class Pairs:
    """The base class of parallel corpora. Each iteration streams the files again; `str` gives their names."""

    def units(self) -> Iterator[Unit]:
        """Yield every unit, including the untranslated and fuzzy ones."""
        raise NotImplementedError

    @property
    def files(self) -> Sequence[Path]:
        """The paths that are read."""
        raise NotImplementedError

    def swapped(self) -> Pairs:
        """Return this corpus with the source and the target exchanged."""
        raise NotImplementedError

    @property
    def source_name(self) -> str:
        return str(self)

    def lines(self) -> Iterator[Pair]:
        """Yield the unnormalized text of the units that have no drop reason."""
        return (unit[:2] for unit in self.units() if not unit.drop_reason)

    def __iter__(self) -> Iterator[Pair]:
        """Yield the pairs of `lines`, normalized as for training."""
        return ((normalize_corpus_line(source), normalize_corpus_line(target)) for source, target in self.lines())

    def digests(self) -> list[str]:
        """Return cache key parts: the files' hashes, and the options that decide what is read from them."""
        return list(map(hash_file, self.files))

    def text_digest(self) -> str:
        """Return a hash of the normalized pairs, which does not depend on the file format."""
        state = hashlib.sha256()
        for pair in self:
            if any(pair):
                state.update(f"{pair[0]}\n{pair[1]}\n".encode())
        return state.hexdigest()


@dataclass(frozen=True)
class ConcatCorpus(Pairs):
    """The concatenation of `parts`."""

    parts: Sequence[Pairs]

    def __str__(self) -> str:
        return ", ".join(map(str, self.parts))

    def units(self) -> Iterator[Unit]:
        return (unit for part in self.parts for unit in part.units())

    @property
    def files(self) -> Sequence[Path]:
        return [path for part in self.parts for path in part.files]

    def swapped(self) -> Pairs:
        return ConcatCorpus([part.swapped() for part in self.parts])

    def digests(self) -> list[str]:
        return [key for part in self.parts for key in part.digests()]
