"""The public `Translator`, which opens any longtail model on the matching engine."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from longtail.decoding.families import parse_decoding_options
from longtail.errors import require, require_modules
from longtail.inference.exported import load_export
from longtail.inference.model_directory import find_models, read_model_info
from longtail.inference.text import TextTranslator, Translation
from longtail.machine import check_hardware
from longtail.progress import logger
from longtail.storage.paths import expand_user_path
from longtail.storage.schema import to_dict


class Translator:
    """Translates with a model directory, the student of a run directory, or an export, which needs no torch.

    A line's translation does not depend on the other lines of a call. An instance can be shared among threads.

    Args:
        path: the model directory, run directory or export.
        glossary: source terms with their required translations, as a mapping or a file in any corpus format.
        encoding, columns: apply to a `glossary` file, as they do to a corpus.
        device: "auto", "cpu", "cuda" or "cuda:N". For an export, "auto" is the CPU.
        precision: "fp32", "bf16" or "auto". Default: fp32, or the precision that an export was written in.
        options: decoding options of the model's family, such as `beam`, which override those stored in the model.
    """

    def __init__(
        self,
        path: str | Path,
        *,
        glossary: str | Path | Mapping[str, str] | None = None,
        encoding: str | None = None,
        columns: str | None = None,
        device: str = "auto",
        precision: str | None = None,
        **options: Any,
    ) -> None:
        self.model_directory = directory = find_models(path, ("student", "teacher"))[0]
        self.info = read_model_info(directory)
        self.languages = self.info.languages
        self.options = parse_decoding_options(self.info.family, self.info.decoding | options)
        require(
            isinstance(glossary, str | PathLike) or (encoding is None and columns is None),
            "--encoding and --columns apply only to a --glossary file",
        )
        terms = None
        if glossary is not None:
            from longtail.corpus.glossary import load_glossary

            terms = load_glossary(glossary, self.languages, encoding, columns)
        text_translator = self._load_model(device, precision)
        processor = replace(text_translator.processor, glossary=terms)
        self.text_translator = replace(text_translator, processor=processor)

    def translate(self, lines: Iterable[str], batch_size: int | None = None, **options: Any) -> list[str]:
        """Return one translation for each of `lines`, in order.

        `batch_size` is in sentences; by default, batches are sized for throughput. `options`, such as `beam=2`,
        override the decoding options for this call only.
        """
        return [translation.text for translation in self.translate_scored(lines, batch_size, **options)]

    def translate_scored(
        self, lines: Iterable[str], batch_size: int | None = None, **options: Any
    ) -> list[Translation]:
        """As `translate`, but each result has the line's `confidence` and `passes` beside its `text`."""
        require(not isinstance(lines, str), "translate takes a list of lines, not one string")
        require(batch_size is None or batch_size >= 1, f"batch_size must be at least 1, not {batch_size}")
        return self._override_options(options).translate(list(lines), batch_size)

    def translate_document(self, path: str | Path, batch_size: int | None = None, **options: Any) -> bytes:
        """Return the PO or XLIFF file at `path`, with its untranslated units filled and marked for review.

        `batch_size` and `options` are as for `translate`. The numbers of filled and skipped units are logged.
        """
        from longtail.documents.formats import read_document
        from longtail.documents.segments import translate_segments

        document = read_document(expand_user_path(path), self.languages)
        translations = translate_segments(document.segments, lambda lines: self.translate(lines, batch_size, **options))
        data = document.serialize(translations)
        logger.info(f"{path}: {document.format_summary()}")
        return data

    def translate_corpus_lines(self, lines: Sequence[str]) -> list[str]:
        """Return the translations of `lines` for distillation: a blank hypothesis gives "", rather than the source."""
        return self.text_translator.translate_corpus_lines(lines)

    def _load_model(self, device: str, precision: str | None) -> TextTranslator:
        directory = self.model_directory
        if self.info.export:
            check_hardware(device, "auto")
            export_precision = self.info.export["precision"]
            require(
                precision in (None, "auto", export_precision),
                f"{directory} was exported in {export_precision}, and cannot run in {precision}",
            )
            return load_export(directory, self.info, self.options, device)
        require_modules(f"{directory} is not an export, and running it", "`longtail export` makes one", "torch")
        from longtail.models.engine import load_translator
        from longtail.models.hardware import Hardware

        return load_translator(directory, self.info, self.options, Hardware.choose(device, precision or "fp32"))

    def _override_options(self, overrides: dict[str, Any]) -> TextTranslator:
        if not overrides:
            return self.text_translator
        options = parse_decoding_options(self.info.family, to_dict(self.options) | overrides)
        return self.text_translator.with_options(options)
