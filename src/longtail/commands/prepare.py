"""`longtail prepare`: read and clean a corpus as a run would, and show what becomes of it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from longtail.corpus import prepared
from longtail.corpus.reading import Name, open_corpus
from longtail.errors import require
from longtail.progress import logger
from longtail.report.table import describe_tokenized
from longtail.storage.directories import stage_output_directory
from longtail.storage.hashing import hash_file
from longtail.storage.manifests import read_manifest, write_manifest
from longtail.storage.paths import expand_user_path
from longtail.text.languages import check_languages

MANIFEST = "prepared.json"


def prepare(
    *,
    src: str,
    tgt: str,
    train: Name | Sequence[Name],
    out: Name,
    valid: Name | None = None,
    test: Name | Sequence[Name] = (),
    encoding: str | None = None,
    columns: str | None = None,
) -> dict[str, Any]:
    """Write `out/train.<language>` and `out/dropped.tsv`, and give the counts. `valid` and `test` are kept out."""
    check_languages(src, tgt)
    languages, out = (src, tgt), expand_user_path(out)
    corpus = open_corpus(train, languages, encoding, columns)
    held_out = [open_corpus(names, languages, encoding, columns) if names else None for names in (valid, test)]
    sets = [prepared.read_evaluation_set(pairs, languages) if pairs else [] for pairs in held_out]
    names = [f"train.{src}", f"train.{tgt}", prepared.DROPPED]
    _check_replaceable(out, names, [path for pairs in (corpus, *held_out) if pairs for path in pairs.files])
    with stage_output_directory(out, MANIFEST, names) as work:
        cleaner, tokenized = prepared.apply_filters(corpus, languages, work)
        cleaner.exclude_test(source for source, _ in sets[1])
        cleaner.exclude_valid(sets[0])
        prepared.require_enough(cleaner, corpus, 1)
        prepared.write_cleaned(corpus, cleaner, languages, work)
        write_manifest(
            work / MANIFEST, cleaner.get_counts() | {"sha256": {name: hash_file(work / name) for name in names}}
        )
    if tokenized:
        logger.warning(describe_tokenized(tokenized))
    return cleaner.get_counts()


def _check_replaceable(out: Path, names: list[str], inputs: Sequence[Path]) -> None:
    """Only what an earlier call wrote, and no one has changed since."""
    written = read_manifest(out / MANIFEST).get("sha256", {}) if (out / MANIFEST).is_file() else {}
    for path in (out / name for name in names if (out / name).exists()):
        require(not any(map(path.samefile, inputs)), f"{path} is an input; choose another --out")
        is_ours = path.is_file() and hash_file(path) == written.get(path.name)
        require(is_ours, f"{path} is in the way and is not as this command wrote it; choose another --out")
