import numpy as np
import pytest
import sacrebleu

from longtail.evaluation.metrics import Metric
from longtail.evaluation.significance import SignTest, compute_bootstrap_p, compute_interval, run_bootstrap


def test_the_worked_values():
    assert SignTest(9, 1).p_value == pytest.approx(0.0215, abs=1e-4)
    assert SignTest(0, 0).p_value == SignTest(5, 5).p_value == 1
    assert SignTest(5100, 4900).p_value == pytest.approx(0.0466, abs=1e-4)


def test_wins_are_those_of_the_whole_corpus_score():
    rng = np.random.default_rng(0)
    references, baseline, candidate = (
        [" ".join(rng.choice(list("abc"), rng.integers(3, 9))) for _ in range(30)] for _ in range(3)
    )
    candidate[0], metric = baseline[0], Metric.create_bleu([references], "en")
    scores = [
        sacrebleu.corpus_bleu([*baseline[:n], candidate[n], *baseline[n + 1 :]], [references]).score for n in range(30)
    ]
    test = SignTest.from_statistics(*metric.compute_statistics(baseline, candidate), metric.score_totals)
    assert (test.wins, test.losses) == (
        sum(score > scores[0] for score in scores),
        sum(score < scores[0] for score in scores),
    )


def test_the_bootstrap_is_paired_and_has_the_width_that_theory_gives():
    values = np.random.default_rng(0).normal(size=400)
    plain, shifted = run_bootstrap(
        [lambda weights: weights @ values / 4, lambda weights: weights @ (values + 0.01) / 4], 400, 1
    )
    low, high = compute_interval(plain)
    assert high - low == pytest.approx(100 * 2 * 1.96 * values.std() / 20, rel=0.1)
    assert compute_interval(shifted - plain) == [1, 1]
    assert compute_bootstrap_p(shifted - plain) < 0.01
    assert compute_bootstrap_p(plain - plain) == 1
