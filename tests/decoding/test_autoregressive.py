from functools import partial
from itertools import product

import numpy as np
import pytest

from longtail.decoding.autoregressive import Options, search
from longtail.text.vocabulary import EOS

A, B, SIZE = 5, 6, 80


class ScriptedNetwork:
    """A network whose next-token probabilities are `probabilities(sentence, prefix)`."""

    def __init__(self, probabilities):
        self.probabilities = probabilities

    def start(self, source):
        return [[(int(row[0]), ())] for row in source]

    def step(self, state, last, count):
        state = [
            [(key, (*prefix, int(token_id))) for (key, prefix), token_id in zip(beams, token_ids, strict=True)]
            for beams, token_ids in zip(state, last, strict=True)
        ]
        scores = np.full((*last.shape, SIZE), -np.inf, np.float32)
        for sentence, beam in np.ndindex(last.shape):
            key, prefix = state[sentence][beam]
            for token_id, probability in self.probabilities(key, prefix[1:]).items():
                scores[sentence, beam, token_id] = np.log(probability)
        top = np.argsort(-scores, -1)[..., :count]
        return state, top, np.take_along_axis(scores, top, -1), scores[..., EOS]

    def select(self, state, sentences, parents):
        return [[state[sentence][beam] for beam in beams] for sentence, beams in zip(sentences, parents, strict=True)]


def decode(probabilities, max_lengths, beam):
    return search(
        ScriptedNetwork(probabilities), np.arange(len(max_lengths))[:, None], np.array(max_lengths), Options(beam)
    )


def get_random_probabilities(key, prefix):
    return dict(zip((EOS, A, B), np.random.default_rng([key, *prefix]).dirichlet([0.7] * 3), strict=True))


def compute_mean_score(key, token_ids):
    steps = [get_random_probabilities(key, token_ids[:n])[token_id] for n, token_id in enumerate((*token_ids, EOS))]
    return np.log(steps).mean()


def test_a_wide_beam_finds_what_brute_force_finds():
    max_lengths = [1, 2, 3, 4] * 6
    for key, actual in enumerate(decode(get_random_probabilities, max_lengths, beam=32)):
        all_sequences = [
            token_ids for length in range(1, max_lengths[key] + 1) for token_ids in product((A, B), repeat=length)
        ]
        best = max(all_sequences, key=lambda token_ids: compute_mean_score(key, token_ids))
        assert tuple(actual.token_ids) == best
        assert actual.score == pytest.approx(compute_mean_score(key, best), abs=1e-5)


def test_a_beam_of_one_is_greedy():
    for key, actual in enumerate(decode(get_random_probabilities, [6] * 20, beam=1)):
        token_ids = [max((A, B), key=get_random_probabilities(key, ()).get)]
        while (
            len(token_ids) < 6 and (best := max((EOS, A, B), key=get_random_probabilities(key, token_ids).get)) != EOS
        ):
            token_ids.append(best)
        assert actual.token_ids == token_ids


def get_branch_probabilities(start_probability, repeat_probability, long_length, key, prefix):
    """Branch A can end at every position. Branch B starts with `start_probability` and ends after `long_length`."""
    if prefix[:1] == (B,):
        return {B: repeat_probability} if len(prefix) < long_length else {EOS: 0.99}
    return {EOS: 0.9, A: 0.1} if prefix else {A: 1 - start_probability, B: start_probability}


@pytest.mark.parametrize(("long_length", "expected"), [(4, [A]), (9, [B] * 9)])
def test_a_better_longer_candidate_wins_after_the_best_beam_ends(long_length, expected):
    """A scores -0.20 per token; B scores -0.29 with 4 tokens and -0.15 with 9."""
    probabilities = partial(get_branch_probabilities, 0.25, 0.99, long_length)
    assert decode(probabilities, [20], beam=5)[0].token_ids == expected


@pytest.mark.parametrize(
    ("start_probability", "repeat_probability", "expected"),
    [
        pytest.param(0.25, 0.99, [A], id="a trailing loop does not win by its length"),
        pytest.param(0.9, 0.35, [A], id="a leading loop of low probability does not win"),
        pytest.param(0.9, 0.99, [B] * 40, id="a confident leading hypothesis is not truncated"),
    ],
)
def test_stopping_once_twice_the_beam_has_finished(start_probability, repeat_probability, expected):
    """Branch B would have the best score in every case."""
    probabilities = partial(get_branch_probabilities, start_probability, repeat_probability, 40)
    assert decode(probabilities, [60], beam=2)[0].token_ids == expected


@pytest.mark.parametrize("beam", [1, 5])
def test_a_model_that_favours_the_end_still_outputs(beam):
    assert decode(lambda key, prefix: {EOS: 0.999, A: 0.001}, [9], beam)[0].token_ids[0] == A


@pytest.mark.parametrize("beam", [1, 5])
def test_a_model_that_never_ends_stops_at_each_sentences_own_limit(beam):
    actual = decode(lambda key, prefix: {A: 0.999, EOS: 0.001}, [3, 40], beam)
    assert [hypothesis.token_ids for hypothesis in actual] == [[A] * 3, [A] * 40]
