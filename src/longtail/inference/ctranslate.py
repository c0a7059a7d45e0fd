"""Run CTranslate2, which has its own search: for autoregressive exports and for pretrained teachers."""

import ctypes
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from importlib import metadata
from itertools import batched, groupby
from pathlib import Path
from typing import Any

import ctranslate2

from longtail.decoding.arrays import Hypothesis, Ids
from longtail.decoding.autoregressive import get_patience
from longtail.decoding.families import DecodingOptions
from longtail.errors import InputError, LongtailError, require
from longtail.inference.forking import ProcessLocal
from longtail.inference.out_of_memory import bisect_on_out_of_memory
from longtail.inference.text import Engine
from longtail.text.vocabulary import BOS, EOS, MASK, PAD, UNK, Vocabulary

_CPU_BATCH_TOKENS, _GPU_BATCH_TOKENS = 4096, 65_536  # summed over all beams of a batch
_LENGTH_BUCKET_SIZE = 16
_CUBLAS_PACKAGE = "nvidia-cublas-cu12"
_CUBLAS_LIBRARIES = "libcublasLt.so.12", "libcublas.so.12"  # in dependency order

Tokens = list[str]
ScoredTokens = tuple[Tokens, float]  # without the end token; the score is the mean log-probability


class CTranslate2Model:
    """A CTranslate2 model on one device. It can be shared among threads, and is reloaded after a fork."""

    def __init__(self, model_directory: Path, name: str, device: str, compute_type: str, thread_count: int) -> None:
        """Load `model_directory`, called `name` in messages, on `device`: "cpu", "cuda" or "cuda:N".

        `compute_type` is one of CTranslate2's. On a CPU, `thread_count` batches run in parallel.
        """
        model_directory = model_directory.absolute()
        device_type, device_index = parse_device(device)
        weights_version = _get_weights_version(model_directory)
        # One batch per core is faster than several cores on one batch.
        self.worker_count = worker_count = thread_count if device_type == "cpu" else 1
        self._name = name
        self._batch_tokens = _CPU_BATCH_TOKENS if device_type == "cpu" else _GPU_BATCH_TOKENS

        def load_translator() -> Any:
            require(
                _get_weights_version(model_directory) == weights_version,
                f"{model_directory} changed after it was opened, so a forked process cannot reload it; open it again",
            )
            if device_type == "cuda":
                _preload_cublas()
            create_translator = partial(
                ctranslate2.Translator,
                str(model_directory),
                device_type,
                device_index=device_index,
                compute_type=compute_type,
                inter_threads=worker_count,
                intra_threads=1,
            )
            try:
                # The constructor sets the calling thread's OpenMP thread count to intra_threads, which torch shares.
                with ThreadPoolExecutor(1) as temporary_thread:
                    return temporary_thread.submit(create_translator).result()
            except (RuntimeError, ValueError) as error:
                raise InputError(f"CTranslate2 cannot load {name} on {device}: {_describe_error(error)}") from error

        self._translator = ProcessLocal(load_translator)
        self._translator.get()

    def get_batch_tokens(self, beam_size: int) -> int:
        """Return the number of padded source tokens in a batch that is decoded with `beam_size`."""
        return self._batch_tokens // beam_size

    def translate(
        self,
        sources: Sequence[Tokens],
        max_lengths: Sequence[int],
        beam_size: int,
        target_prefix: Sequence[str] = (),
        **options: Any,
    ) -> list[ScoredTokens]:
        """Return the best hypothesis for each of `sources`, in order.

        Each has at most its entry of `max_lengths` tokens, including the forced `target_prefix`. CTranslate2 takes one
        limit per batch, so callers round the limits to a few values. `options` are passed to `translate_batch`.
        """
        translator = self._translator.get()
        results: dict[int, ScoredTokens] = {}

        def submit_batch(indices: Sequence[int]) -> Any:
            return translator.translate_batch(
                [sources[index] for index in indices],
                target_prefix=[list(target_prefix)] * len(indices) if target_prefix else None,
                asynchronous=True,
                beam_size=beam_size,
                max_input_length=0,
                min_decoding_length=1 + len(target_prefix),
                max_decoding_length=max_lengths[indices[0]],
                return_scores=True,
                **options,
            )

        # All batches are submitted before the first result is awaited, so that every worker is busy.
        pending: dict[tuple[int, ...], Any] = {}

        def collect_batch(indices: Sequence[int]) -> list[ScoredTokens]:
            futures = pending.pop(tuple(indices), None) or submit_batch(indices)
            return [(result.hypotheses[0], result.scores[0]) for result in (future.result() for future in futures)]

        try:
            batches = list(_make_batches(sources, max_lengths, self.get_batch_tokens(beam_size)))
            pending.update((tuple(indices), submit_batch(indices)) for indices in batches)
            for indices in batches:
                results.update(zip(indices, bisect_on_out_of_memory(collect_batch, indices), strict=True))
        except (RuntimeError, ValueError) as error:
            raise LongtailError(f"CTranslate2 failed to run {self._name}: {_describe_error(error)}") from error
        return [results[index] for index in range(len(sources))]


def load_ctranslate2_engine(
    model_directory: Path, vocabulary: Vocabulary, beam_size: int, device: str, use_fp32: bool, thread_count: int
) -> Engine:
    """Return an engine that decodes with `beam_size` for the exported longtail model in `model_directory`.

    It computes in fp32 if `use_fp32`, and otherwise in the fastest type of `device`.
    """
    model = CTranslate2Model(model_directory, "the model", device, "float32" if use_fp32 else "auto", thread_count)
    tokens = vocabulary.tokens
    token_ids = {token: token_id for token_id, token in enumerate(tokens)}
    suppressed = [[tokens[token_id]] for token_id in (PAD, UNK, BOS, MASK)]

    def search(beam_size: int, source: Ids, limits: Ids) -> list[Hypothesis]:
        sources = [[tokens[token_id] for token_id in row if token_id > EOS] for row in source.tolist()]
        max_lengths = [round_up(limit, _LENGTH_BUCKET_SIZE) for limit in limits.tolist()]
        results = model.translate(
            sources, max_lengths, beam_size, patience=get_patience(beam_size), suppress_sequences=suppressed
        )
        hypotheses = []
        for (output, score), limit in zip(results, limits.tolist(), strict=True):
            output_ids = [token_ids[token] for token in output[:limit]]
            hypotheses.append(Hypothesis(output_ids, score, len(output_ids) + 1))
        return hypotheses

    def create_engine(beam_size: int) -> Engine:
        batch_tokens = model.get_batch_tokens(beam_size)
        return Engine(partial(search, beam_size), batch_tokens, model.worker_count, with_options=with_options)

    def with_options(options: DecodingOptions) -> Engine:
        return create_engine(options.rows_per_sentence)

    return create_engine(beam_size)


def parse_device(device: str) -> tuple[str, int]:
    """Return the type and the index of `device`, such as ("cuda", 1) for "cuda:1"."""
    device_type, _, index = device.partition(":")
    return device_type, int(index or 0)


def round_up(value: int, multiple: int) -> int:
    """Return the smallest multiple of `multiple` that is at least `value`."""
    return value + -value % multiple


def _make_batches(sources: Sequence[Tokens], max_lengths: Sequence[int], batch_tokens: int) -> Iterator[Sequence[int]]:
    """Yield indices into `sources`, longest first. A batch has one max length and fits `batch_tokens` when padded."""
    order = sorted(range(len(sources)), key=lambda index: (max_lengths[index], len(sources[index])), reverse=True)
    for _, group in groupby(order, max_lengths.__getitem__):
        indices = list(group)
        longest = max(1, len(sources[indices[0]]))
        yield from batched(indices, max(1, batch_tokens // longest), strict=False)


def _get_weights_version(model_directory: Path) -> tuple[int, int] | None:
    path = model_directory / "model.bin"
    return (path.stat().st_size, path.stat().st_mtime_ns) if path.exists() else None


@cache
def _preload_cublas() -> None:
    """CTranslate2 opens CUDA 12's cuBLAS by soname, which finds pip's copy only if that is already loaded.

    torch loads CUDA 13's, which has another soname. Without the package, the system's library path applies.
    """
    try:
        package = metadata.distribution(_CUBLAS_PACKAGE)
    except metadata.PackageNotFoundError:
        return
    paths = {file.name: file.locate() for file in package.files or ()}
    for library in _CUBLAS_LIBRARIES:
        if library in paths:
            ctypes.CDLL(str(paths[library]))


def _describe_error(error: Exception) -> str:
    return f"{error}; install {_CUBLAS_PACKAGE}" if _CUBLAS_LIBRARIES[-1] in str(error) else str(error)
