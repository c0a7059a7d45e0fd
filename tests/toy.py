"""The toy task that tests train on, and helpers that run the product on it."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest

import longtail
from longtail.commands.synthetic import LANGUAGES
from longtail.corpus.files import Corpus
from longtail.corpus.profiling import learn_profiles
from longtail.decoding.arrays import pad_sequences
from longtail.models.batch import Batch
from longtail.models.hardware import Hardware
from longtail.models.presets import PRESETS
from longtail.pipeline.run import prepare_and_plan
from longtail.pipeline.spec import RunSpec
from longtail.pipeline.tasks import build_task_graph
from longtail.protection.processor import TextProcessor
from longtail.text.vocabulary import train_vocabulary
from longtail.training.aligned_pairs import read_choices, write_choices
from longtail.training.augmentation import write_training_tokens
from longtail.training.data import Direction, TrainingData
from longtail.training.recipes import build_stages, parse_recipe
from longtail.training.settings import TrainingJob, TrainingSettings

ROOT = Path(__file__).parents[1]
SHARED = ROOT.parent / "shared" / "data"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="the real corpora are not here")
CPU = Hardware.choose("cpu", "fp32")
LONGTAIL = [sys.executable, "-m", "longtail"]


def build_quick_config(corpus, out, **overrides):
    """Return the `RunConfig` of a run of a few steps on `corpus`."""
    values = {"src": "xa", "tgt": "xb", "train": corpus / "train", "valid": corpus / "valid", "test": corpus / "test"}
    values |= {"out": out, "preset": "tiny", "steps": 7, "teacher_steps": 6, "device": "cpu", "precision": "fp32"}
    if (values | overrides)["teacher_steps"] in range(10) and "teacher" not in overrides:
        values["distill_beam"] = 1  # an untrained teacher decodes every beam to the length limit
    return longtail.RunConfig(**values | overrides)


def build_graph(config, store, has_student=True):
    """Prepare and plan the run of `config` in `store`, and return its task graph."""
    return build_task_graph(prepare_and_plan(RunSpec(config, has_student), store), store)


def align_corpus(corpus):
    """Return the aligner's choices for each pair of `corpus`."""
    with tempfile.TemporaryDirectory() as directory:
        write_choices(corpus, Path(directory))
        return list(read_choices(Path(directory)))


def build_run_flags(corpus, out):
    corpus_flags = [f"--{split}={corpus / split}" for split in ("train", "valid", "test")]
    return ["--src=xa", "--tgt=xb", *corpus_flags, f"--out={out}", "--preset=tiny", "--device=cpu"]


def run_cli(*arguments, stdin=b"", **environment):
    command = [*LONGTAIL, *map(str, arguments)]
    return subprocess.run(command, input=stdin, capture_output=True, timeout=240, env=os.environ | environment)


def build_training_data(corpus, directory):
    train = Corpus.find(corpus / "train", *LANGUAGES)
    lines = [line for pair in train for line in pair]
    vocabulary = train_vocabulary(lines, len(lines), 1000, seed=1)
    profiles = learn_profiles(train, LANGUAGES)
    raw = write_training_tokens(
        train, TextProcessor.create(LANGUAGES, profiles[0]), vocabulary, directory, align_corpus(train)
    )
    valid = list(Corpus.find(corpus / "valid", *LANGUAGES))
    return TrainingData(vocabulary, Direction(LANGUAGES, raw, valid, profiles), {"forward": raw, "reverse": raw})


def build_job(family="autoregressive", recipe="raw", steps=20, **overrides):
    settings = TrainingSettings(**{"batch_tokens": 256, "validation_sentences": 8} | overrides)
    return TrainingJob(family, PRESETS["tiny"], settings, build_stages(parse_recipe(recipe), steps), seed=1)


def read_pairs(prefix):
    return list(Corpus.find(prefix, *LANGUAGES))


def write_pairs(prefix, pairs, languages=LANGUAGES):
    for side, language in enumerate(languages):
        Path(f"{prefix}.{language}").write_bytes("".join(pair[side] + "\n" for pair in pairs).encode())
    return Corpus.find(prefix, *languages)


def assert_nonempty_hypotheses(model_directory, corpus):
    """`translate` falls back to the source, which hides blank hypotheses. `translate_corpus_lines` returns ""."""
    sources = [source for source, _ in read_pairs(corpus / "test")[:3]]
    hypotheses = longtail.Translator(model_directory).translate_corpus_lines(sources)
    assert [bool(hypothesis) for hypothesis in hypotheses] == [True] * 3, hypotheses


def read_weights(run_directory, report):
    return {role: (run_directory / path / "model.safetensors").read_bytes() for role, path in report["models"].items()}


def snapshot_files(directory):
    """Return the content and the modification time of every file under `directory`."""
    files = [path for path in directory.rglob("*") if path.is_file() and path.suffix != ".lock"]
    return {path.relative_to(directory): (path.read_bytes(), path.stat().st_mtime_ns) for path in files}


def compute_loss(model, sources, targets, config, aligned_source=None):
    """Return the mean loss of `model` on the token id lists `sources` and `targets`."""
    source, target = pad_sequences(sources, bos=False), pad_sequences(targets, bos=True)
    batch = Batch(source, target, np.random.default_rng(0), aligned_source)
    return model(model.collate_batch(batch, config), config)
