"""The tasks that measure and export finished models: translation of test sets, comparison, and link analysis.

The evaluation package is imported inside the builders, so that a finished run starts without sacrebleu and Numba.
"""

import math
import shutil
import time
from collections.abc import Mapping
from functools import partial
from itertools import islice
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Any

from longtail.corpus.files import sample_evenly
from longtail.corpus.prepared import PreparedCorpus
from longtail.corpus.units import Pair, Pairs
from longtail.decoding.families import get_family
from longtail.errors import require
from longtail.inference.model_directory import has_weights, read_model_info
from longtail.pipeline.config import RunConfig
from longtail.pipeline.data import RunData, TrainingText, add_alignment
from longtail.pipeline.executor import execute_graph, execute_task
from longtail.pipeline.graph import ModelArtifact, Task, TaskGraph
from longtail.pipeline.spec import DIRECTIONS
from longtail.pipeline.store import ArtifactStore
from longtail.progress import logger
from longtail.storage.hashing import compute_fingerprint
from longtail.storage.manifests import read_manifest, write_manifest
from longtail.storage.versions import get_cache_key, get_version
from longtail.teachers.imported import TranslationFiles, read_aligned_hypotheses
from longtail.text.lines import has_letters, read_lines, write_lines
from longtail.training import aligned_pairs
from longtail.training.data import Direction

if TYPE_CHECKING:
    from longtail.evaluation.comparison import Comparison, ScoringOptions
    from longtail.evaluation.corpora import CorpusLinks

TEACHER_VALIDATION_SENTENCES, EXPORT_VALIDATION_SENTENCES, MAX_LINKED_PAIRS = 300, 2000, 100_000
EXPORT_PRECISIONS = {"auto": ("int8", "fp32"), "int8": ("int8",), "fp32": ("fp32",)}  # each is tried in turn
_SCORED_ROLES = "teacher", "baseline", "student"
_MAX_TIMING_RUNS, _MIN_TIMING_SECONDS = 3, 1.0  # in a shorter run, one garbage collection can halve the speed
_SCORES_FILE, _OUTPUT_FILE, _MEASURES_FILE = "scores.json", "output.txt", "measures.json"


def evaluate_run(graph: TaskGraph, data: RunData, config: RunConfig, store: ArtifactStore) -> dict[str, Any]:
    """Export and score the finished models of `graph`. Return the report's `export`, `tests` and `corpus_analysis`."""
    report: dict[str, Any] = {}
    models = {role: graph.models[role] for role in _SCORED_ROLES if role in graph.models}
    if "student" in models:
        report["export"] = _export_student(models["student"], data, config.device, store)
        if report["export"]:
            models["export"] = ModelArtifact(report["export"]["folder"])
    report["tests"] = [_evaluate_test_set(name, models, data, config, store) for name in data.tests]
    report["corpus_folder"] = data.corpus_artifact
    report["corpus_analysis"] = analyze_corpora(graph.corpora, data.corpus, store)
    return report


def create_translation_task(
    label: str, model: ModelArtifact, pairs: list[Pair], device: str, store: ArtifactStore
) -> Task:
    """Return the task in which `model` translates the sources of `pairs` on `device`, timed and scored."""
    prefix = f"scores/{Path(model.artifact).name}-"
    artifact = store.resolve_name("scores", prefix, compute_fingerprint(pairs, model.options))
    build = partial(_translate_and_score, label, model, store.get_path(model.artifact), pairs, device)
    return Task(label, artifact, build, [model.artifact])


def translate_pairs(
    label: str, model: ModelArtifact, pairs: list[Pair], device: str, store: ArtifactStore
) -> dict[str, Any]:
    """Execute `create_translation_task`. Return its scores, its speed and its `output` file's path in `store`."""
    task = create_translation_task(label, model, pairs, device, store)
    execute_task(task, store)
    return read_manifest(store.get_path(task.artifact) / _SCORES_FILE) | {"output": f"{task.artifact}/{_OUTPUT_FILE}"}


def create_teacher_validation_task(
    label: str, model: ModelArtifact, direction: Direction, device: str, store: ArtifactStore
) -> Task:
    """Return the task that scores the teacher `model` on validation data of `direction`, and logs the result."""
    pairs = direction.sample(TEACHER_VALIDATION_SENTENCES)
    task = create_translation_task(f"The {label} is translating validation data", model, pairs, device, store)

    def build(output_directory: Path) -> None:
        task.build(output_directory)
        _log_teacher_scores(label, pairs, direction.languages, output_directory)

    return Task(f"validation of the {label}", task.artifact, build, task.dependencies)


def read_teacher_scores(directory: Path, direction: Direction) -> dict[str, Any]:
    """Return the report's entry for the teacher validation in `directory`, which was run on `direction`."""
    scores = read_manifest(directory / _SCORES_FILE)
    sentence_count = len(direction.sample(TEACHER_VALIDATION_SENTENCES))
    return {"sentences": sentence_count} | {key: scores[key] for key in ("bleu", "chrf", "sentences_per_second")}


def create_comparison(
    pairs: list[Pair], corpus: PreparedCorpus, options: ScoringOptions, store: ArtifactStore, is_reverse: bool = False
) -> Comparison:
    """Return a comparison against the references of `pairs`, with the word statistics of the training `corpus`."""
    from longtail.evaluation.comparison import Comparison
    from longtail.evaluation.training_statistics import TrainingStatistics

    graph, dependencies = TaskGraph(), []
    if not is_reverse and corpus.size <= aligned_pairs.BLOCK_PAIRS:  # the aligner of the only block saw all pairs
        dependencies = [add_alignment(graph, TrainingText.from_cleaned(corpus), store)]
    key = compute_fingerprint(get_version("analysis"), corpus.fingerprint)
    aligner_directory = store.get_path(dependencies[0]) if dependencies else None
    build = partial(_write_statistics, corpus.train.swapped() if is_reverse else corpus.train, aligner_directory)
    artifact = f"scores/{'reverse-' if is_reverse else ''}words-{key}"
    graph.add(Task("word statistics", artifact, build, dependencies))
    execute_graph(graph, store)
    sources, references = zip(*pairs, strict=True)
    statistics = TrainingStatistics.load(store.get_path(artifact))
    return Comparison([references], corpus.languages[not is_reverse], options, sources, statistics)


def analyze_corpora(corpora: Mapping[str, str], corpus: PreparedCorpus, store: ArtifactStore) -> dict[str, Any]:
    """Return the link analysis of `corpus` and of its translations among the artifacts `corpora`, or {} if none is."""
    artifacts = {name: corpora[name] for name in DIRECTIONS if name in corpora}
    if not artifacts:
        return {}

    def build(output_directory: Path) -> None:
        from longtail.evaluation.corpora import summarise_corpora

        prefixes = {name: store.get_path(artifact) / "train" for name, artifact in artifacts.items()}
        links = link_corpora(corpus.train, prefixes, corpus.languages)
        write_manifest(output_directory / _MEASURES_FILE, summarise_corpora(links))

    key = compute_fingerprint(get_version("analysis"), artifacts)
    task = Task("link analysis", f"scores/corpora-{key}", build, list(artifacts.values()))
    execute_task(task, store)
    return read_manifest(store.get_path(task.artifact) / _MEASURES_FILE)


def link_corpora(
    raw: Pairs, translations: Mapping[str, str | Path], languages: tuple[str, str]
) -> dict[str, CorpusLinks]:
    """Align `raw` and its "forward" and "reverse" `translations`, on an even sample of the lines that all have."""
    from longtail.evaluation.corpora import CorpusLinks
    from longtail.evaluation.training_statistics import count_corpus_words

    word_counts, pair_count = count_corpus_words(raw)
    stride = math.ceil(pair_count / MAX_LINKED_PAIRS)
    corpora: dict[str, list[Pair]] = {"raw": list(islice(raw, 0, None, stride))}
    for name, prefix in translations.items():
        is_reverse = name == "reverse"
        files = TranslationFiles.find(prefix, languages[is_reverse], languages[not is_reverse])
        hypotheses = islice(read_aligned_hypotheses(files, raw.swapped() if is_reverse else raw), 0, None, stride)
        corpora[name] = [
            (hypothesis, target) if is_reverse else (source, hypothesis)
            for (source, target), hypothesis in zip(corpora["raw"], hypotheses, strict=True)
        ]
    indices = [index for index, rows in enumerate(zip(*corpora.values(), strict=True)) if all(map(all, rows))]
    require(bool(indices), f"no line of {raw} has text in every corpus")
    logger.info(f"Aligning {len(indices):,} pairs of each of {', '.join(corpora)}")
    return {name: CorpusLinks([pairs[index] for index in indices], word_counts) for name, pairs in corpora.items()}


def select_export_pairs(valid_pairs: list[Pair]) -> list[Pair]:
    """Return the sample of `valid_pairs` on which an export is calibrated and verified."""
    usable_pairs = [(source, target) for source, target in valid_pairs if target and has_letters(source)]
    return sample_evenly(usable_pairs, EXPORT_VALIDATION_SENTENCES)


def write_export(
    model_directory: Path, precision: str, valid_pairs: list[Pair], device: str, output_directory: Path
) -> None:
    """Export a model to `output_directory`, verifying it on `valid_pairs` against the original on `device`."""
    from longtail.export.exporter import export_and_verify, require_exporter
    from longtail.models.hardware import Hardware

    info = read_model_info(model_directory)
    require_exporter(info.family)
    hardware = Hardware.choose(device, "fp32")
    logger.info("Exporting, and checking the export against the original")
    key = get_cache_key("export", compute_fingerprint(info, precision, valid_pairs))
    export_and_verify(model_directory, output_directory, EXPORT_PRECISIONS[precision], valid_pairs, hardware, key)


def _export_student(model: ModelArtifact, data: RunData, device: str, store: ArtifactStore) -> dict[str, Any] | None:
    """Return the report's `export`, or None with a log message if the student cannot be exported."""
    model_directory = store.get_path(model.artifact)
    family = read_model_info(model_directory).family
    if get_family(family).export_engine is None:
        logger.warning(f"The student was not exported: the model family {family!r} has no export_engine.")
        return None
    artifact = store.resolve_name("export", "exports/student-", compute_fingerprint(model.artifact))
    build = partial(write_export, model_directory, "auto", select_export_pairs(data.training.forward.valid), device)
    try:
        execute_task(Task("export", artifact, build, [model.artifact]), store)
        results = {
            name: translate_pairs(f"export: translating {name}", ModelArtifact(artifact), pairs, "cpu", store)
            for name, pairs in data.tests.items()
        }
    except Exception as error:  # whatever is wrong with an engine, the run's report must still be written
        shutil.rmtree(store.get_partial_path(artifact), ignore_errors=True)
        logger.warning(f"The student was not exported: {error}. It is kept, and `longtail export` can export it later.")
        return None
    keys = "bleu", "chrf", "sentences_per_second", "output"
    tests = {name: {key: result[key] for key in keys} for name, result in results.items()}
    return {"folder": artifact, **(read_model_info(store.get_path(artifact)).export or {}), "tests": tests}


def _evaluate_test_set(
    name: str, models: dict[str, ModelArtifact], data: RunData, config: RunConfig, store: ArtifactStore
) -> dict[str, Any]:
    pairs = data.tests[name]
    results = {
        role: translate_pairs(f"{role}: translating {name}", model, pairs, config.device, store)
        for role, model in models.items()
    }
    output_paths = {role: result["output"] for role, result in results.items()}

    def compare(output_directory: Path) -> None:
        from longtail.evaluation.comparison import ScoringOptions, System
        from longtail.models.inspection import ModelInspector

        systems = {}
        for role, model in models.items():
            directory, hypotheses = store.get_path(model.artifact), list(read_lines(store.root / output_paths[role]))
            inspector = ModelInspector(directory, config.device) if has_weights(directory) else None
            systems[role] = System(hypotheses, inspector.get_word_probabilities if inspector else None)
        comparison = create_comparison(pairs, data.corpus, ScoringOptions(adds_tokenized_bleu=config.paper), store)
        baseline = "baseline" if "baseline" in systems else next(iter(systems))
        write_manifest(output_directory / _MEASURES_FILE, comparison.compare_systems(systems, baseline))

    key = compute_fingerprint(get_version("analysis"), data.corpus.fingerprint, output_paths, config.paper)
    dependencies = [path.removesuffix(f"/{_OUTPUT_FILE}") for path in output_paths.values()]
    task = Task(f"comparison on {name}", f"scores/test-{key}", compare, dependencies)
    execute_task(task, store)
    test = read_manifest(store.get_path(task.artifact) / _MEASURES_FILE)
    for role, system in test["systems"].items():
        system |= {key: results[role][key] for key in ("sentences_per_second", "mean_passes", "decoding", "output")}
    if "export" in models:  # `systems` lists only the trained models
        test["export"] = test["systems"].pop("export")
    return {"name": name, "overlap": data.count_overlap(pairs)} | test


def _write_statistics(corpus: Pairs, aligner_directory: Path | None, output_directory: Path) -> None:
    from longtail.alignment.aligner import Aligner
    from longtail.evaluation.training_statistics import write_training_statistics

    write_training_statistics(corpus, output_directory, Aligner.load(aligner_directory) if aligner_directory else None)


def _translate_and_score(
    message: str, model: ModelArtifact, model_directory: Path, pairs: list[Pair], device: str, output_directory: Path
) -> None:
    from longtail.evaluation import metrics

    logger.info(message)
    sources, references = zip(*pairs, strict=True)
    translator = model.loader.open_for_scoring(model_directory, device, model.options)
    translator.translate_scored(sources[:2])  # warm-up
    durations: list[float] = []
    while len(durations) < _MAX_TIMING_RUNS and sum(durations) < _MIN_TIMING_SECONDS:
        start_time = time.perf_counter()
        translations = translator.translate_scored(sources)
        durations.append(time.perf_counter() - start_time)
    hypotheses = [translation.text for translation in translations]
    write_lines(output_directory / _OUTPUT_FILE, hypotheses)
    pass_counts = [translation.passes for translation in translations if translation.passes]
    scores = {
        "bleu": round(metrics.compute_bleu(hypotheses, references, translator.languages[1]), 2),
        "chrf": round(metrics.compute_chrf(hypotheses, references), 2),
        "sentences_per_second": round(len(sources) / min(durations), 3),
        "mean_passes": round(fmean(pass_counts or [0]), 2),
        "decoding": translator.options,
    }
    write_manifest(output_directory / _SCORES_FILE, scores)


def _log_teacher_scores(label: str, pairs: list[Pair], languages: tuple[str, str], directory: Path) -> None:
    from longtail.evaluation import controls, metrics

    scores = read_manifest(directory / _SCORES_FILE)
    bleu, chrf = scores["bleu"], scores["chrf"]
    logger.info(f"The {label}: {bleu:.1f} BLEU and {chrf:.1f} chrF on {len(pairs)} validation sentences")
    sources, references = zip(*pairs, strict=True)
    shuffled_chrf = controls.compute_shuffled_chrf(list(read_lines(directory / _OUTPUT_FILE)), [references])
    if chrf < controls.compute_usable_chrf([metrics.compute_chrf(sources, references), shuffled_chrf]):
        logger.warning(f"That is hardly a translation. Does it translate {' to '.join(languages)}?")
