"""The interface that every document format implements."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby

from longtail.protection.spans import Kind


@dataclass(frozen=True)
class InlineCode:
    """A placeholder or inline element that the file format identifies."""

    markup: str  # written to the file verbatim
    kind: Kind
    pair_id: str = ""  # shared by the opening and the closing half of a pair
    is_ordered: bool = False  # must keep its order among the segment's ordered codes, like printf's %s


# Unescaped text and inline codes. A translation has the codes of its source segment, each exactly once.
type Segment = tuple[str | InlineCode, ...]


@dataclass(frozen=True)
class Document:
    """A parsed file. A unit is what the format counts as one message; it has one or more segments."""

    segments: Sequence[Segment]  # to translate
    serialize: Callable[[Sequence[Segment]], bytes]  # from one translation per segment to the complete file
    declared_languages: set[tuple[str | None, str | None]]  # (source, target); None where the file declares none
    filled_count: int  # units that `serialize` fills
    skipped_counts: Counter[str]  # the other units, by reason

    def format_summary(self) -> str:
        """Return one line with the numbers of filled and skipped units, and the reasons for skipping."""
        summary = f"filled {self.filled_count:,} unit{'s' * (self.filled_count != 1)}"
        summary += f", skipped {self.skipped_counts.total():,}"
        reasons = ", ".join(f"{count:,} {reason}" for reason, count in self.skipped_counts.most_common())
        return f"{summary} ({reasons})" if reasons else summary


def build_segment(parts: Iterable[str | InlineCode]) -> Segment:
    """Return `parts` as a segment, with adjacent strings concatenated and empty strings removed."""
    merged: list[str | InlineCode] = []
    for is_text, group in groupby(filter(None, parts), lambda part: isinstance(part, str)):
        if is_text:
            merged.append("".join(map(str, group)))
        else:
            merged += group
    return tuple(merged)


def find_unpaired_tags(parts: Iterable[str | InlineCode]) -> list[InlineCode]:
    """Return the opening and closing codes of `parts` that are not half of a properly nested pair, in order."""
    stack: list[InlineCode] = []
    for part in parts:
        if isinstance(part, str) or part.kind not in (Kind.OPEN, Kind.CLOSE):
            continue
        if part.kind == Kind.CLOSE and stack and (stack[-1].kind, stack[-1].pair_id) == (Kind.OPEN, part.pair_id):
            stack.pop()
        else:
            stack.append(part)
    return stack
