"""Compare systems that were trained with several seeds: means, standard deviations and significance."""

from collections.abc import Mapping, Sequence
from statistics import fmean, stdev
from typing import Any

import numpy as np

from longtail.evaluation.comparison import Comparison, Lines, Results
from longtail.evaluation.significance import RESAMPLE_COUNT, Values, compute_bootstrap_p, compute_interval

_REPORTED_SCORES = "bleu", "tokenized_bleu", "chrf", "alf", "rare_recall", "rare_share", "invented_words"


def compare_seeds(
    comparison: Comparison,
    hypotheses: Mapping[str, Sequence[Lines]],
    baselines: Mapping[str, str],
    extra_scores: Mapping[str, Sequence[dict[str, float]]],
) -> Results:
    """Return the test summary and, under "systems", each system's scores over its seeds.

    A resample draws the sentences, the same for all systems, and each system's seeds (Sellam et al. 2022).

    Args:
        comparison: The test set and its metrics.
        hypotheses: For each system, the output lines of each seed.
        baselines: For each system, the name of the system that it is compared with.
        extra_scores: For each system, further scores of each seed, such as its throughput.
    """
    seed_keys = {name: [f"{name}\n{index}" for index in range(len(seeds))] for name, seeds in hypotheses.items()}
    scores, resamples = comparison.score_systems(
        {key: lines for name, keys in seed_keys.items() for key, lines in zip(keys, hypotheses[name], strict=True)}
    )
    rng = np.random.default_rng(1)
    systems: dict[str, Results] = {}
    resampled_means: dict[str, dict[str, Values]] = {}
    for name, keys in seed_keys.items():
        seed_scores = [_select_scores(scores[key]) | extra for key, extra in zip(keys, extra_scores[name], strict=True)]
        systems[name] = {"seeds": len(keys)} | summarise_seeds(seed_scores)
        resampled_means[name] = _resample_seeds([resamples[key] for key in keys], rng)
    for name, baseline in baselines.items():
        systems[name]["against"] = baseline
        if name == baseline:
            continue
        for metric, means in resampled_means[name].items():
            differences = means - resampled_means[baseline][metric]
            systems[name][metric] |= {
                "difference": round(systems[name][metric]["mean"] - systems[baseline][metric]["mean"], 4),
                "interval": compute_interval(differences),
                "p": compute_bootstrap_p(differences),
            }
    return comparison.test_summary | {"systems": systems}


def summarise_seeds(seed_scores: Sequence[Mapping[str, Any]]) -> dict[str, Results]:
    """Return the "mean", standard "deviation" and "values" of each key of `seed_scores`, which has one entry a seed."""
    return {key: _summarise_values([scores[key] for scores in seed_scores]) for key in seed_scores[0]}


def _resample_seeds(seed_resamples: list[dict[str, Values]], rng: np.random.Generator) -> dict[str, Values]:
    """Return, by metric, the mean over a new draw of seeds for each resample of sentences."""
    seed_count = len(seed_resamples)
    seed_indices = rng.integers(seed_count, size=(seed_count, RESAMPLE_COUNT))
    means = {}
    for metric in seed_resamples[0]:
        scores = np.stack([resamples[metric] for resamples in seed_resamples])  # [seed, resample]
        means[metric] = np.take_along_axis(scores, seed_indices, 0).mean(0)
    return means


def _select_scores(scores: Results) -> Results:
    bucket_accuracies = {bucket: scores["lexical_choice"][bucket] for bucket in ("high", "medium")}
    return {key: scores[key] for key in _REPORTED_SCORES if key in scores} | bucket_accuracies


def _summarise_values(values: list[Any]) -> Results:
    if None in values:
        return {"mean": None, "deviation": None, "values": values}
    deviation = round(stdev(values), 4) if len(values) > 1 else None
    return {"mean": round(fmean(values), 4), "deviation": deviation, "values": values}
