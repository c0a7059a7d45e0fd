"""ICU MessageFormat: make each branch of a plural or select argument a whole sentence."""

import re

from longtail.protection.markup import ICU_SELECTOR
from longtail.text.lines import has_letters

_MAX_CONTEXT_CHARACTERS, _MAX_BRANCHES, _MAX_DEPTH = 1000, 20, 3


def hoist_selector(message: str, depth: int = 0) -> str:
    """Return an equivalent `message` whose surrounding text is repeated inside each branch of its selector.

    `{n, plural, one {# dog} other {# dogs}} ran.` becomes `{n, plural, one {# dog ran.} other {# dogs ran.}}`, so
    that the target language can reorder and inflect across the whole sentence. A message is left as it is where `#`
    would change its meaning, which includes one with two selectors side by side.
    """
    if "{" not in message or depth == _MAX_DEPTH or not (selector := re.search(ICU_SELECTOR, message)):
        return message
    boundaries, level = [], 0  # the start and end of each branch's text, and then the end of the selector
    for brace in re.finditer("[{}]", message[selector.start() :]):
        level += 1 if brace[0] == "{" else -1
        if (brace[0], level) in (("{", 2), ("}", 1), ("}", 0)):
            boundaries.append(selector.start() + (brace.start() if level == 1 else brace.end()))
        if level == 0:
            break
    before, after = message[: selector.start()], message[boundaries[-1] :]
    context = before + after
    is_small = len(context) <= _MAX_CONTEXT_CHARACTERS and len(boundaries) <= 2 * _MAX_BRANCHES
    if level or not is_small or "#" in context or re.search(ICU_SELECTOR, after):
        return message
    prefix, suffix = (before, after) if has_letters(context) else ("", "")
    parts, position = [] if has_letters(context) else [before], selector.start()
    for start, end in zip(boundaries[::2], boundaries[1::2], strict=False):
        parts += message[position:start], hoist_selector(prefix + message[start:end] + suffix, depth + 1)
        position = end
    return "".join(parts) + message[position : len(message) - len(suffix)]
