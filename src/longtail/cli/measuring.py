"""The evaluation commands. They read text from any system, and import torch only for --model."""

import json
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import longtail
from longtail.alignment.links import METHODS, format_pharaoh
from longtail.cli import flags
from longtail.cli.flags import drop_unset
from longtail.report.table import format_corpora_table, format_systems_table

Src = Annotated[str, Option(metavar="LANG", help="The source language, such as en.")]
Tgt = Annotated[str, Option(metavar="LANG", help="The target language, such as de.")]


def score(
    src: Src,
    tgt: Tgt,
    ref: Annotated[list[Path], Option(metavar="FILE", help="A reference; may be repeated.")],
    hyp: Annotated[
        list[Path] | None, Option(metavar="FILE", help="A system's output; may be repeated. The first is the baseline.")
    ] = None,
    source: Annotated[Path | None, Option(metavar="FILE", help="The text that was translated.")] = None,
    train: Annotated[
        list[str] | None, Option(metavar="CORPUS", help="The training pairs, for the measures of rare words.")
    ] = None,
    model: Annotated[
        list[Path] | None, Option("--model", metavar="MODEL", help="Translate --source with this too; may be repeated.")
    ] = None,
    tokenizer: Annotated[
        str | None, Option(metavar="NAME", help="For BLEU; moses-compounds is the LFR paper's. Default: by language.")
    ] = None,
    lowercase: Annotated[bool, Option("--lowercase", help="BLEU ignores letter case.")] = False,
    buckets: Annotated[
        str | None, Option(metavar="NAME", help="Thirds of the test's words (test) or of all (training).")
    ] = None,
    seed: flags.Seed = None,
    html: Annotated[Path | None, Option(metavar="FILE", help="Write the report as a page.")] = None,
    device: flags.Device = None,
    encoding: flags.Encoding = None,
    columns: flags.Columns = None,
    as_json: flags.Json = False,
) -> None:
    """Score systems: BLEU, chrF, rare words, numbers, and significance."""
    result = longtail.score(**_select_library_arguments(locals()))
    if as_json:
        print(_format_json(result))
    else:
        systems = {system["name"]: system for system in result["systems"]}
        print(format_systems_table(result, systems), result["verdict"], sep="\n\n")


def align(
    src: Src,
    tgt: Tgt,
    corpus: Annotated[str | None, Option("--corpus", metavar="CORPUS", help="The pairs to link.")] = None,
    train: Annotated[list[str] | None, Option(metavar="CORPUS", help="More raw text to learn from.")] = None,
    pretokenized: Annotated[
        bool, Option("--pretokenized", help="Link the space-separated tokens of --corpus.")
    ] = False,
    method: Annotated[str | None, Option(metavar="NAME", help=f"{', '.join(METHODS)}. Default: the first.")] = None,
    gold: Annotated[
        Path | None, Option(metavar="FILE", help="Print scores against these links, counted from 1.")
    ] = None,
    links: Annotated[
        Path | None, Option(metavar="FILE", help="Take these links, counted from 0, instead of making them.")
    ] = None,
    lexicon: Annotated[Path | None, Option(metavar="FILE.tsv", help="Save the bilingual lexicon.")] = None,
    model: Annotated[
        Path | None, Option("--model", metavar="MODEL", help="Link by an autoregressive model's attention.")
    ] = None,
    shift: Annotated[bool, Option("--shift", help="Read that attention one step later.")] = False,
    device: flags.Device = None,
    words: Annotated[
        bool, Option("--words", help="Start each line with the words of both sides, between tabs.")
    ] = False,
    encoding: flags.Encoding = None,
    columns: flags.Columns = None,
    as_json: flags.Json = False,
) -> None:
    """Link the words of each pair, in Pharaoh format, or score links against gold ones."""
    alignments = longtail.align(**_select_library_arguments(locals(), "words"))
    if alignments.scores:
        scores = "AER {aer:.2f}  precision {precision:.2f}  recall {recall:.2f}".format(**alignments.scores)
        print(_format_json(alignments.scores) if as_json else scores)
    elif as_json:
        for (source, target), pair_links in zip(alignments.words(), alignments.links, strict=True):
            print(json.dumps({"source": source, "target": target, "links": sorted(pair_links)}, ensure_ascii=False))
    elif words:
        for (source, target), pair_links in zip(alignments.words(), alignments.links, strict=True):
            print("\t".join([" ".join(source), " ".join(target), format_pharaoh(pair_links)]))
    else:
        for pair_links in alignments.links:
            print(format_pharaoh(pair_links))


def analyze(
    run: Annotated[
        Path | None, Argument(metavar="[RUN]", help="A run directory, instead of the languages and corpora.")
    ] = None,
    src: flags.Src = None,
    tgt: flags.Tgt = None,
    train: flags.Train = None,
    forward_data: Annotated[str | None, Option(metavar="FILE", help="A translation of each source line.")] = None,
    reverse_data: Annotated[str | None, Option(metavar="FILE", help="A translation of each target line.")] = None,
    dictionary: Annotated[
        Path | None, Option(metavar="FILE", help="A table with a column for each language, as the proxy.")
    ] = None,
    sample: Annotated[Path | None, Option(metavar="FILE.csv", help="Write links for a person to judge.")] = None,
    sample_size: Annotated[int | None, Option(metavar="N", help="For each corpus and direction. Default: 100.")] = None,
    judgements: Annotated[
        Path | None, Option(metavar="FILE.csv", help="Read that file back, for the true precision.")
    ] = None,
    seed: flags.Seed = None,
    encoding: flags.Encoding = None,
    columns: flags.Columns = None,
    as_json: flags.Json = False,
) -> None:
    """Compare real and distilled corpora: their complexity, and how well they link rare words."""
    result = longtail.analyze(**_select_library_arguments(locals()))
    print(_format_json(result) if as_json else format_corpora_table(result))


def _select_library_arguments(values: dict[str, Any], *format_flags: str) -> dict[str, Any]:
    """Return the set flags in `values`, except `as_json` and `format_flags`, which only affect printing."""
    return drop_unset(**{name: value for name, value in values.items() if name not in ("as_json", *format_flags)})


def _format_json(result: dict[str, Any]) -> str:
    return json.dumps(result, indent=2, ensure_ascii=False)
