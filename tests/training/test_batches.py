from collections import Counter

import numpy as np
import pytest

from longtail.text.vocabulary import EOS
from longtail.training import batches as module
from longtail.training.batches import BatchStream
from longtail.training.recipes import build_teacher_stages


def list_batch_pairs(batches, indices):
    rows = [
        (s, t) for batch in map(batches.__getitem__, indices) for s, t in zip(batch.source, batch.target, strict=True)
    ]
    return [(tuple(source[source > EOS]), tuple(target[target > EOS])) for source, target in rows]


def list_corpus_pairs(corpus):
    return [(tuple(corpus.source[line]), tuple(corpus.target[line])) for line in range(len(corpus.source))]


@pytest.mark.parametrize("tokens", [16, 100, 100_000])
@pytest.mark.parametrize(("window", "pad_to"), [(1000, 1), (70, 1), (1000, 8)])
def test_each_epoch_holds_every_pair_once_within_the_budget(data, tokens, window, pad_to, monkeypatch):
    monkeypatch.setattr(module, "WINDOW_PAIRS", window)
    batches = BatchStream([data.forward.raw], tokens, seed=1, stage=0, pad_to=pad_to)
    assert {(batches[n].source.shape[1] % pad_to, batches[n].target[:, 1:].shape[1] % pad_to) for n in range(9)} == {
        (0, 0)
    }
    first, second = (list_batch_pairs(batches, range(start, start + len(batches))) for start in (0, len(batches)))
    assert Counter(first) == Counter(second) == Counter(list_corpus_pairs(data.forward.raw))
    assert first != second or len(batches) == 1
    assert all(max(batches[n].source.size, batches[n].target[:, 1:].size) <= tokens for n in range(len(batches)))


def test_a_batch_depends_only_on_seed_stage_and_index(data):
    def sample_batch(seed, stage, before=()):
        batches = BatchStream([data.forward.raw], 100, seed, stage)
        list_batch_pairs(batches, before)
        return list_batch_pairs(batches, [70]), batches[70].rng.random()

    assert sample_batch(1, 0) == sample_batch(1, 0, before=range(200))
    assert sample_batch(2, 0) != sample_batch(1, 0) != sample_batch(1, 1)


def test_pairs_past_the_budget_are_left_out_and_counted(data):
    raw = data.forward.raw
    batches = BatchStream([raw], 6, seed=1, stage=0)
    too_long = int((np.maximum(raw.source.get_lengths(), raw.target.get_lengths()) >= 6).sum())
    assert batches.too_long_count == too_long > 0
    assert len(list_batch_pairs(batches, range(len(batches)))) == len(raw.source) - too_long


def test_bit_joins_corpora_and_never_sentences(data, monkeypatch):
    monkeypatch.setattr(module, "WINDOW_PAIRS", 170)
    both, _ = build_teacher_stages(False, 90, 30)
    batches, raw = BatchStream(data.get_corpora(both), 200, seed=1, stage=0), list_corpus_pairs(data.forward.raw)
    noise = list_corpus_pairs(data.forward.raw.noise)  # its sources are wrong on purpose, so it is never swapped
    assert Counter(list_batch_pairs(batches, range(len(batches)))) == Counter(
        raw + noise + [pair[::-1] for pair in raw]
    )
    assert [direction.languages for direction in data.get_directions(both)] == [("xa", "xb"), ("xb", "xa")]
