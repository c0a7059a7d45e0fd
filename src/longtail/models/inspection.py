"""Forced decoding of references with a stored model: word probabilities and attention-based alignments."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from longtail.decoding.arrays import BoolMask, Ids, pad_sequences
from longtail.errors import InputError
from longtail.inference.model_directory import read_model_info
from longtail.models.autoregressive import AutoregressiveModel
from longtail.models.engine import load_model
from longtail.models.hardware import Hardware, scope_torch_settings
from longtail.text.vocabulary import Vocabulary
from longtail.text.words import Span

_BATCH_TOKENS = 2048
MAX_LINE_TOKENS = 4096  # attention memory is quadratic in this


@dataclass(frozen=True)
class _TokenizedLine:
    token_ids: list[int]
    spans: NDArray[np.int64]  # [token, 2]: each token's character offsets, without a leading space

    def get_token_mask(self, span: Span) -> BoolMask:
        """Return which tokens overlap the characters of `span`."""
        mask: BoolMask = (self.spans[:, 0] < span[1]) & (self.spans[:, 1] > span[0])
        return mask

    def get_word_masks(self, word_spans: list[Span]) -> BoolMask:
        """Return [word, token]: which tokens overlap each of `word_spans`."""
        return np.array([self.get_token_mask(span) for span in word_spans]).reshape(-1, len(self.token_ids))


class ModelInspector:
    """Runs the model in `model_directory` on `device`, in fp32."""

    def __init__(self, model_directory: Path, device: str = "auto") -> None:
        self.info = read_model_info(model_directory)
        self._vocabulary = Vocabulary.load(model_directory)
        hardware = Hardware.choose(device, "fp32")
        self._model = load_model(model_directory, self.info, len(self._vocabulary), hardware).eval()

    @torch.inference_mode()
    @scope_torch_settings()
    def get_word_probabilities(
        self, sources: Sequence[str], references: Sequence[str], words: list[tuple[int, Span]]
    ) -> NDArray[np.float64] | None:
        """Return the probability of each of `words`, or None if the model's family does not define it.

        A word is a (line index, span) in `references`. Its probability is the product of its tokens' probabilities.
        """
        words_by_line = defaultdict(list)
        for word_index, (line_index, _) in enumerate(words):
            words_by_line[line_index].append(word_index)
        required_sources = [source if index in words_by_line else "" for index, source in enumerate(sources)]
        probabilities = np.zeros(len(words))
        for line_indices, source_lines, target_lines in self._create_batches(required_sources, references):
            source, target = _pad_lines(source_lines, target_lines)
            batch_words = [(row, word) for row, line in enumerate(line_indices) for word in words_by_line[line]]
            word_masks = np.zeros((len(batch_words), target.shape[1]), bool)
            for mask, (row, word_index) in zip(word_masks, batch_words, strict=True):
                token_mask = target_lines[row].get_token_mask(words[word_index][1])
                mask[1 + np.flatnonzero(token_mask)] = True  # position 0 is BOS
            rows, word_indices = np.array(batch_words).T
            log_probs = self._model.score_words(source, target, rows, word_masks)
            if log_probs is None:
                return None
            probabilities[word_indices] = np.exp(log_probs)
        return probabilities

    @torch.inference_mode()
    @scope_torch_settings()
    def get_attention_links(
        self, pairs: Sequence[tuple[str, str]], spans: Sequence[tuple[list[Span], list[Span]]], shift: bool
    ) -> list[set[tuple[int, int]]]:
        """Return the (source word, target word) links of each of `pairs`, whose words are at `spans`.

        Each target token links to the source token with its highest attention, and two words link if any tokens do.
        With `shift`, attention is read one step later, when the token is the decoder's input (Chen et al. 2020).
        """
        if not isinstance(self._model, AutoregressiveModel):
            raise InputError(f"attention links need an autoregressive model, not {self.info.family}")
        links: list[set[tuple[int, int]]] = [set() for _ in pairs]
        batches = self._create_batches([source for source, _ in pairs], [target for _, target in pairs])
        for line_indices, source_lines, target_lines in batches:
            attention = self._model.compute_cross_attention(*_pad_lines(source_lines, target_lines))
            for line, source, target, weights in zip(line_indices, source_lines, target_lines, attention, strict=True):
                source_words, target_words = (
                    source.get_word_masks(spans[line][0]),
                    target.get_word_masks(spans[line][1]),
                )
                weights = weights[shift : shift + len(target.token_ids), : len(source.token_ids)]
                attended_tokens = (weights * source_words.any(0)).argmax(1)  # a whitespace token is in no word
                word_links = source_words[:, attended_tokens] @ target_words.T
                links[line] = {(int(i), int(j)) for i, j in np.argwhere(word_links)}
        return links

    def _create_batches(
        self, sources: Sequence[str], targets: Sequence[str]
    ) -> Iterator[tuple[list[int], list[_TokenizedLine], list[_TokenizedLine]]]:
        """Yield line indices and both sides, bucketed by length. Empty and overlong lines are omitted."""
        source_lines, target_lines = self._tokenize(sources), self._tokenize(targets)
        lengths = {
            index: max(len(source.token_ids), len(target.token_ids))
            for index, (source, target) in enumerate(zip(source_lines, target_lines, strict=True))
            if source.token_ids and target.token_ids
        }
        order = sorted((index for index in lengths if lengths[index] <= MAX_LINE_TOKENS), key=lambda i: -lengths[i])
        start = 0
        while start < len(order):
            indices = order[start : start + max(1, _BATCH_TOKENS // lengths[order[start]])]
            yield indices, [source_lines[index] for index in indices], [target_lines[index] for index in indices]
            start += len(indices)

    def _tokenize(self, lines: Sequence[str]) -> list[_TokenizedLine]:
        encoded = self._vocabulary.encode(lines)
        return [_TokenizedLine(token_ids, self._vocabulary.get_token_spans(token_ids)) for token_ids in encoded]


def _pad_lines(sources: list[_TokenizedLine], targets: list[_TokenizedLine]) -> tuple[Ids, Ids]:
    source = pad_sequences([line.token_ids for line in sources], bos=False)
    return source, pad_sequences([line.token_ids for line in targets], bos=True)
