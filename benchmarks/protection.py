"""What protection keeps, on generated lines that no training saw, and what it and hints cost."""

import random
import re
import time
from argparse import Namespace
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import cycle
from pathlib import Path
from string import ascii_uppercase

from timing import compare_speeds
from translating import create_export

import longtail
from longtail.corpus.files import Corpus
from longtail.corpus.units import Pair
from longtail.evaluation.metrics import compute_bleu
from longtail.inference.text import TextTranslator
from longtail.report.table import format_table
from longtail.text.words import split_words

LINES, TURNS = 1000, 10
_ONSETS = "b br ch d dr f g gr h j k kl l m n p qu r s sh st t th tr v w z".split()  # noqa: SIM905
_CODAS = ["", "", "", "l", "m", "n", "r", "s", "th", "ck", "nd", "x"]


def _remove_protection(translator: TextTranslator) -> TextTranslator:
    """Return a translator that hands each line to the same model as it is."""
    profile = replace(translator.processor.profile, is_verbatim=True, has_slots=False, hints=None)
    return replace(translator, processor=replace(translator.processor, profile=profile))


def _name(rng: random.Random) -> str:
    syllables = (rng.choice(_ONSETS) + rng.choice("aeiou") + rng.choice(_CODAS) for _ in range(rng.choice((2, 2, 3))))
    return "".join(syllables).capitalize()


def _code(rng: random.Random) -> str:
    letters = "".join(rng.choices(ascii_uppercase, k=rng.randint(1, 3)))
    return letters + rng.choice(("", "-")) + str(rng.randint(2, 9999)) + rng.choice(("", "", "b", "X"))


def _number(rng: random.Random) -> str:
    whole = rng.randint(0, 10 ** rng.randint(1, 8))
    return rng.choice((f"{whole}", f"{whole:,}", f"{whole / 100:.2f}"))


def _placeholder(rng: random.Random) -> str:
    word = _name(rng).lower()
    return rng.choice(("%s", "%1$s", f"%({word})s", f"{{{word}}}", f"{{{{{word}}}}}", f"https://{word}.org/a-b?c=1"))


MAKERS = {"names": _name, "codes": _code, "numbers": _number, "placeholders": _placeholder}


def generated(sources: list[str], seen: set[str], make: Callable[[random.Random], str]) -> list[Pair]:
    """Lines, each with the new thing that stands in place of its first word or of a random long one."""
    rng, lines = random.Random(1), []
    while len(lines) < LINES:
        source, thing = rng.choice(sources), make(rng)
        if make is not _name or thing.lower() not in seen:
            words = list(re.finditer(r"^\w+(?= )|(?<= )\w{4,}(?=[ .,])", source))
            word = rng.choice(words[: 1 if rng.random() < 0.25 else None]) if words else None
            lines += [(source[: word.start()] + thing + source[word.end() :], thing)] if word else []
    return lines


def is_kept(thing: str, output: str) -> bool:
    """A number may have taken the target's separators."""
    pattern = r"\W".join(re.split("[.,]", thing)) if thing[0].isdecimal() else re.escape(thing)
    return bool(re.search(rf"(?<![A-Za-z\d]){pattern}(?!\d)", output))


def kept_and_cost(args: Namespace, test: list[Pair], work: Path) -> None:
    sources, references = (list(side) for side in zip(*test, strict=True))
    seen = {word for source, _ in Corpus.find(args.train, args.src, args.tgt) for word in split_words(source)}
    sets = {kind: generated(sources, seen, make) for kind, make in MAKERS.items()}
    rows, systems = [["% kept", *sets, "BLEU"]], {}
    for role in ("student", "teacher"):
        guarded = longtail.Translator(create_export(getattr(args, role), args, work / role)).text_translator
        for name, translator in ((role, guarded), (f"{role}, unprotected", _remove_protection(guarded))):
            systems[name], shares = translator, []
            for lines in sets.values():
                outputs = translator.translate([line for line, _ in lines])
                shares.append(sum(is_kept(x, y.text) for (_, x), y in zip(lines, outputs, strict=True)) * 100 / LINES)
            score = compute_bleu([one.text for one in translator.translate(sources)], references, args.tgt)
            rows.append([name, *(f"{share:.1f}" for share in shares), f"{score:.2f}"])
    print(f"\n{format_table(rows)}", flush=True)
    _small_difference({name: own for name, own in systems.items() if "student" in name}, sources, args.repeats)


def cost_of_hints(args: Namespace, test: list[Pair], work: Path) -> None:
    roles = "student", "baseline"
    systems = {
        role: longtail.Translator(create_export(getattr(args, role), args, work / role)).text_translator
        for role in roles
    }
    _small_difference(systems, [source for source, _ in test], args.repeats)


def _small_difference(systems: dict[str, TextTranslator], sources: list[str], repeats: int) -> None:
    """Against the last system, in many short turns, since it is smaller than a machine's drift."""

    def speed(translator: TextTranslator, turns: Iterator[list[list[str]]]) -> tuple[float, dict[str, str]]:
        calls, started = next(turns), time.perf_counter()
        return sum(len(translator.translate(lines)) for lines in calls) / (time.perf_counter() - started), {}

    last = list(systems)[-1]
    singles = [[[line] for line in sources[start::TURNS]] for start in range(TURNS)]
    for mode, turns in (("a file", [[sources]]), ("one sentence at a time", singles)):
        students = {name: partial(speed, own, cycle(turns)) for name, own in systems.items()}
        compare_speeds(f"{mode}, sentences/s", students, {last: [last]}, TURNS * repeats)
