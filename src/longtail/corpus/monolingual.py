"""Text in one language, cleaned for a teacher to translate."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np

from longtail.corpus.cleaning import count_drop_codes, find_duplicates, hash_sentences
from longtail.corpus.filters import FilterChain
from longtail.corpus.prepared import describe_dropped
from longtail.corpus.units import DropReason
from longtail.errors import require
from longtail.storage.hashing import hash_file
from longtail.storage.manifests import read_manifest, write_manifest
from longtail.text.lines import normalize_corpus_line, read_lines, write_lines

MANIFEST, TEXT = "monolingual.json", "text.txt"


@dataclass(frozen=True)
class Monolingual:
    """The output of `prepare_monolingual`."""

    text: Path
    sha256: str
    counts: dict[str, Any]  # read, kept and dropped, as for a corpus

    @classmethod
    def open(cls, directory: Path) -> Monolingual:
        manifest = read_manifest(directory / MANIFEST)
        return cls(directory / TEXT, manifest["sha256"], manifest["counts"])


def prepare_monolingual(
    text: Path, language: str, parallel: Path, valid: Iterable[str], tests: Iterable[str], output_directory: Path
) -> None:
    """Write the lines of `text` that pass the corpus filters and are new to `output_directory`, with a manifest.

    Args:
        text: the monolingual file.
        language: its language.
        parallel: the side of the training corpus in that language.
        valid: the validation sentences in that language.
        tests: the test sentences in that language.
        output_directory: an existing directory, for `Monolingual.open`.
    """
    filters = FilterChain([language])
    drop_codes = np.fromiter(
        (filters.get_drop_code((normalize_corpus_line(line),)) for line in read_lines(text)), np.int8
    )
    hashes = hash_sentences(map(normalize_corpus_line, read_lines(text)))
    is_duplicate = np.isin(hashes, hash_sentences(read_lines(parallel)))
    passed = np.flatnonzero(drop_codes == DropReason.KEPT)
    is_duplicate[passed] |= find_duplicates(hashes[passed])
    for reason, mask in (
        (DropReason.DUPLICATE, is_duplicate),
        (DropReason.OVERLAP_VALID, np.isin(hashes, hash_sentences(valid))),
        (DropReason.OVERLAP_TEST, np.isin(hashes, hash_sentences(tests))),
    ):
        drop_codes[mask & (drop_codes == DropReason.KEPT)] = reason
    counts = count_drop_codes(drop_codes, filters.reasons)
    dropped = describe_dropped(counts["dropped"])
    require(counts["kept"] > 0, f"{text} has no line to add to the corpus (dropped: {dropped})")
    write_lines(
        output_directory / TEXT, compress(map(normalize_corpus_line, read_lines(text)), drop_codes == DropReason.KEPT)
    )
    write_manifest(output_directory / MANIFEST, {"sha256": hash_file(output_directory / TEXT), "counts": counts})
