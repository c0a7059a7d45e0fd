"""Learn each language's `TextProfile` from a corpus: its words, letter case, punctuation and number format."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable

import numpy as np

from longtail.corpus.unit_names import get_unit_names
from longtail.protection import numbers
from longtail.protection.delimiters import QUOTE, find_delimiters
from longtail.protection.lexicon import UNIT, Lexicon, fold_case
from longtail.protection.profile import TextProfile
from longtail.protection.punctuation import FINAL_MARKS, localize_marks
from longtail.protection.spans import WORD_CHARACTER, match_tag_pairs
from longtail.protection.word_table import (
    OFTEN_TITLE,
    OFTEN_UPPER,
    TITLE,
    UPPER,
    USUALLY_TITLE,
    USUALLY_UPPER,
    WORD,
    WordTable,
    get_form,
)
from longtail.text.languages import get_dominant_script, get_language_code
from longtail.text.vocabulary import MAX_RARE_FREQUENCY, SLOTS

SAMPLE_PAIRS = 2_000_000
TAUGHT_FINAL_MARKS = "!?:"  # augmentation adds those that a corpus lacks
MIN_FINAL_MARK_RATIO = 0.005  # of the lines
_MAX_NAME_FREQUENCY, _MIN_COPIED_RATIO = 20, 0.75  # a word this rare, and copied this often, is a name
_NOUN_RATIO = 0.18  # of the words inside a sentence; German capitalises over a quarter, English under a tenth
_TRANSLITERATION_COUNT = 20_000  # distinct names from which a model may learn to spell one in another script
_ENDING_COUNT, _MIN_EVIDENCE, _MIN_SENTENCE_CHARACTERS = 10, 10, 120
_OFTEN_RATIO, _MAX_COMMON_WORDS, _MAX_TARGET_WORDS, _LANGUAGE_RATIO = 0.2, 20_000, 5000, 10
_LEARNT_UNIT_FREQUENCY = 200  # a model that has seen a unit this often after a number inflects it better than CLDR
_MAX_STORED_DIGITS = 4
_TOKEN = re.compile(rf"({numbers.NUMBER.pattern})({WORD_CHARACTER}*+)|{WORD_CHARACTER}++")
_is_code = re.compile(r"[\d_]").search


class _SideStatistics:
    """The counts of one side of a corpus."""

    def __init__(self) -> None:
        self.words, self.copied_words = Counter[str](), Counter[str]()
        self.forced_capitals = Counter[str]()  # at the start of a line, or in a line in capitals
        self.folded_units = Counter[str]()
        self.characters, self.copied_characters = Counter[str](), Counter[str]()  # in lines that contain each
        self.group_separators, self.decimal_separators = Counter[str](), Counter[str]()
        self.amount_words, self.words_after_numbers = Counter[str](), Counter[str]()
        self.final_marks, self.quotes = Counter[str](), Counter[tuple[str, str]]()
        self.lengths = Counter[int]()

    def add_line(self, line: str) -> list[str]:
        """Count `line`, and return its words."""
        words = []
        for token in _TOKEN.finditer(line):
            if not token[1]:
                words.append(token[0])
            elif token[2]:
                words.append(numbers.get_suffix_key(token[2]))
            elif grouped := numbers.GROUPED.fullmatch(token[1]):
                self.group_separators[grouped[1]] += 1
            elif decimal := numbers.DECIMAL.fullmatch(token[1]):
                self.decimal_separators[decimal[1]] += 1
        self.words.update(words)
        self.forced_capitals.update(words if line.isupper() else words[:1])
        self.folded_units.update(UNIT.findall(fold_case(line)))
        self.final_marks[line[-1:]] += 1
        self.lengths[len(line)] += 1
        spans = find_delimiters(line)
        for index, partner in match_tag_pairs(spans).items():
            if index < partner and spans[index].family == QUOTE:
                self.quotes[spans[index].text, spans[partner].text] += 1
        return words

    def add_numbers(self, line: str, translation: str) -> None:
        """Count the words after numbers, and among them those after a number whose separators were swapped."""
        for match in numbers.NUMBER.finditer(line):
            if next_word := numbers.NEXT_WORD.match(line, match.end()):
                swapped, word = match[0].translate({ord("."): ",", ord(","): "."}), next_word[1].casefold()
                self.words_after_numbers[word] += 1
                if numbers.DECIMAL.fullmatch(match[0]) or (len(word) > 4 and numbers.GROUPED.fullmatch(match[0])):
                    self.amount_words[word] += (swapped in translation) - (match[0] in translation)

    def compute_flags(self) -> dict[str, int]:
        """Return the word table's content, which leaves out names and codes."""
        forms = defaultdict(list)
        for word in self.words:
            forms[word.casefold()].append(word)
        flags = {numbers.get_amount_key(word): TITLE for word, count in self.amount_words.items() if count > 2}
        for key, spellings in forms.items():
            count = sum(self.words[word] for word in spellings)
            copied_count = sum(self.copied_words[word] for word in spellings)
            is_name = count <= _MAX_NAME_FREQUENCY and copied_count >= _MIN_COPIED_RATIO * count
            if is_name or _is_code(key.removeprefix("0")):
                continue
            inner_counts = Counter[int]()
            for word in spellings:
                inner_counts[get_form(word)] += self.words[word] - self.forced_capitals[word]
            usual_form = max(inner_counts, key=lambda form: (inner_counts[form], -form)) if inner_counts.total() else 0
            flags[key] = sum(inner_counts) | {TITLE: USUALLY_TITLE, UPPER: USUALLY_UPPER}.get(usual_form, 0)
            for form, flag in ((TITLE, OFTEN_TITLE), (UPPER, OFTEN_UPPER)):
                flags[key] |= flag * (inner_counts[form] > max(2, _OFTEN_RATIO * inner_counts.total()))
        return flags

    def compute_common_words(self, flags: dict[str, int]) -> dict[str, int]:
        """Return the frequent words, without names, in occurrences per million words and by descending frequency."""
        total = self.folded_units.total()
        return {
            unit: max(1, round(1e6 * count / total))
            for unit, count in self.folded_units.most_common(_MAX_COMMON_WORDS)
            if count > MAX_RARE_FREQUENCY
            and all(word.casefold() in flags for word in re.findall(f"{WORD_CHARACTER}+", unit))
        }

    def compute_alphabet(self) -> str:
        """Digits are always readable, since no number reaches the model. So is a letter seen in either case."""
        letters = {character for character in self.characters if character.isalpha()}
        letters |= {other for letter in letters for other in (letter.upper(), letter.lower()) if len(other) == 1}
        symbols = {
            character
            for character, count in self.characters.items()
            if count > _MAX_NAME_FREQUENCY
            or (unicodedata.category(character)[0] != "S" and self.copied_characters[character] < count / 2)
        }
        return "".join(sorted({*letters, *symbols, *" 0123456789"}.difference(SLOTS)))

    def compute_separators(self) -> list[str]:
        groups, points = self.group_separators, self.decimal_separators
        point = max(points, key=points.__getitem__, default=".")
        group = max(groups.keys() - {point}, key=lambda separator: (groups[separator], separator), default="")
        return [group, point] if min(groups[group], points[point]) >= _MIN_EVIDENCE else []

    def compute_final_marks(self) -> str:
        min_count = MIN_FINAL_MARK_RATIO * self.final_marks.total()
        marks = [mark for mark, count in self.final_marks.most_common() if count >= min_count and mark in FINAL_MARKS]
        return "".join(sorted(marks, key=lambda mark: mark in "!?:,;…！？：，、；"))


def learn_profiles(
    pairs: Iterable[tuple[str, str]], languages: tuple[str, str], has_slots: bool = True, is_verbatim: bool = False
) -> tuple[TextProfile, TextProfile]:
    """Return the profile for a model that reads the source side of `pairs`, and for one that reads the target side.

    `has_slots` and `is_verbatim` state how those models are trained; see `TextProfile`.
    """
    sides = _SideStatistics(), _SideStatistics()
    for pair in pairs:
        words = [side.add_line(line) for side, line in zip(sides, pair, strict=True)]
        characters = set(pair[0]), set(pair[1])
        shared_words, shared_characters = set(words[0]).intersection(words[1]), characters[0] & characters[1]
        for index, side in enumerate(sides):
            side.characters.update(characters[index])
            side.copied_characters.update(shared_characters)
            if shared_words:
                side.copied_words.update(filter(shared_words.__contains__, words[index]))
            if not characters[index].isdisjoint("0123456789"):
                side.add_numbers(pair[index], pair[1 - index])
    flags = [side.compute_flags() for side in sides]
    source, target = (
        _build_profile(sides[::step], flags[::step], languages[::step], has_slots, is_verbatim) for step in (1, -1)
    )
    return source, target


def remove_names(line: str, profile: TextProfile) -> str:
    """Return `line` without the names, codes and long numbers that a vocabulary must not store."""

    def replace_word(match: re.Match[str]) -> str:
        word = match[0]
        is_kept = len(word) <= _MAX_STORED_DIGITS if word.isdecimal() else len(word) == 1 or word in profile.words
        return word if is_kept else " "

    return WORD.sub(replace_word, line)


def _build_profile(
    sides: tuple[_SideStatistics, ...],
    flags: list[dict[str, int]],
    languages: tuple[str, ...],
    has_slots: bool,
    is_verbatim: bool,
) -> TextProfile:
    (source, target), words = sides, flags[0]
    inner_words = source.words - source.forced_capitals
    capital_counts = [count for word, count in inner_words.items() if word.istitle()]
    endings = Counter(
        word[-size:] for word in words for size in (1, 2, 3) if len(word) >= size + 4 and word[:-size] in words
    )
    lengths, counts = np.array(sorted(source.lengths.items())).T
    usual_max_length = lengths[np.searchsorted(counts.cumsum(), 0.999 * counts.sum())]
    script = get_dominant_script(source.characters)
    has_same_script = script == get_dominant_script(target.characters)
    separators = source.compute_separators() + target.compute_separators()

    final_marks = source.compute_final_marks()
    if final_marks and not is_verbatim:
        final_marks += "".join(
            localize_marks(mark, get_language_code(languages[0])).strip() for mark in TAUGHT_FINAL_MARKS
        )
    quotes = [list(pair) for pair, count in target.quotes.most_common(1) if count >= _MIN_EVIDENCE]
    common_words = source.compute_common_words(words)
    target_words = {
        word: frequency > _LANGUAGE_RATIO * common_words.get(word, 0)
        for word, frequency in list(target.compute_common_words(flags[1]).items())[:_MAX_TARGET_WORDS]
        if _LANGUAGE_RATIO * frequency >= common_words.get(word, 0)
    }
    unit_names = get_unit_names(languages[0], languages[1]).items()
    units = {
        name: (patterns, 0)
        for name, patterns in unit_names
        if source.words_after_numbers[name] < _LEARNT_UNIT_FREQUENCY
    }
    return TextProfile(
        words=WordTable.build(words),
        alphabet=source.compute_alphabet(),
        endings=[ending for ending, count in endings.most_common(_ENDING_COUNT) if count >= _MIN_EVIDENCE],
        max_sentence_characters=max(_MIN_SENTENCE_CHARACTERS, int(1.25 * usual_max_length)),
        capitalizes_nouns=script != "CJK" and sum(capital_counts) > _NOUN_RATIO * inner_words.total(),
        has_same_script=has_same_script,
        copies_names=has_same_script or len(capital_counts) < _TRANSLITERATION_COUNT,
        separators=separators if len(separators) == 4 else [],
        has_slots=has_slots,
        is_verbatim=is_verbatim,
        final_marks="".join(dict.fromkeys(final_marks)),
        target_quotes=quotes[0] if quotes else [],
        common_words=common_words,
        target_words=target_words,
        units=Lexicon.seal(units) if units else None,
    )
