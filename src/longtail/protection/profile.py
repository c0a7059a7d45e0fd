"""What a model's training corpus showed of its two languages, as far as text processing needs it."""

import json
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from longtail.protection.hints import has_only_known_words, parse_hints
from longtail.protection.lexicon import Lexicon
from longtail.protection.word_table import WordTable

FILE_NAME = "known.npz"
_FUNCTION_WORD_FREQUENCY, _FUNCTION_WORD_LETTERS = 1000, 5
_STORED_KEYS = {  # by field
    "alphabet": "characters",
    "endings": "endings",
    "max_sentence_characters": "longest",
    "capitalizes_nouns": "capital_nouns",
    "has_same_script": "same_script",
    "copies_names": "copies_names",
    "separators": "separators",
    "has_slots": "carries",
    "is_verbatim": "verbatim",
    "final_marks": "final_marks",
    "target_quotes": "target_quotes",
    "common_words": "common_words",
    "target_words": "target_words",
}


@dataclass(frozen=True, eq=False)
class TextProfile:
    """No field reveals a rare word: only frequent words are stored as text, and the others as salted hashes."""

    words: WordTable
    alphabet: str  # the characters that the model can read
    endings: list[str]  # suffixes that often turn one word into another
    max_sentence_characters: int  # the model has hardly seen a longer sentence
    capitalizes_nouns: bool  # as German does, so that a capital does not make a name
    has_same_script: bool  # as the target language
    copies_names: bool
    separators: list[str]  # of thousands and of decimals, in the source and then in the target; or empty
    has_slots: bool  # whether the model was trained to carry slots
    is_verbatim: bool = False  # as under `--paper`: no splitting, recasing or correction
    final_marks: str = ""  # the sentence-final punctuation that the model knows, its full stop first
    target_quotes: list[str] = field(default_factory=list)  # opening and closing, if the corpus shows them
    common_words: dict[str, int] = field(default_factory=dict)  # of the source, in occurrences per million words
    target_words: dict[str, bool] = field(default_factory=dict)  # true if much rarer in the source
    units: Lexicon | None = None  # from a unit's name to the target's singular and plural pattern, between tabs
    hints: Lexicon | None = None  # if the model was trained to use them

    @classmethod
    def load(cls, directory: Path, name: str = FILE_NAME) -> TextProfile:
        """Read the file `name` in `directory`, of any released format."""
        with np.load(directory / name, allow_pickle=False) as archive:
            arrays = dict(archive)
        stored = json.loads(arrays["habits"].tobytes())
        values: dict[str, Any] = {name: stored[key] for name, key in _STORED_KEYS.items() if key in stored}
        if "hashes" not in arrays:
            units, hints = (Lexicon.from_arrays(arrays, name) for name in ("units", "hints"))
            return cls(WordTable.from_arrays(arrays), **values, units=units, hints=hints)

        words, hints = WordTable.from_format_1(arrays["hashes"], arrays["flags"]), None
        if "hints" in arrays:
            entries = parse_hints(arrays["hints"].tobytes().decode()).items()
            hints = Lexicon.seal({source: entry for source, entry in entries if has_only_known_words(source, words)})
        final_marks = "".join(mark for mark in "。？.?" if mark in values["alphabet"])
        return cls(words, **values, final_marks=final_marks, hints=hints)

    def save(self, directory: Path, name: str = FILE_NAME) -> None:
        """Write the file `name` in `directory`."""
        stored = json.dumps({key: getattr(self, name) for name, key in _STORED_KEYS.items()})
        arrays: dict[str, Any] = {"habits": np.frombuffer(stored.encode(), np.uint8), **self.words.to_arrays()}
        for lexicon_name, lexicon in (("units", self.units), ("hints", self.hints)):
            arrays |= lexicon.to_arrays(lexicon_name) if lexicon else {}
        np.savez(directory / name, **arrays)

    def extend(self, later: TextProfile) -> TextProfile:
        """Return the profile for a model that is adapted to a `later` corpus, which says less about the language."""
        return replace(
            self,
            words=self.words.extend(later.words),
            alphabet="".join(sorted(self.characters | later.characters)),
            max_sentence_characters=max(self.max_sentence_characters, later.max_sentence_characters),
            separators=later.separators or self.separators,
            has_slots=later.has_slots,
            is_verbatim=later.is_verbatim,
            final_marks="".join(dict.fromkeys(self.final_marks + later.final_marks)),
            target_quotes=later.target_quotes or self.target_quotes,
            common_words=later.common_words | self.common_words,
            target_words=later.target_words | self.target_words,
            units=self.units or later.units,
            hints=later.hints or self.hints,
        )

    @cached_property
    def characters(self) -> frozenset[str]:
        return frozenset(self.alphabet)

    def is_function_word(self, word: str) -> bool:
        """Return whether `word` is short and very frequent, like an article or a preposition."""
        return (
            len(word) <= _FUNCTION_WORD_LETTERS and self.common_words.get(word.lower(), 0) >= _FUNCTION_WORD_FREQUENCY
        )
