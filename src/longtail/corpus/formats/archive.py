"""Zip archives: OPUS's Moses files, NAME.LANG for each language, or else the bilingual files inside."""

import zipfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import PurePosixPath

from longtail.corpus.files import zip_parallel
from longtail.corpus.formats.records import FORMATS, File, ReaderOptions, Record, is_language
from longtail.errors import require
from longtail.text.languages import select_matching_labels


def read_records(file: File, options: ReaderOptions) -> Iterator[Record]:
    """Yield a record for each line of the Moses files in the archive `file`."""
    for sides in _find_moses_files(_list_members(file), options):
        (first, second), files = sides, list(sides.values())
        pairs = zip_parallel(files[0].lines(options.encoding), files[1].lines(options.encoding), files)
        yield from (Record(line, {first: x, second: y}) for line, (x, y) in enumerate(pairs, 1))


def list_bilingual_members(file: File, options: ReaderOptions) -> list[File]:
    """Return the bilingual files in the archive `file`, or an empty list if it has Moses files in both languages."""
    members = _list_members(file)
    if any(_find_moses_files(members, options)):
        return []
    has_sides = any(sum(map(is_language, sides)) > 1 for sides in _group_by_stem(members))
    suffixes = {*FORMATS, ".txt"} - {".zip"}
    bilingual = [] if has_sides else [member for member in members if member.suffix in suffixes]
    require(
        bool(bilingual),
        f"{file} holds no pair of {' and '.join(options.languages)}; it has"
        f" {', '.join(str(member.member) for member in members[:6]) or 'no file'}. Give those as --src and --tgt",
    )
    return bilingual


def _list_members(file: File) -> list[File]:
    with file.open() as stream:
        parts = [part for part in zipfile.ZipFile(stream).infolist() if not part.is_dir()]
    require(not any(part.flag_bits & 1 for part in parts), f"{file} is encrypted; unpack it first")
    paths = sorted(map(PurePosixPath, {part.filename for part in parts}))
    data_paths = (path for path in paths if path.stem.lower() not in ("readme", "license") and path.name[0] != ".")
    return [File(file.path, str(path)) for path in data_paths]


def _group_by_stem(members: list[File]) -> list[dict[str, File]]:
    sides: dict[str, dict[str, File]] = defaultdict(dict)
    for member in members:
        stem, _, label = str(member.member).removesuffix(".txt").rpartition(".")
        sides[stem][label] = member
    return list(sides.values())


def _find_moses_files(members: list[File], options: ReaderOptions) -> Iterator[dict[str, File]]:
    for sides in _group_by_stem(members):
        first, second = (
            select_matching_labels(language, sides, str(members[0].path), flag)
            for language, flag in zip(options.columns or options.languages, ("--src", "--tgt"), strict=True)
        )
        if first and second and first[0] != second[0]:
            yield {label: sides[label] for label in (first[0], second[0])}
