"""Translate lines with any engine: tokenize, batch by length, search, and restore the input order."""

import math
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from itertools import chain, islice

import numpy as np

from longtail.decoding.arrays import Hypothesis, Ids, count_tokens, pad_sequences
from longtail.decoding.families import DecodingOptions
from longtail.protection.processor import TextProcessor
from longtail.text.vocabulary import MAX_SENTENCE_TOKENS, SPECIAL_TOKEN_COUNT, Vocabulary

# A hypothesis has at most length_ratio * source tokens + LENGTH_SLACK tokens.
LENGTH_SLACK = 10

Search = Callable[[Ids, Ids], list[Hypothesis]]  # from padded source ids [sentence, token] and max lengths [sentence]


@dataclass(frozen=True)
class Engine:
    """A loaded model with its search and decoding options."""

    search: Search
    batch_tokens: int  # padded source tokens in a batch of an efficient size
    worker_count: int = 1  # batches that may run concurrently, each in its own thread
    search_single_batch: Search | None = None  # uses several cores, for an input of only one batch
    with_options: Callable[[DecodingOptions], Engine] | None = None  # an engine that shares the loaded model

    def warm_up(self) -> None:
        """Translate one token, so that lazily loaded parts of the engine fail now if they are going to."""
        source = pad_sequences([[SPECIAL_TOKEN_COUNT]], bos=False)
        (self.search_single_batch or self.search)(source, count_tokens(source))


@dataclass(frozen=True)
class Translation:
    """The translation of one line."""

    text: str
    confidence: float  # from 0 to 1: the geometric mean of the probabilities of the model's predictions
    passes: int  # decoder steps, passes or rounds; 0 for a line that bypassed the model


def fit_length_ratio(source_lengths: np.ndarray, target_lengths: np.ndarray) -> float:
    """Return a `length_ratio` that covers 99.9% of the pairs with these token counts, plus a margin of 25%."""
    required_ratio = float(np.quantile((target_lengths - LENGTH_SLACK) / source_lengths, 0.999))
    return round(max(1.5, 1.25 * required_ratio), 2)


@dataclass(frozen=True)
class TextTranslator:
    """An engine with the tokenization and the pre- and post-processing around it."""

    engine: Engine
    vocabulary: Vocabulary
    length_ratio: float
    processor: TextProcessor = field(default_factory=TextProcessor)

    def translate(self, lines: Sequence[str], batch_size: int | None = None) -> list[Translation]:
        """Return one translation for each of `lines`. A sentence whose hypothesis is blank is copied from the source.

        `batch_size` is in sentences; by default, batches are sized for throughput.
        """
        return self._translate(lines, batch_size, for_reader=True)

    def translate_corpus_lines(self, lines: Sequence[str], batch_size: int | None = None) -> list[str]:
        """As `translate`, but `lines` are not split into sentences, and a blank hypothesis gives an empty string."""
        return [translation.text for translation in self._translate(lines, batch_size, for_reader=False)]

    def with_options(self, options: DecodingOptions) -> TextTranslator:
        """Return a translator that shares the loaded model and decodes with `options`."""
        assert self.engine.with_options, "this engine has fixed decoding options"
        return replace(self, engine=self.engine.with_options(options))

    def _translate(self, lines: Sequence[str], batch_size: int | None, for_reader: bool) -> list[Translation]:
        processor = self.processor
        parts_by_line = [processor.preprocess(line, for_reader) for line in lines]
        sentences_by_line = [[part for part in parts if not isinstance(part, str)] for parts in parts_by_line]
        source_ids = self.vocabulary.encode([sentence.text for sentence in chain.from_iterable(sentences_by_line)])
        chunks_by_sentence = [list(self._split_into_chunks(token_ids)) for token_ids in source_ids]
        all_hypotheses = iter(self._search(list(chain.from_iterable(chunks_by_sentence)), batch_size))
        hypotheses_by_sentence = (list(islice(all_hypotheses, len(chunks))) for chunks in chunks_by_sentence)

        translations = []
        for parts, sentences in zip(parts_by_line, sentences_by_line, strict=True):
            outputs, line_hypotheses, is_complete = [], [], True
            for sentence, hypotheses in zip(sentences, hypotheses_by_sentence, strict=False):
                text = " ".join(self.vocabulary.decode(hypothesis.token_ids) for hypothesis in hypotheses)
                text = text.replace("\ufffd", "")  # from byte tokens that are not valid UTF-8
                text = processor.postprocess(sentence, text)
                outputs.append(text or sentence.render_untranslated())
                line_hypotheses += hypotheses
                is_complete = is_complete and bool(text)
            line = processor.join_parts(parts, outputs) if is_complete or for_reader else ""
            mean_score = sum(hypothesis.score for hypothesis in line_hypotheses) / max(1, len(line_hypotheses))
            passes = max((max(1, hypothesis.passes) for hypothesis in line_hypotheses), default=0)
            translations.append(Translation(line, math.exp(mean_score) if is_complete else 0.0, passes))
        return translations

    def _split_into_chunks(self, token_ids: list[int]) -> Iterator[list[int]]:
        """Yield chunks of at most MAX_SENTENCE_TOKENS tokens, split at a word boundary if there is one."""
        start = 0
        while len(token_ids) - start > MAX_SENTENCE_TOKENS:
            ends = range(start + MAX_SENTENCE_TOKENS, start + MAX_SENTENCE_TOKENS // 2, -1)
            end = next((index for index in ends if self.vocabulary.starts_word(token_ids[index])), ends[0])
            yield token_ids[start:end]
            start = end
        yield token_ids[start:]

    def _search(self, sentences: list[list[int]], batch_size: int | None) -> list[Hypothesis]:
        engine = self.engine
        batches = list(self._make_batches(sentences, batch_size))
        search = (len(batches) == 1 and engine.search_single_batch) or engine.search

        def search_batch(indices: list[int]) -> list[Hypothesis]:
            source = pad_sequences([sentences[index] for index in indices], bos=False)
            max_lengths = [int(len(sentences[index]) * self.length_ratio) + LENGTH_SLACK for index in indices]
            return search(source, np.array(max_lengths))

        if min(len(batches), engine.worker_count) > 1:
            with ThreadPoolExecutor(engine.worker_count) as pool:
                batch_results = list(pool.map(search_batch, batches))
        else:
            batch_results = list(map(search_batch, batches))
        hypotheses = dict(zip(chain.from_iterable(batches), chain.from_iterable(batch_results), strict=True))
        return [hypotheses[index] for index in range(len(sentences))]

    def _make_batches(self, sentences: list[list[int]], batch_size: int | None) -> Iterator[list[int]]:
        """Yield indices into `sentences`, longest first, in batches small enough that every worker gets one."""
        order = sorted(range(len(sentences)), key=lambda index: -len(sentences[index]))
        sentences_per_worker = math.ceil(len(order) / self.engine.worker_count)
        start = 0
        while start < len(order):
            padded_length = len(sentences[order[start]]) + 1
            size = batch_size or max(1, min(sentences_per_worker, self.engine.batch_tokens // padded_length))
            yield order[start : start + size]
            start += size
