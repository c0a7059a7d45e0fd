"""A bilingual lexicon, extracted from alignment links."""

from collections import Counter, defaultdict
from collections.abc import Container, Iterator
from pathlib import Path
from typing import NamedTuple

from longtail.alignment.aligner import WordPair
from longtail.alignment.links import Links
from longtail.text.lines import open_output_file
from longtail.text.words import is_unspaced, is_word

MIN_PROBABILITY = 0.05  # of a translation, given its source word
MAX_CONTEXT_LENGTH = 3  # unlinked characters on each side of a term
MIN_CONTEXT_RATIO = 0.6  # of a term's occurrences, for its context to become part of it


class _Term(NamedTuple):
    """A word, or unspaced characters that link to one word, with the unlinked characters on either side."""

    prefix: str
    core: str
    suffix: str

    def list_extensions(self) -> set[str]:
        """Return `core` extended by every adjacent part of `prefix` and `suffix`, including none."""
        starts, ends = range(len(self.prefix) + 1), range(len(self.suffix) + 1)
        return {self.prefix[start:] + self.core + self.suffix[:end] for start in starts for end in ends}


class Lexicon:
    """Counts linked word pairs.

    In a script without spaces, a link often covers one character of a word. Neighbours that usually occur with that
    character are joined to it.
    """

    def __init__(self) -> None:
        self._counts = Counter[tuple[_Term, _Term]]()

    def add_pair(self, words: WordPair, links: Links) -> None:
        """Count the `links` between the source and target `words` of one sentence pair, except for punctuation."""
        source_words, target_words = words
        word_links = [(i, j) for i, j in links if is_word(source_words[i]) and is_word(target_words[j])]
        targets_by_source: dict[int, set[int]] = defaultdict(set)
        sources_by_target: dict[int, set[int]] = defaultdict(set)
        for i, j in word_links:
            targets_by_source[i].add(j)
            sources_by_target[j].add(i)
        span_pairs = {
            (_find_span(source_words, sources_by_target[j], i), _find_span(target_words, targets_by_source[i], j))
            for i, j in word_links
        }
        for source_span, target_span in span_pairs:
            source = _build_term(source_words, source_span, targets_by_source)
            target = _build_term(target_words, target_span, sources_by_target)
            self._counts[source, target] += 1

    def iter_entries(self) -> Iterator[tuple[str, str, float, int]]:
        """Yield source, target, probability and count, sorted by source and then by falling probability."""
        extension_counts = Counter[tuple[int, str, str]]()  # by side, extension and the other side's core
        for terms, count in self._counts.items():
            for side in (0, 1):
                for extension in terms[side].list_extensions():
                    extension_counts[side, extension, terms[1 - side].core] += count

        def extend_term(side: int, term: _Term, translation: str) -> str:
            min_count = max(2, MIN_CONTEXT_RATIO * extension_counts[side, term.core, translation])
            extensions = sorted(term.list_extensions())
            frequent = [text for text in extensions if extension_counts[side, text, translation] >= min_count]
            return max(frequent, key=len, default=term.core)

        translation_counts: dict[str, Counter[str]] = defaultdict(Counter)
        for (source, target), count in self._counts.items():
            translation_counts[extend_term(0, source, target.core)][extend_term(1, target, source.core)] += count
        for word, counts in sorted(translation_counts.items()):
            total = counts.total()
            for translation, count in sorted(counts.items(), key=lambda item: (-item[1], item[0])):
                if count >= MIN_PROBABILITY * total:
                    yield word, translation, count / total, count

    def save(self, path: Path, languages: tuple[str, str]) -> None:
        """Write the entries to `path` as TSV, with `languages` in the header.

        Every entry starts with a letter or a digit, so a spreadsheet parses none as a formula.
        """
        with open_output_file(path) as stream:
            stream.write("\t".join([*languages, "probability", "count"]) + "\n")
            for source, target, probability, count in self.iter_entries():
                stream.write(f"{source}\t{target}\t{probability:.4f}\t{count}\n")


def _find_span(words: list[str], indices: set[int], index: int) -> tuple[int, int]:
    """Return the start and end of the contiguous unspaced words at `indices` that include `index`."""
    start, end = index, index + 1
    if len(indices) > 1 and is_unspaced(words[index]):
        while start - 1 in indices and is_unspaced(words[start - 1]):
            start -= 1
        while end in indices and is_unspaced(words[end]):
            end += 1
    return start, end


def _build_term(words: list[str], span: tuple[int, int], linked_indices: Container[int]) -> _Term:
    start, end = span
    if not is_unspaced(words[start]):
        return _Term("", words[start], "")
    window = range(max(0, start - MAX_CONTEXT_LENGTH), min(len(words), end + MAX_CONTEXT_LENGTH))
    unlinked_indices = {index for index in window if index not in linked_indices}
    context_start, context_end = _find_span(words, unlinked_indices.union(range(start, end)), start)
    return _Term("".join(words[context_start:start]), "".join(words[start:end]), "".join(words[end:context_end]))
