"""Open a CORPUS argument: a bilingual file, an archive, or the prefix of two text files."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from longtail.corpus.files import Corpus, require_rereadable
from longtail.corpus.formats import sgml
from longtail.corpus.formats.archive import list_bilingual_members
from longtail.corpus.formats.records import FORMATS, File, ReaderOptions, read_records
from longtail.corpus.labels import LanguagesNotFoundError, SideLabels, select_labels
from longtail.corpus.units import ConcatCorpus, DropReason, Pairs, Unit
from longtail.errors import require
from longtail.storage.paths import expand_user_path, to_path_list
from longtail.text.lines import replace_control_characters

Name = str | Path


def open_corpus(
    names: Name | Sequence[Name], languages: tuple[str, str], encoding: str | None = None, columns: str | None = None
) -> Pairs:
    """Return the concatenation of one or more corpora. Their text is not read until it is iterated.

    Args:
        names: the path of a bilingual file or the prefix of two text files, or several of those.
        languages: the source and the target language.
        encoding: the text encoding of the files that do not declare one. The default is UTF-8.
        columns: "SRC,TGT", the labels or column numbers to read from a bilingual file instead of `languages`.
    """
    options = ReaderOptions.parse(languages, encoding, columns)
    parts = [open_path(expand_user_path(name), options) for name in to_path_list(names)]
    require(bool(parts), "no corpus is named")
    return parts[0] if len(parts) == 1 else ConcatCorpus(parts)


def open_path(path: Path, options: ReaderOptions) -> Pairs:
    """Return the corpus at `path`, which is a file or a prefix."""
    require_rereadable(path)
    file = File(path)
    if path.is_file():
        if file.suffix == ".zip":
            return _ArchiveCorpus(file, options)
        language_suffix = file.name.removesuffix(".txt").rpartition(".")[2]
        if file.suffix in FORMATS or not options.matches_language(language_suffix):
            return BilingualCorpus(file, options)
    elif sgml_source := sgml.find_by_prefix(path, options):
        return BilingualCorpus(File(sgml_source), options)
    return Corpus.find(path, *options.languages, options.encoding)


def is_bilingual(path: Path) -> bool:
    """Return whether `path` is a file with the suffix of a bilingual format."""
    return path.is_file() and File(path).suffix in FORMATS


@dataclass(frozen=True)
class BilingualCorpus(Pairs):
    """A corpus in one file that contains both languages."""

    file: File
    options: ReaderOptions

    def __str__(self) -> str:
        return str(self.file)

    @property
    def files(self) -> Sequence[Path]:
        if FORMATS.get(self.file.suffix) == "sgml":
            return sgml.find_file_pair(self.file, self.options)
        return [self.file.path]

    def swapped(self) -> Pairs:
        return _SwappedCorpus(self)

    def digests(self) -> list[str]:
        languages, encoding, columns = self.options.languages, self.options.encoding, self.options.columns
        # Existing cache keys contain this exact text.
        options = f"Request(languages={languages!r}, encoding={encoding!r}, columns={columns!r})"
        return [*super().digests(), self.file.name, options]

    def units(self) -> Iterator[Unit]:
        source_labels, target_labels = self._labels
        file_name, has_pair = self.file.member or self.file.path.name, False
        for line, texts, drop_reason in read_records(self.file, self.options):
            source = next((replace_control_characters(texts[label]) for label in source_labels if label in texts), "")
            target = next((replace_control_characters(texts[label]) for label in target_labels if label in texts), "")
            if source.strip() and target.strip():
                has_pair = True
                yield Unit(source, target, file_name, line, drop_reason)
            elif source.strip() or target.strip():
                yield Unit(source, target, file_name, line, DropReason.UNTRANSLATED)
            elif drop_reason == DropReason.OTHER_LANGUAGES or (
                texts.keys().isdisjoint(source_labels + target_labels) and sum(map(bool, texts.values())) > 1
            ):
                yield Unit("", "", file_name, line, DropReason.OTHER_LANGUAGES)
        if not has_pair:
            raise LanguagesNotFoundError(f"{self.file} has nothing in both {' and '.join(self.options.languages)}")

    @cached_property
    def _labels(self) -> SideLabels:
        return select_labels(read_records(self.file, self.options), self.file, self.options)


class _ArchiveCorpus(BilingualCorpus):
    """A zip archive. Each bilingual member is read separately, and members in other languages are skipped."""

    def units(self) -> Iterator[Unit]:
        members, errors = list_bilingual_members(self.file, self.options) or [self.file], []
        for member in members:
            try:
                yield from BilingualCorpus(member, self.options).units()
            except LanguagesNotFoundError as error:
                errors.append(error)
        if len(errors) == len(members):
            raise errors[0]


@dataclass(frozen=True)
class _SwappedCorpus(Pairs):
    original: Pairs

    def __str__(self) -> str:
        return str(self.original)

    @property
    def files(self) -> Sequence[Path]:
        return self.original.files

    def swapped(self) -> Pairs:
        return self.original

    def digests(self) -> list[str]:
        return [*self.original.digests(), "swapped"]

    def units(self) -> Iterator[Unit]:
        return (unit._replace(source=unit.target, target=unit.source) for unit in self.original.units())
