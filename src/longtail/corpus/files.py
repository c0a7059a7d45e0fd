"""Corpora of two line-aligned text files, which is also the format of stored corpora."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest
from pathlib import Path

import numpy as np

from longtail.corpus.formats.unsupported import SIGNATURE_BYTES, reject_unsupported_format
from longtail.corpus.units import Pair, Pairs, Unit
from longtail.errors import InputError, require
from longtail.storage.paths import expand_user_path
from longtail.text.languages import select_matching_labels
from longtail.text.lines import (
    OPENERS,
    normalize_whitespace,
    open_bytes,
    open_for_writing,
    read_lines,
    wrap_stream_errors,
)


@dataclass(frozen=True)
class Corpus(Pairs):
    """Two text files with one line for each pair."""

    source: Path
    target: Path
    encoding: str | None = None

    @classmethod
    def at(cls, prefix: Path, languages: Sequence[str]) -> Corpus:
        """Return the corpus `<prefix>.<language>` for the two `languages`. The files need not exist."""
        source, target = (prefix.with_name(f"{prefix.name}.{language}") for language in languages)
        return cls(source, target)

    @classmethod
    def find(cls, prefix: str | Path, src: str, tgt: str, encoding: str | None = None) -> Corpus:
        """Return the existing corpus at `prefix` in the languages `src` and `tgt`, as `find_side` locates it."""
        source, target = find_side(prefix, src, "--src"), find_side(prefix, tgt, "--tgt")
        require(source != target, f"{source} is the only file for both {src} and {tgt}")
        return cls(source, target, encoding)

    def __str__(self) -> str:
        return f"{self.source} and {self.target}"

    def lines(self) -> Iterator[Pair]:
        return zip_parallel(read_lines(self.source, self.encoding), read_lines(self.target, self.encoding), self.files)

    def units(self) -> Iterator[Unit]:
        name = self.source.name
        return (Unit(source, target, name, line) for line, (source, target) in enumerate(self.lines(), 1))

    @property
    def files(self) -> tuple[Path, Path]:
        return self.source, self.target

    @property
    def source_name(self) -> str:
        return str(self.source)

    def swapped(self) -> Corpus:
        return replace(self, source=self.target, target=self.source)

    def digests(self) -> list[str]:
        return super().digests() + ([self.encoding] if self.encoding else [])


def zip_parallel(sources: Iterable[str], targets: Iterable[str], names: Sequence[object]) -> Iterator[Pair]:
    """Yield pairs of lines. Raises InputError, citing `names`, if one side has more non-blank lines at its end."""
    counts, unmatched = [0, 0], False
    for source, target in zip_longest(sources, targets):
        counts[0] += source is not None
        counts[1] += target is not None
        if source is not None and target is not None:
            yield source, target
        elif normalize_whitespace(source or target or ""):
            unmatched = True
    if unmatched:
        raise InputError(f"{names[0]} has {counts[0]} lines but {names[1]} has {counts[1]}; they must match")


def write_corpus(corpus: Corpus, pairs: Iterable[Pair]) -> Corpus:
    """Write `pairs` to the files of `corpus`, and return it."""
    with open_for_writing(corpus.source) as sources, open_for_writing(corpus.target) as targets:
        for source, target in pairs:
            sources.write(source + "\n")
            targets.write(target + "\n")
    return corpus


def sample_evenly(pairs: Sequence[Pair], count: int) -> list[Pair]:
    """Return at most `count` evenly spaced `pairs`."""
    return [pairs[int(index)] for index in np.linspace(0, len(pairs) - 1, min(count, len(pairs))).round()]


def find_text(name: str | Path, language: str) -> Path:
    """Return the monolingual file that `name` is the path of, or the prefix of for `language`."""
    path = expand_user_path(name)
    require_rereadable(path)
    if not path.is_file():
        return find_side(path, language)
    with wrap_stream_errors(path), open_bytes(path) as stream:
        first_bytes = stream.read(SIGNATURE_BYTES)
    reject_unsupported_format(path, Path(normalize_file_name(path.name)).suffix, first_bytes, allow_markup=True)
    return path


def require_rereadable(path: Path) -> None:
    """Raise InputError if `path` is a pipe or a device."""
    require(
        path.is_file() or path.is_dir() or not path.exists(), f"{path} is read more than once, so it must be a file"
    )


def find_side(prefix: str | Path, language: str, flag: str = "--src or --tgt") -> Path:
    """Return the file `<prefix>.<language>`, in any spelling of `language`, with or without .txt or compression.

    Raises InputError if there is none, or several; `flag` is the option that the message suggests changing.
    """
    prefix = expand_user_path(prefix)
    stem = prefix.name.removesuffix(".")
    siblings = sorted(prefix.parent.iterdir()) if prefix.parent.is_dir() else []
    candidates = {
        path: normalize_file_name(path.name[len(stem) + 1 :]).removesuffix(".txt")
        for path in siblings
        if path.name.startswith(f"{stem}.") and path.is_file()
    }
    labels = [language.lower()]
    if labels[0] not in candidates.values():
        labels = select_matching_labels(
            language, [label for label in candidates.values() if "." not in label], str(prefix), flag
        )
    matches = [path for path, label in candidates.items() if label in labels]
    require(len(matches) < 2, f"{' and '.join(map(str, matches))} could each be the {language} side; keep one")
    if matches:
        return matches[0]
    message = f"cannot find {prefix.parent / stem}.{language}, plain or as {', '.join(OPENERS)}"
    if candidates:
        message += f"; found {', '.join(path.name for path in list(candidates)[:6])}"
    elif prefix.exists():
        message += "; name a corpus by its prefix, such as data/train for data/train.en"
    raise InputError(message)


def normalize_file_name(name: str) -> str:
    """Return `name` in lower case and without its compression suffix."""
    stem, dot, suffix = name.lower().rpartition(".")
    return stem if dot + suffix in OPENERS else name.lower()


def get_short_names(prefixes: list[Path]) -> dict[Path, str]:
    """Return, for each of `prefixes`, the fewest trailing path components that make all names distinct."""
    parts = {prefix: prefix.absolute().parts[1:] for prefix in prefixes}
    depth = 1
    while len({components[-depth:] for components in parts.values()}) < len(set(parts.values())):
        depth += 1
    return {prefix: "/".join(components[-depth:]) for prefix, components in parts.items()}
