"""Batched beam search."""

import math
from typing import Protocol

import numpy as np
from msgspec import Struct, field

from longtail.decoding.arrays import Hypothesis, Ids, Scores
from longtail.decoding.families import ModelFamily
from longtail.errors import require_range
from longtail.text.vocabulary import BOS, EOS

_MIN_CONFIDENT_SCORE = math.log(0.5)


class Options(Struct, frozen=True):
    beam: int = field(name="beam", default=5)

    def __post_init__(self) -> None:
        require_range("beam", self.beam, 1, 64)

    @property
    def rows_per_sentence(self) -> int:
        return self.beam


class Network[State](Protocol):
    def start(self, source: Ids) -> State:
        """Encode the padded `source`, and return the decoder state before the first token."""

    def step(self, state: State, last_tokens: Ids, top_k: int) -> tuple[State, Ids, Scores, Scores]:
        """Feed `last_tokens` [sentence, beam] to the decoder.

        Returns the new state, the `top_k` next tokens, their log-probabilities, and the log-probability of EOS.
        """

    def select(self, state: State, sentence_indices: Ids, parent_beams: Ids) -> State:
        """Return `state` for `sentence_indices`, with the beams reordered by `parent_beams` [sentence, beam]."""


def search[State](network: Network[State], source: Ids, max_lengths: Ids, options: Options) -> list[Hypothesis]:
    """Return for each row of `source` the output of 1 to `max_lengths` tokens with the best mean log-probability.

    The mean includes EOS. The rules are CTranslate2's, so that a model and its export write the same: a hypothesis
    finishes when its EOS is among the `beam` best candidates, the `beam` best other candidates stay live, and a
    sentence stops after `patience * beam` finished hypotheses. Beyond that, mostly repetition loops would win.
    The one exception is a live hypothesis that leads with a mean probability above 0.5, which is not truncated.
    """
    beam_size = options.beam
    max_finished_count = get_patience(beam_size) * beam_size
    best = [Hypothesis([], -np.inf, 0)] * len(source)
    best_scores = np.full(len(source), -np.inf)
    active, finished_counts = np.arange(len(source)), np.zeros(len(source), np.int64)
    prefixes = np.full((len(source), 1, 1), BOS)  # [sentence, beam, position]
    totals = np.zeros((len(source), 1), np.float32)
    state = network.start(source)

    for length in range(int(max_lengths.max()) + 1):
        # One spare token replaces EOS. Greedy search needs it only at the first position, where EOS is masked.
        top_k = beam_size + (beam_size > 1 or length == 0)
        state, tokens, scores, eos_scores = network.step(state, prefixes[:, :, -1], top_k)
        if length == 0:
            scores[tokens == EOS] = -np.inf
        at_limit = max_lengths[active] == length
        tokens[at_limit], scores[at_limit] = EOS, -np.inf
        scores[at_limit, :, 0] = eos_scores[at_limit]

        rows = np.arange(len(active))[:, None]
        tokens = tokens.reshape(len(active), -1)
        candidates = (totals[:, :, None] + scores).reshape(len(active), -1)
        top = np.argsort(-candidates, axis=1, kind="stable")[:, :beam_size]
        finished_scores = np.where(tokens[rows, top] == EOS, candidates[rows, top] / (length + 1), -np.inf)
        finished_counts[active] += np.isfinite(finished_scores).sum(1)
        for row in np.flatnonzero(finished_scores.max(1) > best_scores[active]):
            rank, sentence = finished_scores[row].argmax(), active[row]
            best_scores[sentence] = finished_scores[row, rank]
            prefix = prefixes[row, top[row, rank] // top_k, 1:]
            best[sentence] = Hypothesis(prefix.tolist(), float(best_scores[sentence]), length + 1)

        candidates[tokens == EOS] = -np.inf
        live = np.argsort(-candidates, axis=1, kind="stable")[:, :beam_size]
        parents, totals = live // top_k, candidates[rows, live]
        prefixes = np.concatenate([prefixes[rows, parents], tokens[rows, live][:, :, None]], axis=2)

        # The upper bound is a live hypothesis that reaches the length limit at no further cost.
        can_improve = totals.max(1) / (max_lengths[active] + 1) > best_scores[active]
        leads_confidently = totals.max(1) / (length + 1) > np.maximum(best_scores[active], _MIN_CONFIDENT_SCORE)
        kept = np.flatnonzero(can_improve & ((finished_counts[active] < max_finished_count) | leads_confidently))
        if not len(kept):
            break
        active, prefixes, totals = active[kept], prefixes[kept], totals[kept]
        state = network.select(state, kept, parents[kept])
    return best


def get_patience(beam_size: int) -> int:
    """Return how many hypotheses per beam must finish before the search stops."""
    return 2 if beam_size > 1 else 1


FAMILY = ModelFamily(
    name="autoregressive",
    model_class="longtail.models.autoregressive:AutoregressiveModel",
    search=search,
    default_options=Options(),
    validation_options=Options(beam=1),
    export_engine="ctranslate2",
    supports_prior=True,
)
