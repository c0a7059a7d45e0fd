"""A cleaned corpus on disk, split into training, validation and test text."""

import csv
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from longtail.corpus import checks
from longtail.corpus.cleaning import CorpusCleaner
from longtail.corpus.files import Corpus, write_corpus
from longtail.corpus.formats.delimited import escape_formula
from longtail.corpus.units import ConcatCorpus, DropReason, Pair, Pairs
from longtail.errors import InputError, require
from longtail.storage.directories import SCRATCH_DIRECTORY
from longtail.storage.hashing import compute_fingerprint
from longtail.storage.manifests import read_manifest, write_manifest
from longtail.text.lines import normalize_corpus_line, open_for_writing

MANIFEST, DROPPED = "corpus.json", "dropped.tsv"
MIN_PAIRS = 5
HELD_OUT_PAIRS, HELD_OUT_RATIO = 1000, 0.05
MAX_SHIFTED_RATIO = 0.05
MAX_WRONG_SCRIPT_RATIO = 0.75
_HELD_OUT = DropReason.HELD_OUT_TEST, DropReason.HELD_OUT_VALID


class PreparedCorpus:
    """The output of `prepare` in the directory `folder`."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        manifest = read_manifest(folder / MANIFEST)
        self.languages: tuple[str, str] = tuple(manifest["languages"])
        self.counts = {key: manifest[key] for key in ("read", "kept", "dropped")}
        self.size: int = manifest["kept"]
        self.tokenized: list[str] = manifest["tokenized"]  # languages
        self.fingerprint: str = manifest["fingerprint"]  # of the training and validation text
        self.test_names: list[str] = manifest["tests"]
        self.train, self.valid = (Corpus.at(folder / name, self.languages) for name in ("train", "valid"))

    def tests(self) -> dict[str, list[Pair]]:
        """Return the test sets that were excluded from the training text, by name."""
        names = enumerate(self.test_names, 1)
        return {name: list(Corpus.at(self.folder / f"test{number}", self.languages)) for number, name in names}


def read_evaluation_set(corpus: Pairs, languages: tuple[str, str]) -> list[Pair]:
    """Return the pairs of a validation or test `corpus`. Raises InputError if it is empty or swapped."""
    pairs = list(corpus)
    require(any(map(all, pairs)), f"there is no pair of sentences in {corpus}")
    checks.check_sides(pairs[: checks.SAMPLE_PAIRS], languages, corpus)
    return pairs


def prepare(
    train: Pairs,
    valid: Pairs | None,
    tests: dict[str, list[Pair]],
    languages: tuple[str, str],
    output_directory: Path,
    max_pairs: int | None = None,
) -> None:
    """Write a cleaned corpus, without the sentences of its validation and test sets, for `PreparedCorpus` to open.

    Args:
        train: the training corpus.
        valid: the validation set, or None to hold one out of `train`.
        tests: the test sets by name. If there is none, one is held out of `train`.
        languages: the source and the target language.
        output_directory: an existing directory.
        max_pairs: the maximum number of training pairs to keep.
    """
    valid_pairs = [pair for pair in read_evaluation_set(valid, languages) if all(pair)] if valid else []
    cleaner, tokenized = apply_filters(train, languages, output_directory)
    require_enough(cleaner, train, MIN_PAIRS)
    count = min(HELD_OUT_PAIRS, max(1, int(cleaner.get_kept_mask().sum() * HELD_OUT_RATIO)))
    if tests:
        cleaner.exclude_test(source for pairs in tests.values() for source, _ in pairs)
    else:
        cleaner.hold_out(count, DropReason.HELD_OUT_TEST)
    if valid_pairs:
        cleaner.exclude_valid(valid_pairs)
    else:
        cleaner.hold_out(count, DropReason.HELD_OUT_VALID)
    require_enough(cleaner, train, MIN_PAIRS)
    if max_pairs:
        cleaner.keep_sample(max_pairs)

    held_out = write_cleaned(train, cleaner, languages, output_directory)
    tests = tests or {"held-out": held_out[DropReason.HELD_OUT_TEST]}
    write_corpus(Corpus.at(output_directory / "valid", languages), valid_pairs or held_out[DropReason.HELD_OUT_VALID])
    for number, pairs in enumerate(tests.values(), 1):
        write_corpus(Corpus.at(output_directory / f"test{number}", languages), pairs)
    digests = [Corpus.at(output_directory / part, languages).digests() for part in ("train", "valid")]
    metadata: dict[str, Any] = {
        "tokenized": tokenized,
        "tests": list(tests),
        "fingerprint": compute_fingerprint(languages, digests),
    }
    write_manifest(output_directory / MANIFEST, {"languages": languages, **cleaner.get_counts(), **metadata})


def apply_filters(train: Pairs, languages: tuple[str, str], output_directory: Path) -> tuple[CorpusCleaner, list[str]]:
    """Return the cleaner of `train`, with its hashes under `output_directory`, and the languages that are tokenized.

    Raises InputError if the sides are swapped, shifted, or mostly in a wrong script.
    """
    tokenized = set()
    for part in train.parts if isinstance(train, ConcatCorpus) else [train]:
        sample = list(islice(part, checks.SAMPLE_PAIRS))
        checks.check_sides(sample, languages, part)
        tokenized.update(checks.find_tokenized_languages(sample, languages))
    cleaner = CorpusCleaner(train.units(), languages, output_directory / SCRATCH_DIRECTORY)
    wrong_script_count = int((cleaner.drop_codes == DropReason.WRONG_SCRIPT).sum())
    require(
        wrong_script_count <= MAX_WRONG_SCRIPT_RATIO * len(cleaner.drop_codes),
        f"{wrong_script_count:,} of {len(cleaner.drop_codes):,} pairs in {train} have a side in a script that"
        f" {' or '.join(languages)} does not use; check --src and --tgt, or add the script, as in hi-Latn",
    )
    if cleaner.shifts and (cleaner.drop_codes == DropReason.MISALIGNED).mean() > MAX_SHIFTED_RATIO:
        _, start, end, offset = max(cleaner.shifts)
        unit = next(islice(train.units(), start, None))
        raise InputError(
            f"from about line {unit.line} of {unit.file}, for {end - start:,} pairs, the lengths of the two sides no"
            f" longer agree, but they do with the {languages[1]} side moved {abs(offset)}"
            f" {'up' if offset > 0 else 'down'}; look there for a missing or split line"
        )
    return cleaner, [language for language in languages if language in tokenized]


def write_cleaned(
    train: Pairs, cleaner: CorpusCleaner, languages: Sequence[str], output_directory: Path
) -> dict[DropReason, list[Pair]]:
    """Write the kept pairs and the table of dropped ones to `output_directory`. Return the held-out pairs by reason."""
    held_out = defaultdict(list)
    with open_for_writing(output_directory / DROPPED) as stream:
        table = csv.writer(stream, delimiter="\t", lineterminator="\n")
        table.writerow(["file", "line", "reason", *languages])

        def iterate_kept() -> Iterator[Pair]:
            for unit, code in zip(train.units(), cleaner.drop_codes.data, strict=True):
                pair = normalize_corpus_line(unit.source), normalize_corpus_line(unit.target)
                if code == DropReason.KEPT:
                    yield pair
                elif code != DropReason.NOT_SAMPLED:  # those are valid, and may be most of the corpus
                    table.writerow(
                        [escape_formula(unit.file), unit.line, cleaner.reasons[code], *map(escape_formula, pair)]
                    )
                if code in _HELD_OUT:
                    held_out[DropReason(code)].append(pair)

        write_corpus(Corpus.at(output_directory / "train", languages), iterate_kept())
    return held_out


def describe_dropped(dropped: dict[str, int]) -> str:
    """Return the counts by reason in `dropped` as a phrase, such as "3 too long, 1 duplicate"."""
    return ", ".join(f"{count:,} {reason.replace('_', ' ')}" for reason, count in dropped.items()) or "none"


def require_enough(cleaner: CorpusCleaner, train: Pairs, min_pairs: int) -> None:
    """Raise InputError if fewer than `min_pairs` pairs of `train` are kept."""
    counts = cleaner.get_counts()
    require(
        counts["kept"] >= min_pairs,
        f"only {counts['kept']} of {counts['read']:,} pairs are left in {train}, and at least {min_pairs} must be"
        f" (dropped: {describe_dropped(counts['dropped'])})",
    )
