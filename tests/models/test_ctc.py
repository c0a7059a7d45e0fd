import json
from collections import Counter
from itertools import groupby, pairwise, product

import numpy as np
import pytest
import torch
from torch.nn import functional as F
from toy import CPU, build_job, compute_loss

from longtail import LongtailError, Translator
from longtail.decoding import ctc as decoding
from longtail.decoding.arrays import pad_sequences
from longtail.decoding.ctc import BLANK, Options
from longtail.models import ctc
from longtail.models.batch import Batch
from longtail.models.engine import build_model
from longtail.models.loss import LossConfig, SampledSoftmax
from longtail.models.presets import PRESETS
from longtail.text.vocabulary import MASK
from longtail.training.jobs import train_model

VOCABULARY_SIZE = 70


@pytest.fixture
def model():
    return build_model("ctc", PRESETS["tiny"], VOCABULARY_SIZE, dropout=0.0, seed=1)


@pytest.fixture
def no_glancing(monkeypatch):
    monkeypatch.setattr(ctc, "INITIAL_GLANCE_RATIO", 0.0)


def compute_ctc_loss(model, sources, targets, progress=0.0, smoothing=0.0):
    return compute_loss(model, sources, targets, LossConfig(smoothing, 1.0, progress))


def compute_full_log_probs(model, source):
    encoder_output = model.transformer.encode(torch.from_numpy(pad_sequences([source], False)))
    states = model.decode(torch.full((1, 2 * len(source) + 2), MASK), encoder_output)[0]
    return (states @ model.transformer.embedding[:VOCABULARY_SIZE].T).log_softmax(-1)


def enumerate_alignments(labels, length, blank):
    for path in product({blank, *labels}, repeat=length):
        merged = [symbol for n, symbol in enumerate(path) if n == 0 or symbol != path[n - 1]]
        if [symbol for symbol in merged if symbol != blank] == labels:
            yield path


class ScriptedNetwork:
    """Returns `symbols` and `scores` as the top 2 of each canvas position."""

    def __init__(self, symbols, scores, canvas_factor):
        self.answer, self.canvas_factor = (np.array(symbols), np.array(scores, np.float32)), canvas_factor

    def encode(self, source):
        return None

    def predict(self, encoder_output, target, positions, count):
        return self.answer


def search(symbols, scores=None, sentences=1, limit=9, penalty=0.0):
    network = ScriptedNetwork(symbols, scores or [[0, -9]] * len(symbols), len(symbols) / sentences / 2)
    actual = decoding.search(
        network, pad_sequences([[5]] * sentences, False), np.full(sentences, limit), Options(penalty)
    )
    return [hypothesis.token_ids for hypothesis in actual]


def test_repeats_merge_before_blanks_go_and_never_across_sentences():
    path = [[symbol, 9] for symbol in (BLANK, 7, 7, BLANK, 7, 8, 8, BLANK)]
    assert search(path) == [[7, 7, 8]]
    assert search(path, sentences=4) == [[7], [7], [7, 8], [8]]


def test_the_loss_and_its_gradient_equal_a_sum_over_all_paths(model, no_glancing):
    sources, targets = [[10, 11], [12], [13, 14]], [[20, 20, 21], [22], [23, 24, 23]]
    total = 0
    for source, target in zip(sources, targets, strict=True):
        scores = compute_full_log_probs(model, source)
        paths = torch.tensor(list(enumerate_alignments(target, len(scores), BLANK)))
        total -= scores.gather(1, paths.T).sum(0).logsumexp(0)
    actual = 7 * compute_ctc_loss(model, sources, targets)  # the mean is over 7 labels
    torch.testing.assert_close(actual, total)
    actual_gradients, expected_gradients = (
        torch.autograd.grad(value, list(model.parameters())) for value in (actual, total)
    )
    torch.testing.assert_close(actual_gradients, expected_gradients, atol=2e-4, rtol=1e-3)


def test_the_best_path_equals_brute_force():
    targets, sizes = [[1, 1, 2], [2], [1, 2, 1], [2, 2]] * 5, [6, 4, 3, 3] * 5
    scores = torch.randn(20, 6, 3, generator=torch.Generator().manual_seed(0))
    labels = torch.stack([F.pad(torch.tensor(target), (0, 3 - len(target))) for target in targets])
    canvas_mask, lengths = torch.arange(6) < torch.tensor(sizes)[:, None], torch.tensor(list(map(len, targets)))
    actual = ctc.viterbi_align(scores, labels, canvas_mask, lengths)
    for row_scores, target, size, path in zip(scores, targets, sizes, actual, strict=True):
        best = max(
            enumerate_alignments(target, size, 0),
            key=lambda path, row_scores=row_scores: float(row_scores[range(len(path)), list(path)].sum()),
        )
        assert tuple(path[:size].tolist()) == best


def test_a_target_longer_than_its_canvas_is_skipped_and_counted(model, no_glancing):
    sources, targets = [[10], [11], [12]], [[20, 21, 22, 23], [20, 21, 22, 23, 24], [20, 20, 20]]
    batch = Batch(pad_sequences(sources, False), pad_sequences(targets, True), np.random.default_rng(0))
    assert model.collate_batch(batch, LossConfig(0.0, 1.0)).skipped_pair_count == 2
    assert model.collate_batch(batch.get_shard(0, 1), LossConfig(0.0, 1.0)).skipped_pair_count == 0
    torch.testing.assert_close(
        compute_ctc_loss(model, sources, targets), compute_ctc_loss(model, sources[:1], targets[:1])
    )


def test_a_canvas_that_never_fits_stops_the_training(data, tmp_path, monkeypatch):
    monkeypatch.setattr(ctc.CTCModel, "fit_hyperparameters", lambda sources, targets: {"canvas_factor": 0.3})
    with pytest.raises(LongtailError, match="last 100 steps was too long"):
        train_model(build_job("ctc", steps=150, batch_tokens=32), data, CPU, tmp_path, "test")


def test_skipped_pairs_reach_the_summary_and_the_user(data, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(ctc.CTCModel, "fit_hyperparameters", lambda sources, targets: {"canvas_factor": 0.3})
    train_model(build_job("ctc", steps=2, batch_tokens=100_000), data, CPU, tmp_path, "test")
    pair_count = sum(len(pairs.source) for pairs in data.forward.raw.list_partitions())
    assert json.loads((tmp_path / "training.json").read_text())["skipped_pairs"] == 2 * pair_count >= 1200
    assert f"{2 * pair_count:,} times" in capsys.readouterr().err
    assert Translator(tmp_path).info.fitted == {"canvas_factor": 0.3}


def test_smoothing_moves_weight_from_the_most_probable_own_symbol_to_the_mean(model, no_glancing):
    scores = compute_full_log_probs(model, [10, 11])
    plain, smoothed = (2 * compute_ctc_loss(model, [[10, 11]], [[20, 21]], smoothing=value) for value in (0.0, 0.1))
    torch.testing.assert_close(smoothed - plain, 0.1 * (scores[:, [BLANK, 20, 21]].amax(1) - scores.mean(1)).sum())


@pytest.mark.parametrize(
    ("progress", "correct_count", "ratio"), [(0.0, 0, 0.5), (1.0, 0, 0.3), (0.0, 6, 0.2), (0.0, 10, 0.0)]
)
def test_glancing_shows_a_falling_ratio_of_what_the_model_gets_wrong(
    model, monkeypatch, progress, correct_count, ratio
):
    columns, path = torch.tensor([0, 1, 1, 0, 2, 0, 0, 3, 3, 0]), torch.tensor([BLANK, 20, 21, 22])
    path = path[columns]
    monkeypatch.setattr(ctc, "viterbi_align", lambda *args: columns.expand(200, -1))
    monkeypatch.setattr(
        SampledSoftmax, "predict_tokens", lambda *args: path.where(torch.arange(10) < correct_count, 50).repeat(200)
    )
    inputs, original_decode = [], model.decode
    monkeypatch.setattr(
        model, "decode", lambda canvas, encoder_output: inputs.append(canvas) or original_decode(canvas, encoder_output)
    )
    compute_ctc_loss(model, [[10, 11, 12, 13]] * 200, [[20, 21, 22]] * 200, progress)
    assert set(inputs[0].unique().tolist()) == {MASK}
    assert ((inputs[1] == MASK) | (inputs[1] == path)).all()
    assert float((inputs[1] != MASK).float().mean()) == pytest.approx(ratio, abs=0.03)


def test_the_canvas_follows_the_corpus():
    sources = np.full(1000, 9)
    assert ctc.CTCModel.fit_hyperparameters(sources, np.full(1000, 10)) == {"canvas_factor": 2.0}
    assert ctc.CTCModel.fit_hyperparameters(sources, np.full(1000, 35)) == {"canvas_factor": 4.0}
    assert ctc.CTCModel.fit_hyperparameters(sources, np.r_[np.full(980, 10), np.full(20, 240)]) == {
        "canvas_factor": 3.5
    }


def test_a_model_that_favours_the_blank_still_outputs():
    symbols, scores = [[BLANK, 7], [BLANK, 8], [BLANK, 9]], [[-0.1, -2.3], [-0.5, -0.9], [-0.2, -1.6]]
    assert search(symbols * 2, scores + scores[1:] + scores[:1], sentences=2) == [[8], [7]]


def test_the_output_is_cut_at_the_limit():
    assert search([[7, 9], [8, 9]] * 6, sentences=2, limit=3) == [[7, 8, 7]] * 2


@pytest.mark.parametrize(("penalty", "token_ids"), [(0.0, [10]), (1.0, [10, 11]), (3.0, [10, 11, 12])])
def test_the_blank_penalty_lets_near_winners_through(penalty, token_ids):
    symbols, scores = [[10, BLANK], [BLANK, 11], [BLANK, 12]], [[-0.5, -0.9], [-0.5, -1.0], [-0.1, -2.5]]
    assert search(symbols, scores, penalty=penalty) == [token_ids]


def test_the_matching_loss_and_its_gradient_equal_those_from_every_path(model):
    """All tokens but the target's and one more are ruled out, so that the paths are few."""
    sources, symbols = [[10, 11], [12], [13, 14], [15, 16]], [BLANK, 20, 21, 22]
    targets = [[20, 20, 21], [21], [20, 21, 20, 21, 20], [21, 20]]
    logits = torch.randn(4, 6, 4, generator=torch.Generator().manual_seed(0), requires_grad=True)

    def count_ngrams(token_ids, n):
        return Counter(zip(*(["start", *token_ids, "end"][first:] for first in range(n)), strict=False))

    total = 0
    for source, target, scores in zip(sources, targets, logits.log_softmax(-1), strict=True):
        paths = list(product(range(4), repeat=2 * len(source) + 2))
        probabilities = scores.gather(1, torch.tensor(paths).T).sum(0).exp()
        outputs = [[symbols[n] for n, _ in groupby(path) if n] for path in paths]
        foreign_runs = [sum(a == b and symbols[a] not in (BLANK, *target) for a, b in pairwise(path)) for path in paths]
        length = probabilities @ (torch.tensor(list(map(len, outputs))) + torch.tensor(foreign_runs)).float()
        for n in (1, 2, 3):
            output_counts, matched = [count_ngrams(output, n) for output in outputs], 0
            for ngram, count in count_ngrams(target, n).items():
                matched += (probabilities @ torch.tensor([float(counts[ngram]) for counts in output_counts])).clamp(
                    max=count
                )
            total += (1 - matched / (length.clamp(min=len(target)) + 3 - n)) / 3 * (len(target) + 1)

    model.transformer.embedding.data.zero_()[:, :4] = -99
    model.transformer.embedding.data[symbols, :4] = torch.eye(4)
    model.decode = lambda canvas, encoder_output: F.pad(logits + 9, (0, 60))
    loss = compute_loss(model, sources, targets, LossConfig(0.1, 1.0, use_matching=True))
    actual = loss * 15 / 5  # the mean is over 15 target tokens, and the loss has weight 5
    torch.testing.assert_close(actual, total)
    torch.testing.assert_close(*(torch.autograd.grad(value, logits) for value in (actual, total)))
