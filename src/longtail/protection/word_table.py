"""The words of a training corpus with their letter case, stored as salted hashes."""

import re
import zlib
from bisect import bisect_left
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from longtail.protection.lexicon import CACHED_WORDS, derive_salt, hash_bytes
from longtail.protection.spans import WORD_CHARACTER

WORD = re.compile(rf"{WORD_CHARACTER}++")

# A word's flags: the forms that it occurred in, its most frequent form inside a sentence (lower case if neither flag
# is set), and whether a capitalised form is frequent there too.
LOWER, TITLE, UPPER, USUALLY_TITLE, USUALLY_UPPER, _FORMAT_1_COPIED, OFTEN_TITLE, OFTEN_UPPER = (
    1 << bit for bit in range(8)
)
_FORMS = LOWER | TITLE | UPPER


class _Layer(NamedTuple):
    """The words of one corpus. Format 1 stored only CRC32 values, so its layers hash those in place of the words."""

    salt: bytes
    keys: NDArray[np.uint32]  # ascending
    flags: NDArray[np.uint8]
    hashes_crc32: bool

    @classmethod
    def build(cls, flags: Mapping[bytes, int], hashes_crc32: bool) -> _Layer:
        salt = derive_salt(sorted(flags))
        keys = np.fromiter((hash_bytes(word, salt, 4) for word in flags), np.uint32)
        keys, indices = np.unique(keys, return_index=True)
        return cls(salt, keys, np.fromiter(flags.values(), np.uint8)[indices], hashes_crc32)

    def get_flags(self, word: bytes) -> int:
        key = hash_bytes(zlib.crc32(word).to_bytes(4) if self.hashes_crc32 else word, self.salt, 4)
        index = bisect_left(self.keys.data, key)
        return self.flags.data[index] if index < len(self.keys) and self.keys.data[index] == key else 0


def get_form(word: str) -> int:
    """Return LOWER, TITLE or UPPER."""
    return LOWER if word == word.lower() else UPPER if len(word) > 1 and word.isupper() else TITLE


def _encode_word(word: str) -> bytes:
    return word.casefold().encode(errors="surrogatepass")


@dataclass(frozen=True, eq=False)
class WordTable:
    """It has one layer for each corpus that the model was trained on, oldest first. Names and codes are left out."""

    layers: tuple[_Layer, ...] = ()

    @classmethod
    def build(cls, flags: Mapping[str, int]) -> WordTable:
        """Return the table of one corpus, from each word's `flags`."""
        return cls((_Layer.build({_encode_word(word): value for word, value in flags.items()}, False),))

    @classmethod
    def from_format_1(cls, hashes: NDArray[np.uint32], flags: NDArray[np.uint8]) -> WordTable:
        """Return the table for the unsalted CRC32 `hashes` of format 1, without the names among them."""
        rows = zip(hashes.tolist(), flags.tolist(), strict=True)
        kept = {crc.to_bytes(4): value for crc, value in rows if not value & _FORMAT_1_COPIED}
        return cls((_Layer.build(kept, True),))

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]]) -> WordTable:
        """Return the table that `to_arrays` stored."""
        layers = zip(arrays["word_salts"], arrays["word_crc32"].tolist(), strict=True)
        return cls(
            tuple(
                _Layer(salt.tobytes(), arrays[f"word_keys_{index}"], arrays[f"word_flags_{index}"], hashes_crc32)
                for index, (salt, hashes_crc32) in enumerate(layers)
            )
        )

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        """Return the stored form."""
        arrays: dict[str, NDArray[Any]] = {
            "word_salts": np.array([list(layer.salt) for layer in self.layers], np.uint8),
            "word_crc32": np.array([layer.hashes_crc32 for layer in self.layers]),
        }
        for index, layer in enumerate(self.layers):
            arrays |= {f"word_keys_{index}": layer.keys, f"word_flags_{index}": layer.flags}
        return arrays

    def extend(self, later: WordTable) -> WordTable:
        """Return the table for a model that goes on to learn the `later` corpus."""
        return WordTable(self.layers + later.layers)

    @cached_property
    def get_flags(self) -> Callable[[str], int]:
        """A function from a word in any letter case to its flags, or to 0 if it is unknown."""

        @lru_cache(CACHED_WORDS)
        def get_flags(word: str) -> int:
            flags, encoded = 0, _encode_word(word)
            for layer in self.layers:  # the first corpus that has the word decides its usual form
                flags |= layer.get_flags(encoded) & (_FORMS if flags else 0xFF)
            return flags

        return get_flags

    def __contains__(self, word: object) -> bool:
        return bool(self.get_flags(str(word)))
