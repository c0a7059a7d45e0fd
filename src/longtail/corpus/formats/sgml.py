"""Read WMT's SGML test sets: NAME-src.LANG.sgm and NAME-ref.LANG.sgm, matched by document and segment id."""

import re
from collections.abc import Iterator
from html.parser import HTMLParser
from pathlib import Path
from typing import NamedTuple

from longtail.corpus.formats.records import File, ReaderOptions, Record
from longtail.errors import require
from longtail.text.languages import score_language_match

MAX_CHARACTERS = 64 << 20
_FILE_NAME = re.compile(r"(.*?)[-.](src|ref)\.([\w-]+)\.sgml?")
_FOREIGN_TAG = re.compile(r"(?i)<(?!/?(?:seg|doc|p|hl|h1|\w{3}set)[\s>])")
_Segments = dict[tuple[str | None, str | None], tuple[int, list[str]]]  # (docid, id) to line number and text parts


class _FileName(NamedTuple):
    stem: str
    role: str  # src or ref
    language: str


class _SegmentParser(HTMLParser):
    """These files are not XML: a segment may contain an unescaped & or <."""

    def __init__(self) -> None:
        super().__init__(convert_charrefs=False)
        self.segments: _Segments = {}
        self._document_id: str | None = None
        self._parts: list[str] = []

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag == "doc":
            self._document_id = dict(attrs).get("docid")
        elif tag == "seg":
            self._parts = []
            self.segments.setdefault((self._document_id, dict(attrs).get("id")), (self.getpos()[0], self._parts))

    def handle_endtag(self, tag: str) -> None:
        if tag == "seg":
            self._parts = []

    def handle_data(self, data: str) -> None:
        self._parts.append(data.replace("\0", "&").replace("\1", "<"))


def read_records(file: File, options: ReaderOptions) -> Iterator[Record]:
    """Yield a record for each segment of the test set that `file` is one side of."""
    paths = find_file_pair(file, options)
    sources, targets = (_read_segments(File(path), options.encoding) for path in paths)
    for expected, actual, path in ((sources, targets, paths[1]), (targets, sources, paths[0])):
        document_id, segment_id = next((key for key in expected if key not in actual), (None, None))
        require(expected.keys() <= actual.keys(), f"{path} lacks segment {segment_id} of the document {document_id}")
    source_language, target_language = (_parse_name(path).language for path in paths)
    for key, (line, parts) in sources.items():
        yield Record(line, {source_language: "".join(parts), target_language: "".join(targets[key][1])})


def find_by_prefix(prefix: Path, options: ReaderOptions) -> Path | None:
    """Return the src file of the test set `prefix` that best matches the requested languages, if there is one."""
    sources, references = (_list_files(prefix.parent, prefix.name.lower(), role) for role in ("src", "ref"))

    def score_source(source: Path) -> tuple[int, int]:
        return max((_score_pair(source, reference, options) for reference in references), default=(0, 0))

    return max(sources, key=score_source, default=None)


def find_file_pair(file: File, options: ReaderOptions) -> list[Path]:
    """Return the paths of the src and the ref file. `file` is either of them."""
    stem, role, _ = _parse_name(file.path)
    require(bool(role) and not file.member, f"{file} needs a name like test-src.en.sgm, beside test-ref.de.sgm")
    other_role = "ref" if role == "src" else "src"
    others = _list_files(file.path.parent, stem, other_role)
    require(bool(others), f"{file} is one side of a test set, and its {other_role} is not beside it")
    pairs = [[file.path, other] if role == "src" else [other, file.path] for other in others]
    return max(pairs, key=lambda pair: _score_pair(pair[0], pair[1], options))


def _score_pair(source: Path, reference: Path, options: ReaderOptions) -> tuple[int, int]:
    """How well two files match the requested languages. WMT ships both directions, so the requested one wins a tie."""
    languages = [_parse_name(path).language for path in (source, reference)]
    requested = options.columns or options.languages
    forward, backward = (
        list(map(score_language_match, requested, order, strict=True)) for order in (languages, languages[::-1])
    )
    return max(min(forward), min(backward)), sum(forward)


def _list_files(directory: Path, stem: str, role: str) -> list[Path]:
    return [
        path for path in sorted(directory.glob("*.sgm*", case_sensitive=False)) if _parse_name(path)[:2] == (stem, role)
    ]


def _parse_name(path: Path) -> _FileName:
    match = _FILE_NAME.fullmatch(File(path).name)
    return _FileName(*match.groups()) if match else _FileName("", "", "")


def _read_segments(file: File, encoding: str | None) -> _Segments:
    lines, character_count = [], 0
    for line in file.lines(encoding):
        character_count += len(line) + 1
        require(character_count <= MAX_CHARACTERS, f"{file} is over the limit of {MAX_CHARACTERS:,} characters")
        # Mask every & and every < that starts no tag of this format, or the parser would interpret them as HTML.
        lines.append(_FOREIGN_TAG.sub("\1", line.replace("&", "\0")))
    parser = _SegmentParser()
    parser.feed("\n".join(lines))
    parser.close()
    return parser.segments
