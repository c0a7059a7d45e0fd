"""BLEU and chrF from sacreBLEU, as per-sentence statistics first, so that resampling is cheap."""

import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sacrebleu.metrics.bleu import BLEU
from sacrebleu.metrics.chrf import CHRF

from longtail.errors import InputError, require, require_known
from longtail.text.languages import get_language_code

Statistics = NDArray[np.int64]

# sacreBLEU's default for Japanese needs MeCab, which is an optional extra.
_UNSPACED_LANGUAGE_TOKENIZERS = {
    **dict.fromkeys(("zh", "yue"), "zh"),
    **dict.fromkeys(("ja", "th", "km", "lo", "my"), "char"),
}
_CHUNK_LINES = 50  # a reference's n-grams take 30 kB, and are fastest to match while they are in the CPU cache
PAPER_TOKENIZER = "moses-compounds"
TOKENIZERS = ("13a", "zh", "char", "intl", "ja-mecab", "ko-mecab", "none", PAPER_TOKENIZER)


class Metric:
    """A sacreBLEU `metric` bound to `references`, each a list of lines. `tokenize` preprocesses every line."""

    def __init__(
        self, metric: BLEU | CHRF, references: Sequence[Sequence[str]], tokenize: Callable[[str], str] | None = None
    ) -> None:
        self._metric, self._references, self._tokenize = metric, references, tokenize
        metric.num_refs = len(references)  # for the signature

    @classmethod
    def create_bleu(
        cls, references: Sequence[Sequence[str]], language: str, tokenizer: str | None = None, lowercase: bool = False
    ) -> Metric:
        """Return BLEU against `references`. `tokenizer` is one of `TOKENIZERS`, by default that of `language`."""
        language_code = get_language_code(language)
        if tokenizer is None:
            tokenizer = _UNSPACED_LANGUAGE_TOKENIZERS.get(language_code, "13a")
        require_known("tokenizer", tokenizer, TOKENIZERS)
        tokenize = _build_paper_tokenizer(language_code) if tokenizer == PAPER_TOKENIZER else None
        try:
            metric = BLEU(lowercase, force=True, tokenize="none" if tokenize else tokenizer)
        except RuntimeError as error:  # the tokenizer's optional dependency is not installed
            raise InputError(" ".join(str(error).split())) from error
        return cls(metric, references, tokenize)

    @classmethod
    def create_chrf(cls, references: Sequence[Sequence[str]]) -> Metric:
        """Return chrF against `references`."""
        return cls(CHRF(), references)

    @property
    def signature(self) -> str:
        """sacreBLEU's signature, with the name of the effective tokenizer."""
        signature = str(self._metric.get_signature())
        return signature.replace("tok:none", f"tok:{PAPER_TOKENIZER}") if self._tokenize else signature

    def compute_statistics(self, *systems: Sequence[str]) -> list[Statistics]:
        """Return a [sentence, statistic] array for each of `systems`, extracting the reference n-grams only once."""
        line_count = len(self._references[0])
        for hypotheses in systems:  # sacreBLEU would silently truncate the longer side
            require(len(hypotheses) == line_count, f"{len(hypotheses)} translations for {line_count} references")

        def get_chunk(lines: Sequence[str], start: int) -> list[str]:
            return list(map(self._tokenize or str, lines[start : start + _CHUNK_LINES]))

        rows_by_system: list[list[Any]] = [[] for _ in systems]
        for start in range(0, line_count, _CHUNK_LINES):
            references = [get_chunk(lines, start) for lines in self._references]
            self._metric._ref_cache = self._metric._cache_references(references)
            for rows, hypotheses in zip(rows_by_system, systems, strict=True):
                rows += self._metric._extract_corpus_statistics(get_chunk(hypotheses, start), None)
        return list(map(np.array, rows_by_system))

    def score_totals(self, totals: Statistics) -> float:
        """Return the corpus score for `totals`, the statistics summed over sentences."""
        return float(self._metric._compute_score_from_stats(totals.tolist()).score)

    def score(self, hypotheses: Sequence[str]) -> float:
        """Return the corpus score of `hypotheses`, from 0 to 100."""
        (statistics,) = self.compute_statistics(hypotheses)
        return self.score_totals(statistics.sum(0))


def supports_tokenized_bleu(language: str) -> bool:
    """Return whether the LFR paper's tokenized BLEU is defined for `language`: Moses needs spaces between words."""
    return get_language_code(language) not in _UNSPACED_LANGUAGE_TOKENIZERS


def compute_bleu(hypotheses: Sequence[str], references: Sequence[str], language: str) -> float:
    """Return the corpus BLEU of `hypotheses` against `references`, with the default tokenizer of `language`."""
    return Metric.create_bleu([references], language).score(hypotheses)


def compute_chrf(hypotheses: Sequence[str], references: Sequence[str]) -> float:
    """Return the corpus chrF of `hypotheses` against `references`."""
    return Metric.create_chrf([references]).score(hypotheses)


def _build_paper_tokenizer(language_code: str) -> Callable[[str], str]:
    """Return Moses tokenization followed by compound splitting, as in the LFR paper's scoring scripts."""
    from sacremoses import MosesTokenizer

    moses = MosesTokenizer(language_code)

    def tokenize(line: str) -> str:
        tokens = moses.tokenize(line, return_str=True, escape=False)
        return re.sub(r"(\S)-(\S)", r"\1 ##AT##-##AT## \2", tokens)

    return tokenize
