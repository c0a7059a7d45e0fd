"""Put slots and hints into a training pair, as preprocessing will put them into the model's input."""

import random
import re
from collections import Counter
from collections.abc import Iterator

from longtail.corpus.units import Pair
from longtail.protection import numbers
from longtail.protection.delimiters import BRACKET, QUOTE, find_delimiters
from longtail.protection.processor import TextProcessor
from longtail.protection.slots import SLOTS_PER_KIND, assign_slots, insert_slots
from longtail.protection.spans import Kind, Span, SpanTable, forms_one_word, replace_spans
from longtail.text.lines import normalize_whitespace
from longtail.text.words import is_word, split_pairs
from longtail.training.aligned_pairs import AlignedPair
from longtail.training.hints import sample_training_hints

_SYNTHETIC_KINDS = {Kind.NAME: 0.45, Kind.NUMBER: 0.2, Kind.OPEN: 0.35}
_FUNCTION_WORD_RATIO, _FUNCTION_WORD_LETTERS = 0.02, 4  # a word this short, in more of the sentences, is hardly a noun
_MIN_HIDDEN_FREQUENCY = 10  # a rarer word is never hidden, since the model needs each of its occurrences
_ATTEMPTS = 6

AlignedSpans = list[tuple[Span, Span]]  # the same thing in the source and in the target


class PairMasker:
    """Masks the pairs of one block of a corpus."""

    def __init__(self, block: list[Pair], processor: TextProcessor, rng: random.Random) -> None:
        self._processor, self._rng, self._pair_count = processor, rng, len(block)
        self.word_counts = Counter[str](), Counter[str]()  # the sentences that contain each word, by side
        for sides in split_pairs(block):
            for counts, words in zip(self.word_counts, sides, strict=True):
                counts.update(filter(is_word, set(words)))

    def is_content_word(self, word: str) -> bool:
        """Return whether the source `word` is too long or too rare to be a function word."""
        return len(word) > _FUNCTION_WORD_LETTERS or self.word_counts[0][word] < _FUNCTION_WORD_RATIO * self._pair_count

    def mask_pair(self, pair: AlignedPair, adds_spans: bool) -> Pair:
        """Return `pair` with hints, and with slots for the spans that both sides have.

        If `adds_spans`, some aligned phrases also become names or numbers, or get a pair of tags.
        """
        profile, spans = self._processor.profile, AlignedSpans()
        assert profile
        if profile.has_slots:
            spans = self._match_spans(pair.text)
            spans = self._add_synthetic_spans(pair, spans) if adds_spans else spans
        hints = [
            hint
            for hint in (sample_training_hints(pair, profile.hints, self._rng) if profile.hints else ())
            if not any(_conflicts(span, hint.start, hint.end, hint.kind) for span, _ in spans)
        ]
        return self._insert_slots(pair.text, spans, hints) if spans or hints else pair.text

    def _match_spans(self, pair: Pair) -> AlignedSpans:
        """The source's spans that the target has too. Any other is left for the model to read."""
        source, target = pair
        spans = self._processor.find_spans(source)
        if not spans:
            return []
        candidates: list[tuple[Span, Iterator[tuple[int, int]]]] = []
        for family in (QUOTE, BRACKET):  # their characters differ between languages, so they match by order
            sources, targets = ([s for s in side if s.family == family] for side in (spans, find_delimiters(target)))
            if [span.kind for span in sources] == [span.kind for span in targets]:
                candidates += [(span, iter([other[:2]])) for span, other in zip(sources, targets, strict=True)]
        for span in sorted(spans, key=lambda span: span.start - span.end):
            if span.family not in (QUOTE, BRACKET):
                candidates.append((span, self._find_occurrences(source[span.start : span.end], span.text, target)))
        matched, is_taken = AlignedSpans(), bytearray(len(target))
        for span, occurrences in candidates:
            for start, end in occurrences:
                if not any(is_taken[start:end]):
                    is_taken[start:end] = b"\1" * (end - start)
                    matched.append((span, Span(start, end, span.kind, "")))
                    break
        return matched

    @staticmethod
    def _find_occurrences(source_text: str, target_text: str, line: str) -> Iterator[tuple[int, int]]:
        """Where `line` has the span in either form, with any separators in its numbers and any spaces."""
        for text in dict.fromkeys((target_text, source_text)):
            if numbers.NUMBER.fullmatch(text):
                digits = numbers.get_digits(text)
                yield from (m.span() for m in numbers.NUMBER.finditer(line) if numbers.get_digits(m[0]) == digits)
                continue
            pattern = re.escape(text)
            if any(map(str.isdecimal, text)):
                pattern = re.sub(r"(?<=\d)(?:\\\.|,)(?=\d)", "[.,]", pattern)
                pattern = re.sub(r"(?<=\d)(?:\\\s)?(?=[^\d\[\\])", r"\\s?", pattern)
            for match in re.finditer(pattern, line):
                start, end = match.span()
                if not forms_one_word(line[start - 1 : start], text) and not forms_one_word(text, line[end:]):
                    yield start, end

    def _add_synthetic_spans(self, pair: AlignedPair, spans: AlignedSpans) -> AlignedSpans:
        rng, words = self._rng, pair.words
        linked = sorted(i for i, j in pair.links if is_word(words[0][i]) and is_word(words[1][j]))
        nouns = [index for index in linked if self.is_content_word(words[0][index])] or linked
        remaining_count = rng.choice((1, 1, 2, 3))
        for _ in range(_ATTEMPTS * bool(linked)):
            (kind,) = rng.choices(list(_SYNTHETIC_KINDS), list(_SYNTHETIC_KINDS.values()))
            last, reach = rng.choice(nouns), rng.choice((0, 0, 1, 2) if kind == Kind.NAME else (0, 1, 2, 4))
            first = min(index for index in linked if last - reach * (kind != Kind.NUMBER) <= index <= last)
            if not (target_words := pair.project_range(first, last)):
                continue
            ranges = range(first, last + 1), target_words
            # Punctuation has no count, so a phrase that contains any is not hidden either.
            counts = (self.word_counts[side][words[side][index]] for side in (0, 1) for index in ranges[side])
            if kind != Kind.OPEN and min(counts) < _MIN_HIDDEN_FREQUENCY:
                continue
            source, target = (pair.get_offsets(side, ranges[side]) for side in (0, 1))
            if any(_conflicts(old[0], *source, kind) or _conflicts(old[1], *target, kind) for old in spans):
                continue
            if kind == Kind.OPEN:
                tags = zip(source, target, (Kind.OPEN, Kind.CLOSE), strict=True)
                spans = spans + [(Span(i, i, tag, ""), Span(j, j, tag, "")) for i, j, tag in tags]
            else:
                spans = [*spans, (Span(*source, kind, ""), Span(*target, kind, ""))]
            if not (remaining_count := remaining_count - 1):
                break
        return spans

    def _insert_slots(self, pair: Pair, spans: AlignedSpans, hints: list[Span]) -> Pair:
        """Slots mostly start at the first, as they do in translation, but often enough elsewhere to train each."""

        def get_order(span: Span) -> tuple[int, int, int]:
            return span.start, span.end, -span.kind

        spans, table = sorted(spans, key=lambda both: get_order(both[0])), SpanTable()
        markers = [table.add(source.kind, "") for source, _ in spans]
        slots = assign_slots(markers, max(0, self._rng.randrange(-SLOTS_PER_KIND, SLOTS_PER_KIND)))
        lines = []
        for side, line in enumerate(pair):
            masks = [both[side]._replace(text=marker) for both, marker in zip(spans, markers, strict=True)]
            masks = sorted(masks + hints * (side == 0), key=get_order)
            lines.append(normalize_whitespace(insert_slots(replace_spans(line, masks), slots)))
        return lines[0], lines[1]


def _conflicts(span: Span, start: int, end: int, kind: Kind) -> bool:
    """Tags may enclose a whole name or number, and a name may fill a pair of tags. Nothing else overlaps."""
    if kind == Kind.OPEN and span.kind <= Kind.NUMBER:
        return span.start < start < span.end or span.start < end < span.end
    if span.start == span.end:
        return start <= span.start <= end if kind == Kind.OPEN else start < span.start < end
    return span.start < end and start < span.end
