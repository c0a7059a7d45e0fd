"""Score several systems on one test set, and compare each with a baseline system."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from longtail.evaluation.controls import compute_shuffled_chrf, compute_usable_chrf
from longtail.evaluation.lexical import LexicalTest
from longtail.evaluation.metrics import PAPER_TOKENIZER, Metric, Statistics, supports_tokenized_bleu
from longtail.evaluation.output import WordUsage, count_numbers
from longtail.evaluation.significance import (
    SignTest,
    Values,
    Weights,
    compute_bootstrap_p,
    compute_interval,
    run_bootstrap,
)
from longtail.text.words import Span, find_word_spans

if TYPE_CHECKING:
    from longtail.evaluation.training_statistics import TrainingStatistics

Lines = Sequence[str]
Results = dict[str, Any]
# From sources, references and (line index, span) pairs to a model's probability of the reference word at each span.
# The result is None if the model family defines no such probability.
WordScorer = Callable[[Lines, Lines, list[tuple[int, Span]]], Values | None]
MAX_EXAMPLES = 12


@dataclass(frozen=True)
class System:
    """One system's translation of a test set, with a scorer of reference words if its model is available."""

    hypotheses: Lines
    word_scorer: WordScorer | None = None


@dataclass(frozen=True)
class ScoringOptions:
    """The options of a comparison."""

    tokenizer: str | None = None  # for BLEU; None chooses by language
    lowercase: bool = False
    buckets: str = "test"  # the vocabulary that is cut into frequency thirds
    seed: int = 1  # of the bootstrap
    adds_tokenized_bleu: bool = False


@dataclass(frozen=True)
class _SentenceStatistics:
    """The sufficient statistics of one system."""

    by_metric: dict[str, Statistics]
    lexical_hits: Values | None


class Comparison:
    """A test set with its metrics. `test_summary` holds the results that do not depend on any system.

    Args:
        references: One list of lines for each reference translation.
        language: The target language.
        options: The tokenizer, the frequency buckets and the bootstrap's seed.
        sources: The source lines. They add the number counts and the scores of a source copy.
        training_statistics: With `sources`, they add the word-level measures.
    """

    def __init__(
        self,
        references: Sequence[Lines],
        language: str,
        options: ScoringOptions,
        sources: Lines | None,
        training_statistics: TrainingStatistics | None,
    ) -> None:
        self._references, self._sources, self._options = references, sources, options
        self._metrics = {
            "bleu": Metric.create_bleu(references, language, options.tokenizer, options.lowercase),
            "chrf": Metric.create_chrf(references),
        }
        if options.adds_tokenized_bleu and supports_tokenized_bleu(language):
            self._metrics["tokenized_bleu"] = Metric.create_bleu(
                references, language, PAPER_TOKENIZER, options.lowercase
            )
        self._lexical_test: LexicalTest | None = None
        self.test_summary: Results = {"sentences": len(references[0])}
        self.test_summary |= {f"{name}_signature": metric.signature for name, metric in self._metrics.items()}
        if sources is not None:
            self.test_summary["source_copy"] = {name: metric.score(sources) for name, metric in self._metrics.items()}
        if sources is not None and training_statistics:
            from longtail.evaluation.training_statistics import compute_rare_limit

            self._lexical_test = LexicalTest.from_alignment(
                sources, references[0], training_statistics, options.buckets
            )
            rare_limit = compute_rare_limit(training_statistics.counts[1])
            self._word_usage = WordUsage(sources, references, training_statistics.counts, rare_limit)
            reference_usage = self._word_usage.measure_words(references[0])
            self.test_summary |= self._lexical_test.count_buckets() | {"rare_limit": rare_limit}
            self.test_summary["reference"] = {key: reference_usage[key] for key in ("rare_share", "unseen_share")}

    def compare_systems(self, systems: Mapping[str, System], against: str) -> Results:
        """Return `test_summary` and, under "systems", each system's scores and its differences from `against`."""
        statistics = self._compute_statistics({name: system.hypotheses for name, system in systems.items()})
        resamples = self._resample_scores(statistics)
        results: dict[str, Results] = {}
        for name, system in systems.items():
            results[name] = self._compute_scores(system, statistics[name])
            results[name] |= self._measure_usability(system.hypotheses, results[name]["chrf"])
            results[name]["intervals"] = {key: compute_interval(values) for key, values in resamples[name].items()}
        for name in systems:
            if name != against:
                results[name] |= self._run_sign_test(statistics[against], statistics[name])
                results[name]["differences"] = {
                    key: _summarise_difference(
                        results[name][key] - results[against][key], values - resamples[against][key]
                    )
                    for key, values in resamples[name].items()
                }
            results[name] |= self._find_changed_words(name, against, systems, statistics)
        return self.test_summary | {"against": against, "systems": results}

    def score_systems(self, hypotheses: Mapping[str, Lines]) -> tuple[dict[str, Results], dict[str, dict[str, Values]]]:
        """Return, by the names in `hypotheses`, each system's scores, and its scores in every bootstrap resample."""
        statistics = self._compute_statistics(hypotheses)
        scores = {name: self._compute_scores(System(lines), statistics[name]) for name, lines in hypotheses.items()}
        return scores, self._resample_scores(statistics)

    def _compute_statistics(self, hypotheses: Mapping[str, Lines]) -> dict[str, _SentenceStatistics]:
        by_metric = {key: metric.compute_statistics(*hypotheses.values()) for key, metric in self._metrics.items()}
        return {
            name: _SentenceStatistics(
                by_metric={key: by_system[index] for key, by_system in by_metric.items()},
                lexical_hits=self._lexical_test.compute_hits(lines) if self._lexical_test else None,
            )
            for index, (name, lines) in enumerate(hypotheses.items())
        }

    def _compute_scores(self, system: System, statistics: _SentenceStatistics) -> Results:
        scores: Results = {
            key: metric.score_totals(statistics.by_metric[key].sum(0)) for key, metric in self._metrics.items()
        }
        scores |= {"alf": None, "sign_test_p": None}
        if self._sources is not None:
            scores["numbers"] = count_numbers(self._sources, self._references, system.hypotheses)
        if statistics.lexical_hits is not None:
            scores |= self._measure_words(system, statistics.lexical_hits)
        return scores

    def _measure_words(self, system: System, hits: Values) -> Results:
        lexical_test = self._lexical_test
        assert lexical_test and self._sources is not None
        accuracy = lexical_test.compute_accuracy(hits)
        scores: Results = {
            "alf": accuracy["low"],
            "lexical_choice": accuracy,
            "by_frequency": lexical_test.compute_accuracy_by_frequency(hits),
        }
        scores |= self._word_usage.measure_words(system.hypotheses)
        if system.word_scorer:
            spans = [find_word_spans(line) for line in self._references[0]]
            gold_spans = [
                (choice.line_index, spans[choice.line_index][choice.gold_index]) for choice in lexical_test.choices
            ]
            probabilities = system.word_scorer(self._sources, self._references[0], gold_spans)
            if probabilities is not None:
                scores["lexical_probability"] = lexical_test.compute_accuracy(probabilities)
        return scores

    def _measure_usability(self, hypotheses: Lines, chrf_score: float) -> Results:
        shuffled_chrf = compute_shuffled_chrf(hypotheses, self._references)
        copy_chrf = self.test_summary.get("source_copy", {}).get("chrf")
        usable_chrf = compute_usable_chrf([shuffled_chrf, copy_chrf])
        return {"shuffled_chrf": shuffled_chrf, "usable_chrf": usable_chrf, "usable": chrf_score >= usable_chrf}

    def _resample_scores(self, statistics: dict[str, _SentenceStatistics]) -> dict[str, dict[str, Values]]:
        """Return the score in each bootstrap resample, by system name and metric."""
        scorers: dict[tuple[str, str], Callable[[Weights], float]] = {}
        for name, system_statistics in statistics.items():
            for key, metric in self._metrics.items():
                scorers[name, key] = partial(_score_resample, metric, system_statistics.by_metric[key].astype(float))
            hits = system_statistics.lexical_hits
            if self._lexical_test and hits is not None and self._lexical_test.is_low_frequency.any():
                scorers[name, "alf"] = partial(self._lexical_test.compute_resampled_alf, hits)
        rows = run_bootstrap(list(scorers.values()), self.test_summary["sentences"], self._options.seed)
        resamples: dict[str, dict[str, Values]] = {name: {} for name in statistics}
        for (name, key), row in zip(scorers, rows, strict=True):
            resamples[name][key] = row
        return resamples

    def _run_sign_test(self, baseline: _SentenceStatistics, candidate: _SentenceStatistics) -> Results:
        score_totals = self._metrics["bleu"].score_totals
        test = SignTest.from_statistics(baseline.by_metric["bleu"], candidate.by_metric["bleu"], score_totals)
        return {"sign_test_p": test.p_value, "wins": test.wins, "losses": test.losses}

    def _find_changed_words(
        self, name: str, against: str, systems: Mapping[str, System], statistics: dict[str, _SentenceStatistics]
    ) -> Results:
        """Return the low-frequency words that system `name` lost and regained, relative to `against`."""
        hits, baseline_hits = statistics[name].lexical_hits, statistics[against].lexical_hits
        if hits is None or baseline_hits is None:
            return {}
        hypotheses = {against: systems[against].hypotheses, name: systems[name].hypotheses}
        if name == against:  # the baseline is compared with the reference, which has every word
            return {"lost": self._sample_examples(hits < 1, hypotheses)}
        return {
            "lost": self._sample_examples(hits < baseline_hits, hypotheses),
            "regained": self._sample_examples(hits > baseline_hits, hypotheses),
        }

    def _sample_examples(self, choice_mask: NDArray[np.bool_], hypotheses: dict[str, Lines]) -> Results:
        """Return the count of low-frequency choices in `choice_mask`, and evenly spaced examples of them."""
        assert self._lexical_test and self._sources is not None
        indices = np.flatnonzero(choice_mask & self._lexical_test.is_low_frequency)
        positions = np.linspace(0, len(indices) - 1, min(MAX_EXAMPLES, len(indices))).astype(int)
        choices = [self._lexical_test.choices[index] for index in indices[positions]]
        examples = [
            {
                "line": choice.line_index + 1,
                "word": choice.word,
                "gold": choice.gold,
                "seen": self._lexical_test.counts[choice.word],
                "source": self._sources[choice.line_index],
                "reference": self._references[0][choice.line_index],
                "outputs": {name: lines[choice.line_index] for name, lines in hypotheses.items()},
            }
            for choice in choices
        ]
        return {"count": len(indices), "examples": examples}


def _score_resample(metric: Metric, statistics: Values, weights: Weights) -> float:
    return metric.score_totals((weights @ statistics).round().astype(np.int64))


def _summarise_difference(difference: float, resampled_differences: Values) -> Results:
    return {
        "value": round(difference, 4),
        "interval": compute_interval(resampled_differences),
        "p": compute_bootstrap_p(resampled_differences),
    }
