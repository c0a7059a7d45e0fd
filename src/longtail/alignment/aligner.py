"""The word aligner: maps words to stem ids, and runs the HMM on them."""

import json
from array import array
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from longtail.alignment import hmm
from longtail.alignment.kernels import MAX_WORDS, Ints
from longtail.alignment.links import Links, symmetrise_links
from longtail.progress import logger
from longtail.storage.paths import wrap_read_errors

WordPair = tuple[list[str], list[str]]
STEM_LENGTH = 5  # words with a common prefix of this length share their counts, which approximates stemming
_STEMS_FILE, _COUNTS_FILE = "stems.json", "counts.safetensors"


@dataclass(frozen=True)
class Bitext:
    """Sentence pairs as stem ids."""

    source: hmm.EncodedSentences
    target: hmm.EncodedSentences

    def __len__(self) -> int:
        return len(self.source.offsets) - 1

    def take_first(self, pair_count: int) -> Bitext:
        """Return the first `pair_count` pairs."""
        return Bitext(self.source.take_first(pair_count), self.target.take_first(pair_count))

    def report_overlong_pairs(self) -> None:
        """Report the number of pairs that exceed `MAX_WORDS`, if any."""
        lengths = np.maximum(np.diff(self.source.offsets), np.diff(self.target.offsets))
        if overlong_count := (lengths > MAX_WORDS).sum():
            logger.warning(f"{overlong_count:,} pairs have a side of over {MAX_WORDS} words, and get no links")


@dataclass(frozen=True)
class Alignment:
    """The best link of every word of a bitext, in both directions."""

    bitext: Bitext
    best_indices: tuple[Ints, Ints]  # for each source and each target word: an index into the other sentence, or -1

    def iter_best_indices(self) -> Iterator[tuple[list[int], list[int]]]:
        """Yield for each pair the target index of each source word and the source index of each target word, or -1."""
        source_offsets, target_offsets = self.bitext.source.offsets.tolist(), self.bitext.target.offsets.tolist()
        for index in range(len(self.bitext)):
            target_indices = self.best_indices[0][source_offsets[index] : source_offsets[index + 1]]
            source_indices = self.best_indices[1][target_offsets[index] : target_offsets[index + 1]]
            yield target_indices.tolist(), source_indices.tolist()

    def iter_links(self, method: str) -> Iterator[Links]:
        """Yield the links of each pair, symmetrised by `method`, which is one of `links.METHODS`."""
        for target_indices, source_indices in self.iter_best_indices():
            forward = {(i, j) for j, i in enumerate(source_indices) if i >= 0}
            reverse = {(i, j) for i, j in enumerate(target_indices) if j >= 0}
            yield symmetrise_links(forward, reverse, method)


class _StemVocabulary(dict[str, int]):
    """Maps a word to the id of its stem, and assigns the next id to a new stem."""

    def __init__(self, stems: Iterable[str] = ()) -> None:
        self.ids = {stem: stem_id for stem_id, stem in enumerate(stems)}

    def __missing__(self, word: str) -> int:
        stem = word if any(map(str.isdigit, word)) else word[:STEM_LENGTH]
        self[word] = self.ids.setdefault(stem, len(self.ids))
        return self[word]


class Aligner:
    """A word aligner that can be trained incrementally."""

    def __init__(self) -> None:
        self._stems = _StemVocabulary(), _StemVocabulary()
        self._model: hmm.AlignmentModel | None = None

    @classmethod
    def load(cls, directory: Path) -> Aligner:
        """Return the aligner that `save` wrote to `directory`."""
        with wrap_read_errors(directory / _STEMS_FILE):
            source_stems, target_stems = json.loads((directory / _STEMS_FILE).read_bytes())
        aligner = cls()
        aligner._stems = _StemVocabulary(source_stems), _StemVocabulary(target_stems)
        aligner._model = hmm.AlignmentModel.load(directory / _COUNTS_FILE)
        return aligner

    def copy(self) -> Aligner:
        """Return an aligner with the same parameters, whose further training leaves this one unchanged."""
        aligner = Aligner()
        aligner._stems = _StemVocabulary(self._stems[0].ids), _StemVocabulary(self._stems[1].ids)
        aligner._model = self._model  # immutable
        return aligner

    def save(self, output_directory: Path) -> None:
        """Write the stems and the trained counts to `output_directory`."""
        assert self._model
        (output_directory / _STEMS_FILE).write_text(json.dumps([list(stems.ids) for stems in self._stems]))
        self._model.save(output_directory / _COUNTS_FILE)

    def train_on_pairs(self, pairs: Iterable[WordPair]) -> Bitext:
        """Train on `pairs`, in addition to all earlier training, and return them encoded for `align`."""
        bitext = self._encode_pairs(pairs)
        source_ids, target_ids = self._stems[0].ids, self._stems[1].ids
        cognate_keys = [stem_id << 32 | target_ids[stem] for stem, stem_id in source_ids.items() if stem in target_ids]
        self._model = hmm.train_alignment_model(
            bitext.source, bitext.target, np.array(cognate_keys, np.int64), self._model
        )
        return bitext

    def align(self, bitext: Bitext) -> Alignment:
        """Return the alignment of `bitext`, which this aligner has encoded."""
        assert self._model
        return Alignment(bitext, hmm.find_best_links(self._model, bitext.source, bitext.target))

    def _encode_pairs(self, pairs: Iterable[WordPair]) -> Bitext:
        word_ids = array("i"), array("i")
        offsets = array("q", [0]), array("q", [0])
        for pair in pairs:
            for side in (0, 1):
                word_ids[side].extend(map(self._stems[side].__getitem__, pair[side]))
                offsets[side].append(len(word_ids[side]))
        source, target = (
            hmm.EncodedSentences(
                np.array(word_ids[side], np.int32), np.array(offsets[side], np.int64), len(self._stems[side].ids)
            )
            for side in (0, 1)
        )
        return Bitext(source, target)
