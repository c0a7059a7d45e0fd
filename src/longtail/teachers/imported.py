"""Import translations that another system made of the corpus, and verify that they align with it line by line."""

from array import array
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice, repeat
from pathlib import Path

import numpy as np

from longtail.corpus.cleaning import hash_sentences
from longtail.corpus.files import Corpus, find_side, find_text, write_corpus
from longtail.corpus.filters import is_untranslated
from longtail.corpus.units import Pair, Pairs
from longtail.errors import InputError, require
from longtail.storage.hashing import hash_file
from longtail.storage.manifests import write_manifest
from longtail.storage.paths import expand_user_path
from longtail.teachers.distill import LINE_NUMBERS_FILE, MANIFEST
from longtail.text.lines import normalize_corpus_line, open_for_writing, read_lines
from longtail.text.words import is_word, split_words

_MIN_SHIFTED_LINES, _MAX_SHIFTED_CORRELATION = 12, 0.6
_MIN_REPEATED_LINES, _MIN_REPEATED_RATIO = 20, 0.01


@dataclass(frozen=True)
class TranslationFiles:
    """A file of translations and, if it was given by a prefix, optionally their sources and line numbers."""

    hypothesis_path: Path
    source_path: Path | None
    line_numbers_path: Path | None

    @classmethod
    def find(cls, name: str | Path, source_language: str, target_language: str) -> TranslationFiles:
        """Return the files that `name`, a file or a corpus prefix, refers to for the given direction."""
        hypothesis_path, prefix = find_text(name, target_language), expand_user_path(name)
        if hypothesis_path == prefix:
            return cls(hypothesis_path, None, None)
        try:
            source_path = find_side(prefix, source_language)
        except InputError:
            return cls(hypothesis_path, None, None)
        line_numbers_path = Path(f"{prefix}{Path(LINE_NUMBERS_FILE).suffix}")
        return cls(hypothesis_path, source_path, line_numbers_path if line_numbers_path.is_file() else None)

    def compute_digests(self) -> list[str | None]:
        """Return the content hash of each of the three files, or None for an absent one."""
        paths = self.hypothesis_path, self.source_path, self.line_numbers_path
        return [hash_file(path) if path else None for path in paths]

    def read_pairs(self) -> Iterator[Pair]:
        """Yield (source, hypothesis) per line. An unknown source is "", as are both sides of a skipped line number."""
        if self.source_path is None:
            yield from zip(repeat(""), map(normalize_corpus_line, read_lines(self.hypothesis_path)))
        elif self.line_numbers_path is None:
            yield from Corpus(self.source_path, self.hypothesis_path)
        else:
            line_numbers, previous_number = read_lines(self.line_numbers_path), 0
            for pair in Corpus(self.source_path, self.hypothesis_path):
                line_number = next(line_numbers, "")
                require(
                    line_number.isdecimal() and int(line_number) > previous_number,
                    f"{self.line_numbers_path} must have one increasing line number per line of {self.source_path}",
                )
                yield from repeat(("", ""), int(line_number) - previous_number - 1)
                yield pair
                previous_number = int(line_number)


def import_translations(files: TranslationFiles, original: Pairs, cleaned: Pairs, output_corpus: Corpus) -> None:
    """Write to `output_corpus` the translations in `files` of the pairs that cleaning kept, with a manifest.

    `files` have one line for each line of the `original` corpus, or of the `cleaned` one. The source side of both is
    the text that was translated. Raises InputError if the translations are misaligned or degenerate.
    """
    corpus = _select_matching_corpus(files, original, cleaned)
    _check_alignment(files, corpus)
    _check_repeated_lines(files, corpus)
    output_directory = output_corpus.source.parent
    counts = {"read": 0, "kept": 0, "empty": 0}

    def select_kept_pairs() -> Iterator[Pair]:
        cleaned_pairs = iter(cleaned)
        expected_pair = next(cleaned_pairs, None)
        with open_for_writing(output_directory / LINE_NUMBERS_FILE) as line_numbers_file:
            for pair, hypothesis in _zip_with_corpus(files, corpus):
                if pair != expected_pair:
                    continue
                expected_pair = next(cleaned_pairs, None)
                is_kept = bool(hypothesis) and not is_untranslated(pair[0], hypothesis)
                counts["read"] += 1
                counts["kept" if is_kept else "empty"] += 1
                if is_kept:
                    line_numbers_file.write(f"{counts['read']}\n")
                    yield pair[0], hypothesis

    write_corpus(output_corpus, select_kept_pairs())
    require(counts["kept"] > 0, f"{files.hypothesis_path} has no translation for any pair that is trained on")
    write_manifest(output_directory / MANIFEST, {"counts": counts})


def read_aligned_hypotheses(files: TranslationFiles, corpus: Pairs) -> Iterator[str]:
    """Return the translation in `files`, or "", for each pair of `corpus`."""
    _select_matching_corpus(files, corpus)
    return (hypothesis for _, hypothesis in _zip_with_corpus(files, corpus))


def _zip_with_corpus(files: TranslationFiles, corpus: Pairs) -> Iterator[tuple[Pair, str]]:
    padded_pairs = chain(files.read_pairs(), repeat(("", "")))
    for line_number, (pair, (source, hypothesis)) in enumerate(zip(corpus, padded_pairs, strict=False), 1):
        if source and source != pair[0]:
            raise InputError(
                f"line {line_number} of {corpus.source_name} is {pair[0][:60]!r},"
                f" but {files.source_path} has {source[:60]!r} for it"
            )
        yield pair, hypothesis


def _select_matching_corpus(files: TranslationFiles, *corpora: Pairs) -> Pairs:
    """Return the first of `corpora` with the line count and the sources of `files`, ignoring trailing blank lines."""
    line_count, last_hypothesis = _count_lines(hypothesis for _, hypothesis in files.read_pairs())
    corpus_counts = [_count_lines(source for source, _ in corpus) for corpus in corpora]
    candidates = [
        corpus
        for corpus, (pair_count, last_source) in zip(corpora, corpus_counts, strict=True)
        if last_hypothesis <= pair_count and (line_count >= last_source or files.line_numbers_path)
    ]
    require(
        bool(candidates),
        f"{files.hypothesis_path} has {line_count} lines but {corpora[0].source_name} has {corpus_counts[0][0]};"
        " they must match",
    )
    for corpus in candidates:
        rows = zip(corpus, files.read_pairs(), strict=False)
        if all(source in ("", expected_source) for (expected_source, _), (source, _) in rows):
            return corpus
    return candidates[0]  # `_zip_with_corpus` reports the first line that differs


def _count_lines(lines: Iterator[str]) -> tuple[int, int]:
    """Return the number of `lines`, and the line number of the last non-blank one."""
    line_count = last_non_blank = 0
    for line_count, line in enumerate(lines, 1):
        last_non_blank = line_count if line else last_non_blank
    return line_count, last_non_blank


def _check_alignment(files: TranslationFiles, corpus: Pairs) -> None:
    """Refuse a copy of the source, and translations that are shifted by a line, as after a merged or a split line."""
    features, copy_count = array("d"), 0
    previous_hypothesis_words, previous_reference_words = set[str](), set[str]()
    for (source, reference), hypothesis in _zip_with_corpus(files, corpus):
        copy_count += hypothesis == source != reference
        hypothesis_words = set(filter(is_word, split_words(hypothesis)))
        reference_words = set(filter(is_word, split_words(reference)))
        features.extend(
            (
                len(source),
                len(hypothesis),
                _compute_overlap(hypothesis_words, reference_words),
                _compute_overlap(hypothesis_words, previous_reference_words),
                _compute_overlap(previous_hypothesis_words, reference_words),
            )
        )
        previous_hypothesis_words, previous_reference_words = hypothesis_words, reference_words
    columns = np.frombuffer(features).reshape(-1, 5).T
    source_lengths, hypothesis_lengths, aligned_overlap, previous_overlap, next_overlap = columns
    require(
        2 * copy_count <= len(source_lengths),
        f"{files.hypothesis_path} is mostly a copy of {corpus.source_name}, not its translation",
    )

    # A line votes +1 if its hypothesis overlaps more with a neighboring reference than with its own, and -1 if less.
    # [start, end) is the maximum subarray of the votes.
    neighbor_overlap = np.maximum(previous_overlap, np.append(next_overlap[1:], 0))
    vote_sums = np.concatenate([[0], np.sign(neighbor_overlap - aligned_overlap).cumsum()])
    end = int((vote_sums - np.minimum.accumulate(vote_sums)).argmax())
    start = end - int(vote_sums[end::-1].argmin())
    if vote_sums[end] - vote_sums[start] >= _MIN_SHIFTED_LINES:
        # If source and hypothesis lengths still correlate, the corpus's references are shifted instead.
        log_lengths = np.log1p([source_lengths[start:end], hypothesis_lengths[start:end]])
        if log_lengths.std(1).all() and np.corrcoef(log_lengths)[0, 1] < _MAX_SHIFTED_CORRELATION:
            raise InputError(
                f"from about line {start + 1} to {end}, {files.hypothesis_path} does not translate the same lines of"
                f" {corpus.source_name}; look there for a missing, split or merged line"
            )


def _check_repeated_lines(files: TranslationFiles, corpus: Pairs) -> None:
    """Refuse one hypothesis that is given for many different sources, such as a service's error message."""

    def read_translated_pairs() -> Iterator[Pair]:
        return ((pair[0], hypothesis) for pair, hypothesis in _zip_with_corpus(files, corpus) if hypothesis)

    source_keys = hash_sentences(source for source, _ in read_translated_pairs())
    hypothesis_keys = hash_sentences(hypothesis for _, hypothesis in read_translated_pairs())
    _, distinct_source_indices = np.unique(source_keys, return_index=True)
    keys, counts = np.unique(hypothesis_keys[distinct_source_indices], return_counts=True)
    if counts.max(initial=0) >= max(_MIN_REPEATED_LINES, _MIN_REPEATED_RATIO * len(source_keys)):
        index = int((hypothesis_keys == keys[counts.argmax()]).argmax())
        _, hypothesis = next(islice(read_translated_pairs(), index, None))
        raise InputError(
            f"{files.hypothesis_path} has {hypothesis[:60]!r} for {counts.max():,} different lines;"
            " leave untranslated ones blank"
        )


def _compute_overlap(first_words: set[str], second_words: set[str]) -> float:
    """Return half the Dice coefficient of the two sets."""
    return len(first_words & second_words) / (len(first_words) + len(second_words) or 1)
