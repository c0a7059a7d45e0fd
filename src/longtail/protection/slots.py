"""Slots: the vocabulary tokens that stand for protected spans while a sentence passes through the model."""

import re
from bisect import bisect_left
from collections import defaultdict, deque
from collections.abc import Iterable, Mapping

from longtail.protection.spans import (
    ANONYMOUS,
    CLOSE_MARKERS,
    COMBINING,
    JOINER,
    MARKERS,
    OPEN_MARKERS,
    TAG_MARKERS,
    UNSPACED,
    VALUE_MARKERS,
    WORD_CHARACTER,
    Kind,
    SpanTable,
    find_markers,
    get_kind,
    get_marker_range,
)
from longtail.text.vocabulary import SLOTS

SLOTS_PER_KIND = len(SLOTS) // 4
_W, _NUMBER = WORD_CHARACTER, f"[{get_marker_range(Kind.NUMBER)}]"
_SLOT = re.compile(f"[{SLOTS}]")
_UNCLAIMED_SLOT = re.compile(rf" [{SLOTS}](?![\w{MARKERS}])|[{SLOTS}]")
_TOKEN = re.compile(rf"(?:{_W}|[{COMBINING}]|['’-](?={_W})(?<={_W}.))++|.", re.DOTALL)
_UNSPACED = f"[{UNSPACED}\uff01-\uff65]"
_TAG_PADDING = re.compile(f"(?<=[{OPEN_MARKERS}])(?!{_UNSPACED})|(?<!{_UNSPACED})(?=[{CLOSE_MARKERS}])")
_TAG_RUN = re.compile(rf" ?[{TAG_MARKERS}][ {TAG_MARKERS}]*+")
_PADDING = re.compile(f"(?<=[{OPEN_MARKERS}]) | (?=[{CLOSE_MARKERS}])")
_STRAY_DIGITS = re.compile(rf"(?<={_NUMBER})\d++|(?<!\d)\d++(?={_NUMBER})")
_VALUE = f"[{VALUE_MARKERS}]"
_CONTACT = re.compile(rf"(?<={_VALUE})(?={_VALUE}|{_W})|(?<={_W})(?={_VALUE})")
_is_word_or_value = re.compile(f"{_W}|{_VALUE}").match
_is_marker = re.compile(f"[{MARKERS}]").match


def get_slots(kind: Kind) -> str:
    """Return the slots for spans of `kind`."""
    kind = Kind.NAME if kind > Kind.CLOSE else kind
    return SLOTS[kind * SLOTS_PER_KIND : (kind + 1) * SLOTS_PER_KIND]


def assign_slots(markers: Iterable[str], first_index: int = 0) -> dict[str, str]:
    """Return a slot for each marker. Slots are reused cyclically, and order then tells their spans apart."""
    counts, slots = defaultdict[str, int](lambda: first_index), {}
    for marker in markers:
        candidates = get_slots(get_kind(marker))
        slots[marker] = candidates[counts[candidates] % SLOTS_PER_KIND]
        counts[candidates] += 1
    return slots


def insert_slots(masked: str, slots: Mapping[str, str]) -> str:
    """Return `masked` with `slots` for its markers. A space separates a tag from its word, which keeps its subwords."""
    return _TAG_PADDING.sub(" ", masked).translate({ord(marker): slot for marker, slot in slots.items()})


def restore_markers(output: str, source: str, slots: Mapping[str, str], table: SpanTable) -> str:
    """Return the model's `output` with each marker of the masked `source` exactly once, whatever the model wrote."""
    if not slots and not _SLOT.search(output):
        return output
    masked = _claim_slots(output, slots)
    present = set(find_markers(masked))
    if missing := {marker for marker in slots if marker not in present}:
        masked = _insert_missing(masked, missing, source)
    return _fix_spacing(_fix_order(masked, source, table), source, table)


def _claim_slots(output: str, slots: Mapping[str, str]) -> str:
    """Each slot takes its marker. A surplus slot takes an unclaimed marker of its kind, or is removed."""
    waiting = defaultdict[str, deque[str]](deque)
    for marker, slot in slots.items():
        waiting[slot].append(marker)

    def claim(candidates: str, default: str) -> str:
        return next((waiting[slot].popleft() for slot in candidates if waiting[slot]), default)

    output = _SLOT.sub(lambda match: claim(match[0], match[0]), output)
    output = _SLOT.sub(lambda match: claim(get_slots(Kind(SLOTS.index(match[0]) // SLOTS_PER_KIND)), match[0]), output)
    return _UNCLAIMED_SLOT.sub("", output).strip()


def _insert_missing(masked: str, missing: set[str], source: str) -> str:
    """A dropped span goes to the word boundary that lies as far into the output as the span lay into the source."""
    boundaries = [0, *(match.end() for match in _TOKEN.finditer(masked))]
    insertions, source_length, hidden_count = defaultdict[int, str](str), max(1, len(source) - len(missing)), 0
    for index, character in enumerate(source):
        if character in missing:
            ratio = (index - hidden_count) / source_length
            position = boundaries[bisect_left(boundaries, len(masked) if ratio >= 1 else ratio * len(masked) - 1)]
            insertions[position] += " " * (source[index - 1 : index] == " ") + character
            hidden_count += 1
    parts = []
    for index, character in enumerate(masked + "\n"):
        parts += [insertions[index], " " * bool(_is_word_or_value(character))] if index in insertions else []
        parts.append(character)
    return re.sub("  +", " ", "".join(parts)).strip()


def _fix_order(masked: str, source: str, table: SpanTable) -> str:
    """Positional placeholders, and tags that no longer nest, take the source's order."""
    expected, actual = find_markers(source), find_markers(masked)
    if expected == actual:
        return masked
    groups = [{marker for marker in expected if table.families[marker] == ANONYMOUS}]
    tags, pairs = set(re.findall(f"[{TAG_MARKERS}]", source)), table.match_tag_pairs(source)
    if len(pairs) < len(tags) or table.match_tag_pairs(masked) != pairs:
        groups.append(tags)
    replacements: dict[int, str] = {}
    for group in groups:
        old, new = ([marker for marker in markers if marker in group] for markers in (actual, expected))
        replacements |= dict(zip(map(ord, old), new, strict=True))
    return masked.translate(replacements)


def _fix_spacing(masked: str, source: str, table: SpanTable) -> str:
    """Attach tags to their words again, and separate a span from anything that would read as a part of it."""

    def attach_tags(match: re.Match[str]) -> str:
        run, text = _PADDING.sub("", match[0]), match.string
        before, after = text[match.start() - 1 : match.start()], text[match.end() : match.end() + 1]
        is_apart = bool(before and after and (" " in run or (_is_word_or_value(before) and _is_word_or_value(after))))
        tags = run.replace(" ", "")
        is_apart = is_apart and not any(table.families[tag] == JOINER for tag in tags)
        closer_count = next((index for index, tag in enumerate(tags) if get_kind(tag) == Kind.OPEN), len(tags))
        return tags[:closer_count] + " " * is_apart + tags[closer_count:]

    contacts = {_describe_contact(source, match.start()) for match in _CONTACT.finditer(source)}

    def separate(match: re.Match[str]) -> str:
        left, right = _describe_contact(match.string, match.start())
        is_suffix = bool(left) and get_kind(left) == Kind.NUMBER and not right  # as in 1er and 1990er
        return "" if is_suffix or (left, right) in contacts else " "

    return _CONTACT.sub(separate, _STRAY_DIGITS.sub("", _TAG_RUN.sub(attach_tags, masked)))


def _describe_contact(masked: str, index: int) -> tuple[str, str]:
    """The markers before and after `index`, with "" for a letter."""
    left, right = masked[index - 1], masked[index]
    return left if _is_marker(left) else "", right if _is_marker(right) else ""
