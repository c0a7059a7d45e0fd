"""Extract the hint lexicon from the real pairs, and choose the hints that a training pair shows."""

import math
import random
from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Iterator
from itertools import islice

from longtail.corpus.files import Corpus
from longtail.corpus.units import Pair
from longtail.protection.hints import DEFAULT_MAX_FREQUENCY, MAX_FREQUENCY, fit_hint, has_only_known_words
from longtail.protection.lexicon import UNIT, Lexicon, PlainEntries, fold_case, is_contracted
from longtail.protection.profile import TextProfile
from longtail.protection.spans import Span
from longtail.protection.word_table import USUALLY_TITLE, USUALLY_UPPER
from longtail.text.words import count_words, split_words
from longtail.training.aligned_pairs import AlignedPair, Choices

SAMPLED_PAIRS, MAX_ENTRIES = 500_000, 100_000
_MAX_PHRASE_WORDS = 4
_FUNCTION_WORD_RATIO = 0.02  # of the pairs; a more frequent target does not translate anything rare
_MIN_LINK_RATIO = 0.25  # of a source's occurrences that have its translation, in any form
_MIN_EVIDENCE = 0.07  # links squared over the target's frequency: one link to a common word is mostly an error
_STEM_LETTERS, _ENDING_LETTERS = 4, 3
_RARE_HINT_RATIO, _COMMON_HINT_RATIO = 0.85, 0.15  # of the matches up to the default frequency limit, and above it

Words = tuple[str, ...]


def extract_lexicon(
    corpus: Corpus, pair_count: int, profiles: tuple[TextProfile, TextProfile], choices: Iterable[Choices]
) -> PlainEntries:
    """Return the likeliest translation of each rare word of `corpus`, and of each rare phrase that one word translates.

    `profiles` are those of its two sides, and `choices` the alignment of each pair.
    Entries with a name or a code are left out.
    """
    stride = math.ceil(pair_count / SAMPLED_PAIRS)

    def read_sample() -> Iterator[Pair]:
        return islice(corpus.lines(), 0, None, stride)

    source_counts, target_counts = count_words(read_sample())[0]
    max_target_count = max(MAX_FREQUENCY, _FUNCTION_WORD_RATIO * min(pair_count, SAMPLED_PAIRS))
    links, keys, target_frequencies = defaultdict[Words, Counter[str]](Counter), dict[Words, str](), dict[str, int]()
    for pair in map(AlignedPair, read_sample(), islice(choices, 0, None, stride), strict=True):
        for source_range, target_range in pair.find_lexical_phrases():
            source = tuple(pair.words[0][index] for index in source_range)
            source_count = min(source_counts[word] for word in source)
            target_count = min(target_counts[pair.words[1][index]] for index in target_range)
            is_rare = source_count <= MAX_FREQUENCY or (len(source) > 1 and target_count <= MAX_FREQUENCY)
            if is_rare and target_count <= max_target_count:
                if is_contracted(pair.text[0], *pair.get_offsets(0, source_range)):
                    continue
                target = pair.get_text(1, target_range)
                target = target if target_range.start else _remove_initial_capital(target, profiles[1])
                links[source][target] += 1
                keys[source], target_frequencies[target] = fold_case(pair.get_text(0, source_range)), target_count

    frequencies = _count_phrases((split_words(source) for source, _ in read_sample()), links)
    entries = {}
    for source in sorted(links, key=frequencies.__getitem__, reverse=True):  # of too many entries, the rarest go
        frequency = frequencies[source]
        best = _choose_translation(links[source], frequency, target_frequencies) if frequency <= MAX_FREQUENCY else None
        if (
            best
            and has_only_known_words(keys[source], profiles[0].words)
            and has_only_known_words(best, profiles[1].words)
        ):
            entries[keys[source]] = best, frequency
    return dict(islice(entries.items(), MAX_ENTRIES))


def merge_hints(earlier: TextProfile, entries: PlainEntries, sources: Iterable[str]) -> Lexicon:
    """Return the hints for a model with the `earlier` profile that is adapted to a new corpus.

    The corpus, with its `sources` and its lexicon `entries`, decides about the phrases that it contains. But a word
    that the model knows without a hint gets none: what is rare in a small corpus may be common elsewhere.
    """
    hints = earlier.hints
    assert hints
    removed = {
        hints.get_key(fold_case(line[span.start : span.end])) for line in sources for span, _ in hints.find(line)
    }
    added = {
        source: entry
        for source, entry in entries.items()
        if hints.look_up(source) or not all(unit in earlier.words for unit in UNIT.findall(source))
    }
    return hints.update(added, removed)


def sample_training_hints(pair: AlignedPair, hints: Lexicon, rng: random.Random) -> Iterator[Span]:
    """Yield hints that are right for this pair's target, so that a model learns to trust them.

    An entry keeps its form where the target has it with another ending or in a compound, which teaches both.
    """
    spans = [
        span
        for span, frequency in hints.find(pair.text[0])
        if rng.random() < (_RARE_HINT_RATIO if frequency <= DEFAULT_MAX_FREQUENCY else _COMMON_HINT_RATIO)
    ]
    phrases = [(pair.get_offsets(0, source), target) for source, target in pair.find_lexical_phrases()] if spans else []
    for span in spans:
        targets = [target for (start, end), target in phrases if start < span.end and span.start < end]
        if len(targets) == 1:
            target = pair.get_text(1, targets[0])
            is_same_word = _has_same_stem(span.text, target) or fold_case(span.text) in fold_case(target)
            yield fit_hint(span if is_same_word else span._replace(text=target), pair.text[0])


def _count_phrases(sentences: Iterable[list[str]], phrases: Container[Words]) -> Counter[Words]:
    counts = Counter[Words]()
    for words in sentences:
        for length in range(1, _MAX_PHRASE_WORDS + 1):
            counts.update(filter(phrases.__contains__, zip(*(words[start:] for start in range(length)), strict=False)))
    return counts


def _choose_translation(links: Counter[str], frequency: int, target_frequencies: dict[str, int]) -> str | None:
    """A translation is supported by its other forms too. Among equals, the most frequent word is the safest."""
    support = {target: sum(links[other] for other in links if _has_same_stem(target, other)) for target in links}

    def get_rank(target: str) -> tuple[int, ...]:
        return support[target] + links[target], -target.count(" "), target_frequencies[target], -len(target)

    candidates = [
        target
        for target, count in support.items()
        if count >= _MIN_LINK_RATIO * frequency and count**2 >= _MIN_EVIDENCE * target_frequencies[target]
    ]
    return max(candidates, key=get_rank, default=None)


def _has_same_stem(first: str, second: str) -> bool:
    length = max(_STEM_LETTERS, len(first) - _ENDING_LETTERS, len(second) - _ENDING_LETTERS)
    return fold_case(first)[:length] == fold_case(second)[:length]


def _remove_initial_capital(phrase: str, profile: TextProfile) -> str:
    is_capitalized = profile.words.get_flags(phrase.split()[0]) & (USUALLY_TITLE | USUALLY_UPPER)
    return phrase if profile.capitalizes_nouns or is_capitalized else phrase[0].lower() + phrase[1:]
