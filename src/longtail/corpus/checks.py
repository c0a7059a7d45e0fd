"""Checks of a whole corpus: swapped, tokenized or shifted sides."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from longtail.corpus.units import Pair
from longtail.errors import InputError
from longtail.text.languages import detect_swapped_sides

SAMPLE_PAIRS = 2000
_OFFSETS = (1, -1, 2, -2, 3, -3)
# A CUSUM test: a line votes 1 if its length matches a neighbour's translation better than its own, and -1 if worse.
# With _DRIFT subtracted, the probability that aligned lines sum to x is about the corpus size times exp(-_DECAY * x).
_DRIFT, _DECAY, _FALSE_POSITIVE_RATE = 0.25, 0.5, 1e-4
_MARGIN = 0.03  # a smaller difference is no vote


def check_sides(sample: Sequence[Pair], languages: tuple[str, str], name: object) -> None:
    """Raise InputError, citing `name`, if the sides of `sample` appear to be in each other's language."""
    source, target = (" ".join(pair[side] for pair in sample) for side in (0, 1))
    if evidence := detect_swapped_sides((source, target), languages):
        raise InputError(f"in {name}, {evidence}; the two seem to be swapped")


def find_tokenized_languages(sample: Sequence[Pair], languages: tuple[str, str]) -> list[str]:
    """Return the `languages` whose side of `sample` has a space before most final full stops."""
    ends = [[pair[side].endswith(" .") for pair in sample if pair[side].endswith(".")] for side in (0, 1)]
    return [language for language, flags in zip(languages, ends, strict=True) if 2 * sum(flags) > len(flags) + 2]


class Shift(NamedTuple):
    """A range of lines in which each source's length matches that of the target `offset` lines later."""

    evidence: float
    start: int
    end: int
    offset: int


def find_shifts(sources: NDArray[np.float64], targets: NDArray[np.float64], first: int = 0) -> Iterator[Shift]:
    """Yield the shifted ranges, given the log lengths of `sources` and `targets` from the line index `first` on.

    Differences between consecutive lines are compared, so neither genre nor sort order biases the result.
    """
    threshold = math.log(len(_OFFSETS) * len(sources) / _FALSE_POSITIVE_RATE) / _DECAY
    sources, targets = (np.diff(sizes, prepend=sizes[0]) for sizes in (sources, targets))
    for offset in _OFFSETS:
        gains = abs(sources - targets) - abs(sources - np.roll(targets, -offset))
        votes = np.sign(gains) * (abs(gains) > _MARGIN) - _DRIFT
        totals = np.concatenate([[0], votes.cumsum()])
        heights = totals - np.minimum.accumulate(totals)
        floors = np.append(np.flatnonzero(heights == 0), len(heights))
        for index in np.flatnonzero(np.maximum.reduceat(heights, floors[:-1]) >= threshold):
            start = int(floors[index])
            end = start + int(heights[start : floors[index + 1]].argmax())
            yield Shift(heights[end], first + start, first + end, offset)
