"""The tasks that install supplied teachers and translations in the store, and validate them before any training."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from longtail.corpus.files import Corpus, find_text
from longtail.corpus.units import Pairs, Unit
from longtail.pipeline.data import RunData
from longtail.pipeline.evaluation import create_teacher_validation_task, read_teacher_scores
from longtail.pipeline.executor import execute_graph
from longtail.pipeline.graph import ModelArtifact, Task, TaskGraph
from longtail.pipeline.spec import ExternalTeacherSpec, RunSpec, TeacherId
from longtail.pipeline.store import ArtifactStore
from longtail.progress import logger
from longtail.storage.manifests import read_manifest
from longtail.teachers.distill import MANIFEST
from longtail.teachers.imported import TranslationFiles
from longtail.teachers.teacher import Teacher, TextTeacher
from longtail.text.lines import read_lines


@dataclass(frozen=True)
class InstalledTeacher:
    """A supplied teacher, its `model` in the store, and its validation `scores`, which are None until measured."""

    spec: ExternalTeacherSpec
    model: ModelArtifact
    scores: dict[str, Any] | None

    @property
    def label(self) -> str:
        """Its name for messages and reports."""
        return self.spec.teacher.label

    @property
    def sentences_per_second(self) -> float:
        """Its throughput on validation data, or NaN if that is not measured."""
        return float(self.scores["sentences_per_second"]) if self.scores else math.nan


@dataclass(frozen=True)
class SuppliedTeachers:
    """Everything that the user supplies: the `graph` of its tasks, with the imported corpora, and the `models`."""

    graph: TaskGraph
    models: dict[TeacherId, InstalledTeacher]


@dataclass(frozen=True)
class _SourceLines(Pairs):
    """Monolingual text as pairs with an empty target."""

    path: Path

    def __str__(self) -> str:
        return str(self.path)

    @property
    def files(self) -> list[Path]:
        return [self.path]

    def units(self) -> Iterator[Unit]:
        lines = enumerate(read_lines(self.path), 1)
        return (Unit(line, "", self.path.name, line_number) for line_number, line in lines)


def prepare_teachers(spec: RunSpec, data: RunData, store: ArtifactStore) -> SuppliedTeachers:
    """Import the translations that `spec` names, and install and validate its external teachers, in `store`.

    A dry run leaves the teachers' tasks pending, unless `--time` needs their throughput.
    """
    config, graph = spec.config, TaskGraph()
    for corpus_name, text_teacher in _list_text_teachers(spec, data):
        artifact = graph.corpora[corpus_name] = graph.add(_create_install_task(text_teacher, corpus_name, store))
        execute_graph(graph, store)
        counts = read_manifest(store.get_finished(artifact) / MANIFEST)["counts"]
        unit = "lines" if isinstance(text_teacher.cleaned, _SourceLines) else "pairs"
        logger.info(f"--{corpus_name}-data translates {counts['kept']:,} of the {counts['read']:,} {unit}")

    models = {}
    options = {"beam": config.distill_beam} if config.distill_beam else {}
    for teacher_id, external in spec.external_teachers.items():
        teacher = external.teacher.pin(store.get_or_create_plan)
        install_task = _create_install_task(teacher, teacher_id.role.replace("_", "-"), store)
        teacher.parse_options(options)
        model = ModelArtifact(graph.add(install_task), options, teacher)
        label = f"{'reverse ' if teacher_id.is_reverse else ''}model {teacher.label}"
        direction = data.get_direction(teacher_id)
        validation = graph.add(create_teacher_validation_task(label, model, direction, config.device, store))
        scores = None
        if not config.dry_run or config.time_budget_seconds or store.is_finished(validation):
            execute_graph(graph, store, [validation])
            scores = read_teacher_scores(store.get_finished(validation), direction)
        models[teacher_id] = InstalledTeacher(ExternalTeacherSpec(teacher, external.is_fine_tuned), model, scores)
    return SuppliedTeachers(graph, models)


def _create_install_task(teacher: Teacher, name: str, store: ArtifactStore) -> Task:
    prefix, key = f"supplied/{name}-", teacher.compute_install_key()
    artifact = store.resolve_name(teacher.install_task, prefix, key) if teacher.install_task else prefix + key
    return Task(f"installation of {teacher.label}", artifact, teacher.install)


def _list_text_teachers(spec: RunSpec, data: RunData) -> Iterator[tuple[str, TextTeacher]]:
    """Yield each set of supplied translations, with the name of its corpus."""
    config = spec.config
    for teacher_id, path in spec.imported.items():
        languages = teacher_id.get_languages(config)
        files, original = TranslationFiles.find(path, *languages), config.open_corpus(config.train)
        original = original.swapped() if teacher_id.is_reverse else original
        cleaned = Corpus.at(data.corpus.folder / "train", languages)
        yield teacher_id.corpus_name, TextTeacher(files, languages, original, cleaned, data.corpus.fingerprint)
    for teacher_id, path in spec.imported_monolingual.items():
        languages, text = teacher_id.get_languages(config), data.monolingual[teacher_id]
        files = TranslationFiles.find(path, *languages)
        original = _SourceLines(find_text(spec.monolingual_paths[teacher_id], languages[0]))
        teacher = TextTeacher(files, languages, original, _SourceLines(text.text), text.sha256)
        yield teacher_id.monolingual_corpus_name, teacher
