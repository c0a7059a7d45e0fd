"""Decide whether a system translates at all, by comparing its chrF with two controls that do not.

Copying the source scores high between related languages, and 0 across scripts. The shuffled control, a system's own
hypotheses scored against the references of other sentences, is what its target-language fluency earns without reading
the source. chrF is used because BLEU is near 0 for every weak system, and depends on the tokenizer.
"""

import random
from collections.abc import Iterable, Sequence

from longtail.evaluation.metrics import Metric

MIN_GAIN_RATIO = 0.1  # of the distance from the higher control to a chrF of 100
_MAX_SHUFFLED_SENTENCES = 300


def compute_shuffled_chrf(hypotheses: Sequence[str], references: Sequence[Sequence[str]]) -> float | None:
    """Return the chrF of `hypotheses` against the references of other sentences, on a fixed random sample.

    `references` holds one list of lines for each reference translation. The result is None if the test set has
    fewer than two distinct sentences.
    """
    distinct_indices = list({line: index for index, line in enumerate(references[0])}.values())
    if len(distinct_indices) < 2:
        return None
    indices = random.Random(0).sample(distinct_indices, min(len(distinct_indices), _MAX_SHUFFLED_SENTENCES))
    metric = Metric.create_chrf([[lines[index] for index in indices] for lines in references])
    return metric.score([hypotheses[index] for index in [*indices[1:], indices[0]]])


def compute_usable_chrf(control_scores: Iterable[float | None]) -> float:
    """Return the lowest chrF of a usable system, given the chrF of each control. None is an undefined control."""
    highest_score = max((score for score in control_scores if score is not None), default=0.0)
    return highest_score + MIN_GAIN_RATIO * (100 - highest_score)
