"""Data augmentation: make a corpus look like the input that the model will get, at the same rates for every size."""

import random
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from enum import StrEnum
from itertools import islice
from pathlib import Path

from longtail.corpus.files import Corpus
from longtail.corpus.profiling import MIN_FINAL_MARK_RATIO, TAUGHT_FINAL_MARKS
from longtail.corpus.tokens import TokenPairs
from longtail.corpus.units import Pair
from longtail.protection.processor import TextProcessor
from longtail.protection.punctuation import localize_marks, normalize_marks, split_final_marks
from longtail.storage.directories import SCRATCH_DIRECTORY
from longtail.text.lines import open_for_writing
from longtail.text.noise import add_typos, convert_to_title_case
from longtail.text.vocabulary import Vocabulary
from longtail.text.words import is_word
from longtail.training.aligned_pairs import AlignedPair, Choices, split_blocks
from longtail.training.pair_masking import PairMasker

# Ratios of the corpus's pairs.
NO_FINAL_MARK_RATIO, FINAL_MARK_RATIO = 0.2, 0.015  # the second for each mark that the corpus lacks
PHRASE_RATIO, WORD_RATIO = 0.2, 0.1
UPPER_CASE_RATIO, TITLE_CASE_RATIO, TYPO_RATIO, COPY_RATIO = 0.07, 0.05, 0.1, 0.005
SYNTHETIC_SPAN_RATIO = 0.1
_SMALL_SPAN_RATIO, _MIN_SPAN_PAIRS = 0.35, 1500  # a tenth of a small corpus is too little to learn slots from
_TYPO_WORD_RATIO, _MAX_PHRASE_WORDS, _PHRASE_ATTEMPTS = 0.15, 6, 4
_MAX_UNALIGNED_LETTERS = 3  # a longer word of a phrase must have a translation in it
_SENTENCE_START_RATIO, _CAPITALIZED_RATIO, _FULL_STOP_RATIO = 0.5, 0.6, 0.25  # of the phrases


class Partition(StrEnum):
    MAIN = "main"  # the corpus's pairs, changed in place, so that they keep their line numbers
    PHRASES = "phrases"  # additional pairs that are right in either direction
    NOISE = "noise"  # additional pairs whose source is wrong on purpose, and so cannot be swapped


def needs_augmentation(is_verbatim: bool, has_slots: bool, has_hints: bool) -> bool:
    """Return whether a text profile with these properties changes the training text, which requires its alignment."""
    return not is_verbatim or has_slots or has_hints


def write_training_tokens(
    corpus: Corpus, processor: TextProcessor, vocabulary: Vocabulary, directory: Path, choices: Iterable[Choices]
) -> TokenPairs:
    """Write the augmented `corpus` to `directory` as token arrays, and return them. `choices` align its pairs."""
    profile = processor.profile
    assert profile
    if not needs_augmentation(profile.is_verbatim, profile.has_slots, bool(profile.hints)):
        return TokenPairs.write(directory, corpus, vocabulary)
    (directory / SCRATCH_DIRECTORY).mkdir(exist_ok=True)
    texts = {
        partition: Corpus.at(directory / SCRATCH_DIRECTORY / partition, ("source", "target")) for partition in Partition
    }
    with ExitStack() as stack:
        streams = {
            name: [stack.enter_context(open_for_writing(path)) for path in text.files] for name, text in texts.items()
        }
        for partition, pair in augment_corpus(corpus, processor, choices):
            for stream, line in zip(streams[partition], pair, strict=True):
                stream.write(line + "\n")
    for partition in (Partition.PHRASES, Partition.NOISE):
        if texts[partition].source.stat().st_size:
            TokenPairs.write(directory, texts[partition], vocabulary, f"{partition}.")
    return TokenPairs.write(directory, texts[Partition.MAIN], vocabulary)


def augment_corpus(
    corpus: Corpus, processor: TextProcessor, choices: Iterable[Choices]
) -> Iterator[tuple[Partition, Pair]]:
    """Yield the training pairs for `corpus`, which `choices` align, with the slots and hints of `processor`.

    Unless its profile is verbatim, they also vary in final punctuation, and short phrases, single words, noisy sources
    and sources in the target language are added.
    """
    pair_count, rng = sum(1 for _ in corpus.lines()), random.Random(0)
    span_ratio = max(SYNTHETIC_SPAN_RATIO, min(_MIN_SPAN_PAIRS / pair_count, _SMALL_SPAN_RATIO))
    remaining_choices = iter(choices)
    for block in split_blocks(corpus, pair_count):
        yield from _BlockAugmenter(block, processor, span_ratio, rng).augment(islice(remaining_choices, len(block)))


class _BlockAugmenter:
    def __init__(self, block: list[Pair], processor: TextProcessor, span_ratio: float, rng: random.Random) -> None:
        assert processor.profile
        self._block, self._processor, self._profile, self._rng = block, processor, processor.profile, rng
        self._span_ratio, self._masker = span_ratio, PairMasker(block, processor, rng)
        endings = Counter(self._get_final_marks(pair, 0) for pair in block)
        self._missing_marks = [mark for mark in TAUGHT_FINAL_MARKS if endings[mark] < MIN_FINAL_MARK_RATIO * len(block)]

    def augment(self, choices: Iterable[Choices]) -> Iterator[tuple[Partition, Pair]]:
        rng = self._rng
        for pair in map(AlignedPair, self._block, choices, strict=True):
            masked = self._masker.mask_pair(pair, adds_spans=rng.random() < self._span_ratio)
            if self._profile.is_verbatim:
                yield Partition.MAIN, masked
                continue
            yield Partition.MAIN, self._vary_final_marks(masked)
            for ratio, max_words in ((PHRASE_RATIO, _MAX_PHRASE_WORDS), (WORD_RATIO, 1)):
                if rng.random() < ratio and (phrase := self._extract_phrase(pair, max_words)):
                    yield Partition.PHRASES, phrase
            if noisy_pair := self._add_noise(pair.text):
                yield Partition.NOISE, noisy_pair

    def _get_final_marks(self, pair: Pair, side: int) -> str:
        return normalize_marks(split_final_marks(pair[side])[1], self._processor.languages[side])

    def _set_final_marks(self, pair: Pair, marks: str) -> Pair:
        source, target = (
            split_final_marks(line)[0] + localize_marks(marks, language)
            for line, language in zip(pair, self._processor.languages, strict=True)
        )
        return (source, target) if source and target else pair

    def _vary_final_marks(self, pair: Pair) -> Pair:
        draw = self._rng.random()
        if not self._get_final_marks(pair, 0) == self._get_final_marks(pair, 1) == ".":
            return pair
        if draw < NO_FINAL_MARK_RATIO:
            return self._set_final_marks(pair, "")
        index = int((draw - NO_FINAL_MARK_RATIO) / FINAL_MARK_RATIO)
        return self._set_final_marks(pair, self._missing_marks[index]) if index < len(self._missing_marks) else pair

    def _extract_phrase(self, pair: AlignedPair, max_words: int) -> Pair | None:
        """A phrase that ends in a content word, with its translation. Half start where the sentence does."""
        rng, linked = self._rng, sorted(index for index, _ in pair.links if is_word(pair.words[0][index]))
        content_words = [index for index in linked if self._masker.is_content_word(pair.words[0][index])]
        for _ in range(_PHRASE_ATTEMPTS * bool(content_words)):
            if max_words == 1:  # rare words are preferred, or a few common ones would be most of the examples
                weights = [self._masker.word_counts[0][pair.words[0][index]] ** -0.5 for index in content_words]
                first = last = rng.choices(content_words, weights)[0]
            else:
                first = linked[0] if rng.random() < _SENTENCE_START_RATIO else rng.choice(linked)
                last = rng.choice([index for index in content_words if first < index < first + max_words] or [-1])
            words = zip(pair.words[0][first : last + 1], pair.choices[0][first:], strict=False)
            has_omission = any(choice < 0 and len(word) > _MAX_UNALIGNED_LETTERS for word, choice in words)
            if last >= 0 and not has_omission and (phrase := pair.extract_phrase(first, last)):
                masked = self._masker.mask_pair(phrase, adds_spans=first < last and rng.random() < self._span_ratio)
                if all(line[0].isupper() for line in pair.text) and rng.random() < _CAPITALIZED_RATIO:
                    masked = masked[0][0].upper() + masked[0][1:], masked[1][0].upper() + masked[1][1:]
                has_full_stop = self._get_final_marks(pair.text, 0) == "." and rng.random() < _FULL_STOP_RATIO
                return self._set_final_marks(masked, ".") if has_full_stop else masked
        return None

    def _add_noise(self, pair: Pair) -> Pair | None:
        """Noise passes through the processor, as real input does, so the model learns only what that leaves of it."""
        draw, source = self._rng.random(), pair[0]
        if (draw := draw - COPY_RATIO) < 0:
            return pair[1], pair[1]
        if (draw := draw - UPPER_CASE_RATIO) < 0:
            source = source.upper()
        elif (draw := draw - TITLE_CASE_RATIO) < 0:
            source = convert_to_title_case(source)
        elif draw < TYPO_RATIO:
            source = add_typos(source, _TYPO_WORD_RATIO, self._rng)
        source = source if source == pair[0] else self._processor.normalize_words(source)
        return (source, pair[1]) if source != pair[0] else None
