"""Translate with a pretrained model that has been converted to CTranslate2."""

import json
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from msgspec import Struct, field

from longtail.decoding.autoregressive import Options
from longtail.decoding.families import TEACHER_FAMILY, parse_decoding_options
from longtail.errors import require, require_extra
from longtail.inference.text import LENGTH_SLACK, Translation
from longtail.storage.manifests import read_manifest
from longtail.storage.paths import wrap_read_errors
from longtail.storage.schema import from_dict, to_dict
from longtail.teachers.model_ref import glob_files
from longtail.teachers.prompts import Prompt
from longtail.teachers.tokenization import is_special_token, load_tokenizers
from longtail.text.lines import has_letters, normalize_whitespace

MANIFEST = "teacher.json"
_MAX_LENGTH_RATIO = 3
_LENGTH_BUCKET_SIZE = 8  # in source tokens
_VNNI_CAPABILITIES = "avx512_vnni", "avx_vnni", "amx_int8"


class TeacherInfo(Struct, frozen=True):
    """The manifest of a converted teacher."""

    name: str = field(name="name")
    languages: tuple[str, str] = field(name="languages")
    prompt: Prompt = field(name="prompt")
    eos_token: str = field(name="end")
    append_source_eos: bool = field(name="takes_end")  # False if CTranslate2 appends it, or the model takes none
    max_tokens: int = field(name="max_pieces")
    use_fp32: bool = field(name="exact")


class TeacherTokenizer:
    """Converts between text and the tokens that a converted teacher reads and writes, including its prompt."""

    def __init__(self, model_directory: Path) -> None:
        self.info = from_dict(TeacherInfo, read_manifest(model_directory / MANIFEST))
        self._source_tokenizer, self._target_tokenizer = load_tokenizers(model_directory, self.info.name)

    def encode_sources(self, lines: Sequence[str]) -> list[list[str]]:
        """Return the encoder's input tokens for each of `lines`."""
        prompt = self.info.prompt
        suffix = [self.info.eos_token] if self.info.append_source_eos else []
        tokenized = self._source_tokenizer.tokenize([prompt.prefix + line for line in lines])
        return [[*prompt.source_tags, *tokens, *suffix] for tokens in tokenized]

    def encode_targets(self, lines: Sequence[str]) -> list[list[str]]:
        """Return the decoder's training labels for each of `lines`, as tokens."""
        tokenized = self._target_tokenizer.tokenize(lines)
        return [[*self.info.prompt.target_tags, *tokens, self.info.eos_token] for tokens in tokenized]

    def decode(self, tokens: list[str]) -> str:
        """Return the text of the output `tokens`, without special tokens and invalid bytes."""
        text = self._target_tokenizer.detokenize([token for token in tokens if not is_special_token(token)])
        return normalize_whitespace(text.replace("\ufffd", ""))


class PretrainedTranslator:
    """The part of `Translator`'s interface that the pipeline uses, for a converted pretrained model."""

    def __init__(self, model_directory: Path, device: str, **options: Any) -> None:
        """Load `model_directory` on `device`. `options` are the autoregressive family's decoding options."""
        require_extra("teachers", "a pretrained teacher", "ctranslate2")
        from longtail.inference.ctranslate import CTranslate2Model
        from longtail.models.hardware import Hardware

        self._tokenizer = TeacherTokenizer(model_directory)
        info, hardware = self._tokenizer.info, Hardware.choose(device)
        self.languages = info.languages
        self.options = from_dict(Options, to_dict(parse_decoding_options(TEACHER_FAMILY, options)))
        allowed_tokens = {info.eos_token, *info.prompt.target_tags}
        special_tokens = filter(is_special_token, read_vocabulary(model_directory, "target"))
        self._suppressed = [[token] for token in special_tokens if token not in allowed_tokens]
        device = str(hardware.device)
        compute_type = "float32" if info.use_fp32 else select_compute_type(device)
        self._model = CTranslate2Model(model_directory, info.name, device, compute_type, hardware.threads)

    def translate_corpus_lines(self, lines: Sequence[str]) -> list[str]:
        """Return only the text of `translate_scored(lines)`."""
        return [translation.text for translation in self.translate_scored(lines)]

    def translate_scored(self, lines: Sequence[str]) -> list[Translation]:
        """Return a translation of each of `lines`.

        A line without letters is copied. A line over the model's length limit yields an empty text, never a part.
        """
        from longtail.inference.ctranslate import round_up

        info = self._tokenizer.info
        translations = [
            Translation("", 0.0, 0) if has_letters(line) else Translation(normalize_whitespace(line), 1.0, 0)
            for line in lines
        ]
        indices = [index for index, line in enumerate(lines) if has_letters(line)]
        encoded = self._tokenizer.encode_sources([normalize_whitespace(lines[index]) for index in indices])
        sources = {
            index: tokens for index, tokens in zip(indices, encoded, strict=True) if len(tokens) < info.max_tokens
        }
        max_lengths = [
            min(_MAX_LENGTH_RATIO * round_up(len(tokens), _LENGTH_BUCKET_SIZE) + LENGTH_SLACK, info.max_tokens - 1)
            for tokens in sources.values()
        ]
        results = self._model.translate(
            list(sources.values()),
            max_lengths,
            self.options.beam,
            info.prompt.target_tags,
            suppress_sequences=self._suppressed,
        )
        for index, (tokens, score) in zip(sources, results, strict=True):
            translations[index] = Translation(self._tokenizer.decode(tokens), math.exp(score), len(tokens) + 1)
        return translations


def select_compute_type(device: str) -> str:
    """Return the fastest CTranslate2 compute type on `device` in which no pretrained model overflows.

    Activations stay in fp32, because those of T5 and mT5 exceed fp16's range. An x86 CPU without VNNI adds int8
    products in 16 bits, which the full 8-bit weights of a pretrained model saturate.
    """
    import ctranslate2
    import torch

    from longtail.inference.ctranslate import parse_device

    if device == "cpu":
        capabilities = torch.cpu.get_capabilities()
        if capabilities["architecture"] == "x86_64" and not any(map(capabilities.get, _VNNI_CAPABILITIES)):
            return "float32"
    supported_types = ctranslate2.get_supported_compute_types(*parse_device(device))
    return "int8_float32" if "int8_float32" in supported_types else "float32"


def is_pretrained_teacher(directory: Path) -> bool:
    """Return whether `directory` holds a pretrained model that longtail has converted."""
    return (directory / MANIFEST).is_file()


def read_vocabulary(model_directory: Path, side: str) -> list[str]:
    """Return the tokens of a CTranslate2 model's `side`, "source" or "target", ordered by id."""
    paths = glob_files(model_directory, f"{side}_vocabulary.*", "shared_vocabulary.*")
    require(bool(paths), f"the CTranslate2 model has no {side}_vocabulary or shared_vocabulary file")
    with wrap_read_errors(paths[0]):
        text = paths[0].read_text("utf-8")
        return list(json.loads(text)) if paths[0].suffix == ".json" else text.split("\n")
