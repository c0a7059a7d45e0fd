"""Inline codes: opaque stand-ins for the spans that a file format has already identified.

A document reader replaces each placeholder or inline element with a code before translation, and swaps it back
afterwards. The text processor carries a code as a span of the stated kind, and never reinterprets it.
"""

import re

from longtail.protection.spans import Kind

CODE_START, CODE_END = "\ufdd1", "\ufdd2"  # Unicode noncharacters, reserved for internal use
CODE_PATTERN = re.compile(rf"{CODE_START}[0-{max(Kind).value}]:(?:%|\d{{0,30}}):\d{{1,9}}{CODE_END}")


def format_code(index: int, kind: Kind, family: str = "") -> str:
    """Return the inline code for one span of a segment.

    `index` distinguishes the codes of a segment. `family` is a string of digits shared by the opening and closing
    half of a tag pair, or `spans.ANONYMOUS` for a positional placeholder, which must keep its order.
    """
    return f"{CODE_START}{kind.value}:{family}:{index}{CODE_END}"


def parse_code(code: str) -> tuple[Kind, str]:
    """Return the kind and the family that `format_code` stored in `code`."""
    kind, family, _ = code[1:-1].split(":")
    return Kind(int(kind)), family
