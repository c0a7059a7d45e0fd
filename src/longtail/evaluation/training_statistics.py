"""The statistics of a training corpus that word-level measures need: word counts and a trained aligner."""

import math
import os
import tempfile
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np

from longtail.alignment.aligner import Aligner
from longtail.corpus.units import Pairs
from longtail.errors import InputError, require
from longtail.progress import logger
from longtail.storage.hashing import compute_fingerprint
from longtail.storage.manifests import read_manifest, write_manifest
from longtail.storage.paths import expand_user_path
from longtail.storage.versions import get_version
from longtail.text.words import count_words, split_pairs

MANIFEST = "words.json"
MAX_ALIGNED_PAIRS = 1_000_000
RARE_TOKEN_RATIO = 0.1

WordCounts = tuple[Counter[str], Counter[str]]  # source, target


@dataclass(frozen=True)
class TrainingStatistics:
    """The word counts of a training corpus, and a function that returns a new copy of its trained aligner."""

    counts: WordCounts
    load_aligner: Callable[[], Aligner]

    @classmethod
    def compute(cls, corpus: Pairs, aligner: Aligner | None = None) -> TrainingStatistics:
        """Return the statistics of `corpus`, in memory.

        Unless an `aligner` that was trained on it is given, one trains on at most `MAX_ALIGNED_PAIRS` pairs.
        """
        counts, pair_count = count_corpus_words(corpus)
        if aligner:
            return cls(counts, aligner.copy)
        logger.info(f"Aligning the words of {pair_count:,} training pairs")
        stride = math.ceil(pair_count / MAX_ALIGNED_PAIRS)
        aligner = Aligner()
        aligner.train_on_pairs(split_pairs(islice(corpus, 0, None, stride)))
        return cls(counts, aligner.copy)

    @classmethod
    def load(cls, directory: Path) -> TrainingStatistics:
        """Return the statistics that `write_training_statistics` stored in `directory`."""
        manifest = read_manifest(directory / MANIFEST)
        counts = Counter(manifest["source"]), Counter(manifest["target"])
        return cls(counts, partial(Aligner.load, directory))

    @classmethod
    def load_or_compute(cls, corpus: Pairs) -> TrainingStatistics:
        """Return the statistics of `corpus` from the user's cache, computing them on a miss.

        If the default cache directory is not writable, they stay in memory. An unwritable `LONGTAIL_CACHE` raises
        InputError.
        """
        configured_root = os.environ.get("LONGTAIL_CACHE")
        root = expand_user_path(configured_root or Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "longtail"))
        directory = root / f"words-{compute_fingerprint(get_version('analysis'), corpus.digests())}"
        if directory.exists():
            return cls.load(directory)
        try:
            root.mkdir(parents=True, exist_ok=True)
            temporary_directory = tempfile.TemporaryDirectory(dir=root, prefix=".partial-")
        except OSError as error:
            if configured_root:
                raise InputError(f"cannot write to LONGTAIL_CACHE={root}: {error.strerror}") from error
            return cls.compute(corpus)
        with temporary_directory:
            partial_directory = Path(temporary_directory.name, "words")
            partial_directory.mkdir(mode=0o700)  # it holds the words of a corpus that may be private
            write_training_statistics(corpus, partial_directory)
            try:
                partial_directory.rename(directory)
            except OSError:
                if not directory.exists():  # otherwise a concurrent process published the same entry first
                    raise
        return cls.load(directory)


def count_corpus_words(corpus: Pairs) -> tuple[WordCounts, int]:
    """Return the word counts of `corpus` and its number of pairs. Raise InputError if a side has no word."""
    counts, pair_count = count_words(corpus)
    require(all(counts), f"there is no pair of sentences in {corpus}")
    return counts, pair_count


def write_training_statistics(corpus: Pairs, output_directory: Path, aligner: Aligner | None = None) -> None:
    """Store `TrainingStatistics.compute(corpus, aligner)` in `output_directory`."""
    statistics = TrainingStatistics.compute(corpus, aligner)
    statistics.load_aligner().save(output_directory)
    write_manifest(output_directory / MANIFEST, {"source": statistics.counts[0], "target": statistics.counts[1]})


def compute_rare_limit(counts: Counter[str]) -> int:
    """Return the highest count, at least 1, up to which words make at most `RARE_TOKEN_RATIO` of all tokens."""
    frequencies, type_counts = np.unique(list(counts.values()), return_counts=True)
    exceeds_ratio = (frequencies * type_counts).cumsum() > RARE_TOKEN_RATIO * counts.total()
    return max(1, int(frequencies[exceeds_ratio.argmax()]) - 1)
