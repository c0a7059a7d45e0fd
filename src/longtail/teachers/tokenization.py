"""A pretrained model's subword tokenizers. They are loaded as data, so no code from the model runs."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

import sentencepiece

from longtail.errors import InputError, require
from longtail.teachers.language_tags import is_language_tag
from longtail.teachers.model_ref import glob_files

_CONTROL_TOKEN = re.compile(r"</?s>|<(pad|unk|mask|blank|extra_id_\d+)>|madeupword\d+")


class SubwordTokenizer(Protocol):
    def tokenize(self, lines: Sequence[str]) -> list[list[str]]:
        """Return the tokens of each of `lines`, without special tokens."""

    def detokenize(self, tokens: list[str]) -> str:
        """Return the text that `tokens` spell."""


class _SentencePieceTokenizer:
    def __init__(self, path: Path) -> None:
        self._processor = sentencepiece.SentencePieceProcessor(model_proto=path.read_bytes())

    def tokenize(self, lines: Sequence[str]) -> list[list[str]]:
        tokens: list[list[str]] = self._processor.encode(list(lines), out_type=str)
        return tokens

    def detokenize(self, tokens: list[str]) -> str:
        # A token of the joint vocabulary that this side's model lacks is decoded with its word boundary marker.
        return str(self._processor.decode_pieces(tokens) if tokens else "").replace("\u2581", " ")


class _HuggingFaceTokenizer:
    def __init__(self, path: Path) -> None:
        import tokenizers

        self._tokenizer = tokenizers.Tokenizer.from_file(str(path))
        self._tokenizer.no_truncation()
        self._tokenizer.no_padding()
        self._tokenizer.encode_special_tokens = True  # a literal "</s>" in the input is tokenized as text

    def tokenize(self, lines: Sequence[str]) -> list[list[str]]:
        return [encoding.tokens for encoding in self._tokenizer.encode_batch(list(lines), add_special_tokens=False)]

    def detokenize(self, tokens: list[str]) -> str:
        return str(self._tokenizer.decoder.decode(tokens)) if self._tokenizer.decoder else " ".join(tokens)


def load_tokenizers(directory: Path, name: str) -> tuple[SubwordTokenizer, SubwordTokenizer]:
    """Return the source and the target tokenizer in `directory`. Errors call the model `name`."""
    paths_by_side = [glob_files(directory, f"{side}.spm", f"{side}*.model") for side in ("source", "target")]
    paths = [side[0] for side in paths_by_side] if all(paths_by_side) else glob_files(directory, "tokenizer.json")
    if not paths:
        paths = glob_files(directory, "*.spm", "*.model")
        require(len(paths) < 2, f"{name} has several SentencePiece models; name them source.spm and target.spm")
    require(
        bool(paths), f"{name} has no tokenizer.json or SentencePiece model; add one, or set tokenizer in its options"
    )
    try:
        tokenizers: list[SubwordTokenizer] = [
            _HuggingFaceTokenizer(path) if path.suffix == ".json" else _SentencePieceTokenizer(path) for path in paths
        ]
    except Exception as error:  # neither library raises a narrower class
        raise InputError(f"cannot parse the tokenizer of {name}: {error}") from error
    return tokenizers[0], tokenizers[-1]


def is_special_token(token: str) -> bool:
    """Return whether `token` is a control token or a language tag, and thus not part of a translation."""
    return bool(_CONTROL_TOKEN.fullmatch(token)) or is_language_tag(token)
