"""A phrase table that can be queried but not read: the storage of hints and of unit names.

An entry is keyed by a salted hash of its source phrase, and its translation is encrypted under that phrase. Only
someone who already has the phrase can get the translation, or learn that the entry exists.
"""

import hashlib
import re
from collections.abc import Callable, Container, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from longtail.protection.spans import COMBINING, UNSPACED, Kind, Span, find_longest_phrases

CACHED_WORDS = 1 << 16
UNIT = re.compile(rf"(?:[^\W{UNSPACED}]++|[{COMBINING}])++|[\u30a1-\u30ff]++|[{UNSPACED}]")
_split_at_units = re.compile(f"({UNIT.pattern})").split
_MAX_PHRASE_UNITS = 255
_ROW = np.dtype([("key", "<u8"), ("first_key", "<u4"), ("unit_count", "u1"), ("count", "u1"), ("size", "<u2")])
_is_before_apostrophe = re.compile(r"['’](?!s\b)\w").match
_is_after_apostrophe = re.compile(r"(?<=\w['’])").match

PlainEntries = Mapping[str, tuple[str, int]]  # from a folded source phrase to its translation and corpus frequency


class SealedEntry(NamedTuple):
    first_key: int  # the hash of the phrase's first unit
    unit_count: int
    frequency: int
    ciphertext: bytes


def fold_case(text: str) -> str:
    """Return `text` in lower case, with its length unchanged."""
    return text.replace("İ", "i").lower()


def is_contracted(text: str, start: int, end: int) -> bool:
    """Return whether `text[start:end]` is a part of a contraction such as "won't", but not "owl" in "owl's"."""
    return bool(_is_before_apostrophe(text, end) or (end - start <= 2 and _is_after_apostrophe(text, start)))


def derive_salt(content: object) -> bytes:
    """Return a salt that is reproducible from the JSON-like `content`, and unguessable without it."""
    return hashlib.blake2b(ascii(content).encode(), digest_size=16).digest()


def hash_bytes(data: bytes, salt: bytes, size: int) -> int:
    """Return the salted hash of `data` as an integer of `size` bytes."""
    return int.from_bytes(hashlib.blake2b(data, digest_size=size, salt=salt).digest())


@dataclass(frozen=True, eq=False)
class Lexicon:
    salt: bytes
    entries: dict[int, SealedEntry]

    @classmethod
    def seal(cls, entries: PlainEntries, salt: bytes | None = None) -> Lexicon:
        """Return the lexicon of `entries`, by default under a salt derived from them."""
        salt, sealed = salt or derive_salt(sorted(entries.items())), {}
        for source, (target, frequency) in entries.items():
            units, phrase = UNIT.findall(source), _encode(source)
            if 0 < len(units) <= _MAX_PHRASE_UNITS:
                first_key, ciphertext = hash_bytes(_encode(units[0]), salt, 4), _xor(_encode(target), phrase, salt)
                sealed[hash_bytes(phrase, salt, 8)] = SealedEntry(first_key, len(units), frequency, ciphertext)
        return cls(salt, dict(sorted(sealed.items())))

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]], name: str) -> Lexicon | None:
        """Return the lexicon that `to_arrays` stored under `name`, or None if there is none."""
        if f"{name}_rows" not in arrays:
            return None
        rows, data = arrays[f"{name}_rows"].tolist(), arrays[f"{name}_ciphertext"].tobytes()
        bounds = pairwise(accumulate((row[-1] for row in rows), initial=0))
        entries = {
            key: SealedEntry(first_key, unit_count, frequency, data[start:end])
            for (key, first_key, unit_count, frequency, _), (start, end) in zip(rows, bounds, strict=True)
        }
        return cls(arrays[f"{name}_salt"].tobytes(), entries)

    def to_arrays(self, name: str) -> dict[str, NDArray[Any]]:
        """Return the stored form, in arrays whose keys start with `name`."""
        rows = [(key, *entry[:3], len(entry.ciphertext)) for key, entry in self.entries.items()]
        ciphertext = b"".join(entry.ciphertext for entry in self.entries.values())
        return {
            f"{name}_salt": np.frombuffer(self.salt, np.uint8),
            f"{name}_rows": np.array(rows, _ROW),
            f"{name}_ciphertext": np.frombuffer(ciphertext, np.uint8),
        }

    @cached_property
    def digest(self) -> str:
        """A hash of the content, for cache keys."""
        return hashlib.sha256(b"".join(array.tobytes() for array in self.to_arrays("").values())).hexdigest()

    def limit_frequency(self, max_frequency: int) -> Lexicon:
        """Return the entries whose source phrase occurred at most `max_frequency` times."""
        return Lexicon(
            self.salt, {key: entry for key, entry in self.entries.items() if entry.frequency <= max_frequency}
        )

    def update(self, added: PlainEntries, removed: Container[int]) -> Lexicon:
        """Return this lexicon without the entries whose `get_key` is in `removed`, and with the `added` ones."""
        kept = {key: entry for key, entry in self.entries.items() if key not in removed}
        return Lexicon(self.salt, dict(sorted((kept | Lexicon.seal(added, self.salt).entries).items())))

    def get_key(self, phrase: str) -> int:
        """Return the key of the entry for the folded `phrase`."""
        return hash_bytes(_encode(phrase), self.salt, 8)

    @cached_property
    def look_up(self) -> Callable[[str], tuple[str, int] | None]:
        """A function from a folded phrase to its translation and frequency, or None."""

        @lru_cache(CACHED_WORDS)
        def look_up(phrase: str) -> tuple[str, int] | None:
            entry = self.entries.get(self.get_key(phrase))
            return entry and (
                _xor(entry.ciphertext, _encode(phrase), self.salt).decode(errors="replace"),
                entry.frequency,
            )

        return look_up

    def find(self, text: str, units: list[str] | None = None) -> Iterator[tuple[Span, int]]:
        """Yield the longest entries in `text` from left to right: a span with the translation, and the frequency.

        `units` may give `UNIT.findall(fold_case(text))`, if the caller has it.
        """
        folded = fold_case(text)
        lengths = list(map(self._get_lengths, UNIT.findall(folded) if units is None else units))
        if not any(lengths):
            return
        pieces = _split_at_units(folded)  # the units are at the odd indices

        def look_up(first: int, last: int) -> tuple[Span, int] | None:
            phrase = "".join(pieces[2 * first + 1 : 2 * last + 2])
            if not (entry := self.look_up(phrase)):
                return None
            start = sum(map(len, pieces[: 2 * first + 1]))
            span = Span(start, start + len(phrase), Kind.NAME, entry[0])
            return None if is_contracted(folded, span.start, span.end) else (span, entry[1])

        for _, _, match in find_longest_phrases(lengths, look_up):
            yield match

    @cached_property
    def _get_lengths(self) -> Callable[[str], list[int]]:
        lengths: dict[int, set[int]] = {}
        for entry in self.entries.values():
            lengths.setdefault(entry.first_key, set()).add(entry.unit_count)

        @lru_cache(CACHED_WORDS)
        def get_lengths(unit: str) -> list[int]:
            return sorted(lengths.get(hash_bytes(_encode(unit), self.salt, 4), ()), reverse=True)

        return get_lengths


def _encode(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


def _xor(data: bytes, phrase: bytes, salt: bytes) -> bytes:
    """Encrypt or decrypt. Each phrase has one translation, so no key stream is used twice."""
    key_stream = hashlib.shake_256(salt + phrase).digest(len(data))
    return (int.from_bytes(data) ^ int.from_bytes(key_stream)).to_bytes(len(data))
