"""The joint subword vocabulary: lossless SentencePiece BPE with byte fallback."""

import hashlib
import io
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import chain, takewhile
from pathlib import Path

import numpy as np
import sentencepiece
from numpy.typing import NDArray

from longtail.machine import get_cpu_thread_count

PAD, UNK, BOS, EOS, MASK = range(5)
SPECIAL_TOKEN_COUNT = 5
MAX_SENTENCE_TOKENS = 254  # per training sentence; longer input is translated in parts
SAMPLE_LINES = 1_000_000
MAX_RARE_FREQUENCY = 12  # no stored subword, and no stored word, occurs this seldom in the training corpus
FILE_NAME = "vocabulary.model"

# Placeholder tokens for protected spans. They are noncharacters, which Unicode reserves for internal use.
SLOTS = "".join(map(chr, range(0xFDE0, 0xFDF0)))

RESERVED_TOKEN_COUNT = (
    SPECIAL_TOKEN_COUNT + 2 * len(SLOTS) + 256
)  # each slot with and without a space before it, and each byte
MIN_VOCABULARY_SIZE = 320
_MIN_THREADED_LINES, _COUNT_CHUNK_LINES = 100, 20_000

# SentencePiece reads U+2581 as a space. In input text it is escaped as another noncharacter.
_WORD_MARK, _ESCAPED_WORD_MARK = "\u2581", "\ufdd0"


class Vocabulary:
    """Converts between text and token ids. `model` is the serialized SentencePiece model and `digest` its SHA-256."""

    def __init__(self, model: bytes) -> None:
        self.model = model
        self.digest = hashlib.sha256(model).hexdigest()
        self._processor = sentencepiece.SentencePieceProcessor(model_proto=model)

    @classmethod
    def load(cls, directory: Path) -> Vocabulary:
        """Return the vocabulary that is stored in `directory`."""
        return cls((directory / FILE_NAME).read_bytes())

    def save(self, directory: Path) -> None:
        """Store the vocabulary in `directory`."""
        (directory / FILE_NAME).write_bytes(self.model)

    def __len__(self) -> int:
        return int(self._processor.get_piece_size())

    @cached_property
    def tokens(self) -> list[str]:
        """The SentencePiece string of each token, by id."""
        return list(self._processor.id_to_piece(list(range(len(self)))))

    def encode(self, lines: Sequence[str]) -> list[list[int]]:
        """Return the token ids of each of `lines`, without BOS and EOS."""
        escaped_lines = [line.replace(_WORD_MARK, _ESCAPED_WORD_MARK) for line in lines]
        if len(lines) < _MIN_THREADED_LINES:  # encoding a list starts a thread, which costs more than ten sentences
            return list(map(self._processor.encode, escaped_lines))
        token_ids: list[list[int]] = self._processor.encode(escaped_lines, num_threads=get_cpu_thread_count())
        return token_ids

    def decode(self, token_ids: Sequence[int]) -> str:
        """Return the text of `token_ids`. Byte tokens that are not valid UTF-8 become U+FFFD."""
        text: str = self._processor.decode(list(token_ids))
        return text.replace(_ESCAPED_WORD_MARK, _WORD_MARK)

    def get_token_spans(self, token_ids: Sequence[int]) -> NDArray[np.int64]:
        """Return [token, 2]: the start and end of the characters that each of `token_ids` covers, wholly or partly.

        The offsets refer to the decoded line, and exclude a token's leading space.
        """
        token_bytes = [self._get_token_bytes(token_id) for token_id in token_ids]
        line_bytes = np.frombuffer(b"".join(token_bytes), np.uint8)
        starts_character = line_bytes & 0xC0 != 0x80
        # The first character is the space that SentencePiece prepends to a line, which gets index -1.
        character_indices = np.append(starts_character.cumsum() - 2, np.iinfo(np.int32).max)
        byte_ends = np.cumsum([len(data) for data in token_bytes], dtype=np.int64)
        byte_starts = byte_ends - np.array([len(data.lstrip(b" ")) for data in token_bytes], np.int64)
        return np.stack([character_indices[byte_starts], character_indices[byte_ends - 1] + 1], 1)

    def _get_token_bytes(self, token_id: int) -> bytes:
        token: str = self._processor.id_to_piece(token_id)
        if self._processor.is_byte(token_id):  # such as <0x0A>
            return bytes([int(token[1:-1], 16)])
        return token.replace(_WORD_MARK, " ").encode()

    def starts_word(self, token_id: int) -> bool:
        """Return whether the token `token_id` begins with a space."""
        return bool(self._processor.id_to_piece(token_id).startswith(_WORD_MARK))


def sample_lines(lines: Iterable[str], count: int, limit: int, seed: int) -> list[str]:
    """Return a sample of at most `limit` of the `count` streamed `lines`, in order. `seed` determines it."""
    if count <= limit:
        return list(lines)
    sampled_indices = set(np.random.default_rng(seed).choice(count, limit, replace=False).tolist())
    return [line for index, line in enumerate(lines) if index in sampled_indices]


def train_vocabulary(lines: Iterable[str], count: int, size: int, seed: int) -> Vocabulary:
    """Return a vocabulary of at most `size` tokens, trained on a sample (by `seed`) of the `count` streamed `lines`.

    Merging stops before the subwords become rare, since a vocabulary would otherwise list the corpus's rare words.
    """
    max_alphabet_size = (size - RESERVED_TOKEN_COUNT) * 3 // 4
    sample = _limit_alphabet(sample_lines(lines, count, SAMPLE_LINES, seed), max_alphabet_size)
    vocabulary = _train_bpe(sample, size)
    frequencies = np.zeros(len(vocabulary), np.int64)
    for start in range(0, len(sample), _COUNT_CHUNK_LINES):
        encoded_lines = vocabulary.encode(sample[start : start + _COUNT_CHUNK_LINES])
        token_ids = np.fromiter(chain.from_iterable(encoded_lines), np.int64)
        frequencies += np.bincount(token_ids, minlength=len(vocabulary))
    # Merges come in descending order of frequency, so all those before a frequent one are frequent too.
    merges = [index for index in range(RESERVED_TOKEN_COUNT, len(vocabulary)) if len(vocabulary.tokens[index]) > 1]
    rare_count = len(list(takewhile(lambda index: frequencies[index] <= MAX_RARE_FREQUENCY, reversed(merges))))
    return _train_bpe(sample, len(vocabulary) - rare_count) if rare_count else vocabulary


def _train_bpe(lines: list[str], size: int) -> Vocabulary:
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(lines),
        model_writer=model,
        model_type="bpe",
        vocab_size=size,
        hard_vocab_limit=False,
        character_coverage=1.0,
        byte_fallback=True,
        normalization_rule_name="identity",
        remove_extra_whitespaces=False,
        max_sentence_length=1 << 16,
        pad_id=PAD,
        unk_id=UNK,
        bos_id=BOS,
        eos_id=EOS,
        control_symbols=["<mask>"],
        user_defined_symbols=[*SLOTS, *(_WORD_MARK + slot for slot in SLOTS)],
        minloglevel=2,
        num_threads=1,
    )
    return Vocabulary(model.getvalue())


def _limit_alphabet(lines: list[str], max_size: int) -> list[str]:
    """Replace all but the `max_size` most frequent characters with spaces, so that they fall back to byte tokens.

    SentencePiece fails if the alphabet alone exceeds the vocabulary size, as that of Chinese can.
    """
    text = "".join(lines)
    if len(set(text)) <= max_size:
        return lines
    replacements = {ord(character): " " for character, _ in Counter(text).most_common()[max_size:]}
    return [line.translate(replacements) for line in lines]
