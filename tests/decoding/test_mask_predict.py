import numpy as np
import pytest

from longtail.decoding.arrays import count_tokens, pad_sequences
from longtail.decoding.mask_predict import LENGTH_CLASSES, LENGTH_OFFSET, Options, search


class ScriptedNetwork:
    """Prefers lengths near the source's plus `extra`, and returns `predict_token(pass, length, position)`."""

    def __init__(self, predict_token, extra=0):
        self.predict_token, self.extra, self.masks, self.encodings = predict_token, extra, [], 0

    def encode(self, source):
        self.encodings += 1
        return source

    def predict_lengths(self, source):
        distances = abs(np.arange(LENGTH_CLASSES) - LENGTH_OFFSET - self.extra)
        return np.tile(-distances.astype(np.float32), (len(source), 1))

    def predict(self, encoder_output, target, masked, count):
        lengths = count_tokens(target)
        predictions = [
            self.predict_token(len(self.masks), lengths[row], position) for row, position in np.argwhere(masked)
        ]
        self.masks.append(masked.copy())
        return tuple(np.array(column)[:, None] for column in zip(*predictions, strict=True))


def decode(network, lengths, max_length=100, **options):
    source = pad_sequences([[9] * length for length in lengths], bos=False)
    return search(network, source, np.full(len(lengths), max_length), Options(**options))


def test_fewer_positions_are_redone_on_each_pass_by_each_sentences_own_length():
    network = ScriptedNetwork(lambda pass_index, length, position: (9, -1.0))
    decode(network, [10, 2], passes=4, length_beam=1)
    assert [mask.sum(1).tolist() for mask in network.masks] == [[10, 2], [7, 1], [5, 1], [2, 1]]
    assert network.encodings == 1


def test_only_the_least_confident_positions_change():
    first = {1: -0.1, 2: -3.0, 3: -0.2, 4: -2.0}
    network = ScriptedNetwork(lambda pass_index, length, position: (20, -0.5) if pass_index else (10, first[position]))
    (hypothesis,) = decode(network, [4], passes=2, length_beam=1)
    assert hypothesis.token_ids == [10, 20, 10, 20]
    assert hypothesis.score == pytest.approx((-0.1 - 0.5 - 0.2 - 0.5) / 4)


def test_candidates_are_ranked_by_mean_and_not_by_sum():
    network = ScriptedNetwork(lambda pass_index, length, position: (9, -0.9 if length == 7 else -1.0))
    assert [len(hypothesis.token_ids) for hypothesis in decode(network, [5, 6], length_weight=0)] == [7, 7]


def test_an_unlikely_length_must_make_up_for_it():
    network = ScriptedNetwork(lambda pass_index, length, position: (9, -0.9 if length == 7 else -1.0))
    assert [len(hypothesis.token_ids) for hypothesis in decode(network, [5, 7], length_weight=1)] == [5, 7]


@pytest.mark.parametrize(("extra", "length"), [(-100, 1), (100, 12)])
def test_lengths_are_never_zero_and_never_past_the_limit(extra, length):
    network = ScriptedNetwork(lambda pass_index, length, position: (9, -1.0), extra)
    assert decode(network, [3], max_length=12, length_beam=1)[0].token_ids == [9] * length  # and repeats survive
