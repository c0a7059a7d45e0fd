"""`longtail distill`: translate a corpus with any teacher, outside a run."""

import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import chain
from pathlib import Path
from typing import Any

from longtail.corpus.files import find_text
from longtail.corpus.reading import is_bilingual, open_corpus
from longtail.errors import require
from longtail.progress import logger
from longtail.storage.directories import lock_output_directory
from longtail.storage.hashing import compute_fingerprint, hash_file
from longtail.storage.manifests import read_manifest, write_manifest
from longtail.storage.paths import expand_user_path, to_path_list
from longtail.storage.versions import list_cache_keys
from longtail.teachers.distill import (
    MANIFEST,
    Translate,
    distill_once,
    is_distilled,
    list_output_files,
    remove_shards,
)
from longtail.teachers.teacher import resolve_teacher
from longtail.text.languages import check_languages
from longtail.text.lines import check_encoding, read_lines, write_lines
from longtail.training.distributed import init_distributed


def distill(
    model: str | Path,
    train: str | Path | Sequence[str | Path],
    out: str | Path,
    *,
    src: str | None = None,
    tgt: str | None = None,
    device: str = "auto",
    precision: str = "auto",
    encoding: str | None = None,
    columns: str | None = None,
    **options: Any,
) -> dict[str, int]:
    """Translate the side of `train` that `model` reads, and write both sides as `out/train.<language>`.

    `src` and `tgt` are the direction to translate in. Of a run directory they select a teacher, by default the forward
    one. A pretrained model needs both. `options` override the model's decoding options. Returns the numbers of lines
    that were `read`, `kept` and `empty`.
    """
    teacher = resolve_teacher(model, src, tgt, use_fp32=precision == "fp32")
    languages, output_directory = teacher.languages, expand_user_path(out)
    teacher_keys = teacher.compute_output_key(precision == "fp32"), teacher.parse_options(options)
    check_languages(*languages)

    with init_distributed(device) as distributed, ExitStack() as stack:
        source_path = stack.enter_context(_extract_sources(train, languages, encoding, columns))
        key, *earlier_keys = list_cache_keys("distillation", compute_fingerprint(*teacher_keys, hash_file(source_path)))
        if not is_distilled(output_directory, languages):
            require(sum(bool(line.strip()) for line in read_lines(source_path)) > 0, f"{source_path} is empty")

        def open_teacher() -> Translate:
            if teacher.native_model:
                directory = teacher.native_model.directory
            else:
                directory = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="longtail-")))
                teacher.install(directory)
            translate = teacher.open_for_distillation(directory, device, precision, options)
            if distributed.is_main_process:
                write_manifest(output_directory / MANIFEST, {"fingerprint": key})
            return translate

        if distributed.is_main_process:
            stack.enter_context(lock_output_directory(output_directory, MANIFEST, list_output_files(languages)))
            _check_existing_output(output_directory, languages, key, earlier_keys)
        distill_once(open_teacher, languages, source_path, key, distributed, output_directory, "distilling")
        return dict(read_manifest(output_directory / MANIFEST)["counts"]) if distributed.is_main_process else {}


def _check_existing_output(directory: Path, languages: tuple[str, str], key: str, earlier_keys: list[str]) -> None:
    """Refuse the output of another request. Of an earlier version's output, keep finished text but no shards."""
    stored_key = read_manifest(directory / MANIFEST).get("fingerprint") if (directory / MANIFEST).exists() else key
    require(
        stored_key in (key, *earlier_keys),
        f"{directory} holds the work of another teacher, text or search; choose another --out, or remove it",
    )
    if stored_key in earlier_keys:
        remove_shards(directory, stored_key)
        if is_distilled(directory, languages):
            logger.warning(
                f"Reusing the text that an earlier longtail version distilled; remove {directory} to distil again."
            )


@contextmanager
def _extract_sources(
    train: str | Path | Sequence[str | Path], languages: tuple[str, str], encoding: str | None, columns: str | None
) -> Iterator[Path]:
    """Yield a UTF-8 file of the source lines. Those of untranslated units count too: a teacher needs no target."""
    check_encoding(encoding)
    paths = list(map(expand_user_path, to_path_list(train)))
    text_paths = [
        None if is_bilingual(path) or (columns and path.is_file()) else find_text(path, languages[0]) for path in paths
    ]
    if len(text_paths) == 1 and text_paths[0] and not encoding:
        yield text_paths[0]
        return

    def read_sources(path: Path, text_path: Path | None) -> Iterable[str]:
        if text_path:
            return read_lines(text_path, encoding)
        return (unit.source for unit in open_corpus(path, languages, encoding, columns).units())

    with tempfile.TemporaryDirectory(prefix="longtail-") as directory:
        source_path = Path(directory, "source")
        write_lines(source_path, chain.from_iterable(map(read_sources, paths, text_paths, strict=True)))
        yield source_path
