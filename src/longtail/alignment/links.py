"""Word alignment links: symmetrisation, the Pharaoh format, and scores against gold links."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from longtail.errors import InputError
from longtail.text.lines import read_lines

Link = tuple[int, int]  # source index, target index, from 0
Links = set[Link]
METHODS = ("grow-diag", "intersection", "union", "grow-diag-final", "grow-diag-final-and", "forward", "reverse")
_NEIGHBOUR_OFFSETS = [(i, j) for i in (-1, 0, 1) for j in (-1, 0, 1) if i or j]
_LINK = re.compile(r"([0-9]{1,9})([-p?])([0-9]{1,9})", re.IGNORECASE)


def symmetrise_links(forward: Links, reverse: Links, method: str) -> Links:
    """Return the links of two directions, combined by `method`, which is one of `METHODS` (Koehn et al. 2005).

    `forward` has at most one link for each target word, and `reverse` at most one for each source word.
    """
    match method:
        case "forward":
            return forward
        case "reverse":
            return reverse
        case "intersection":
            return forward & reverse
        case "union":
            return forward | reverse
    links = forward & reverse
    candidates = sorted(forward ^ reverse)
    linked_sources, linked_targets = {i for i, _ in links}, {j for _, j in links}

    def add_link(i: int, j: int) -> None:
        links.add((i, j))
        linked_sources.add(i)
        linked_targets.add(j)

    previous_count = -1
    while previous_count < len(links):
        previous_count = len(links)
        candidates = [(i, j) for i, j in candidates if i not in linked_sources or j not in linked_targets]
        for i, j in candidates:
            has_unlinked_word = i not in linked_sources or j not in linked_targets
            if has_unlinked_word and any((i + di, j + dj) in links for di, dj in _NEIGHBOUR_OFFSETS):
                add_link(i, j)
    if method != "grow-diag":
        quantifier = all if method.endswith("-and") else any
        for i, j in sorted(candidates, key=lambda link: link not in forward):
            if quantifier((i not in linked_sources, j not in linked_targets)):
                add_link(i, j)
    return links


def format_pharaoh(links: Links) -> str:
    """Return `links` as one line in the Pharaoh format, such as "0-0 1-2"."""
    return " ".join([f"{i}-{j}" for i, j in sorted(links)])


@dataclass(frozen=True)
class GoldLinks:
    """The reference links of one sentence pair."""

    sure: Links
    possible: Links  # a superset of `sure`


def read_links(path: Path, index_base: int) -> Iterator[GoldLinks]:
    """Yield the links on each line of `path`, whose indices start at `index_base`, as 0-based links.

    `3-4` is a sure link, and `3p4` or `3?4` a possible one. Any other token raises InputError.
    """
    for line_number, line in enumerate(read_lines(path), 1):
        sure, possible = set(), set()
        for token in line.split():
            match = _LINK.fullmatch(token)
            if not match:
                raise InputError(f"{path}, line {line_number}: {token[:30]!r} is not a link such as 3-4 or 3p4")
            link = int(match[1]) - index_base, int(match[3]) - index_base
            if min(link) < 0:
                raise InputError(f"{path}, line {line_number}: {token} has a 0 index, but gold links are 1-based")
            possible.add(link)
            if match[2] == "-":
                sure.add(link)
        yield GoldLinks(sure, possible)


def compute_error_rates(alignments: Iterable[Links], gold_alignments: Iterable[GoldLinks]) -> dict[str, float]:
    """Return the pooled "aer", "precision" and "recall" of `alignments`, in percent (Och and Ney 2003)."""
    predicted_count = sure_count = sure_matches = possible_matches = 0
    for links, gold in zip(alignments, gold_alignments, strict=True):
        predicted_count += len(links)
        sure_count += len(gold.sure)
        sure_matches += len(links & gold.sure)
        possible_matches += len(links & gold.possible)
    return {
        "aer": 100 * (1 - (sure_matches + possible_matches) / max(1, predicted_count + sure_count)),
        "precision": 100 * possible_matches / max(1, predicted_count),
        "recall": 100 * sure_matches / max(1, sure_count),
    }
