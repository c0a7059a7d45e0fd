"""Every speed benchmark. Peers are installed under .peers on first use; fairseq and Eole need `micromamba`.

    python benchmarks/run.py data/multi30k [PART]...

The directory contains the corpora train, valid and test. Models that a part needs and that no flag names are trained
first, in --runs, and reused from there.
"""

import argparse
import tempfile
from functools import cached_property
from pathlib import Path

import commands
import protection
import torch
import training
import translating
from learners import FAIRSEQ_FAMILIES, PeerCorpus

import longtail
from longtail.corpus.files import Corpus
from longtail.models.hardware import Hardware
from longtail.models.presets import PRESETS
from longtail.pipeline.data import prepare_corpus
from longtail.pipeline.spec import RunSpec
from longtail.pipeline.store import ArtifactStore
from longtail.training.data import TrainingData

PARTS = (
    "training",
    "convergence",
    "translating",
    "protection",
    "hints",
    "iterative",
    "start",
    "commands",
    "memory",
    "utilisation",
)


class Arguments(argparse.Namespace):
    """The parsed flags. A model that no flag names is trained on first access."""

    def create_config(self, out: Path, **overrides: object) -> longtail.RunConfig:
        corpora = {"train": self.train, "valid": self.valid, "test": self.test}
        return longtail.RunConfig(src=self.src, tgt=self.tgt, **corpora, out=out, **overrides)

    def train_model(self, role: str = "student", **overrides: object) -> Path:
        return self.runs / longtail.run(self.create_config(self.runs, **overrides))["models"][role]

    @cached_property
    def student(self) -> Path:
        return self.train_model()

    @cached_property
    def baseline(self) -> Path:
        return self.train_model("baseline", baseline=True)

    @cached_property
    def teacher(self) -> Path:
        return self.train_model("teacher")

    @cached_property
    def shallow(self) -> Path:
        """Trained without hints, because CTranslate2 runs it without the preprocessing that inserts them."""
        return self.train_model(student="autoregressive", student_training={"decoder_layers": 1}, hints=False)

    @cached_property
    def iterative(self) -> list[Path]:
        return [self.train_model(student=family) for family in ("mask-predict", "levenshtein")]


def parse_arguments() -> Arguments:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"{', '.join(PARTS)}; by default all")
    parser.add_argument("--src", default="en")
    parser.add_argument("--tgt", default="de")
    parser.add_argument("--runs", type=Path, default=Path("runs/benchmark"))
    for name in ("student", "baseline", "teacher", "shallow"):
        parser.add_argument(f"--{name}", type=Path, default=argparse.SUPPRESS, metavar="MODEL")
    parser.add_argument("--iterative", type=Path, nargs="+", default=argparse.SUPPRESS, metavar="MODEL")
    parser.add_argument("--families", nargs="+", choices=FAIRSEQ_FAMILIES, default=["autoregressive"], help="to train")
    parser.add_argument("--presets", nargs="+", choices=PRESETS, default=["mini", "base"])
    parser.add_argument("--goal", type=float, default=30, help="the BLEU to train to")
    parser.add_argument("--timeout", type=float, default=400, help="the maximum seconds of training to --goal")
    parser.add_argument("--short-steps", type=int, default=550, help="of a short training")
    parser.add_argument("--peak", type=float, help="the device's TFLOP/s; by default, as measured on a large product")
    parser.add_argument("--repeats", type=int, default=5)
    args = parser.parse_args(namespace=Arguments())
    if unknown := set(args.parts) - set(PARTS):
        parser.error(f"unknown part {unknown.pop()}")
    args.train, args.valid, args.test = (args.data / name for name in ("train", "valid", "test"))
    return args


def load_training_data(args: Arguments, work_directory: Path) -> TrainingData:
    """Clean and tokenize the corpus as `longtail train` does, into a run directory under `work_directory`."""
    with ArtifactStore.open(work_directory / "run", dry_run=False) as store:
        return prepare_corpus(RunSpec(args.create_config(store.root), has_student=False), store).training


def run_part(part: str, args: Arguments, hardware: Hardware, work_directory: Path) -> None:
    """Run the benchmark `part`, with its temporary files in `work_directory`."""
    valid, test = (list(Corpus.find(prefix, args.src, args.tgt)) for prefix in (args.valid, args.test))

    def load_peer_corpus() -> PeerCorpus:
        return PeerCorpus(load_training_data(args, work_directory), work_directory)

    match part:
        case "training":
            training.measure_throughput(args, load_peer_corpus(), hardware)
        case "convergence":
            training.measure_convergence(args, load_peer_corpus(), hardware)
        case "utilisation":
            training.measure_utilisation(args, load_training_data(args, work_directory))
        case "translating":
            translating.compare_with_ctranslate2(args, valid, test, work_directory)
        case "protection":
            protection.kept_and_cost(args, test, work_directory)
        case "hints":
            protection.cost_of_hints(args, test, work_directory)
        case "iterative":
            translating.compare_with_fairseq(args, load_peer_corpus(), test, work_directory)
        case "start":
            commands.measure_startup(args, test, work_directory)
        case "commands":
            commands.measure_scaling(args, work_directory)
        case "memory":
            commands.measure_memory(args, work_directory)


def main() -> None:
    args = parse_arguments()
    longtail.configure_process()
    hardware = Hardware.choose("cpu")
    print(f"{hardware}; torch {torch.__version__}")
    for part in args.parts or PARTS:
        with tempfile.TemporaryDirectory() as work_directory:
            run_part(part, args, hardware, Path(work_directory))


if __name__ == "__main__":
    main()
