"""Flags that several commands share. None means unset, so that the library's default applies."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from longtail.models.presets import PRESETS

_CORPUS_HELP = "A bilingual file, such as TSV, TMX or PO, or a prefix: data/train for train.SRC and train.TGT."

Src = Annotated[str | None, Option(metavar="LANG", help="The source language, such as en.")]
Tgt = Annotated[str | None, Option(metavar="LANG", help="The target language, such as de.")]
Train = Annotated[list[str] | None, Option(metavar="CORPUS", help=f"{_CORPUS_HELP} May be repeated.")]
Encoding = Annotated[
    str | None, Option(metavar="NAME", help="For corpora that do not declare an encoding. Default: UTF-8.")
]
Columns = Annotated[
    str | None,
    Option(metavar="SRC,TGT", help="What to read from a bilingual file, by name or number. Default: by language."),
]
Valid = Annotated[str | None, Option(metavar="CORPUS", help="Validation pairs. Default: held out of --train.")]
Test = Annotated[list[str] | None, Option(metavar="CORPUS", help="Test pairs; may be repeated. Default: held out.")]
MaxPairs = Annotated[int | None, Option(metavar="N", help="Train on a sample of this many pairs.")]
Out = Annotated[Path | None, Option(metavar="DIR", help="The run directory. Finished work in it is reused.")]
Preset = Annotated[str | None, Option(metavar="NAME", help=f"{', '.join(PRESETS)}. Default: by corpus and hardware.")]
Steps = Annotated[int | None, Option(metavar="N", help="Updates. Default: by corpus and hardware.")]
Bit = Annotated[bool | None, Option("--bit/--no-bit", help="Pretrain on both directions (BiT). Default: on.")]
VocabSize = Annotated[int | None, Option(metavar="N", help="At most this many subwords. Default: by corpus.")]
Time = Annotated[str | None, Option(metavar="2h", help="Size the plan to this much time.")]
DryRun = Annotated[bool | None, Option("--dry-run", help="Print the plan and its time, and stop.")]
Seed = Annotated[int | None, Option(metavar="N", help="Default: 1.")]
Init = Annotated[Path | None, Option(metavar="MODEL", help="Adapt this finished model; it keeps its vocabulary.")]
Paper = Annotated[bool | None, Option("--paper", help="The published method, with none of our additions.")]
Config = Annotated[Path | None, Option(metavar="FILE.toml", help="Settings; flags take precedence.")]
Device = Annotated[str | None, Option(metavar="NAME", help="auto, cpu, cuda or cuda:N. Default: auto.")]
Precision = Annotated[str | None, Option(metavar="NAME", help="fp32, bf16, or auto: bf16 where the hardware has it.")]

_TEACHER_PANEL = "Teachers of your own"
_TEACHER_HELP = "A longtail model, a Hugging Face name or directory, or a CTranslate2 directory."
Teacher = Annotated[str | None, Option(metavar="MODEL", help=_TEACHER_HELP, rich_help_panel=_TEACHER_PANEL)]
ReverseTeacher = Annotated[
    str | None, Option(metavar="MODEL", help="As --teacher, from TGT to SRC.", rich_help_panel=_TEACHER_PANEL)
]
ForwardData = Annotated[
    str | None, Option(metavar="FILE", help="A translation of each source line.", rich_help_panel=_TEACHER_PANEL)
]
ReverseData = Annotated[
    str | None, Option(metavar="FILE", help="A translation of each target line.", rich_help_panel=_TEACHER_PANEL)
]
MonoForwardData = Annotated[
    str | None, Option(metavar="FILE", help="A translation of each line of --mono-src.", rich_help_panel=_TEACHER_PANEL)
]
MonoReverseData = Annotated[
    str | None, Option(metavar="FILE", help="A translation of each line of --mono-tgt.", rich_help_panel=_TEACHER_PANEL)
]
AdaptTeacher = Annotated[
    bool | None,
    Option("--adapt-teacher", help="Fine-tune the teachers on the corpus first.", rich_help_panel=_TEACHER_PANEL),
]
AdaptSteps = Annotated[
    int | None, Option(metavar="N", help="Updates for --adapt-teacher.", rich_help_panel=_TEACHER_PANEL)
]

_RECIPE_PANEL = "Recipes"
Recipe = Annotated[
    str | None,
    Option(
        metavar="NAME",
        help="A name, or stages: 'raw:2 > forward:5'. Default: lfr-match for ctc, otherwise lfr.",
        rich_help_panel=_RECIPE_PANEL,
    ),
]
Hints = Annotated[
    bool | None,
    Option(
        "--hints/--no-hints",
        help="The student reads rare words translated. Default: on.",
        rich_help_panel=_RECIPE_PANEL,
    ),
]
MonoSrc = Annotated[
    str | None, Option(metavar="FILE", help="More source text, to distil.", rich_help_panel=_RECIPE_PANEL)
]
MonoTgt = Annotated[
    str | None, Option(metavar="FILE", help="More target text, to back-translate.", rich_help_panel=_RECIPE_PANEL)
]
StudentBit = Annotated[
    bool | None,
    Option("--student-bit", help="Pretrain the student on both directions too.", rich_help_panel=_RECIPE_PANEL),
]
ReferenceBleu = Annotated[
    float | None, Option(metavar="BLEU", help="End raw pretraining at 90% of this.", rich_help_panel=_RECIPE_PANEL)
]
Teachers = Annotated[
    int | None,
    Option(metavar="K", help="In each direction, for diversification. Default: 3.", rich_help_panel=_RECIPE_PANEL),
]
Prior = Annotated[
    str | None, Option(metavar="KIND", help="The raw-data prior: wad, sdd or both.", rich_help_panel=_RECIPE_PANEL)
]

Json = Annotated[bool, Option("--json", help="Print every result, as JSON.")]
Model = Annotated[Path, Argument(metavar="MODEL", help="A model directory, a run directory or an export.")]
Beam = Annotated[int | None, Option(metavar="N", help="Beam size, for autoregressive models.")]
Passes = Annotated[int | None, Option(metavar="N", help="Passes for Mask-Predict; the most rounds for Levenshtein.")]
LengthBeam = Annotated[int | None, Option(metavar="N", help="Candidate lengths, for Mask-Predict.")]


def drop_unset(**flags: Any) -> dict[str, Any]:
    """Return the `flags` that are not None."""
    return {name: value for name, value in flags.items() if value is not None}
