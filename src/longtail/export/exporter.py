"""Export a model, and verify that the export translates as well as the original."""

import shutil
from collections.abc import Iterator, Sequence
from copy import replace
from pathlib import Path
from typing import Any

import numpy as np

from longtail.corpus.units import Pair
from longtail.decoding.arrays import Hypothesis, Ids
from longtail.decoding.families import get_family, parse_decoding_options
from longtail.errors import LongtailError, require_modules
from longtail.evaluation import metrics
from longtail.export.calibration import record_activation_ranges
from longtail.export.card import write_card
from longtail.export.shortlist import build_shortlist
from longtail.inference.exported import get_engine_name, load_export
from longtail.inference.model_directory import ModelInfo, load_processor, read_model_info, write_model_info
from longtail.inference.shortlist import LexicalShortlist
from longtail.inference.text import TextTranslator
from longtail.models.engine import create_torch_engine, load_model
from longtail.models.hardware import Hardware
from longtail.models.non_autoregressive import NonAutoregressiveModel
from longtail.progress import logger
from longtail.protection.profile import TextProfile
from longtail.text.vocabulary import EOS, SPECIAL_TOKEN_COUNT, Vocabulary

MAX_BLEU_LOSS = 0.3
MIN_AGREEMENT = 85  # chrF against the original's output, which detects degradation even with unsuitable references
_RANDOM_LINE_LENGTHS = range(1, 25)  # in tokens
_MIN_FP32_IDENTICAL_RATIO = 0.9  # of the random lines


def require_exporter(family: str) -> None:
    """Raise InputError if `family` has no export, or if a package that writes it is not installed."""
    engine = get_engine_name(family)
    modules = ["onnx", engine] if engine == "onnxruntime" else [engine]
    require_modules(f"exporting a {family} model", "install longtail with its dependencies", *modules)


def export_and_verify(
    model_directory: Path,
    output_directory: Path,
    precisions: Sequence[str],
    valid_pairs: Sequence[Pair],
    hardware: Hardware,
    cache_key: str,
) -> ModelInfo:
    """Export a model in the fastest variant that passes verification, and return the export's manifest.

    Args:
        model_directory: the trained model.
        output_directory: an existing directory, whose content is deleted.
        precisions: the allowed ones of "int8" and "fp32".
        valid_pairs: for calibration and verification. Without them, int8 is not attempted.
        hardware: where the original model runs.
        cache_key: stored in the manifest, to recognize a repeated request.
    """
    exporter = _Exporter(model_directory, valid_pairs, hardware)
    for precision, shortlist in exporter.list_variants(precisions):
        shutil.rmtree(output_directory)
        output_directory.mkdir()
        info = exporter.write(output_directory, precision, shortlist)
        scores = exporter.evaluate(output_directory, info)
        if precision == "fp32":
            exporter.require_identical_output(output_directory, info)
        else:
            bleu_loss, agreement = scores["original_bleu"] - scores["bleu"], scores["agreement"]
            if bleu_loss > MAX_BLEU_LOSS or agreement < MIN_AGREEMENT:
                variant = "int8 with shortlists" if shortlist else "int8"
                logger.warning(f"{variant} failed verification: {bleu_loss:.2f} BLEU lost, {agreement} chrF agreement")
                continue
        assert info.export
        info = replace(info, export=info.export | {"valid": scores, "fingerprint": cache_key})
        info = write_model_info(output_directory, info, info.sha256)
        write_card(output_directory, info, model_directory)
        return info
    raise LongtailError(f"int8 degrades {model_directory}, so nothing was exported; use --precision fp32")


class _Exporter:
    """Translates once with the original model, which yields both the expected outputs and the calibration ranges."""

    def __init__(self, model_directory: Path, valid_pairs: Sequence[Pair], hardware: Hardware) -> None:
        self._model_directory = model_directory
        self._info = info = read_model_info(model_directory)
        self._vocabulary = vocabulary = Vocabulary.load(model_directory)
        self._model = model = load_model(model_directory, info, len(vocabulary), hardware).eval()
        self._engine_name = get_engine_name(info.family)
        self._options = parse_decoding_options(info.family, info.decoding)
        self._validation_options = get_family(info.family).get_validation_options()
        self._sources = [source for source, _ in valid_pairs]
        self._references = [reference for _, reference in valid_pairs]
        rng = np.random.default_rng(0)
        self._random_lines = [
            vocabulary.decode(rng.integers(SPECIAL_TOKEN_COUNT, len(vocabulary), length).tolist())
            for length in _RANDOM_LINE_LENGTHS
        ]
        self._source_token_ids: list[list[int]] = []
        self._output_token_ids: list[list[int]] = []
        engine = create_torch_engine(model, info.family, self._options)

        def search_and_record(source: Ids, max_lengths: Ids) -> list[Hypothesis]:
            hypotheses = engine.search(source, max_lengths)
            self._source_token_ids += [row[row > EOS].tolist() for row in source]
            self._output_token_ids += [hypothesis.token_ids for hypothesis in hypotheses]
            return hypotheses

        processor = load_processor(model_directory, info)
        translator = TextTranslator(replace(engine, search=search_and_record), vocabulary, info.length_ratio, processor)
        fast_translator = replace(translator, engine=create_torch_engine(model, info.family, self._validation_options))
        with record_activation_ranges(model) as self._ranges:
            self._original_outputs = translator.translate_corpus_lines(self._sources)
            # Random lines cause activations that the validation data does not, and so widen the ranges.
            self._random_outputs = fast_translator.translate_corpus_lines(self._random_lines)

    def list_variants(self, precisions: Sequence[str]) -> Iterator[tuple[str, LexicalShortlist | None]]:
        """Yield (precision, shortlist), from the fastest variant to the most accurate."""
        if "int8" in precisions and self._sources:
            if self._engine_name == "onnxruntime" and isinstance(self._model, NonAutoregressiveModel):
                shortlist = build_shortlist(self._model, self._source_token_ids, self._output_token_ids)
                if shortlist:
                    yield "int8", shortlist
            yield "int8", None
        if "fp32" in precisions:
            yield "fp32", None

    def write(self, output_directory: Path, precision: str, shortlist: LexicalShortlist | None) -> ModelInfo:
        is_int8 = precision == "int8"
        if self._engine_name == "onnxruntime":
            from longtail.export.onnx import write_onnx

            write_onnx(self._model, self._info, output_directory, self._ranges if is_int8 else None, shortlist)
        else:
            from longtail.export.ctranslate import write_ctranslate2_model

            write_ctranslate2_model(self._model, self._vocabulary, output_directory, is_int8)
        self._vocabulary.save(output_directory)
        # Not a file copy: a model of format 1 stores its hints in plain text.
        TextProfile.load(self._model_directory).save(output_directory)
        shortlist_size = shortlist.table.shape[1] if shortlist else None
        export = {"engine": self._engine_name, "precision": precision, "shortlist": shortlist_size}
        file_names = sorted(path.name for path in output_directory.iterdir())
        return write_model_info(output_directory, replace(self._info, export=export), file_names)

    def evaluate(self, export_directory: Path, info: ModelInfo) -> dict[str, Any]:
        """Return the validation scores of the export and of the original, or {} without validation data."""
        if not self._sources:
            return {}
        outputs = load_export(export_directory, info, self._options).translate_corpus_lines(self._sources)
        scores: dict[str, Any] = {
            "sentences": len(outputs),
            "same_lines": _count_identical_lines(outputs, self._original_outputs),
            "agreement": round(metrics.compute_chrf(outputs, self._original_outputs), 2),
        }
        for prefix, lines in (("", outputs), ("original_", self._original_outputs)):
            scores[f"{prefix}bleu"] = round(metrics.compute_bleu(lines, self._references, info.target_language), 2)
            scores[f"{prefix}chrf"] = round(metrics.compute_chrf(lines, self._references), 2)
        return scores

    def require_identical_output(self, export_directory: Path, info: ModelInfo) -> None:
        """Uses the validation options, because beam searches can differ on random lines that reach the length limit."""
        translator = load_export(export_directory, info, self._validation_options)
        outputs = translator.translate_corpus_lines(self._random_lines)
        if _count_identical_lines(outputs, self._random_outputs) < _MIN_FP32_IDENTICAL_RATIO * len(outputs):
            raise LongtailError(f"the installed {self._engine_name} does not reproduce the model, even in fp32")


def _count_identical_lines(lines: list[str], expected_lines: list[str]) -> int:
    return sum(line == expected for line, expected in zip(lines, expected_lines, strict=True))
