"""The raw-data prior (Ding et al. 2021): each source token's translation distribution in the raw corpus."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from safetensors.numpy import load_file, save
from scipy.sparse import csr_array

from longtail.alignment import hmm
from longtail.corpus.tokens import TokenArray, TokenPairs
from longtail.decoding.arrays import Ids, Scores
from longtail.inference.model_directory import read_model_info
from longtail.models import mask_predict
from longtail.models.engine import load_model
from longtail.models.hardware import Hardware
from longtail.storage.manifests import write_manifest
from longtail.text.vocabulary import EOS, PAD, SPECIAL_TOKEN_COUNT
from longtail.training.batches import BatchStream

TOP_K, TEMPERATURE = 32, 2.0
_TABLE_FILE, _ALIGNER_FILE = "prior.safetensors", "aligner.safetensors"
_TOKEN_IDS_KEY, _PROBABILITIES_KEY = "pieces", "chances"  # in `_TABLE_FILE`
_MAX_PREDICTION_BATCHES, _PREDICTION_BATCH_TOKENS = 2000, 4096


@dataclass(frozen=True)
class PriorTable:
    """The most probable target tokens of each source token, and the token-level aligner that applies them."""

    token_ids: Ids  # [source token, K]
    probabilities: Scores  # [source token, K]; all 0 for a token that was never aligned
    aligner: hmm.AlignmentModel

    @classmethod
    def load(cls, directory: Path) -> PriorTable:
        """Return the prior that `write_prior` stored in `directory`."""
        table = load_file(directory / _TABLE_FILE)
        return cls(table[_TOKEN_IDS_KEY], table[_PROBABILITIES_KEY], hmm.AlignmentModel.load(directory / _ALIGNER_FILE))

    def align(self, pairs: TokenPairs) -> TokenPairs:
        """Return `pairs` with `aligned_source`, which is PAD where a token is unaligned or its source has no prior."""
        aligned_source = _find_aligned_source(self.aligner, pairs, len(self.token_ids))
        has_prior = self.probabilities.sum(1) > 0
        aligned_source = np.where(has_prior[aligned_source], aligned_source, PAD)
        return replace(pairs, aligned_source=TokenArray(aligned_source, pairs.target.offsets))


def write_prior(
    kind: str,
    raw: TokenPairs,
    vocabulary_size: int,
    model_directory: Path | None,
    hardware: Hardware,
    output_directory: Path,
) -> None:
    """Estimate the prior from the pairs `raw`, and store it in `output_directory`.

    `kind` is "wad" (the word alignment distribution), "sdd" (the self-distilled distribution of the Mask-Predict model
    in `model_directory`, run on `hardware`) or "both" (their mean).
    """
    sides = _to_aligner_input(raw, vocabulary_size)
    aligner = hmm.train_alignment_model(*sides, cognate_keys=np.zeros(0, np.int64))
    tables = []
    if kind != "sdd":
        counts = csr_array((aligner.link_counts, aligner.word_ids), shape=(vocabulary_size, vocabulary_size))
        tables.append(_normalize_top_k(counts.power(1 / TEMPERATURE), TOP_K))
    if model_directory:
        aligned_source = TokenArray(_find_aligned_source(aligner, raw, vocabulary_size), raw.target.offsets)
        aligned_pairs = replace(raw, aligned_source=aligned_source)
        predictions = _sum_predictions(model_directory, aligned_pairs, vocabulary_size, hardware)
        tables.append(_normalize_top_k(predictions, TOP_K))
    column_count = TOP_K * len(tables)
    table = _normalize_top_k(sum(tables[1:], tables[0]), column_count)
    token_ids = np.full((vocabulary_size, column_count), SPECIAL_TOKEN_COUNT)
    probabilities = np.zeros((vocabulary_size, column_count), np.float32)
    is_filled = np.arange(column_count) < np.diff(table.indptr)[:, None]
    token_ids[is_filled], probabilities[is_filled] = table.indices, table.data
    (output_directory / _TABLE_FILE).write_bytes(save({_TOKEN_IDS_KEY: token_ids, _PROBABILITIES_KEY: probabilities}))
    aligner.save(output_directory / _ALIGNER_FILE)
    write_manifest(output_directory / "prior.json", {"kind": kind})


def _to_aligner_input(pairs: TokenPairs, vocabulary_size: int) -> tuple[hmm.EncodedSentences, hmm.EncodedSentences]:
    source, target = (
        hmm.EncodedSentences(np.array(side.ids), np.array(side.offsets), vocabulary_size)
        for side in (pairs.source, pairs.target)
    )
    return source, target


def _find_aligned_source(aligner: hmm.AlignmentModel, pairs: TokenPairs, vocabulary_size: int) -> np.ndarray:
    """Return the source token that each target token of `pairs` is aligned to, or PAD."""
    source, target = _to_aligner_input(pairs, vocabulary_size)
    source_positions = hmm.find_best_links(aligner, source, target)[1]
    sentence_starts = source.offsets[:-1].repeat(pairs.target.get_lengths())
    return np.where(source_positions >= 0, source.word_ids[sentence_starts + source_positions], PAD)


@torch.inference_mode()
def _sum_predictions(model_directory: Path, pairs: TokenPairs, vocabulary_size: int, hardware: Hardware) -> csr_array:
    """Return [source token, target token]: the predictions for fully masked targets, summed by aligned source token."""
    model = load_model(model_directory, read_model_info(model_directory), vocabulary_size, hardware).eval()
    assert isinstance(model, mask_predict.MaskPredictModel)
    batches = BatchStream([pairs], _PREDICTION_BATCH_TOKENS, seed=0, stage=0)
    total = csr_array((vocabulary_size, vocabulary_size), dtype=np.float32)
    for index in range(min(len(batches), _MAX_PREDICTION_BATCHES)):
        batch = batches[index]
        assert batch.aligned_source is not None
        token_ids, log_probs = model.predict_fully_masked(batch.source, batch.target, TOP_K)
        aligned_source = batch.aligned_source[batch.target > EOS]
        is_aligned = aligned_source > EOS
        coordinates = aligned_source[is_aligned].repeat(TOP_K), token_ids[is_aligned].ravel()
        total += csr_array((np.exp(log_probs[is_aligned]).ravel(), coordinates), shape=total.shape)
    return total


def _normalize_top_k(table: csr_array, top_k: int) -> csr_array:
    """Return the `top_k` largest entries of each row of `table`, normalized to sum to 1."""
    entries = table.tocoo()
    order = np.lexsort((-entries.data, entries.row))
    rows, columns, values = entries.row[order], entries.col[order], entries.data[order]
    ranks = np.arange(len(rows)) - np.searchsorted(rows, rows)
    is_kept = (ranks < top_k) & (values > 0)
    rows, columns, values = rows[is_kept], columns[is_kept], values[is_kept]
    return csr_array((values / np.bincount(rows, values)[rows], (rows, columns)), shape=table.shape)
