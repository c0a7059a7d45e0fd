"""Whole commands: start-up time, scaling to ten times the input, and memory on a large corpus."""

import sys
from argparse import Namespace
from itertools import cycle, islice
from pathlib import Path

from peers import WORKERS_DIRECTORY
from timing import LONGTAIL, format_range, print_table, time_command
from translating import create_export

from longtail.corpus.files import Corpus, write_corpus
from longtail.corpus.units import Pair
from longtail.text.lines import write_lines

SCALING_PAIRS = 2000, 20_000
MEMORY_PAIRS = 300_000, 3_000_000
STARTUP_REPEATS = 7


def measure_startup(args: Namespace, test: list[Pair], work_directory: Path) -> None:
    """Print the time and the memory of `longtail translate` on the first line of `test`."""
    input_path = work_directory / "line"
    write_lines(input_path, [test[0][0]])
    models = {
        "student, exported": create_export(args.student, args, work_directory / "student"),
        "teacher, exported": create_export(args.teacher, args, work_directory / "teacher"),
        "student, not exported": args.student,
    }
    rows = [["translate one line, start to exit", "seconds", "MB"]]
    for name, model in models.items():
        results = [time_command([*LONGTAIL, "translate", model, "-i", input_path]) for _ in range(STARTUP_REPEATS)]
        peak_megabytes = max(result.peak_megabytes for result in results)
        rows.append([name, format_range([result.seconds for result in results]), f"{peak_megabytes:.0f}"])
    print_table(rows)


def measure_scaling(args: Namespace, work_directory: Path) -> None:
    """Print the time and the memory of each command on the first SCALING_PAIRS of `args.train`."""
    languages = args.src, args.tgt
    language_flags = ["--src", args.src, "--tgt", args.tgt]
    export = create_export(args.student, args, work_directory / "student")
    cells = {}
    for pair_count in SCALING_PAIRS:
        directory = work_directory / str(pair_count)
        directory.mkdir()
        prefix, output, distilled = directory / "text", directory / "output", directory / "distilled"
        corpus = write_corpus(Corpus.at(prefix, languages), islice(Corpus.find(args.train, *languages), pair_count))
        score = ["score", *language_flags, "--ref", corpus.target, "--hyp", output]
        score += ["--hyp", distilled / f"train.{args.tgt}"]
        commands = {
            "translate, exported": ["translate", export, "-i", corpus.source, "-o", output],
            "translate, not exported": ["translate", args.student, "-i", corpus.source, "-o", output],
            "distill": ["distill", args.teacher, "--train", prefix, "--out", distilled],
            "export --valid": ["export", args.student, "--valid", prefix, "--out", directory / "export"],
            "score, two systems": score,
            "the same with --train": [*score, "--source", corpus.source, "--train", prefix],
            "align": ["align", *language_flags, "--corpus", prefix],
            "analyze": ["analyze", *language_flags, "--train", prefix, "--forward-data", output],
            "run --dry-run": ["run", *language_flags, "--train", prefix, "--out", directory / "run", "--dry-run"],
        }
        for name, command in commands.items():
            result = time_command(["env", f"LONGTAIL_CACHE={directory / 'cache'}", *LONGTAIL, *command])
            cells.setdefault(name, []).append(f"{result.seconds:.1f} s, {result.peak_megabytes:,.0f} MB")
    header = ["command", *(f"{pair_count:,} lines" for pair_count in SCALING_PAIRS)]
    print_table([header, *([name, *row] for name, row in cells.items())])


def measure_memory(args: Namespace, work_directory: Path) -> None:
    """Print the memory of corpus preparation on `args.train`, repeated and with a number to make each pair distinct."""
    languages, prefix = (args.src, args.tgt), work_directory / "large"
    pairs = list(Corpus.find(args.train, *languages))
    for pair_count in MEMORY_PAIRS:
        numbered = ((f"{source} {index}", f"{target} {index}") for index, (source, target) in enumerate(cycle(pairs)))
        write_corpus(Corpus.at(prefix, languages), islice(numbered, pair_count))
        arguments = prefix, *languages, work_directory / f"prepared-{pair_count}"
        result = time_command([sys.executable, WORKERS_DIRECTORY / "run_preparation.py", *arguments])
        print(f"\n{pair_count:,} pairs\n{result.stdout.decode()}", end="", flush=True)
