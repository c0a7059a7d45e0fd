"""One sentence as the model reads it, and the restoration of its translation."""

import re
from typing import NamedTuple

from longtail.protection.casing import convert_to_upper_case
from longtail.protection.markup import remove_invented_markup
from longtail.protection.punctuation import add_inverted_mark, localize_marks, normalize_marks, split_final_marks
from longtail.protection.slots import restore_markers
from longtail.protection.spans import MARKERS, SpanTable
from longtail.protection.structure import Frame
from longtail.protection.word_marks import Accelerator, insert_accelerator
from longtail.text.lines import normalize_whitespace

_MARKER = re.compile(f"[{MARKERS}]")


class Sentence(NamedTuple):
    text: str  # the model's input
    frame: Frame
    table: SpanTable
    slots: dict[str, str]  # by marker
    final_marks: str | None = None  # normalized; None leaves the end of the output to the model
    is_all_caps: bool = False
    accelerators: tuple[Accelerator, ...] = ()
    escapes_apostrophes: bool = False  # the source has \'

    def restore(self, output: str, language: str) -> str:
        """Return the translation in `language` for the model's `output`, or "" if the model wrote nothing."""
        frame, output = self.frame, _MARKER.sub("", output)  # byte tokens can spell any character
        body, model_marks = split_final_marks(normalize_whitespace(remove_invented_markup(output)))
        if not (body or model_marks or self.slots):
            return ""
        if self.is_all_caps:
            body = convert_to_upper_case(body, language)
        body = restore_markers(body, frame.core, self.slots, self.table)
        for accelerator in self.accelerators:
            body = insert_accelerator(body, accelerator)
        if self.escapes_apostrophes:
            body = body.replace("'", "\\'")

        marks = model_marks if self.final_marks is None else self._choose_final_marks(body, model_marks, language)
        body = add_inverted_mark(body, self.final_marks or "", language)
        if frame.displaced and body.endswith(frame.displaced):
            body, marks = body.removesuffix(frame.displaced), marks + frame.displaced
        return self.table.render(frame.prefix + body + frame.enclosing + marks + frame.suffix)

    def render_untranslated(self) -> str:
        """Return the source, with the target text of its spans."""
        frame = self.frame
        core = frame.core.removesuffix(frame.displaced)
        for accelerator in self.accelerators:
            core = insert_accelerator(core, accelerator)
        return self.table.render(
            frame.prefix + core + frame.enclosing + frame.final_marks + frame.displaced + frame.suffix
        )

    def _choose_final_marks(self, body: str, model_marks: str, language: str) -> str:
        """The source's marks, spelt as the model spelt them if it wrote the same ones."""
        assert self.final_marks is not None
        if model_marks == self.final_marks == ".":
            return model_marks
        normalized = normalize_marks(model_marks, language)
        has_abbreviation = self.final_marks != "." and normalized == "." + self.final_marks != "."  # as in "Nr.:"
        # A full stop is the unmarked ending. Japanese, for one, also ends a question with it.
        is_translated = self.final_marks == "." and (normalized in ("?", "!") or body.endswith(tuple("\"”“»」')")))
        if normalized == self.final_marks or has_abbreviation or (is_translated and len(normalized) <= 1):
            return model_marks
        return localize_marks(self.final_marks, language)
