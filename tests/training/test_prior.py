from dataclasses import replace

import numpy as np
import pytest
import torch
from toy import CPU, build_job, build_quick_config, compute_loss, read_pairs, read_weights

import longtail
from longtail import InputError
from longtail.decoding.arrays import pad_sequences
from longtail.decoding.families import BUILTIN_FAMILIES, get_family
from longtail.models.batch import Batch, collate_token_labels
from longtail.models.engine import build_model
from longtail.models.inspection import ModelInspector
from longtail.models.loss import LexicalPrior, LossConfig, SampledSoftmax, sample_softmax_candidates
from longtail.models.presets import PRESETS
from longtail.text.words import find_word_spans
from longtail.training.jobs import train_model
from longtail.training.prior import PriorTable, write_prior
from longtail.training.settings import get_prior_weight

PRIOR_FAMILIES = [name for name in BUILTIN_FAMILIES if get_family(name).supports_prior]


def test_the_worked_values():
    assert [get_prior_weight(step, 300_000) for step in (0, 999, 149_999, 200_000)] == pytest.approx(
        [1, 0.420, 0, 0], abs=1e-3
    )


def test_the_loss_against_the_plain_formula():
    model = build_model("mask-predict", PRESETS["tiny"], 64, 0.0, 1)
    states = torch.randn(3, 64, generator=torch.Generator().manual_seed(0))
    target, aligned_source = pad_sequences([[10, 11, 12]], True), pad_sequences([[20, 0, 21]], True)
    token_ids, probabilities = torch.full((64, 2), 5), torch.zeros(64, 2)
    token_ids[20], probabilities[20], token_ids[21, 0], probabilities[21, 0] = (
        torch.tensor([10, 30]),
        torch.tensor([0.25, 0.75]),
        31,
        1,
    )
    batch = Batch(pad_sequences([[20, 21]], False), target, np.random.default_rng(0), aligned_source)
    config = LossConfig(0.0, 1.0, prior=LexicalPrior(token_ids, probabilities, 0.4))
    candidates = sample_softmax_candidates(target[target > 3], 64, 1.0, batch.rng)
    embeddings = model.transformer.embedding[candidates.token_ids]
    softmax = SampledSoftmax(torch.from_numpy(candidates.token_ids), torch.ones(64), embeddings, 0.0)
    labels = collate_token_labels(batch, target > 3, candidates, config)
    actual = 3 * model.compute_token_loss(states, labels, softmax, config)

    plain, scores = -(states @ model.transformer.embedding.T).log_softmax(-1), model.compute_log_probs(states)
    first = 0.25 * (np.log(0.25) - scores[0, 10]) + 0.75 * (np.log(0.75) - scores[0, 30])
    torch.testing.assert_close(
        actual, 0.6 * plain[0, 10] + 0.4 * first + plain[1, 11] + 0.6 * plain[2, 12] - 0.4 * scores[2, 31]
    )


@pytest.fixture(scope="module")
def priors(data, tmp_path_factory):
    model, actual = tmp_path_factory.mktemp("model"), {}
    train_model(build_job("mask-predict", steps=200, batch_tokens=512), data, CPU, model, "test")
    for kind in ("wad", "sdd", "both"):
        directory = tmp_path_factory.mktemp(kind)
        write_prior(kind, data.forward.raw, len(data.vocabulary), None if kind == "wad" else model, CPU, directory)
        actual[kind] = PriorTable.load(directory)
    return actual, model


def to_dense_table(prior):
    table = np.zeros((len(prior.token_ids),) * 2)
    np.add.at(table, (np.arange(len(table))[:, None], prior.token_ids), prior.probabilities)
    return table


def test_each_prior_favours_the_linked_token_and_both_is_their_mean(priors, data):
    tables, aligned = (
        {kind: to_dense_table(prior) for kind, prior in priors[0].items()},
        priors[0]["both"].align(data.forward.raw),
    )
    linked = aligned.aligned_source.ids > 0
    aligned_source, targets = aligned.aligned_source.ids[linked], aligned.target.ids[linked]
    assert linked.mean() > 0.7
    for table in tables.values():
        assert table[aligned_source].sum(1) == pytest.approx(1, abs=1e-5)
        assert (table.argmax(1)[aligned_source] == targets).mean() > 0.5
    assert tables["both"][aligned_source] == pytest.approx(
        (tables["wad"] + tables["sdd"])[aligned_source] / 2, abs=1e-6
    )


@pytest.mark.parametrize("family", PRIOR_FAMILIES)
def test_every_position_is_trained_towards_the_prior_of_its_own_source_token(family):
    model = build_model(family, PRESETS["tiny"], 64, 0.0, 1)
    targets = [[10, 11, 12, 13], [12, 10]] * 4
    target = pad_sequences(targets, True)
    identity_prior = LexicalPrior(torch.arange(64)[:, None], torch.ones(64, 1), 1.0)  # each token stands for itself

    def compute_prior_loss(aligned_source, prior):
        return compute_loss(model, [[20]] * 8, targets, LossConfig(0.0, 1.0, prior=prior), aligned_source).item()

    with torch.no_grad():
        model.logit_mask.zero_()
        assert compute_prior_loss(target, identity_prior) == pytest.approx(compute_prior_loss(None, None), abs=1e-4)
        assert compute_prior_loss(np.where(target > 3, 40, target), identity_prior) != pytest.approx(
            compute_prior_loss(None, None), abs=1e-2
        )


def test_a_masked_words_probability_is_high_only_for_the_right_word(priors, corpus):
    (source, target), (_, other) = read_pairs(corpus / "train")[:2]
    words = [(line, span) for line, text in enumerate((target, other)) for span in find_word_spans(text)[:-1]]
    probabilities, word_count = (
        ModelInspector(priors[1]).get_word_probabilities([source] * 2, [target, other], words),
        len(find_word_spans(target)) - 1,
    )
    assert probabilities[:word_count].mean() > 2 * probabilities[word_count:].mean()


def test_in_a_run_it_changes_the_student_alone(corpus, tmp_path):
    config = build_quick_config(
        corpus, tmp_path, student="levenshtein", baseline=True, student_bit=True, steps=12, distill_beam=1
    )
    plain, with_prior = (read_weights(tmp_path, longtail.run(replace(config, prior=kind))) for kind in (None, "both"))
    assert {role for role in plain if plain[role] != with_prior[role]} == {"student"}
    with pytest.raises(InputError, match="not defined for ctc"):
        longtail.run(replace(config, student="ctc", prior="wad"))
