"""Sequence-level knowledge distillation: translate one text with one teacher, in resumable shards."""

import math
import shutil
import time
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, compress, islice
from pathlib import Path

from longtail.corpus.cleaning import find_duplicates, hash_pairs
from longtail.corpus.files import Corpus, write_corpus
from longtail.errors import InputError, require
from longtail.progress import ProgressBar
from longtail.storage.atomic import atomic_write
from longtail.storage.directories import wait_until_visible
from longtail.storage.manifests import read_manifest, write_manifest
from longtail.text.lines import normalize_corpus_line, open_for_writing, read_lines, write_lines
from longtail.training.distributed import SINGLE_PROCESS, DistributedContext

MANIFEST, LINE_NUMBERS_FILE = "distilled.json", "train.lines"
SHARD_LINES, MIN_SHARDS, MAX_SHARDS = 4000, 4, 1000

Translate = Callable[[Sequence[str]], list[str]]  # returns an empty string for a line that it cannot translate


def distill_once(
    open_teacher: Callable[[], Translate],
    languages: tuple[str, str],
    source_path: Path,
    cache_key: str,
    distributed: DistributedContext,
    output_directory: Path,
    label: str,
) -> None:
    """Call `distill` and write its manifest, unless `output_directory` is complete. Only then open the teacher."""
    if not distributed.broadcast(is_distilled(output_directory, languages)):
        counts = distill(open_teacher(), languages, source_path, output_directory, cache_key, label, distributed)
        if distributed.is_main_process:
            write_manifest(output_directory / MANIFEST, {"fingerprint": cache_key, "counts": counts})
    if distributed.is_main_process:
        remove_shards(output_directory, cache_key)


def list_output_files(languages: tuple[str, str]) -> list[str]:
    """Return the names of the files that `distill` writes for `languages`."""
    return [*(f"train.{language}" for language in languages), LINE_NUMBERS_FILE]


def is_distilled(directory: Path, languages: tuple[str, str]) -> bool:
    """Return whether `distill_once` has finished in `directory`, and all of its files are still there."""
    has_files = all((directory / name).exists() for name in (MANIFEST, *list_output_files(languages)))
    return has_files and "counts" in read_manifest(directory / MANIFEST)


def distill(
    translate: Translate,
    languages: tuple[str, str],
    source_path: Path,
    output_directory: Path,
    cache_key: str,
    label: str,
    distributed: DistributedContext = SINGLE_PROCESS,
) -> dict[str, int]:
    """Translate `source_path` between `languages`, showing progress under `label`. Return the line counts.

    `output_directory` gets `train.<language>` for both sides, and `train.lines` with each pair's 1-based line number
    in `source_path`. Pairs with an empty side are dropped. Finished shards with the same `cache_key` are reused.
    The ranks take the shards round-robin; only the main process joins them, and the others return an empty dict.
    """
    line_count = sum(1 for _ in read_lines(source_path))
    require(line_count > 0, f"{source_path} is empty")
    shard_size = max(min(SHARD_LINES, math.ceil(line_count / MIN_SHARDS)), math.ceil(line_count / MAX_SHARDS))
    shard_directory = _get_shard_directory(output_directory, cache_key)
    shard_directory.mkdir(parents=True, exist_ok=True)
    shards = [
        (shard_directory / f"{start}.txt", min(shard_size, line_count - start))
        for start in range(0, line_count, shard_size)
    ]
    _translate_missing(translate, source_path, shards, label, distributed)
    distributed.barrier()
    if not distributed.is_main_process:
        return {}
    for path, _ in shards:
        wait_until_visible(path.exists, path)

    kept_count = 0
    with (
        atomic_write(output_directory / f"train.{languages[0]}") as source_output_path,
        atomic_write(output_directory / f"train.{languages[1]}") as target_output_path,
        atomic_write(output_directory / LINE_NUMBERS_FILE) as line_numbers_path,
        open_for_writing(source_output_path) as source_file,
        open_for_writing(target_output_path) as target_file,
        open_for_writing(line_numbers_path) as line_numbers_file,
    ):
        pairs = zip(map(normalize_corpus_line, read_lines(source_path)), _read_shards(shards), strict=True)
        for line_number, (source, hypothesis) in enumerate(pairs, 1):
            if source and hypothesis:
                kept_count += 1
                source_file.write(source + "\n")
                target_file.write(hypothesis + "\n")
                line_numbers_file.write(f"{line_number}\n")
        require(kept_count > 0, f"the teacher's output is empty for every line of {source_path}; train it for longer")
    return {"read": line_count, "kept": kept_count, "empty": line_count - kept_count}


def merge_corpora(corpora: Sequence[Corpus], output_corpus: Corpus) -> None:
    """Write the distinct pairs of `corpora` to `output_corpus`, with a manifest, for data diversification."""
    is_distinct = ~find_duplicates(hash_pairs(chain(*corpora)))
    write_corpus(output_corpus, compress(chain(*corpora), is_distinct))
    counts = {"read": len(is_distinct), "kept": int(is_distinct.sum()), "duplicate": int((~is_distinct).sum())}
    write_manifest(output_corpus.source.parent / MANIFEST, {"counts": counts})


def remove_shards(output_directory: Path, cache_key: str) -> None:
    """Delete the shards that `distill` wrote to `output_directory` under `cache_key`."""
    shutil.rmtree(_get_shard_directory(output_directory, cache_key), ignore_errors=True)


def _get_shard_directory(output_directory: Path, cache_key: str) -> Path:
    return output_directory / f".shards-{cache_key}"


def _translate_missing(
    translate: Translate, source_path: Path, shards: list[tuple[Path, int]], label: str, distributed: DistributedContext
) -> None:
    lines = read_lines(source_path)
    local_shards = dict(shards[distributed.rank :: distributed.world_size])
    done_count = resumed_count = sum(size for path, size in local_shards.items() if path.exists())
    if distributed.world_size > 1:
        label += f", 1 of {distributed.world_size} ranks"
    start_time = time.perf_counter()
    with ProgressBar(label, done_count, sum(local_shards.values())) as meter:
        for path, size in shards:
            batch = list(islice(lines, size))
            if path in local_shards and not path.exists():
                with atomic_write(path) as temporary_path:
                    write_lines(temporary_path, translate(list(map(normalize_corpus_line, batch))))
                done_count += size
                throughput = (done_count - resumed_count) / (time.perf_counter() - start_time)
                meter.update(done_count, f"{throughput:,.0f} sentences/s")


def _read_shards(shards: list[tuple[Path, int]]) -> Iterator[str]:
    for path, expected_count in shards:
        hypotheses = list(read_lines(path))
        if len(hypotheses) != expected_count:
            raise InputError(f"{path} has {len(hypotheses)} lines instead of {expected_count}; delete it to rebuild it")
        yield from hypotheses
