"""Our aligner against eflomal, alternately, on the same words: error rate against gold links, time and memory.

    python benchmarks/alignment.py --src en --tgt fr --train data/train --corpus data/test --gold data/test.gold

Our time is the whole command, from raw text. eflomal gets our lower-cased words, and its time leaves out making
them and symmetrising. It runs with its defaults, and again with words truncated to five letters, as ours are.
"""

import argparse
import json
import tempfile
from itertools import chain, islice
from pathlib import Path
from statistics import median

from peers import install_peer
from timing import LONGTAIL, time_command

from longtail.alignment.links import compute_error_rates, read_links, symmetrise_links
from longtail.commands.align import between_tokens
from longtail.corpus.files import Corpus, write_corpus
from longtail.report.table import format_table
from longtail.text.words import split_words

METHODS = ("grow-diag", "intersection")
EFLOMAL_VARIANTS = {"eflomal": [], "eflomal, 5 letters": ["--source-prefix=5", "--target-prefix=5"]}


def run_longtail(args: argparse.Namespace, work_directory: Path, method: str) -> tuple[float, float, float]:
    """Return the seconds, the peak megabytes and the AER of `longtail align` with the symmetrisation `method`."""
    flags = [f"--{name}={vars(args)[name]}" for name in ("src", "tgt", "corpus", "gold")]
    command = [*LONGTAIL, "align", *flags, "--train", work_directory / "train", "--pretokenized", "--json"]
    result = time_command([*command, "--method", method])
    return result.seconds, result.peak_megabytes, json.loads(result.stdout)["aer"]


def run_eflomal(args: argparse.Namespace, work_directory: Path, options: list[str]) -> list[float]:
    """Return the seconds, the peak megabytes and the AER under each of METHODS of eflomal with `options`."""
    forward_path, reverse_path = work_directory / "forward", work_directory / "reverse"
    command = [install_peer("eflomal") / "eflomal-align", "-f", forward_path, "-r", reverse_path, "--overwrite"]
    command += ["-s", work_directory / f"words.{args.src}", "-t", work_directory / f"words.{args.tgt}", *options]
    result = time_command(command)
    pairs = list(Corpus.find(args.corpus, args.src, args.tgt).lines())
    gold_links = list(read_links(args.gold, 1))
    forward_links, reverse_links = (
        [links.sure for links in islice(read_links(path, 0), len(pairs))] for path in (forward_path, reverse_path)
    )
    error_rates = []
    for method in METHODS:
        links = [
            between_tokens(pair, symmetrise_links(forward, reverse, method))
            for pair, forward, reverse in zip(pairs, forward_links, reverse_links, strict=True)
        ]
        error_rates.append(compute_error_rates(links, gold_links)["aer"])
    return [result.seconds, result.peak_megabytes, *error_rates]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name in ("src", "tgt", "train", "corpus"):
        parser.add_argument(f"--{name}", required=True)
    parser.add_argument("--gold", type=Path, required=True)
    parser.add_argument("--pairs", type=int, help="use only this many training pairs")
    parser.add_argument("--repeats", type=int, default=1)
    args = parser.parse_args()

    results = {name: [] for name in ("longtail", *EFLOMAL_VARIANTS)}
    with tempfile.TemporaryDirectory() as temporary:
        work_directory, languages = Path(temporary), (args.src, args.tgt)
        train_pairs = islice(Corpus.find(args.train, *languages), args.pairs)
        train = write_corpus(Corpus.at(work_directory / "train", languages), train_pairs)
        all_pairs = chain(Corpus.find(args.corpus, *languages).lines(), train)
        tokenized_pairs = ([" ".join(split_words(side)) for side in pair] for pair in all_pairs)
        write_corpus(Corpus.at(work_directory / "words", languages), tokenized_pairs)
        *_, intersection_aer = run_longtail(args, work_directory, METHODS[1])  # this also fills Numba's cache
        for _ in range(args.repeats):
            results["longtail"].append([*run_longtail(args, work_directory, METHODS[0]), intersection_aer])
            for name, options in EFLOMAL_VARIANTS.items():
                results[name].append(run_eflomal(args, work_directory, options))
    rows = [[name, *(f"{median(column):.1f}" for column in zip(*runs, strict=True))] for name, runs in results.items()]
    print(format_table([["", "seconds", "MB", *(f"AER, {method}" for method in METHODS)], *rows]))


if __name__ == "__main__":
    main()
