"""Significance tests: the LFR paper's sign test, and the paired bootstrap."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import exp, lgamma, log

import numpy as np
from numpy.typing import NDArray

from longtail.evaluation.metrics import Statistics

RESAMPLE_COUNT = 1000
SIGNIFICANCE_LEVEL = 0.05
Weights = NDArray[np.float64]  # how often a resample drew each sentence
Values = NDArray[np.float64]


@dataclass(frozen=True)
class SignTest:
    """The numbers of sentences on which a candidate system wins and loses against a baseline."""

    wins: int
    losses: int

    @classmethod
    def from_statistics(
        cls, baseline: Statistics, candidate: Statistics, score_totals: Callable[[Statistics], float]
    ) -> SignTest:
        """Return the test of two [sentence, statistic] arrays, with `score_totals` as the corpus metric.

        A sentence wins if substituting it alone raises the corpus score of `baseline` (Collins et al. 2005).
        """
        totals = baseline.sum(0)
        changes = candidate - baseline
        baseline_score = score_totals(totals)
        scores = np.array([score_totals(totals + change) for change in changes[changes.any(1)]])
        return cls(wins=int((scores > baseline_score).sum()), losses=int((scores < baseline_score).sum()))

    @property
    def p_value(self) -> float:
        """The exact two-sided binomial p-value."""
        n = self.wins + self.losses
        tail = range(min(self.wins, self.losses) + 1)
        log_binomials = (lgamma(n + 1) - lgamma(k + 1) - lgamma(n - k + 1) for k in tail)
        return min(1.0, 2 * sum(exp(log_binomial - n * log(2)) for log_binomial in log_binomials))


def run_bootstrap(scorers: Sequence[Callable[[Weights], float]], sentence_count: int, seed: int) -> Values:
    """Return the [scorer, resample] scores of `scorers` on resamples of `sentence_count` sentences, drawn by `seed`.

    Every scorer sees the same resamples, so their differences are paired (Koehn 2004).
    """
    rng = np.random.default_rng(seed)
    rows = []
    for _ in range(RESAMPLE_COUNT):
        indices = rng.integers(sentence_count, size=sentence_count)
        weights = np.bincount(indices, minlength=sentence_count).astype(np.float64)
        rows.append([scorer(weights) for scorer in scorers])
    return np.array(rows).T


def compute_interval(resampled_scores: Values) -> list[float]:
    """Return the bounds of the central 95% of `resampled_scores`, ignoring NaN."""
    bounds = np.nanquantile(resampled_scores, [SIGNIFICANCE_LEVEL / 2, 1 - SIGNIFICANCE_LEVEL / 2])
    return [round(float(bound), 4) for bound in bounds]


def compute_bootstrap_p(differences: Values) -> float:
    """Return the two-sided p-value of resampled `differences`. A zero is in both tails, so equal systems give 1."""
    differences = differences[~np.isnan(differences)]
    tail_count = min(int((differences <= 0).sum()), int((differences >= 0).sum()))
    return min(1.0, 2 * (1 + tail_count) / (1 + len(differences)))
