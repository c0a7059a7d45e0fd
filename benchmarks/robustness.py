"""BLEU on a test set that is rewritten as people type: in capitals, in quotes, as a list, with typos.

Usage: python benchmarks/robustness.py MODEL TEST_PREFIX
"""

import argparse
import random
import unicodedata
from collections.abc import Callable

import longtail
from longtail.corpus.files import Corpus
from longtail.evaluation.metrics import compute_bleu
from longtail.protection.punctuation import split_final_marks
from longtail.report.table import format_table
from longtail.text.noise import add_typos

TYPO_WORD_RATIO = 0.1
LIST_MARKERS = ("- ", "* ", "• ", "1. ", "a) ", "    - ")


def build_variants(rng: random.Random) -> dict[str, Callable[[str], tuple[str, str]]]:
    """Return, by name, a function from a clean line to its list marker, if any, and the rest of the rewritten line."""
    return {
        "clean": lambda line: ("", line),
        "capitals": lambda line: ("", line.upper()),
        "title case": lambda line: ("", line.title()),
        "in quotes": lambda line: ("", f'"{line}"'),
        "as a list": lambda line: (rng.choice(LIST_MARKERS), line),
        "no final punctuation": lambda line: ("", split_final_marks(line)[0]),
        "a typo in one word of ten": lambda line: ("", add_typos(line, TYPO_WORD_RATIO, rng)),
    }


def remove_case_and_marks(line: str) -> str:
    """Return `line` case-folded, with a space for each punctuation mark and symbol."""
    return "".join(" " if unicodedata.category(character)[0] in "PS" else character for character in line.casefold())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("test_prefix")
    arguments = parser.parse_args()
    translator = longtail.Translator(arguments.model)
    sources, references = zip(*Corpus.find(arguments.test_prefix, *translator.languages), strict=True)
    references = list(map(remove_case_and_marks, references))

    scores = {}
    for name, rewrite in build_variants(random.Random(1)).items():
        variants = list(map(rewrite, sources))
        outputs = translator.translate([marker + line for marker, line in variants])
        hypotheses = [output.removeprefix(marker) for output, (marker, _) in zip(outputs, variants, strict=True)]
        scores[name] = compute_bleu(list(map(remove_case_and_marks, hypotheses)), references, translator.languages[1])
    rows = [[name, f"{score:.1f}", f"{score - scores['clean']:+.1f}"] for name, score in scores.items()]
    print(format_table([["Source", "BLEU", "Difference"], *rows]))


if __name__ == "__main__":
    main()
