"""Empty every PO file of a directory, fill it again, and check it with `msgfmt -c`, without the fuzzy flags.

    python benchmarks/catalogs.py DIRECTORY MODEL...

A MODEL is a longtail model of any language pair, or a stub behind the real text processor: `copy` returns its
input, and `corrupt` shuffles and drops subwords and inserts the syntax characters of format strings.
"""

import os
import random
import re
import subprocess
import sys
import tempfile
from argparse import ArgumentParser
from collections import Counter
from pathlib import Path

import longtail
from longtail.corpus.formats.records import File
from longtail.decoding.arrays import Hypothesis, Ids
from longtail.documents.po import read_document
from longtail.documents.segments import TranslateLines, translate_segments
from longtail.inference.text import Engine, TextTranslator
from longtail.text.vocabulary import EOS, train_vocabulary

STUB_MODELS = "copy", "corrupt"
SYNTAX = "%", "'", "{", "}", "\\", "$", '"', "%s", "% d", "%1", "{0}", "%(", "$x", "\n"

_STRINGS = r'(?:[ \t]*"(?:[^"\\\n]|\\.)*"[ \t\r]*(?:\n|\Z))+'
_MSGSTR = re.compile(rf"^(msgstr(?:\[\d+\])?){_STRINGS}", re.MULTILINE)
_FUZZY = re.compile(rb"^#, fuzzy(?:,|(?=\r?$))", re.MULTILINE)


def empty_catalog(path: Path) -> bytes:
    """Return the PO file at `path` in UTF-8, with every msgstr but the header's empty."""
    data = path.read_bytes()
    if not re.search(rb"charset=(?i:utf-8|charset)", data):
        data = subprocess.run(["msgconv", "-t", "utf-8", path], capture_output=True, check=True).stdout
    text = data.decode()
    header = _MSGSTR.search(text)
    offset = header.end() if header else 0
    return (text[:offset] + _MSGSTR.sub(r'\1 ""\n', text[offset:])).encode()


def run_msgfmt(data: bytes) -> tuple[bool, str]:
    """Return whether `data` passes `msgfmt -c` without its fuzzy flags and is fully translated, and the messages."""
    command = ["msgfmt", "-c", "--statistics", "-o", "/dev/null", "-"]
    result = subprocess.run(
        command, input=_FUZZY.sub(b"#,", data), capture_output=True, env=os.environ | {"LC_ALL": "C"}
    )
    messages = result.stderr.decode(errors="replace")
    return result.returncode == 0 and not re.search(r"\d+ (?:fuzzy|untranslated)", messages), messages


def build_stub_model(name: str) -> TranslateLines:
    """Return the text processor around the stub model `name`."""
    vocabulary = train_vocabulary(["the quick brown fox jumps over a lazy dog"] * 5, 5, 400, seed=1)
    generator = random.Random(1)
    syntax_ids = [[vocabulary.tokens.index(f"<0x{byte:02X}>") for byte in text.encode()] for text in SYNTAX]

    def corrupt_tokens(token_ids: list[int]) -> list[int]:
        chunks = [token_ids[start : start + 4] for start in range(0, len(token_ids), 4) if generator.random() > 0.2]
        chunks += generator.choices(syntax_ids, k=3)
        generator.shuffle(chunks)
        return [token_id for chunk in chunks for token_id in chunk]

    def search(source: Ids, limits: Ids) -> list[Hypothesis]:
        rows = (row[row > EOS].tolist() for row in source)
        return [Hypothesis(row if name == "copy" else corrupt_tokens(row), 0.0, 1) for row in rows]

    translator = TextTranslator(Engine(search, batch_tokens=8192), vocabulary, length_ratio=2.0)
    return lambda lines: [translation.text for translation in translator.translate(lines)]


def cache_translations(translate_lines: TranslateLines) -> TranslateLines:
    """Return `translate_lines` with a cache, since the files of one project repeat their sources."""
    cache: dict[str, str] = {}

    def translate_cached(lines: list[str]) -> list[str]:
        missing = [line for line in lines if line not in cache]
        cache.update(zip(missing, translate_lines(missing) if missing else (), strict=True))
        return [cache[line] for line in lines]

    return translate_cached


def main() -> None:
    """Print each failure and a summary for each model. The exit status is 1 if any file fails."""
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("models", nargs="+", metavar="MODEL")
    arguments = parser.parse_args()
    paths = sorted(arguments.directory.rglob("*.po"))
    if not paths:
        parser.error(f"no PO file in {arguments.directory}")
    translators = {
        name: cache_translations(build_stub_model(name) if name in STUB_MODELS else longtail.Translator(name).translate)
        for name in arguments.models
    }
    unit_count, failure_counts = 0, Counter[str]()
    with tempfile.TemporaryDirectory() as directory:
        emptied = Path(directory) / "emptied.po"
        for path in paths:
            emptied.write_bytes(empty_catalog(path))
            document = read_document(File(emptied), "en")  # not `formats.read_document`, which compares languages
            unit_count += document.filled_count
            for name, translate_lines in translators.items():
                is_valid, messages = run_msgfmt(
                    document.serialize(translate_segments(document.segments, translate_lines))
                )
                if not is_valid:
                    failure_counts[name] += 1
                    print(f"{path} fails with {name}:\n{messages}", flush=True)
    for name in translators:
        print(
            f"{name}: {len(paths) - failure_counts[name]:,} of {len(paths):,} files pass; {unit_count:,} units filled"
        )
    sys.exit(bool(failure_counts))


if __name__ == "__main__":
    main()
