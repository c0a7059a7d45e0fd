"""From a `RunPlan` to the `TaskGraph` of its trainings and distillations.

A task's key includes the artifacts that it depends on, so a changed setting rebuilds only what follows from it.
"""

import math
import shutil
from collections.abc import Callable
from copy import replace
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from longtail.corpus.files import Corpus
from longtail.corpus.units import Pair
from longtail.decoding.families import TEACHER_FAMILY, get_family, parse_decoding_options
from longtail.pipeline.config import RunConfig
from longtail.pipeline.data import Preprocessing, TrainingText, add_hint_extraction, add_tokenization
from longtail.pipeline.evaluation import TEACHER_VALIDATION_SENTENCES, create_teacher_validation_task
from longtail.pipeline.graph import ModelArtifact, Task, TaskGraph
from longtail.pipeline.plan import ModelPlan, PretrainedPlan, RunPlan, estimate_training_seconds
from longtail.pipeline.spec import TeacherId
from longtail.pipeline.store import ArtifactStore
from longtail.protection.profile import TextProfile
from longtail.storage.hashing import compute_fingerprint
from longtail.storage.manifests import read_manifest, write_manifest
from longtail.storage.schema import to_dict
from longtail.teachers.conversion import convert_to_ctranslate2
from longtail.teachers.distill import distill_once, merge_corpora
from longtail.teachers.model_ref import PretrainedModelRef
from longtail.teachers.pretrained import TeacherTokenizer
from longtail.teachers.teacher import NativeModel, PretrainedTeacher
from longtail.text.vocabulary import Vocabulary
from longtail.training import recipes
from longtail.training.data import TrainingData
from longtail.training.distributed import DistributedContext
from longtail.training.recipes import SWAPPED_PREFIX
from longtail.training.settings import SUMMARY_FILE, TrainingJob, WeightInit

LoadData = Callable[[], TrainingData]


def build_task_graph(plan: RunPlan, store: ArtifactStore) -> TaskGraph:
    """Return the tasks that train the models of `plan` in `store`, without running any."""
    builder = _GraphBuilder(plan, store)
    builder.add_teachers()
    builder.add_distillations()
    if plan.student:
        builder.add_students(plan.student)
    return builder.graph


@dataclass(frozen=True)
class _InitialWeights:
    """A training's `weight_init`, its `artifact` unless it is outside the store, and the model that it fine-tunes."""

    weight_init: WeightInit
    label: str
    artifact: str | None
    fine_tuned_model: NativeModel | None = None


class _GraphBuilder:
    def __init__(self, plan: RunPlan, store: ArtifactStore) -> None:
        self.plan, self.spec, self.config, self.data, self.store = plan, plan.spec, plan.spec.config, plan.data, store
        self.graph = TaskGraph(dict(plan.supplied.graph.tasks), corpora=dict(plan.supplied.graph.corpora))

    def add_teachers(self) -> None:
        for teacher_id, teacher in self.plan.supplied.models.items():
            model, plan = teacher.model, self.plan.fine_tunings.get(teacher_id)
            if isinstance(plan, ModelPlan):
                add_candidate = partial(self._add_fine_tuning, teacher_id, plan)
                model = replace(model, artifact=self._add_dropout_search(teacher_id.role, "teacher", add_candidate))
            elif plan:
                model = replace(model, artifact=self._add_pretrained_fine_tuning(teacher_id, plan))
            self.graph.models[teacher_id.role] = model
            if plan:
                label, direction = f"adapted {teacher.label}", self.data.get_direction(teacher_id)
                self.graph.add(create_teacher_validation_task(label, model, direction, self.config.device, self.store))
        for teacher_id in self.spec.trained_teachers:
            artifact = self._add_dropout_search(teacher_id.role, "teacher", partial(self._add_teacher, teacher_id))
            self.graph.models[teacher_id.role] = ModelArtifact(artifact)

    def add_distillations(self) -> None:
        for corpus_name, teacher_id in self.spec.distillations.items():
            self.graph.corpora[corpus_name] = self._add_distillation(corpus_name, teacher_id)
        if "diverse" in self.spec.corpus_names:
            texts = [self._get_text(teacher_id.corpus_name) for teacher_id in self.spec.diversification_teachers]
            parts = [text.key for text in texts]
            key = compute_fingerprint([self.store.get_dependency_key(artifact) for artifact in parts])
            task = Task(
                "diverse",
                self.store.resolve_name("distillation", "distilled/diverse-", key),
                partial(_merge, [self.data.corpus.train, *(text.corpus for text in texts)], self.config.languages),
                parts,
                f"the real pairs and {len(parts)} translations, without repeats",
            )
            self.graph.corpora["diverse"] = self.graph.add(task, "diverse")

    def add_students(self, plan: ModelPlan) -> None:
        if self.config.prior:
            self._add_prior(self.config.prior)
        for role in ("student", "baseline") if self.config.baseline else ("student",):
            artifact = self._add_dropout_search(role, "student", partial(self._add_student, role, plan))
            self.graph.models[role] = ModelArtifact(artifact)

    def _add_dropout_search(self, role: str, table: str, add_candidate: Callable[[float | None, str], str]) -> str:
        """Add one model or, if the settings `table` lists dropouts, one for each and a copy of the best."""
        dropouts = self.config.get_dropouts(table)
        if len(dropouts) == 1:
            return add_candidate(dropouts[0], "")
        candidates = [add_candidate(dropout, f"_dropout_{dropout}") for dropout in dropouts]
        artifact = self._resolve_model_name(role, compute_fingerprint(candidates))
        build = partial(_copy_best_model, list(map(self.store.get_path, candidates)))
        task = Task(format_label(role), artifact, build, candidates, "the best of those on validation data")
        return self.graph.add(task, role)

    def _add_teacher(self, teacher_id: TeacherId, dropout: float | None, suffix: str) -> str:
        """With BiT, this also adds the pretraining that the two directions share."""
        plan, seed = self.plan.teacher, self.config.seed + teacher_id.number - 1
        assert plan
        pretraining_steps = plan.steps // 3 if self.spec.has_bit else 0
        initial_weights = None
        if pretraining_steps:
            job = plan.create_job(recipes.build_teacher_stages(False, plan.steps, pretraining_steps), seed, dropout)
            load_data, dependencies = self._add_training_data(self.data.preprocessing, [])
            task = Task(
                "BiT pretraining",
                self._resolve_model_name("pretrained", self._compute_training_key(plan, job, [])),
                partial(_pretrain, job, load_data, self.config, self.store.distributed),
                dependencies,
                f"{plan.preset} {plan.family}, {pretraining_steps:,} steps in both directions",
                estimate_training_seconds(plan, pretraining_steps),
                is_distributed=True,
            )
            artifact = self.graph.add(task, f"pretrained{teacher_id.suffix}{suffix}")
            initial_weights = _InitialWeights(
                WeightInit(self.store.get_path(artifact), "resume"), "pretrained", artifact
            )
        steps = math.ceil(plan.steps * self.spec.get_step_ratio(teacher_id))
        stages = recipes.build_teacher_stages(teacher_id.is_reverse, steps, pretraining_steps)
        return self._add_training(
            teacher_id.role, suffix, plan, plan.create_job(stages, seed, dropout), initial_weights
        )

    def _add_fine_tuning(self, teacher_id: TeacherId, plan: ModelPlan, dropout: float | None, suffix: str) -> str:
        teacher = self.plan.supplied.models[teacher_id]
        stages = recipes.build_teacher_stages(teacher_id.is_reverse, plan.steps, 0)
        weight_init = WeightInit(self.store.get_path(teacher.model.artifact), "fine_tune")
        initial = _InitialWeights(weight_init, teacher.label, teacher.model.artifact, teacher.spec.trainable_model)
        job = plan.create_job(stages, self.config.seed, dropout)
        return self._add_training(teacher_id.role, suffix, plan, job, initial)

    def _add_pretrained_fine_tuning(self, teacher_id: TeacherId, plan: PretrainedPlan) -> str:
        """Add the fine-tuning of a Hugging Face teacher, and the conversion of its result."""
        installed, role, corpus = self.plan.supplied.models[teacher_id], teacher_id.role, self.data.corpus
        teacher, installed_directory = installed.spec.teacher, self.store.get_path(installed.model.artifact)
        assert isinstance(teacher, PretrainedTeacher)
        teacher_key = self.store.get_dependency_key(installed.model.artifact)
        key = compute_fingerprint(corpus.fingerprint, teacher_key, plan.settings, plan.steps, self.config.seed)
        train = Corpus.at(corpus.folder / "train", teacher.languages)
        valid_pairs = self.data.get_direction(teacher_id).sample(TEACHER_VALIDATION_SENTENCES)
        fine_tuning = Task(
            f"{format_label(role)} fine tuning",
            self._resolve_model_name("fine_tuned", key, "fine_tuning"),
            partial(_fine_tune_pretrained, teacher, installed_directory, plan, train, valid_pairs, self.config),
            [installed.model.artifact],
            f"{teacher.label}, {plan.steps:,} steps",
            estimate_training_seconds(plan, plan.steps),
        )
        fine_tuned = self.graph.add(fine_tuning, f"{role}_fine_tuning")
        conversion = Task(
            format_label(role),
            self._resolve_model_name(role, fine_tuned.rpartition("-")[2], "teacher_conversion"),
            partial(_convert_fine_tuned, teacher, installed_directory, self.store.get_path(fine_tuned)),
            [installed.model.artifact, fine_tuned],
            "that model, for CTranslate2",
        )
        return self.graph.add(conversion, role)

    def _add_distillation(self, corpus_name: str, teacher_id: TeacherId) -> str:
        config, store, model = self.config, self.store, self.graph.models[teacher_id.role]
        options = model.options if teacher_id in self.plan.supplied.models else self._get_trained_teacher_options()
        source_path, source_key = self.data.corpus.train.files[teacher_id.is_reverse], self.data.corpus.fingerprint
        if corpus_name == teacher_id.monolingual_corpus_name:
            source_path, source_key = self.data.monolingual[teacher_id].text, self.data.monolingual[teacher_id].sha256
        # As for a model, "auto" stands for the precision of the first start.
        first_start = store.get_or_create_plan("distillation", lambda: {"exact": config.precision == "fp32"})
        use_fp32 = first_start["exact"] if config.precision == "auto" else config.precision == "fp32"
        key = compute_fingerprint(store.get_dependency_key(model.artifact), options, source_key, use_fp32)
        precision, model_directory = "fp32" if use_fp32 else config.precision, store.get_path(model.artifact)
        open_teacher = partial(model.loader.open_for_distillation, model_directory, config.device, precision, options)
        line_count = self.data.count_source_lines(corpus_name, teacher_id)
        beam = f", beam {options['beam']}" if options else ""
        task = Task(
            f"{format_label(corpus_name)} distillation",
            store.resolve_name("distillation", f"distilled/{corpus_name.replace('_', '-')}-", key),
            partial(distill_once, open_teacher, teacher_id.get_languages(config), source_path, key, store.distributed),
            [model.artifact],
            f"{line_count:,} sentences through the {format_label(teacher_id.role)}{beam}",
            self.plan.estimate_decoding_seconds(teacher_id, line_count),
            is_distributed=True,
        )
        return self.graph.add(task, corpus_name)

    def _get_trained_teacher_options(self) -> dict[str, Any]:
        """Only a time budget makes the beam size part of the teacher's frozen plan."""
        config, overrides = self.config, {}
        if config.distill_beam:
            overrides = {"beam": config.distill_beam}
        elif self.plan.teacher and config.time_budget_seconds and not config.teacher_steps:
            overrides = self.plan.teacher.decoding
        return to_dict(parse_decoding_options(TEACHER_FAMILY, overrides))

    def _add_prior(self, kind: str) -> None:
        config, model_artifact = self.config, None
        if plan := self.plan.prior_model:
            job = plan.create_job(recipes.build_stages(recipes.parse_recipe("raw"), plan.steps), config.seed, None)
            initial_weights = None if self.spec.external_teachers else self._get_warm_start()
            model_artifact = self._add_training("prior_model", "", plan, job, initial_weights)
        load_data, dependencies = self._add_training_data(self.data.preprocessing, [])
        key = compute_fingerprint(*self._get_data_key(), kind, model_artifact)
        model_directory = self.store.get_path(model_artifact) if model_artifact else None
        task = Task(
            "prior",
            self.store.resolve_name("prior", f"priors/{kind}-", key),
            partial(_write_prior, kind, load_data, model_directory, config),
            [*dependencies, model_artifact] if model_artifact else dependencies,
            "each source subword's translations in the real pairs",
        )
        self.graph.add(task, "prior")

    def _add_student(self, role: str, plan: ModelPlan, dropout: float | None, suffix: str) -> str:
        config = self.config
        recipe = self.spec.recipe if role == "student" else recipes.parse_recipe(recipes.BASELINE_RECIPE)
        seed = config.seed if config.student_seed is None else config.student_seed
        job = plan.create_job(recipes.build_stages(recipe, plan.steps), seed, dropout)
        if role == "student":
            job = replace(job, reference_bleu=config.reference_bleu, prior=config.prior, hints=config.has_hints or None)
        if config.paper:
            job = replace(job, decoding=to_dict(get_family(plan.family).get_paper_options()))
        initial_weights = self._get_warm_start()
        if model := self.spec.initial_model:
            weight_init = WeightInit(model.directory, "fine_tune")
            initial_weights = _InitialWeights(weight_init, model.directory.resolve().name, None, model)
        return self._add_training(role, suffix, plan, job, initial_weights)

    def _get_warm_start(self) -> _InitialWeights | None:
        if (teacher_id := self.plan.warm_start_teacher) is None:
            return None
        artifact = self.graph.models[teacher_id.role].artifact
        weight_init = WeightInit(self.store.get_path(artifact), "warm_start")
        return _InitialWeights(weight_init, format_label(teacher_id.role), artifact)

    def _add_training(
        self, role: str, suffix: str, plan: ModelPlan, job: TrainingJob, initial: _InitialWeights | None
    ) -> str:
        store, fine_tuned_model = self.store, initial.fine_tuned_model if initial else None
        corpus_names = list(dict.fromkeys(name for stage in job.stages for name in stage.corpora))
        load_data, dependencies = self._add_training_data(self._add_preprocessing(job, fine_tuned_model), corpus_names)
        inputs = [self.graph.corpora[name] for name in recipes.list_corpora(job.stages) if name != "raw"]
        if job.prior:
            inputs.append(self.graph.outputs["prior"])
            load_data = partial(_load_with_prior, load_data, store.get_path(inputs[-1]))
        initial_key = initial and (initial.artifact or (fine_tuned_model and fine_tuned_model.info))
        key = self._compute_training_key(plan, job, [initial_key, *map(store.get_dependency_key, inputs)])

        weight_init = initial.weight_init if initial else None
        stages = job.stages[1:] if weight_init and weight_init.mode == "resume" else job.stages
        stage_steps = " > ".join(f"{stage.name} {stage.end - stage.start:,}" for stage in stages)
        origin = f" from {initial.label}" if initial else ""
        task = Task(
            format_label(role + suffix),
            self._resolve_model_name(role, key),
            partial(_train, job, load_data, weight_init, self.data.corpus_artifact, self.config, store.distributed),
            [*([initial.artifact] if initial and initial.artifact else []), *inputs, *dependencies],
            f"{plan.preset} {job.family}{origin}, steps: {stage_steps}",
            estimate_training_seconds(plan, job.steps - stages[0].start),
            is_distributed=True,
        )
        return self.graph.add(task, role + suffix)

    def _add_preprocessing(self, job: TrainingJob, fine_tuned_model: NativeModel | None) -> Preprocessing:
        """A fine-tuned model keeps its vocabulary, and reads hints only if it was trained with them."""
        preprocessing, has_hints = self.data.preprocessing, bool(job.hints)
        if fine_tuned_model:
            directory = fine_tuned_model.directory
            digest = Vocabulary.load(directory).digest
            preprocessing = replace(preprocessing, vocabulary_directory=directory, vocabulary_digest=digest)
            is_forward = not job.stages[-1].name.startswith(SWAPPED_PREFIX)
            has_hints = is_forward and bool(TextProfile.load(directory).hints)
        if has_hints:
            return add_hint_extraction(self.graph, preprocessing, fine_tuned_model, self.store)
        return preprocessing

    def _add_training_data(self, preprocessing: Preprocessing, corpus_names: list[str]) -> tuple[LoadData, list[str]]:
        """Add the tokenization of `corpus_names` and of Raw. Return a function that loads them, and their artifacts."""
        without_hints = replace(preprocessing, hints=None)
        raw_artifact = add_tokenization(self.graph, self._get_text("raw"), without_hints, self.store)
        artifacts = {}
        for name in corpus_names:
            text = self._get_text(name.removeprefix(SWAPPED_PREFIX))
            corpus_preprocessing = without_hints if name.startswith(SWAPPED_PREFIX) else preprocessing
            artifacts[name] = add_tokenization(self.graph, text, corpus_preprocessing, self.store)
        directories = {name: self.store.get_path(artifact) for name, artifact in artifacts.items()}
        load_data = partial(preprocessing.load_training_data, self.store.get_path(raw_artifact), directories)
        hint_artifacts = [preprocessing.hints.artifact] if preprocessing.hints else []
        return load_data, [raw_artifact, *hint_artifacts, *artifacts.values()]

    def _get_text(self, corpus_name: str) -> TrainingText:
        if corpus_name == "raw":
            return TrainingText.from_cleaned(self.data.corpus)
        artifact, teacher_id = self.graph.corpora[corpus_name], self.spec.distillations.get(corpus_name)
        pair_count = self.data.count_source_lines(corpus_name, teacher_id) if teacher_id else self.data.corpus.size
        corpus = Corpus.at(self.store.get_path(artifact) / "train", self.config.languages)
        return TrainingText(corpus_name, corpus, artifact, pair_count, artifact)

    def _get_data_key(self) -> tuple[str, str, bool]:
        return self.data.corpus.fingerprint, self.data.preprocessing.vocabulary_digest, self.config.has_slots

    def _compute_training_key(self, plan: ModelPlan, job: TrainingJob, input_keys: list[object]) -> str:
        # "auto" stands for the precision of the first start, so that a run can move to other hardware.
        precision = plan.precision if self.config.precision == "auto" else self.config.precision
        return compute_fingerprint(*self._get_data_key(), job, precision, input_keys)

    def _resolve_model_name(self, role: str, input_key: str, task: str = "training") -> str:
        # A baseline is a student with another recipe: requested under either role, it is the same artifact.
        prefix = "student" if role == "baseline" else role.replace("_", "-")
        return self.store.resolve_name(task, f"models/{prefix}-", input_key)


def format_label(name: str) -> str:
    """Return a role or an output's `name` as it appears in messages."""
    return name.replace("_", " ")


def _pretrain(
    job: TrainingJob, load_data: LoadData, config: RunConfig, distributed: DistributedContext, output: Path, label: str
) -> None:
    from longtail.models.hardware import Hardware
    from longtail.training.jobs import pretrain

    pretrain(job, load_data(), Hardware.choose(config.device, config.precision), output, label, distributed)


def _train(
    job: TrainingJob,
    load_data: LoadData,
    weight_init: WeightInit | None,
    corpus_artifact: str,
    config: RunConfig,
    distributed: DistributedContext,
    output: Path,
    label: str,
) -> None:
    from longtail.models.hardware import Hardware
    from longtail.training.jobs import train_model

    hardware = Hardware.choose(config.device, config.precision)
    train_model(job, load_data(), hardware, output, label, weight_init, distributed, corpus_artifact)


def _copy_best_model(candidates: list[Path], output: Path) -> None:
    summaries = {directory: read_manifest(directory / SUMMARY_FILE) for directory in candidates}
    best = max(candidates, key=lambda directory: summaries[directory]["valid_bleu"])
    shutil.copytree(best, output, dirs_exist_ok=True)
    results = [
        {"dropout": summary["settings"]["dropout"], "valid_bleu": summary["valid_bleu"]}
        for summary in summaries.values()
    ]
    write_manifest(output / SUMMARY_FILE, summaries[best] | {"dropouts": results})


def _fine_tune_pretrained(
    teacher: PretrainedTeacher,
    installed_directory: Path,
    plan: PretrainedPlan,
    train: Corpus,
    valid_pairs: list[Pair],
    config: RunConfig,
    output: Path,
) -> None:
    from longtail.models.hardware import Hardware
    from longtail.teachers.finetune import FineTuner

    hardware = Hardware.choose(config.device, config.precision)
    tuner = FineTuner(teacher.model_ref.fetch_model(), installed_directory, plan.settings, hardware)
    tuner.train(train, valid_pairs, plan.steps, config.seed, output, f"adapting {teacher.label}")


def _convert_fine_tuned(teacher: PretrainedTeacher, installed_directory: Path, fine_tuned: Path, output: Path) -> None:
    info = TeacherTokenizer(installed_directory).info
    options, model_ref = replace(teacher.options, prefix=info.prompt.prefix), PretrainedModelRef.resolve(fine_tuned)
    convert_to_ctranslate2(model_ref, teacher.languages, options, info.use_fp32, output, is_fine_tuned=True)


def _merge(corpora: list[Corpus], languages: tuple[str, str], output: Path) -> None:
    merge_corpora(corpora, Corpus.at(output / "train", languages))


def _write_prior(kind: str, load_data: LoadData, model_directory: Path | None, config: RunConfig, output: Path) -> None:
    from longtail.models.hardware import Hardware
    from longtail.training.prior import write_prior

    data, hardware = load_data(), Hardware.choose(config.device, config.precision)
    write_prior(kind, data.forward.raw, len(data.vocabulary), model_directory, hardware, output)


def _load_with_prior(load_data: LoadData, prior_directory: Path) -> TrainingData:
    from longtail.training.prior import PriorTable

    data, prior = load_data(), PriorTable.load(prior_directory)
    corpora = {
        name: pairs if name.startswith(SWAPPED_PREFIX) else prior.align(pairs)
        for name, pairs in data.named_corpora.items()
    }
    return replace(data, named_corpora=corpora, prior=(prior.token_ids, prior.probabilities))
