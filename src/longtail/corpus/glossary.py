"""Read a glossary from a mapping or from a file in any corpus format."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

from longtail.corpus.formats.records import ReaderOptions
from longtail.corpus.reading import open_path
from longtail.errors import InputError, require
from longtail.protection.glossary import Glossary, get_match_keys
from longtail.storage.paths import expand_user_path
from longtail.text.lines import normalize_whitespace


def load_glossary(
    glossary: str | Path | Mapping[str, str],
    languages: tuple[str, str],
    encoding: str | None = None,
    columns: str | None = None,
) -> Glossary:
    """Return the matcher for `glossary`. Raises InputError if one term has two targets.

    Args:
        glossary: a mapping from source terms to targets, or the path of a bilingual file.
        languages: the source and the target language.
        encoding: the file's text encoding, unless it declares one. The default is UTF-8.
        columns: "SRC,TGT", the labels or column numbers to read from the file instead of `languages`.
    """
    if isinstance(glossary, Mapping):
        entries = [(source, target, "glossary") for source, target in glossary.items()]
    else:
        path = expand_user_path(glossary)
        require(path.is_file(), f"cannot find the glossary {glossary}")
        options = replace(ReaderOptions.parse(languages, encoding, columns), is_glossary=True)
        units = (unit for unit in open_path(path, options).units() if not unit.drop_reason)
        entries = [(unit.source.strip(), unit.target.strip(), f"{glossary}, line {unit.line}") for unit in units]
    matcher = Glossary({source: target for source, target, _ in entries})
    _reject_conflicts(entries)
    return matcher


def _reject_conflicts(entries: Iterable[tuple[str, str, str]]) -> None:
    """Each entry is a source term, its target and its location."""
    exact_entries: dict[tuple[str, ...], tuple[str, str]] = {}
    caseless_entries: dict[tuple[str, ...], tuple[str, str]] = {}
    for source, target, location in entries:
        target = normalize_whitespace(target)
        exact_key, caseless_key = get_match_keys(source)
        _, other_target = exact_entries.setdefault(exact_key, (source, target))
        if other_target != target:
            raise InputError(f"{location}: {source!r} is both {other_target!r} and {target!r}; keep one")
        if caseless_key is None:
            continue
        other_source, other_target = caseless_entries.setdefault(caseless_key, (source, target))
        if other_target.casefold() != target.casefold():
            raise InputError(
                f"{location}: {source!r} is {target!r} but {other_source!r} is {other_target!r}, and both match in any"
                " letter case; keep one"
            )
