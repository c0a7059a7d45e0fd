"""The files of a link analysis: a sample for human annotation, its labels, and a bilingual dictionary."""

import csv
import random
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from longtail.corpus.formats.delimited import escape_formula, read_rows
from longtail.corpus.formats.headers import Row
from longtail.corpus.formats.records import File
from longtail.corpus.reading import open_corpus
from longtail.errors import InputError, require, require_known
from longtail.evaluation.corpora import DIRECTIONS, CorpusLinks, Dictionary, Judgements
from longtail.text.lines import open_output_file

_LABELS = {
    **dict.fromkeys(("yes", "y", "1", "true", "correct"), True),
    **dict.fromkeys(("no", "n", "0", "false", "wrong"), False),
}


def write_sample(path: Path, corpora: Mapping[str, CorpusLinks], count: int, seed: int) -> None:
    """Write to `path` a table of `count` links for each of `corpora` and each direction, sampled by `seed`.

    The rows are shuffled, and the corpus name comes late in each, so that it does not bias the annotator.
    """
    rng = random.Random(seed)
    rows = [
        ["", link.word, link.translation, *links.pairs[link.line_index], name, direction]
        for name, links in corpora.items()
        for side, direction in enumerate(DIRECTIONS)
        for link in links.sample_links(side, count, rng)
    ]
    rng.shuffle(rows)
    with open_output_file(path) as stream:
        stream.write("\ufeff")  # Excel needs the byte-order mark to detect UTF-8
        header = ["correct", "word", "translation", "source", "target", "corpus", "direction"]
        writer = csv.writer(stream, delimiter="\t" if ".tsv" in path.suffixes else ",", quoting=csv.QUOTE_ALL)
        writer.writerows([header, *([escape_formula(cell) for cell in row] for row in rows)])


def read_judgements(path: Path, corpus_names: Sequence[str]) -> Judgements:
    """Return the labels in the annotated sample `path`, for `corpus_names`. Rows without a label are skipped."""
    judgements = defaultdict(list)
    for line_number, (label, corpus, direction) in _read_table(path, ("correct", "corpus", "direction")):
        if label:
            try:
                require(label in _LABELS, f"correct must be yes, no or blank, not {label!r}")
                require_known("corpus", corpus, corpus_names)
                require_known("direction", direction, DIRECTIONS)
            except InputError as error:
                raise InputError(f"{path}, line {line_number}: {error}") from error
            judgements[corpus, direction].append(_LABELS[label])
    require(bool(judgements), f"{path} has no judgement; put yes or no in its column 'correct'")
    return judgements


def read_dictionary(path: Path, languages: tuple[str, str]) -> Dictionary:
    """Return the lower-cased entries of the bilingual file `path`, in the order of `languages`."""
    return {(source.lower(), target.lower()) for source, target in open_corpus(path, languages) if source and target}


def _read_table(path: Path, columns: Sequence[str]) -> Iterator[tuple[int, list[str]]]:
    """Yield the line number and the lower-cased cells in `columns` of each row below the header of `path`."""

    def find_header(rows: Sequence[Row]) -> int | None:
        return next((index for index, (_, row) in enumerate(rows) if set(columns) <= set(_normalize_cells(row))), None)

    header: list[str] = []
    for line_number, row in read_rows(File(path), None, find_header):
        if header and _normalize_cells(row) != header:  # a header may be repeated
            cells = dict(zip(header, _normalize_cells(row), strict=False))
            yield line_number, [cells.get(column, "") for column in columns]
        elif find_header([(line_number, row)]) is not None:
            header = _normalize_cells(row)
            require(
                all(header.count(name) == 1 for name in columns), f"{path}, line {line_number}: a column is named twice"
            )
    require(bool(header), f"{path} has no header row with the columns {', '.join(columns)}")


def _normalize_cells(row: list[str]) -> list[str]:
    return [cell.strip().lower() for cell in row]
