"""From a line to the sentences that a model reads, and from their translations back to a line."""

import html
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

from longtail.protection.casing import truecase
from longtail.protection.codes import CODE_START
from longtail.protection.delimiters import BRACKET, QUOTE, find_delimiters, merge_nested_tags
from longtail.protection.glossary import Glossary
from longtail.protection.hints import fit_hint
from longtail.protection.icu import hoist_selector
from longtail.protection.lexicon import UNIT, fold_case
from longtail.protection.markup import attach_signs, find_markup
from longtail.protection.names import mask_names, mask_unseen, merge_joined_values
from longtail.protection.numbers import mask_numbers
from longtail.protection.profile import TextProfile
from longtail.protection.punctuation import WIDE_MARKS, get_default_quotes, localize_marks, normalize_marks
from longtail.protection.sentence import Sentence
from longtail.protection.sentences import find_clause_ends, find_sentence_ends
from longtail.protection.slots import assign_slots, insert_slots
from longtail.protection.spans import (
    MARKERS,
    MARKERS_PER_KIND,
    Kind,
    Span,
    SpanTable,
    find_markers,
    get_marker_range,
    replace_spans,
)
from longtail.protection.spelling import SpellingCorrector
from longtail.protection.structure import Frame, split_frame, split_list_markers
from longtail.protection.word_marks import (
    lift_accelerators,
    move_tags_out_of_words,
    remove_invisible_marks,
    unescape_apostrophes,
)
from longtail.protection.word_table import USUALLY_TITLE, USUALLY_UPPER
from longtail.text.languages import get_language_code
from longtail.text.lines import has_letters, normalize_whitespace
from longtail.text.vocabulary import SLOTS

_LINE_BREAK = re.compile(r"[\n\r\v\f\x1c-\x1e\x85\u2028\u2029]")
_RESERVED = re.compile(f"[{MARKERS}{SLOTS}]+")
_BREAKS = re.compile(f"([{get_marker_range(Kind.BREAK)}]+)")
_is_dotted_name = re.compile(r"\w[\w.-]*").fullmatch
_LETTERS = "[A-Za-zÀ-ÖØ-öø-ɏА-я]++"
_match_plain_sentence = re.compile(rf"({_LETTERS}(?:(?: |, |-){_LETTERS})*+)(?<![wW]{{3}})(\.?)").fullmatch
_MAX_CHUNK_CHARACTERS = MARKERS_PER_KIND // 3  # a character can end up in up to three spans, as spans are merged
_MIN_TARGET_WORDS, _MIN_TARGET_RATIO, _TARGET_WORDS_PER_SOURCE_WORD = 2, 0.4, 8
_NO_SPANS = SpanTable()

Parts = list[str | Sentence]  # text between the sentences is final


@dataclass(frozen=True)
class TextProcessor:
    """Without a `profile`, only structure and the spans that are recognised by their form are protected."""

    languages: tuple[str, str] = ("", "")
    profile: TextProfile | None = None
    glossary: Glossary | None = None

    @classmethod
    def create(cls, languages: tuple[str, str], profile: TextProfile | None) -> TextProcessor:
        """Return the processor for a model with this `profile`, from the language tags of its source and target."""
        return cls((get_language_code(languages[0]), get_language_code(languages[1])), profile)

    @property
    def has_slots(self) -> bool:
        """If not, spans are left out of the model's input, and the model writes names and numbers itself."""
        return bool(self.profile and self.profile.has_slots)

    def preprocess(self, line: str, splits_sentences: bool = True) -> Parts:
        """Return the sentences of `line` for the model, between the text that it does not get to see.

        Without `splits_sentences`, several sentences stay together, as they do in a corpus.
        """
        if (plain := self._preprocess_plain_line(line)) is not None:
            return plain
        line = unicodedata.normalize("NFC", _LINE_BREAK.sub(" ", line))
        if not has_letters(line):
            return [line]
        if self.profile and self.profile.is_verbatim:
            return [self._preprocess_verbatim(line)]
        parts, line = Parts(), hoist_selector(line)
        for start, end in pairwise([0, *find_clause_ends(line, _MAX_CHUNK_CHARACTERS)]):
            table = SpanTable()
            for index, block in enumerate(_BREAKS.split(self._mask_markup(line[start:end], table))):
                parts += [table.render(block)] if index % 2 else self._preprocess_block(block, table, splits_sentences)
        return [part for part in parts if part]

    def postprocess(self, sentence: Sentence, output: str) -> str:
        """Return the translation of `sentence` for the model's `output`, or "" if the model wrote nothing."""
        return sentence.restore(output, self.languages[1])

    @staticmethod
    def join_parts(parts: Parts, translations: list[str]) -> str:
        """Return the line for `parts`, given a translation of each of their sentences.

        Chinese and Japanese put no space between two sentences; other languages do.
        """
        if len(parts) == len(translations) == 1:
            return translations[0]
        remaining = iter(translations)
        texts = [part if isinstance(part, str) else next(remaining) for part in parts]
        for index, (previous, part) in enumerate(pairwise(parts), 1):
            if isinstance(previous, str):
                continue
            if texts[index - 1].rstrip("”").endswith(WIDE_MARKS) and not previous.frame.suffix:
                texts[index] = texts[index].lstrip(" ")
            elif previous.frame.final_marks.endswith(WIDE_MARKS) and (isinstance(part, Sentence) or part[0].isalnum()):
                texts[index] = " " * (texts[index - 1][-1:].isascii() and texts[index - 1][-1:] != " ") + texts[index]
        return "".join(texts)

    def find_spans(self, line: str) -> list[Span]:
        """Return the spans that `preprocess` would protect in a line of a corpus, with their offsets in it."""
        table = SpanTable()
        masked = table.mask(line, self._find_markup(line))
        masked = self._mask_numbers(table.mask(masked, find_delimiters(masked)), table)
        return table.locate_spans(self._mask_words(masked, table))

    def normalize_words(self, text: str) -> str:
        """Return `text` truecased and with its typos corrected, as the model would read it."""
        if not self.profile:
            return text
        text = truecase(text, self.profile, self.languages[0])[0]
        return self._corrector.correct(text, UNIT.findall(fold_case(text)))

    def _preprocess_plain_line(self, line: str) -> Parts | None:
        """A shortcut for one sentence of ordinary words, in which the other steps would find nothing."""
        profile = self.profile
        if not profile or self.glossary or profile.is_verbatim or len(line) > profile.max_sentence_characters:
            return None
        match = _match_plain_sentence(line)
        if not match or not line[1:].islower() or not profile.characters.issuperset(match[1]):
            return None
        core, full_stop = match.groups()
        units = fold_case(core).replace(",", "").replace("-", " ").split()
        if self._is_target_language(units):
            return [line]
        if (profile.has_slots and units[0] not in profile.words) or not profile.final_marks.startswith(full_stop):
            return None
        frame = Frame("", core, "", full_stop, "")
        return [Sentence(self._replace_words(core, units) + full_stop, frame, _NO_SPANS, {}, full_stop or None)]

    def _preprocess_verbatim(self, line: str) -> str | Sentence:
        """As the papers' models do, this one reads the line as it is, except for what the caller has marked."""
        table = SpanTable()
        spans = [span for span in self._find_markup(line) if self.has_slots or span.text[0] == CODE_START]
        masked = self._mask_terms(table.mask(line, spans), table)
        masked = self._mask_words(self._mask_numbers(masked, table), table) if self.has_slots else masked
        return self._build_sentence(Frame("", masked, "", "", ""), table)

    def _find_markup(self, line: str) -> list[Span]:
        """With the characters that would otherwise be taken for markers or slots."""
        spans = find_markup(line)
        if not line.isascii() and _RESERVED.search(line):
            blanked = replace_spans(line, (span._replace(text=" " * (span.end - span.start)) for span in spans))
            spans = sorted(spans + [Span(*match.span(), Kind.SIGN, match[0]) for match in _RESERVED.finditer(blanked)])
        return spans

    def _mask_markup(self, line: str, table: SpanTable) -> str:
        """An escaped letter or apostrophe is a part of its word. A dotted name waits for the glossary (Node.js)."""
        spans = self._find_markup(line)
        entities = [span._replace(text=html.unescape(span.text)) for span in spans if span.text[0] == "&"]
        if entities := [span for span in entities if span.text.isalpha() or span.text in ("'", "’", "\u00ad")]:
            line = replace_spans(line, entities)
            spans = self._find_markup(line)
        spans = [span for span in spans if not (self.glossary and _is_dotted_name(span.text))]
        return table.mask(line, attach_signs(line, spans))

    def _mask_terms(self, masked: str, table: SpanTable) -> str:
        return table.mask(masked, self.glossary.find(masked)) if self.glossary else masked

    def _preprocess_block(self, block: str, table: SpanTable, splits_sentences: bool) -> Parts:
        """`block` is masked text between two breaks, such as a table cell or the branch of a plural."""
        if not has_letters(block) or self._is_target_language(UNIT.findall(fold_case(block))):
            return [table.render(block)]
        known_words = self.profile.words if self.profile else ()
        list_markers, text = split_list_markers(block, self.languages[0])
        escapes_apostrophes = "\\'" in text or '\\"' in text
        text = remove_invisible_marks(unescape_apostrophes(text) if escapes_apostrophes else text, self._apostrophe)
        text, accelerators = lift_accelerators(text, known_words)
        if self.glossary:
            text = self._mask_terms(text, table)
            text = table.mask(text, [span for span in find_markup(text) if _is_dotted_name(span.text)])
        text = table.mask(text, find_delimiters(text, self._target_quotes))
        text = merge_nested_tags(move_tags_out_of_words(text, table, known_words), table)

        parts: Parts = [table.render(list_markers)]
        for masked, is_cut in self._split_sentences(text) if splits_sentences else [(text, False)]:
            if len(masked) < len(text) and self._is_target_language(UNIT.findall(fold_case(masked))):
                parts.append(table.render_source(masked))
                continue
            sentence = self._preprocess_sentence(masked, table, is_cut)
            local_accelerators = tuple(mark for mark in accelerators if mark.word in table.render_source(masked))
            accelerators = [mark for mark in accelerators if mark not in local_accelerators]
            sentence = sentence._replace(accelerators=local_accelerators, escapes_apostrophes=escapes_apostrophes)
            parts.append(sentence if has_letters(sentence.frame.core) else sentence.render_untranslated())
        return parts

    def _split_sentences(self, text: str) -> Iterator[tuple[str, bool]]:
        """Each sentence or clause with the spaces before it, and whether it was cut out of a longer sentence."""
        max_characters = self.profile.max_sentence_characters if self.profile else len(text)
        for start, end in pairwise([0, *find_sentence_ends(text, self.languages[0])]):
            sentence = text[start:end]
            for clause_start, clause_end in pairwise([0, *find_clause_ends(sentence, max_characters)]):
                yield sentence[clause_start:clause_end], clause_end < len(sentence)

    def _preprocess_sentence(self, masked: str, table: SpanTable, is_cut: bool) -> Sentence:
        masked, is_all_caps = self._mask_numbers(masked, table), False
        frame = split_frame(masked, table, self._is_readable)
        if self.profile:
            core, is_all_caps = truecase(frame.core, self.profile, self.languages[0])
            core = self._mask_words(core, table)
            frame = frame._replace(core=core)
        sentence = self._build_sentence(frame, table)
        return sentence._replace(is_all_caps=is_all_caps, final_marks=sentence.final_marks or ("" if is_cut else None))

    def _mask_numbers(self, masked: str, table: SpanTable) -> str:
        return (
            mask_numbers(masked, table, self.profile, self.languages[0]) if self.profile and self.has_slots else masked
        )

    def _mask_words(self, masked: str, table: SpanTable) -> str:
        if self.profile:
            masked = mask_unseen(masked, table, self.profile)
            masked = mask_names(masked, table, self.profile) if self.has_slots else masked
        return merge_joined_values(masked, table)

    def _build_sentence(self, frame: Frame, table: SpanTable) -> Sentence:
        text = frame.core
        if self.profile:
            if not self.has_slots:  # such a model has learnt to write quotes and brackets itself
                text = re.sub(f"[{MARKERS}]", lambda match: self._unmask_delimiter(match[0], table), text)
                frame = frame._replace(core=text)
            if not text.isascii():
                text = re.sub(r"[^\S ]", lambda match: match[0] if self._is_readable(match[0]) else " ", text)
            text = self._replace_words(text, UNIT.findall(fold_case(text)))
        markers = find_markers(text)
        slots = assign_slots(markers) if self.has_slots else dict.fromkeys(markers, "")
        final_marks = normalize_marks(frame.final_marks, self.languages[0])
        text = normalize_whitespace(insert_slots(text, slots) if slots else text) + self._choose_input_mark(
            frame.final_marks, final_marks
        )
        return Sentence(text, frame, table, slots, final_marks or None)

    def _replace_words(self, text: str, units: list[str]) -> str:
        """Correct typos, and put hints in place of rare words."""
        assert self.profile
        if not self.profile.is_verbatim and (corrected := self._corrector.correct(text, units)) != text:
            text, units = corrected, UNIT.findall(fold_case(corrected))
        if not self.profile.hints:
            return text
        hints = [
            fit_hint(hint, text) for hint, _ in self.profile.hints.find(text, units) if not self._is_name(hint, text)
        ]
        return replace_spans(text, hints) if hints else text

    def _choose_input_mark(self, source_marks: str, normalized: str) -> str:
        """The model reads one final mark that it knows: the source's, or else a full stop."""
        if not source_marks or not self.profile:
            return source_marks
        known_marks = self.profile.final_marks
        candidates = source_marks + localize_marks(normalized[-1:], self.languages[0])
        mark = next((mark for mark in reversed(candidates) if mark in known_marks), known_marks[:1])
        return source_marks if source_marks.strip() == mark and self._is_readable(source_marks[0]) else mark

    def _is_name(self, hint: Span, text: str) -> bool:
        """An initial, or a word with a capital inside the sentence that usually has none, such as Amber or Baker."""
        assert self.profile
        if hint.end - hint.start == 1 and text[hint.start].isupper():
            return True
        if not hint.start or not text[hint.start].isupper() or self.profile.capitalizes_nouns:
            return False
        return not self.profile.words.get_flags(text[hint.start : hint.end].split()[0]) & (
            USUALLY_TITLE | USUALLY_UPPER
        )

    def _is_target_language(self, units: list[str]) -> bool:
        if not self.profile or len(self._target_only_words.intersection(units)) < _MIN_TARGET_WORDS:
            return False
        target_words, common_words = self.profile.target_words, self.profile.common_words
        source_count = sum(unit in common_words and unit not in target_words for unit in units)
        target_count = sum(unit in self._target_only_words for unit in units)
        return target_count > max(_MIN_TARGET_RATIO * len(units), _TARGET_WORDS_PER_SOURCE_WORD * source_count)

    def _is_readable(self, character: str) -> bool:
        return character in self.profile.characters if self.profile else unicodedata.category(character) != "So"

    def _unmask_delimiter(self, marker: str, table: SpanTable) -> str:
        source = table.render_source(marker)
        return source if table.families[marker] in (QUOTE, BRACKET) and all(map(self._is_readable, source)) else marker

    @cached_property
    def _corrector(self) -> SpellingCorrector:
        assert self.profile
        return SpellingCorrector(self.profile, self.languages[0])

    @cached_property
    def _target_only_words(self) -> frozenset[str]:
        target_words = self.profile.target_words if self.profile else {}
        return frozenset(word for word, is_exclusive in target_words.items() if is_exclusive)

    @cached_property
    def _apostrophe(self) -> str | None:
        """The apostrophe that the model knows, if it knows only one."""
        marks = [mark for mark in "'’" if self.profile and mark in self.profile.characters]
        return marks[0] if len(marks) == 1 else None

    @cached_property
    def _target_quotes(self) -> tuple[str, str] | None:
        learnt = self.profile.target_quotes if self.profile else []
        return (learnt[0], learnt[1]) if learnt else get_default_quotes(self.languages[1])
