"""The ways in which typed text differs from a clean corpus."""

import random
import re

_WORD = re.compile(r"[^\W\d_]++(?:['’][^\W\d_]++)?")


def convert_to_title_case(line: str) -> str:
    """Return `line` with a capital at the start of every word."""
    return _WORD.sub(lambda match: match[0][0].upper() + match[0][1:], line)


def add_typos(line: str, word_ratio: float, rng: random.Random) -> str:
    """Return `line` with one typo in `word_ratio` of its words, on average. Words of one letter have none.

    A typo deletes, doubles, inserts or replaces a letter, or swaps two. New letters are drawn from the line.
    """
    words, letters = _WORD.findall(line), [character for character in line if character.islower()]
    probability = word_ratio * len(words) / max(1, sum(len(word) > 1 for word in words))

    def misspell(match: re.Match[str]) -> str:
        word = match[0]
        if len(word) < 2 or not letters or rng.random() >= probability:
            return word
        index, letter = rng.randrange(len(word)), rng.choice(letters)
        head, character, tail = word[:index], word[index], word[index + 1 :]
        edits = tail, 2 * character + tail, character + letter + tail, letter + tail, tail[:1] + character + tail[1:]
        return head + rng.choice([edit for edit in edits if head + edit != word])

    return _WORD.sub(misspell, line)
