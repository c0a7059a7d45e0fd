"""The commands. Typer takes each one's name, flags and help text from its function."""

import json
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option, Typer

import longtail
from longtail.cli import flags, measuring
from longtail.cli.base import Command, Group
from longtail.cli.flags import drop_unset
from longtail.cli.streams import STDIN_PATH, require_stdin, require_stdout
from longtail.decoding.families import BUILTIN_FAMILIES
from longtail.documents.formats import check_supported, is_document
from longtail.errors import require
from longtail.inference.model_directory import list_model_files
from longtail.inference.streams import open_input, translate_stream, write_output
from longtail.report.study import format_study_results
from longtail.report.table import format_cleaning_table, format_export_summary, format_run_results
from longtail.storage.paths import check_output_file, expand_user_path

app = Typer(
    cls=Group,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        require_stdout()
        print(f"longtail {longtail.__version__}")
        raise Exit


@app.callback()
def handle_global_options(
    version: Annotated[bool, Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """From a parallel corpus to a small, fast translation model that keeps its rare words."""


@app.command(cls=Command)
def prepare(
    src: measuring.Src,
    tgt: measuring.Tgt,
    train: flags.Train,
    out: Annotated[Path, Option(metavar="DIR", help="Gets train.<language> and dropped.tsv.")],
    valid: Annotated[str | None, Option(metavar="CORPUS", help="Pairs to keep out of it.")] = None,
    test: Annotated[list[str] | None, Option(metavar="CORPUS", help="Sources to keep out; may be repeated.")] = None,
    encoding: flags.Encoding = None,
    columns: flags.Columns = None,
    as_json: flags.Json = False,
) -> None:
    """Read and clean a corpus as a run would, and show what is dropped and why."""
    options = drop_unset(valid=valid, test=test, encoding=encoding, columns=columns)
    counts = longtail.prepare(src=src, tgt=tgt, train=train or (), out=out, **options)
    print(json.dumps(counts) if as_json else format_cleaning_table(counts))


@app.command(cls=Command)
def run(
    src: flags.Src = None,
    tgt: flags.Tgt = None,
    train: flags.Train = None,
    valid: flags.Valid = None,
    test: flags.Test = None,
    out: flags.Out = None,
    encoding: flags.Encoding = None,
    columns: flags.Columns = None,
    max_pairs: flags.MaxPairs = None,
    student: Annotated[
        str | None, Option(metavar="FAMILY", help=f"{', '.join(BUILTIN_FAMILIES)}. Default: ctc.")
    ] = None,
    init: flags.Init = None,
    paper: flags.Paper = None,
    baseline: Annotated[bool | None, Option("--baseline", help="Also train by plain distillation, to compare.")] = None,
    preset: flags.Preset = None,
    teacher_preset: Annotated[str | None, Option(metavar="NAME", help="Default: as --preset.")] = None,
    steps: flags.Steps = None,
    teacher_steps: Annotated[int | None, Option(metavar="N", help="The teacher's updates.")] = None,
    distill_beam: Annotated[int | None, Option(metavar="N", help="The teachers' beam. Default: 5.")] = None,
    bit: flags.Bit = None,
    vocab_size: flags.VocabSize = None,
    time: flags.Time = None,
    dry_run: flags.DryRun = None,
    seed: flags.Seed = None,
    device: flags.Device = None,
    precision: flags.Precision = None,
    config: flags.Config = None,
    recipe: flags.Recipe = None,
    hints: flags.Hints = None,
    mono_src: flags.MonoSrc = None,
    mono_tgt: flags.MonoTgt = None,
    student_bit: flags.StudentBit = None,
    reference_bleu: flags.ReferenceBleu = None,
    teachers: flags.Teachers = None,
    prior: flags.Prior = None,
    teacher: flags.Teacher = None,
    reverse_teacher: flags.ReverseTeacher = None,
    forward_data: flags.ForwardData = None,
    reverse_data: flags.ReverseData = None,
    mono_forward_data: flags.MonoForwardData = None,
    mono_reverse_data: flags.MonoReverseData = None,
    adapt_teacher: flags.AdaptTeacher = None,
    adapt_steps: flags.AdaptSteps = None,
) -> None:
    """Train teachers, distil the corpus both ways, train a student, and score them."""
    _print_run_results(longtail.run(_load_config(**locals())))


@app.command(cls=Command)
def train(
    src: flags.Src = None,
    tgt: flags.Tgt = None,
    train: flags.Train = None,
    valid: flags.Valid = None,
    test: flags.Test = None,
    out: flags.Out = None,
    encoding: flags.Encoding = None,
    columns: flags.Columns = None,
    max_pairs: flags.MaxPairs = None,
    init: flags.Init = None,
    paper: flags.Paper = None,
    preset: flags.Preset = None,
    steps: flags.Steps = None,
    bit: flags.Bit = None,
    vocab_size: flags.VocabSize = None,
    time: flags.Time = None,
    dry_run: flags.DryRun = None,
    seed: flags.Seed = None,
    device: flags.Device = None,
    precision: flags.Precision = None,
    config: flags.Config = None,
) -> None:
    """Train one autoregressive model, with or without BiT, or adapt a finished model, and score it."""
    _print_run_results(longtail.train(_load_config(**locals())))


@app.command(cls=Command)
def study(
    file: Annotated[Path, Argument(metavar="FILE.toml", help="The keys of a run, with [systems.NAME] or [grid].")],
    train: flags.Train = None,
    valid: flags.Valid = None,
    test: flags.Test = None,
    out: flags.Out = None,
    encoding: flags.Encoding = None,
    columns: flags.Columns = None,
    jobs: Annotated[int | None, Option(metavar="N", help="Trainings at once. Default: by hardware.")] = None,
    dry_run: flags.DryRun = None,
    device: flags.Device = None,
    precision: flags.Precision = None,
) -> None:
    """Train several systems and seeds over shared teachers, and compare them."""
    corpus_options = drop_unset(train=train, valid=valid, test=test, encoding=encoding, columns=columns)
    run_options = drop_unset(out=out, jobs=jobs, dry_run=dry_run, device=device, precision=precision)
    report = longtail.study(file, **corpus_options, **run_options)
    if "sets" in report:  # a dry run has only its plan
        print(format_study_results(report))


@app.command(cls=Command)
def distill(
    model: Annotated[str, Argument(metavar="MODEL", help="Any teacher. A pretrained one needs --src and --tgt.")],
    train: Annotated[list[str], Option(metavar="CORPUS", help="Only the side that the model reads is needed.")],
    out: Annotated[Path, Option(metavar="DIR", help="Gets train.<language> for both sides.")],
    src: Annotated[str | None, Option(metavar="LANG", help="Translate from this; picks a run's teacher.")] = None,
    tgt: Annotated[str | None, Option(metavar="LANG", help="Translate into this.")] = None,
    beam: flags.Beam = None,
    device: flags.Device = None,
    precision: flags.Precision = None,
    encoding: flags.Encoding = None,
    columns: flags.Columns = None,
) -> None:
    """Translate one corpus with one teacher, into plain text to train on."""
    options = drop_unset(
        src=src, tgt=tgt, beam=beam, device=device, precision=precision, encoding=encoding, columns=columns
    )
    if counts := longtail.distill(model, train, out, **options):  # under torchrun, only the first rank has them
        print(f"{counts['kept']:,} pairs in {out} ({counts['empty']:,} left out for an empty side)")


@app.command(cls=Command)
def translate(
    model: flags.Model,
    source: Annotated[
        Path | None, Option("-i", "--input", metavar="FILE", help="Lines, PO or XLIFF. Default: stdin.")
    ] = None,
    output: Annotated[Path | None, Option("-o", "--output", metavar="FILE", help="Default: stdout.")] = None,
    glossary: Annotated[
        Path | None, Option(metavar="FILE", help="Terms and what to write for them, in any format of corpus.")
    ] = None,
    encoding: Annotated[str | None, Option(metavar="NAME", help="Of the glossary. Default: UTF-8.")] = None,
    columns: Annotated[
        str | None, Option(metavar="SRC,TGT", help="The glossary's columns, by name or number. Default: by language.")
    ] = None,
    batch_size: Annotated[int | None, Option(metavar="N", min=1, help="Sentences. Default: the fastest.")] = None,
    scores: Annotated[bool, Option("--scores", help="End each line with a tab and its confidence, 0 to 1.")] = False,
    beam: flags.Beam = None,
    passes: flags.Passes = None,
    length_beam: flags.LengthBeam = None,
    blank_penalty: Annotated[float | None, Option(metavar="X", help="For longer output, from CTC.")] = None,
    gap_penalty: Annotated[float | None, Option(metavar="X", help="For longer output, from Levenshtein.")] = None,
    device: flags.Device = None,
    precision: Annotated[str | None, Option(metavar="NAME", help="Default: fp32, or an export's own.")] = None,
) -> None:
    """Translate lines, one for one and in order, or fill the empty targets of a PO or XLIFF file."""
    if source in (None, Path(STDIN_PATH)):
        require_stdin()
    if source:
        check_supported(source)
    if output:
        glossary_files = [expand_user_path(glossary)] if glossary else []
        check_output_file(output, source or Path(STDIN_PATH), *glossary_files, *list_model_files(model))
    document = source if source and is_document(source) else None
    require(not (document and scores), "--scores is for lines, not for a PO or XLIFF file")
    chunks = open_input(source, is_lines=not document)
    decoding_options = drop_unset(
        beam=beam, passes=passes, length_beam=length_beam, blank_penalty=blank_penalty, gap_penalty=gap_penalty
    )
    glossary_options = drop_unset(glossary=glossary, encoding=encoding, columns=columns)
    hardware_options = drop_unset(device=device, precision=precision)
    translator = longtail.Translator(model, **decoding_options, **glossary_options, **hardware_options)
    if document:
        write_output(translator.translate_document(document, batch_size), output)
        return

    def translate_chunk(lines: list[str]) -> list[str]:
        translations = translator.translate_scored(lines, batch_size)
        if scores:
            return [f"{translation.text}\t{translation.confidence:.4f}" for translation in translations]
        return [translation.text for translation in translations]

    translate_stream(translate_chunk, chunks, output)


@app.command(cls=Command)
def export(
    model: flags.Model,
    out: Annotated[Path, Option(metavar="DIR", help="A new or empty directory.")],
    valid: Annotated[str | None, Option(metavar="CORPUS", help="To check it on. Default: its run's.")] = None,
    precision: Annotated[
        str | None, Option(metavar="NAME", help="int8, fp32, or auto: int8 unless that loses over 0.3 BLEU.")
    ] = None,
    device: flags.Device = None,
    encoding: flags.Encoding = None,
    columns: flags.Columns = None,
) -> None:
    """Write a small, fast model that translates without torch, and check it against the original."""
    options = drop_unset(valid=valid, precision=precision, device=device, encoding=encoding, columns=columns)
    export_summary = longtail.export_model(model, out, **options)
    print(format_export_summary(export_summary | {"folder": str(out)}))


for command in (measuring.score, measuring.align, measuring.analyze):
    app.command(cls=Command)(command)


@app.command(cls=Command)
def demo(out: Annotated[Path, Option(metavar="DIR", help="The run directory.")] = Path("runs/demo")) -> None:
    """Run the whole pipeline on a small synthetic language pair."""
    from longtail.commands.demo import demo

    print(demo(out))


def _load_config(config: Path | None, **values: Any) -> longtail.RunConfig:
    return longtail.RunConfig.load(config, **drop_unset(**values))


def _print_run_results(report: dict[str, Any]) -> None:
    if "tests" in report:  # a dry run has only its plan, and other ranks than the first have nothing
        print(format_run_results(report))
