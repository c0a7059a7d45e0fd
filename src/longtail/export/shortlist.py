"""Build a lexical shortlist from the model's own predictions. It needs no corpus, and covers what `--init` learnt."""

from collections.abc import Sequence

import numpy as np
import torch

from longtail.decoding.arrays import Ids, pad_sequences
from longtail.inference.shortlist import LexicalShortlist
from longtail.models.non_autoregressive import NonAutoregressiveModel
from longtail.text.vocabulary import MASK, SPECIAL_TOKEN_COUNT, UNK

COMMON_TOKEN_COUNT = 128  # candidates that every sentence gets
CANDIDATE_COUNTS = (16, 24, 32, 48, 64)  # per source token; the smallest that reaches `MIN_COVERAGE` is used
MIN_COVERAGE = 0.995  # of the tokens that the original model outputs on validation data
_MAX_VOCABULARY_RATIO = 0.25  # for a sentence of mean length; above it, the full output layer is as fast
_MIN_COMMON_FREQUENCY = 5  # listing rarer tokens would overfit the shortlist to the validation data
_MIN_SENTENCES = 200  # fewer cannot estimate the coverage
_BATCH_SIZE = 256


def build_shortlist(
    model: NonAutoregressiveModel, sources: Sequence[list[int]], hypotheses: Sequence[list[int]]
) -> LexicalShortlist | None:
    """Return the smallest shortlist that covers `model`'s `hypotheses` for `sources`, or None if none is worthwhile."""
    mean_length = np.mean([len(source) + 1 for source in sources])
    max_size = _MAX_VOCABULARY_RATIO * model.vocabulary_size
    counts = [count for count in CANDIDATE_COUNTS if COMMON_TOKEN_COUNT + count * mean_length <= max_size]
    if not counts or len(sources) < _MIN_SENTENCES:
        return None
    table, common_tokens = _rank_candidates(model, counts[-1], np.concatenate(hypotheses))
    for count in counts:
        shortlist = LexicalShortlist(table[:, : count + 1], common_tokens)
        is_covered = [
            np.isin(hypothesis, shortlist.get_candidates(pad_sequences([source], bos=False))[0])
            for source, hypothesis in zip(sources, hypotheses, strict=True)
        ]
        if np.concatenate(is_covered).mean() >= MIN_COVERAGE:
            return shortlist
    return None


@torch.inference_mode()
def _rank_candidates(model: NonAutoregressiveModel, count: int, output_tokens: Ids) -> tuple[Ids, Ids]:
    """Return the table [source token, 1 + count] of the token itself and its best translations, and the common tokens.

    Each token is translated as a sentence. Common tokens are the most frequent in `output_tokens`, then in the table.
    """
    vocabulary_size = model.vocabulary_size
    top_k = min(vocabulary_size, COMMON_TOKEN_COUNT + count)
    ranked = np.zeros((vocabulary_size, top_k), np.int64)
    for start in range(SPECIAL_TOKEN_COUNT, vocabulary_size, _BATCH_SIZE):
        token_ids = np.arange(start, min(vocabulary_size, start + _BATCH_SIZE))
        source = pad_sequences(token_ids[:, None].tolist(), bos=False)
        target = model.create_masked_target(source)
        states = model.select_states(model.compute_states(target, model.encode(source)), target == MASK)
        log_probs = model.compute_log_probs(states).view(len(source), len(states) // len(source), -1)
        ranked[token_ids] = log_probs.amax(1).topk(top_k).indices.numpy(force=True)
    output_frequencies = np.bincount(output_tokens, minlength=vocabulary_size)
    output_frequencies[output_frequencies < _MIN_COMMON_FREQUENCY] = 0
    output_frequencies[UNK] = len(output_tokens)  # CTC's blank
    table_frequencies = np.bincount(ranked[SPECIAL_TOKEN_COUNT:].ravel(), minlength=vocabulary_size)
    common_tokens = np.lexsort((-table_frequencies, -output_frequencies))[:COMMON_TOKEN_COUNT]
    uncommon_columns = np.isin(ranked, common_tokens).argsort(1, kind="stable")[:, :count]
    translations = np.take_along_axis(ranked, uncommon_columns, 1)
    return np.column_stack([np.arange(vocabulary_size), translations]), common_tokens
