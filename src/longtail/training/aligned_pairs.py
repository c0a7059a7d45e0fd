"""A sentence pair with its word alignment, and the phrase pairs in it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice, pairwise, takewhile
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save

from longtail.alignment.links import Links
from longtail.corpus.files import Corpus
from longtail.corpus.units import Pair
from longtail.storage.manifests import read_manifest, write_manifest
from longtail.text.words import find_word_spans, is_word, split_pairs, split_words

Choices = tuple[list[int], list[int]]  # for each word of either side, the index that the aligner chose, or -1
BLOCK_PAIRS = 150_000  # aligned and augmented at a time, which bounds the memory
_MANIFEST = "alignment.json"
_MAX_LEXICAL_PHRASE_WORDS = 4
_MAX_EXTRA_WORDS = 2  # by which a phrase's translation may be longer


@dataclass(frozen=True)
class AlignedPair:
    text: Pair
    choices: Choices

    @property
    def words(self) -> tuple[list[str], list[str]]:
        return self._tokenization[0]

    @property
    def links(self) -> Links:
        """The links on which both directions agree."""
        return {(i, j) for i, j in enumerate(self.choices[0]) if j >= 0 and self.choices[1][j] == i}

    def get_offsets(self, side: int, words: range) -> tuple[int, int]:
        """Return the start and end, in characters, of a range of `words` on one `side`."""
        offsets = self._tokenization[1][side]
        return offsets[words[0]][0], offsets[words[-1]][1]

    def get_text(self, side: int, words: range) -> str:
        """Return the text of a range of `words` on one `side`."""
        start, end = self.get_offsets(side, words)
        return self.text[side][start:end]

    def project_range(self, first: int, last: int) -> range | None:
        """Return the target words that translate the linked source words `first` to `last`, and nothing else."""
        links = self.links
        linked = [j for i, j in links if first <= i <= last]
        target = range(min(linked), max(linked) + 1)
        is_consistent = all(first <= i <= last for i, j in links if j in target)
        return target if is_consistent and len(target) <= last - first + 1 + _MAX_EXTRA_WORDS else None

    def extract_phrase(self, first: int, last: int) -> AlignedPair | None:
        """Return the source words `first` to `last` with their translation, if both are complete and unpunctuated."""
        if not (target := self.project_range(first, last)):
            return None
        ranges = range(first, last + 1), target
        for side, (words, other_words) in enumerate((ranges, ranges[::-1])):
            chosen, (start, end), line = self.choices[side], self.get_offsets(side, words), self.text[side]
            # A word outside that chose a word inside is a part of the phrase, as one half of a compound is.
            is_complete = all(
                (index in words) == (choice in other_words) for index, choice in enumerate(chosen) if choice >= 0
            )
            is_detached = not {line[start - 1 : start], line[end : end + 1]} & set("-'’")
            if not is_complete or not is_detached or not all(is_word(self.words[side][index]) for index in words):
                return None
        source_choices, target_choices = (
            [max(-1, self.choices[side][index] - ranges[1 - side].start) for index in ranges[side]] for side in (0, 1)
        )
        return AlignedPair((self.get_text(0, ranges[0]), self.get_text(1, target)), (source_choices, target_choices))

    def find_lexical_phrases(self) -> Iterator[tuple[range, range]]:
        """Yield the two word ranges of each agreed link, with the neighbours that chose one of its two words."""

        def extend(side: int, index: int) -> range:
            words, chosen = self.words[side], self.choices[side]

            def count(indices: range) -> int:
                return len(list(takewhile(lambda n: chosen[n] == chosen[index] and words[n][0].isalpha(), indices)))

            return range(index - count(range(index - 1, -1, -1)), index + count(range(index, len(words))))

        for i, j in sorted(self.links):
            if self.words[0][i][0].isalpha() and self.words[1][j][0].isalpha():
                source, target = extend(0, i), extend(1, j)
                if max(len(source), len(target)) <= _MAX_LEXICAL_PHRASE_WORDS:
                    yield source, target

    @cached_property
    def _tokenization(self) -> tuple[tuple[list[str], list[str]], tuple[list[tuple[int, int]], ...]]:
        return (split_words(self.text[0]), split_words(self.text[1])), tuple(map(find_word_spans, self.text))


def split_blocks(corpus: Corpus, pair_count: int) -> Iterator[list[Pair]]:
    """Yield the `pair_count` pairs of `corpus` in blocks of equal size, each of at most `BLOCK_PAIRS`."""
    block_size, pairs = math.ceil(pair_count / math.ceil(pair_count / BLOCK_PAIRS)), corpus.lines()
    while block := list(islice(pairs, block_size)):
        yield block


def write_choices(corpus: Corpus, output_directory: Path) -> None:
    """Train an aligner on each block of `corpus`, and store its choices in `output_directory` for `read_choices`.

    If there is only one block, its aligner is saved there too.
    """
    from longtail.alignment.aligner import Aligner

    pair_count, file_names = sum(1 for _ in corpus.lines()), []
    for index, block in enumerate(split_blocks(corpus, pair_count)):
        aligner = Aligner()
        bitext = aligner.train_on_pairs(split_pairs(block))
        source_choices, target_choices = aligner.align(bitext).best_indices
        arrays: dict[str, np.ndarray] = {}
        arrays |= {"source": source_choices.astype(np.int16), "source_offsets": bitext.source.offsets}
        arrays |= {"target": target_choices.astype(np.int16), "target_offsets": bitext.target.offsets}
        file_names.append(f"choices-{index}.safetensors")
        (output_directory / file_names[-1]).write_bytes(save(arrays))
        if len(block) == pair_count:
            aligner.save(output_directory)
    write_manifest(output_directory / _MANIFEST, {"blocks": file_names})


def read_choices(directory: Path) -> Iterator[Choices]:
    """Yield the choices that `write_choices` stored in `directory`, pair by pair. One block is in memory at a time."""
    for file_name in read_manifest(directory / _MANIFEST)["blocks"]:
        arrays = load_file(directory / file_name)
        spans = (pairwise(arrays[f"{side}_offsets"].tolist()) for side in ("source", "target"))
        for source_span, target_span in zip(*spans, strict=True):
            yield arrays["source"][slice(*source_span)].tolist(), arrays["target"][slice(*target_span)].tolist()
