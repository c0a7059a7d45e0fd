from itertools import combinations

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from longtail.decoding.arrays import count_tokens, pad_sequences
from longtail.decoding.levenshtein import Options, apply_edits, search
from longtail.models.batch import Batch
from longtail.models.engine import build_model
from longtail.models.loss import LossConfig
from longtail.models.presets import PRESETS
from longtail.models.roll_in import RollIn, collate_gaps, compute_gap_sizes, find_common_subsequence
from longtail.text.vocabulary import EOS, MASK, PAD

A, B, C, D, X = range(10, 15)
sentences = st.lists(st.integers(10, 12), max_size=6)


def list_subsequences(sentence):
    return {chosen for size in range(len(sentence) + 1) for chosen in combinations(sentence, size)}


def test_the_worked_example():
    current, reference = pad_sequences([[A, X, C]], True), pad_sequences([[A, B, C, D]], True)
    in_current, in_reference = find_common_subsequence(current, reference)
    assert current[~in_current].tolist() == [X]
    assert compute_gap_sizes(in_reference).tolist() == [[0, 1, 1]]
    assert reference[~in_reference].tolist() == [B, D]


def test_from_the_end_inserting_comes_before_deleting():
    in_current, in_reference = find_common_subsequence(
        pad_sequences([[A], [A, B]], True), pad_sequences([[A, A], [B, A]], True)
    )
    assert in_reference[:, 1:3].tolist() == [[True, False], [True, False]]
    assert in_current[1, 1:3].tolist() == [False, True]


@given(st.lists(st.tuples(sentences, sentences), min_size=1, max_size=4))
def test_the_experts_edits_are_the_fewest_and_reach_the_reference(pairs):
    current, reference = (pad_sequences([np.array(pair[side], int) for pair in pairs], True) for side in (0, 1))
    in_current, in_reference = find_common_subsequence(current, reference)
    assert (in_current.sum(1) - 2).tolist() == [
        max(map(len, list_subsequences(a) & list_subsequences(b))) for a, b in pairs
    ]
    shortened = apply_edits(current, in_current)
    opened = apply_edits(shortened, shortened != PAD, compute_gap_sizes(in_reference), MASK)
    opened[opened == MASK] = reference[~in_reference & (reference > EOS)]
    assert np.array_equal(opened, reference)


def test_deletion_labels_come_from_the_expert_and_not_from_the_position():
    target = pad_sequences([[A, B, C, D]], True)
    token_mask = target > EOS
    roll_in = RollIn(target, token_mask, ~token_mask, np.array([[False]]), np.zeros_like(token_mask))
    draft = roll_in.fill_placeholders(np.array([X, A, B, C]))  # correct, but shifted by one position
    assert roll_in.collate_deletion(draft).labels.tolist() == [1, 0, 0, 0]
    assert roll_in.collate_insertion(draft, np.ones(4, bool)).labels.tolist() == [4]


def test_the_roll_in_does_not_modify_an_input_that_autograd_has_saved():
    """The embedding's backward pass reads the token ids, so a change would misdirect the placeholders' gradient."""
    model, config = build_model("levenshtein", PRESETS["tiny"], 70, dropout=0.0, seed=1), LossConfig(0.1, 1.0)
    batch = Batch(pad_sequences([[9]], False), pad_sequences([[A, B, C, D]], True), np.random.default_rng(0))
    tensor_batch = model.collate_batch(batch, config)
    expected = tensor_batch.decoder_input.clone()
    model(tensor_batch, config)
    assert MASK in expected
    assert torch.equal(tensor_batch.decoder_input, expected)


class ScriptedNetwork:
    """Inserts up to `max_gap_size` tokens per gap until the target is as long as the source."""

    def __init__(self, max_gap_size, margin=1.0, delete_all=False):
        self.max_gap_size, self.margin, self.delete_all = max_gap_size, margin, delete_all

    def encode(self, source):
        return count_tokens(source)

    def select(self, encoder_output, sentences):
        return encoder_output[sentences]

    def predict_edits(self, encoder_output, target):
        missing = np.broadcast_to((encoder_output - count_tokens(target))[:, None], target[:, 1:].shape)
        logits = np.where(np.arange(256) == missing.clip(1, self.max_gap_size)[..., None], 0.0, -99.0)
        logits[..., 0] = np.where(missing > 0, -self.margin, 9.0)
        return np.tile([0.5, self.delete_all], (*target.shape, 1)), logits

    def predict(self, encoder_output, target, masked, count):
        return np.full((masked.sum(), 1), A), np.full((masked.sum(), 1), -0.5)


def decode(network, lengths, max_length=99, **options):
    hypotheses = search(
        network, pad_sequences([[9] * n for n in lengths], False), np.full(len(lengths), max_length), Options(**options)
    )
    assert all(hypothesis.score == pytest.approx(-0.5) for hypothesis in hypotheses)
    return [(len(hypothesis.token_ids), hypothesis.passes) for hypothesis in hypotheses]


def test_each_sentence_stops_after_its_own_first_idle_round():
    assert decode(ScriptedNetwork(max_gap_size=1), [7, 1, 3]) == [(7, 4), (1, 2), (3, 3)]
    assert decode(ScriptedNetwork(max_gap_size=1), [7], passes=2) == [(3, 2)]


def test_the_limit_holds_for_the_total():
    assert decode(ScriptedNetwork(max_gap_size=5), [200], max_length=13) == [(13, 3)]


@pytest.mark.parametrize("network", [ScriptedNetwork(1, margin=-5.0), ScriptedNetwork(1, delete_all=True)])
def test_the_output_is_never_empty(network):
    assert decode(network, [4]) == [(1, 2)]


def test_the_gap_penalty_lengthens_the_output():
    assert decode(ScriptedNetwork(max_gap_size=1, margin=-1.0), [3], gap_penalty=2.0)[0][0] == 3


def test_overshoot_lengthens_only_the_first_draft():
    assert decode(ScriptedNetwork(max_gap_size=99), [10], overshoot=0.2) == [(12, 2)]


def test_gaps_in_the_models_own_output_are_scored_between_correct_tokens_only():
    target = pad_sequences([[A, B, C, D, 20, 21], [A, B]], True)
    labels = collate_gaps(pad_sequences([[A, X, C, 21], np.array([], int)], True), target).labels
    assert labels.tolist() == [0, 2, 0, 2]  # before A, between C and 21, after 21; the whole second sentence
