"""A made-up language pair, for the demo and for tests: Zipfian words, agreement, and another word order."""

import random
from itertools import accumulate, product
from pathlib import Path

from longtail.corpus.units import Pair
from longtail.text.lines import write_lines

LANGUAGES = ("xa", "xb")


class SyntheticPair:
    """In `xa`, subject, verb, object, with adjectives first. In `xb`, the verb comes last, and adjectives follow
    their noun and take an ending for its gender."""

    def __init__(self, nouns: int, seed: int) -> None:
        self._rng = random.Random(seed)
        sizes = {"noun": nouns, "adjective": max(2, nouns // 4), "verb": max(2, nouns // 4)}
        total = sum(sizes.values())
        entries = zip(self._words("bdfglmnprst", "aeiou", total), self._words("chjkvwz", "aeiouy", total), strict=True)
        self._lexicon = {kind: [next(entries) for _ in range(size)] for kind, size in sizes.items()}
        self._zipf = {kind: list(accumulate(1 / rank for rank in range(1, size + 1))) for kind, size in sizes.items()}

    def pairs(self, count: int) -> list[Pair]:
        """Distinct sentences with their translations."""
        found: dict[str, str] = {}
        while len(found) < count:
            subject, verb, thing = self._phrase(), self._draw("verb"), self._phrase()
            source, target = [*subject[0], verb[0], *thing[0]], [*subject[1], *thing[1], verb[1]]
            found[" ".join(source) + "."] = " ".join(target) + "."
        return list(found.items())

    def _words(self, consonants: str, vowels: str, count: int) -> list[str]:
        syllables = ["".join(letters) for letters in product(consonants, vowels)]
        return self._rng.sample([first + second for first, second in product(syllables, repeat=2)], count)

    def _draw(self, kind: str) -> Pair:
        return self._rng.choices(self._lexicon[kind], cum_weights=self._zipf[kind])[0]

    def _phrase(self) -> tuple[list[str], list[str]]:
        noun = self._draw("noun")
        adjectives = [self._draw("adjective") for _ in range(self._rng.choice((0, 1, 1)))]
        ending = "n" if noun[1][-1] in "aeo" else "s"
        return [*(source for source, _ in adjectives), noun[0]], [
            noun[1],
            *(target + ending for _, target in adjectives),
        ]


def write_corpus(folder: Path, sizes: dict[str, int], nouns: int, seed: int = 1) -> None:
    """Write `<part>.xa` and `<part>.xb` for each part in `sizes`. No sentence is in two parts."""
    pairs = SyntheticPair(nouns, seed).pairs(sum(sizes.values()))
    random.Random(seed).shuffle(pairs)
    for (name, size), end in zip(sizes.items(), accumulate(sizes.values()), strict=True):
        for language, lines in zip(LANGUAGES, zip(*pairs[end - size : end], strict=True), strict=True):
            write_lines(folder / f"{name}.{language}", lines)
