"""Planning: each model's size, steps and settings. They are chosen once, and frozen in `run.json`."""

import math
from collections.abc import Callable
from copy import replace
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from msgspec import Struct, field

from longtail.decoding.families import PRIOR_FAMILY, TEACHER_FAMILY, get_family, parse_decoding_options
from longtail.errors import InputError, require
from longtail.inference.model_directory import ModelInfo
from longtail.models.presets import PRESETS, TransformerConfig, get_preset_name
from longtail.pipeline import defaults
from longtail.pipeline.config import RunConfig
from longtail.pipeline.data import RunData
from longtail.pipeline.spec import FORWARD, REVERSE, RunSpec, TeacherId
from longtail.pipeline.store import ArtifactStore
from longtail.pipeline.teachers import SuppliedTeachers
from longtail.progress import format_duration
from longtail.storage.hashing import compute_fingerprint
from longtail.storage.schema import from_dict
from longtail.teachers.teacher import PretrainedTeacher
from longtail.training.recipes import Stage
from longtail.training.settings import TrainingJob, TrainingSettings

if TYPE_CHECKING:
    from longtail.models.hardware import Hardware

# For fitting a run into --time.
_USABLE_TIME_RATIO = 0.92  # the rest is for start-up, saving, and variation in the machine's speed
_MIN_STEPS, _SUFFICIENT_STEPS = 20, 2000
_MAX_DISTILLATION_TIME_RATIO = 0.35
_STUDENT_DECODING_COST = 3  # relative to the teacher's, until the student has been timed


class ModelPlan(Struct, frozen=True):
    """How to train one kind of longtail model. A duration is NaN if it was planned for a device that is absent."""

    family: str = field(name="family")
    preset: str = field(name="preset")
    shape: TransformerConfig = field(name="shape")
    settings: TrainingSettings = field(name="settings")
    steps: int = field(name="steps")
    decoding: dict[str, Any] = field(name="decoding")  # overrides of the family's default decoding options
    hardware: str = field(name="hardware")
    precision: str = field(name="precision")
    step_seconds: float = field(name="step_seconds")
    token_seconds: float = field(name="piece_seconds")  # to decode one target token
    parameter_count: int | None = field(name="parameters", default=None)

    def create_job(self, stages: list[Stage], seed: int, dropout: float | None) -> TrainingJob:
        """Return the trainer's job for `stages` and `seed`. `dropout`, unless None, overrides the planned one."""
        settings = self.settings if dropout is None else replace(self.settings, dropout=dropout)
        return TrainingJob(self.family, self.shape, settings, stages, seed)


class PretrainedPlan(Struct, frozen=True):
    """How to fine-tune a Hugging Face teacher."""

    settings: TrainingSettings = field(name="settings")
    steps: int = field(name="steps")
    step_seconds: float = field(name="step_seconds")


def estimate_training_seconds(plan: ModelPlan | PretrainedPlan, steps: float) -> float:
    """Return the duration of `steps` optimizer steps under `plan`, with their validations."""
    return steps * plan.step_seconds * (1 + defaults.VALIDATION_TIME_RATIO)


@dataclass(frozen=True)
class RunPlan:
    """Everything that is decided before training.

    Attributes:
        sentence_tokens: the mean number of target tokens in a sentence of Raw, with EOS.
        teacher: for all teachers that the run trains from random weights.
        student: for the student and the baseline.
        prior_model: for the model whose predictions are the prior "sdd".
        fine_tunings: for the supplied teachers that are fine-tuned.
        warm_start_teacher: the teacher whose weights initialize the student.
    """

    spec: RunSpec
    data: RunData
    supplied: SuppliedTeachers
    sentence_tokens: float
    fine_tunings: dict[TeacherId, ModelPlan | PretrainedPlan]
    teacher: ModelPlan | None = None
    student: ModelPlan | None = None
    prior_model: ModelPlan | None = None
    warm_start_teacher: TeacherId | None = None

    @property
    def test_sentence_count(self) -> int:
        """The number of sentences in all test sets."""
        return sum(map(len, self.data.tests.values()))

    def estimate_decoding_seconds(self, teacher_id: TeacherId, sentence_count: int) -> float:
        """Return the time that `teacher_id` takes to translate `sentence_count` sentences, or NaN if unknown."""
        if teacher_id in self.supplied.models:
            return sentence_count / self.supplied.models[teacher_id].sentences_per_second
        assert self.teacher
        return self.teacher.token_seconds * self.sentence_tokens * sentence_count


def check_device(config: RunConfig) -> None:
    """Refuse a missing GPU before the corpus is read. A dry run does without it, unless `--time` needs its speed."""
    if config.device.startswith("cuda") and (not config.dry_run or config.time):
        from longtail.models.hardware import Hardware

        try:
            Hardware.choose(config.device)
        except InputError as error:
            advice = "; --time needs its measured speed, so leave --time out to plan for it" if config.dry_run else ""
            raise InputError(f"{error}{advice}") from error


def plan_run(spec: RunSpec, data: RunData, supplied: SuppliedTeachers, store: ArtifactStore) -> RunPlan:
    """Return the plan for `spec`, reusing the plans that `store` has frozen.

    A new plan times a few steps and translations of each untrained model. Otherwise torch is not imported.
    """
    return _Planner(spec, data, supplied, store).create_plan()


class _Planner:
    """Fills in `plan` in the order in which the models' plans depend on each other."""

    def __init__(self, spec: RunSpec, data: RunData, supplied: SuppliedTeachers, store: ArtifactStore) -> None:
        self.spec, self.config, self.data, self.store = spec, spec.config, data, store
        sentence_tokens = float(data.training.forward.raw.sample_lengths()[1].mean()) + 1
        self.plan = RunPlan(spec, data, supplied, sentence_tokens, {})
        self.available_seconds = (self.config.time_budget_seconds or 0) * _USABLE_TIME_RATIO

    def create_plan(self) -> RunPlan:
        for teacher_id, teacher in self.plan.supplied.models.items():
            if teacher.spec.is_fine_tuned:
                model = teacher.spec.trainable_model
                fine_tuning = self._plan_fine_tuning(model.info) if model else self._plan_pretrained(teacher_id)
                self.plan.fine_tunings[teacher_id] = fine_tuning
        if self.spec.trained_teachers:
            self.plan = replace(self.plan, teacher=self._plan_teacher())
        if self.spec.has_student:
            student = self._plan_student()
            warm_start_teacher = self._find_warm_start_teacher(student.shape)
            self.plan = replace(self.plan, student=student, warm_start_teacher=warm_start_teacher)
            if self.config.prior in ("sdd", "both"):
                self.plan = replace(self.plan, prior_model=self._plan_prior_model(student))
        return self.plan

    def _plan_teacher(self) -> ModelPlan:
        config, overrides = self.config, self._get_overrides("teacher")
        requested_preset = config.teacher_preset or config.preset
        has_budget = bool(config.time_budget_seconds and not config.teacher_steps)

        def create() -> ModelPlan:
            workload = self._get_workload()

            def plan_candidate(preset: str, beam: int | None) -> ModelPlan:
                shape, decoding = config.override_shape("teacher", PRESETS[preset]), {"beam": beam} if beam else {}
                steps = config.teacher_steps
                return self._plan_model(TEACHER_FAMILY, preset, shape, overrides, workload, steps, 1.0, decoding)

            preset = requested_preset or defaults.get_default_preset(workload)
            if not has_budget:
                return plan_candidate(preset, config.distill_beam)
            # Under a tight budget, distillation turns greedy first, and then the model shrinks unless it was named.
            smaller_presets = [] if requested_preset else list(PRESETS)[: list(PRESETS).index(preset)]
            cheaper = [(name, config.distill_beam or 1) for name in (preset, *reversed(smaller_presets))]
            for candidate in dict.fromkeys([(preset, config.distill_beam), *cheaper]):
                plan = plan_candidate(*candidate)
                steps = self._budget.get_teacher_steps(plan)
                distillation_ratio = plan.token_seconds * self._budget.teacher_tokens / self.available_seconds
                if steps >= min(plan.steps, _SUFFICIENT_STEPS) and distillation_ratio <= _MAX_DISTILLATION_TIME_RATIO:
                    break
            return self._fit_to_budget(plan, steps, overrides, workload)

        budget = (config.time_budget_seconds, self.spec.has_student, config.distill_beam) if has_budget else None
        return self._get_frozen("teacher", ((requested_preset, config.teacher_steps, overrides), budget), create)

    def _plan_student(self) -> ModelPlan:
        config, spec, overrides = self.config, self.spec, self._get_overrides("student")
        # A warm start needs equal widths, so the student's default size is the teacher's.
        teacher = self.plan.teacher
        requested_preset = config.preset or (teacher.preset if teacher and not config.teacher_preset else None)
        budget_seconds = None if config.steps else config.time_budget_seconds
        monolingual_count = sum(text.counts["kept"] for text in self.data.monolingual.values())
        initial_info = spec.initial_model.info if spec.initial_model else None
        teacher_shapes = self._get_warm_start_shapes()

        def create() -> ModelPlan:
            workload = self._get_workload(monolingual_count)
            if initial_info:
                return self._plan_from_model(initial_info, overrides, workload, config.steps, get_affordable_steps)
            preset = requested_preset or defaults.get_default_preset(workload)
            supplied_shape = teacher_shapes.get(FORWARD) if FORWARD in spec.external_teachers else None
            is_smaller = supplied_shape is not None and supplied_shape.width <= PRESETS[preset].width
            if supplied_shape and is_smaller and not config.preset and supplied_shape in PRESETS.values():
                preset = get_preset_name(supplied_shape)  # no larger than its teacher
            shape = config.override_shape("student", PRESETS[preset])
            token_ratio = defaults.WARM_START_TOKEN_RATIO if self._find_warm_start_teacher(shape) else 1.0
            plan = self._plan_model(spec.family, preset, shape, overrides, workload, config.steps, token_ratio, {})
            return self._fit_to_budget(plan, get_affordable_steps(plan), overrides, workload)

        def get_affordable_steps(plan: ModelPlan) -> float | None:
            return self._budget.get_student_steps(teacher, plan) if budget_seconds else None

        request = spec.family, requested_preset, config.steps, overrides, budget_seconds
        context = initial_info, list(teacher_shapes.values()), monolingual_count
        return self._get_frozen("student", (request, context), create)

    def _plan_prior_model(self, student: ModelPlan) -> ModelPlan:
        """It has the student's size. It must learn from Raw alone, so it never starts from a supplied teacher."""
        overrides = self._get_overrides("student")
        steps = self.config.steps or (student.steps if self.config.time_budget_seconds else None)
        has_warm_start = self.plan.warm_start_teacher and not self.spec.external_teachers
        token_ratio = defaults.WARM_START_TOKEN_RATIO if has_warm_start else 1.0

        def create() -> ModelPlan:
            preset, shape, workload = student.preset, student.shape, self._get_workload()
            return self._plan_model(PRIOR_FAMILY, preset, shape, overrides, workload, steps, token_ratio, {})

        return self._get_frozen("prior", (student.shape, overrides, steps, token_ratio), create)

    def _plan_fine_tuning(self, info: ModelInfo) -> ModelPlan:
        config, has_student = self.config, self.spec.has_student
        steps = config.adapt_steps if has_student else config.teacher_steps
        budget_seconds = None if steps or has_student else config.time_budget_seconds
        overrides = self._get_overrides("teacher") | ({"learning_rate": config.adapt_rate} if config.adapt_rate else {})

        def get_affordable_steps(plan: ModelPlan) -> float | None:
            return self.available_seconds / estimate_training_seconds(plan, 1) if budget_seconds else None

        def create() -> ModelPlan:
            return self._plan_from_model(info, overrides, self._get_workload(), steps, get_affordable_steps)

        return self._get_frozen("adaptation", (info, steps, budget_seconds, overrides), create)

    def _plan_pretrained(self, teacher_id: TeacherId) -> PretrainedPlan:
        config, installed = self.config, self.plan.supplied.models[teacher_id]
        teacher, artifact = installed.spec.teacher, installed.model.artifact
        assert isinstance(teacher, PretrainedTeacher)

        def create() -> PretrainedPlan:
            workload = self._get_workload()
            steps, settings = defaults.resolve_pretrained_settings(workload, config.adapt_steps, config.adapt_rate)
            if not self._hardware or not installed.scores:  # a dry run, which stores no plan
                return PretrainedPlan(settings, steps, math.nan)
            from longtail.teachers.finetune import FineTuner

            tuner = FineTuner(teacher.model_ref.fetch_model(), self.store.get_path(artifact), settings, self._hardware)
            valid_pairs = self.data.get_direction(teacher_id).valid
            return PretrainedPlan(settings, steps, tuner.estimate_step_seconds(valid_pairs))

        teacher_key = self.store.get_dependency_key(artifact)
        key = compute_fingerprint(self.data.corpus.fingerprint, teacher_key, config.adapt_steps, config.adapt_rate)
        return from_dict(PretrainedPlan, self.store.get_or_create_plan(f"fine-tuning-{key}", create))

    def _plan_from_model(
        self,
        info: ModelInfo,
        overrides: dict[str, Any],
        workload: defaults.Workload,
        steps: int | None,
        get_affordable_steps: Callable[[ModelPlan], float | None],
    ) -> ModelPlan:
        """Plan the fine-tuning of a finished model, which keeps its shape and takes a lower learning rate."""
        shape = from_dict(TransformerConfig, info.shape)
        token_ratio, rate_ratio = defaults.get_fine_tuning_ratios(workload)
        overrides = {"learning_rate": rate_ratio * defaults.get_default_learning_rate(shape, overrides)} | overrides
        preset = get_preset_name(shape)
        plan = self._plan_model(info.family, preset, shape, overrides, workload, steps, token_ratio, info.decoding)
        return self._fit_to_budget(plan, get_affordable_steps(plan), overrides, workload)

    def _plan_model(
        self,
        family: str,
        preset: str,
        shape: TransformerConfig,
        overrides: dict[str, Any],
        workload: defaults.Workload,
        steps: int | None,
        token_ratio: float,
        decoding: dict[str, Any],
    ) -> ModelPlan:
        """Resolve the settings and measure the throughput. The default `steps` are `token_ratio` of a teacher's."""
        from longtail.export.fastest import create_fastest_engine
        from longtail.training import probe

        token_budget = defaults.get_teacher_token_budget(workload) * token_ratio
        default_steps = token_budget / defaults.estimate_step_tokens(workload, overrides)
        steps = steps or max(defaults.MIN_STEPS, int(round(default_steps, -1)))
        dropout_scale = get_family(family).dropout_scale
        settings = defaults.resolve_training_settings(workload, shape, steps, overrides, dropout_scale)
        job = TrainingJob(family, shape, settings, [Stage(("raw",), 0, steps)], self.config.seed)
        data, hardware, precision = self.data.training, self._hardware, self._precision
        description, throughput = f"{self.config.device}, {precision}", probe.Throughput(math.nan, math.nan)
        if hardware:
            open_engine = partial(
                create_fastest_engine,
                family=family,
                vocabulary=data.vocabulary,
                options=parse_decoding_options(family, decoding),
                hardware=hardware,
                exact=self.config.precision == "fp32",
            )
            description = str(hardware)
            throughput = probe.measure_throughput(job, data, hardware, min(10, steps // 20), open_engine)
        measurements = throughput.step_seconds, throughput.token_seconds, probe.count_parameters(job, data)
        return ModelPlan(family, preset, shape, settings, steps, decoding, description, precision, *measurements)

    def _fit_to_budget(
        self, plan: ModelPlan, affordable_steps: float | None, overrides: dict[str, Any], workload: defaults.Workload
    ) -> ModelPlan:
        """Return `plan` with `affordable_steps`, as far as they are useful, or unchanged if that is None."""
        if affordable_steps is None:
            return plan
        require(
            affordable_steps >= _MIN_STEPS,
            f"--time {self.config.time} is too short for this corpus, even with the {plan.preset} preset, which takes"
            f" {format_duration(plan.token_seconds * workload.token_count)} to translate it once",
        )
        step_tokens = defaults.estimate_step_tokens(workload, overrides)
        max_useful_steps = 2 * defaults.MAX_EPOCHS * workload.token_count / step_tokens
        steps = int(min(affordable_steps, max(plan.steps, max_useful_steps)))
        dropout_scale = get_family(plan.family).dropout_scale
        settings = defaults.resolve_training_settings(workload, plan.shape, steps, overrides, dropout_scale)
        return replace(plan, steps=steps, settings=settings)

    def _get_frozen(self, role: str, request: object, create: Callable[[], ModelPlan]) -> ModelPlan:
        vocabulary_key = self.data.training.vocabulary.digest if self.spec.vocabulary_model else self.config.vocab_size
        key = compute_fingerprint(self.data.corpus.fingerprint, vocabulary_key, request)
        return from_dict(ModelPlan, self.store.get_or_create_plan(f"{role}-{key}", create))

    def _get_overrides(self, role: str) -> dict[str, Any]:
        paper_settings = defaults.get_paper_settings(self.data.corpus.size) if self.config.paper else {}
        return paper_settings | self.config.get_overrides(role)

    def _get_warm_start_shapes(self) -> dict[TeacherId, TransformerConfig]:
        """Return the shapes of the teachers that could initialize the student, in order of preference."""
        spec, shapes = self.spec, {}
        if not spec.has_warm_start or spec.initial_model:
            return {}
        if spec.vocabulary_model:
            shapes[FORWARD] = from_dict(TransformerConfig, spec.vocabulary_model.info.shape)
        # After BiT, the reverse teacher knows the forward direction too.
        for teacher_id in (FORWARD, REVERSE) if spec.has_bit else (FORWARD,):
            if self.plan.teacher and teacher_id in spec.trained_teachers:
                shapes[teacher_id] = self.plan.teacher.shape
        return shapes

    def _find_warm_start_teacher(self, student_shape: TransformerConfig) -> TeacherId | None:
        shapes = self._get_warm_start_shapes()
        return next((teacher_id for teacher_id in shapes if shapes[teacher_id].shares_layers_with(student_shape)), None)

    def _get_workload(self, extra_pair_count: int = 0) -> defaults.Workload:
        hardware, pair_count = self._hardware, self.data.corpus.size + extra_pair_count
        is_gpu = hardware is None or hardware.is_gpu
        speed = defaults.estimate_relative_speed(is_gpu, self._precision, hardware.threads if hardware else 1)
        token_count, valid_count = round(pair_count * self.plan.sentence_tokens), len(self.data.training.forward.valid)
        return defaults.Workload(pair_count, token_count, valid_count, is_gpu, speed)

    @cached_property
    def _hardware(self) -> Hardware | None:
        """None for a GPU that this machine lacks, which `check_device` allows only in a dry run."""
        from longtail.models.hardware import Hardware

        try:
            return Hardware.choose(self.config.device, self.config.precision)
        except InputError:
            if not self.config.dry_run:
                raise
            return None

    @property
    def _precision(self) -> str:
        if self._hardware:
            return self._hardware.precision
        return "bf16" if self.config.precision == "auto" else self.config.precision

    @cached_property
    def _budget(self) -> _TimeBudget:
        return _TimeBudget(self.plan, self.available_seconds)


class _TimeBudget:
    """Divides `available_seconds` among the trainings of a `plan` whose supplied teachers have been timed."""

    def __init__(self, plan: RunPlan, available_seconds: float) -> None:
        spec, config, supplied = plan.spec, plan.spec.config, plan.supplied.models
        translations = [(key, plan.data.count_source_lines(name, key)) for name, key in spec.distillations.items()]
        translations.append((FORWARD, plan.test_sentence_count))
        supplied_seconds = sum(plan.estimate_decoding_seconds(key, n) for key, n in translations if key in supplied)
        for fine_tuning in plan.fine_tunings.values():
            model_count = len(config.get_dropouts("teacher")) if isinstance(fine_tuning, ModelPlan) else 1
            supplied_seconds += estimate_training_seconds(fine_tuning, model_count * fine_tuning.steps)
        require(
            supplied_seconds < available_seconds,
            f"--time {config.time} is too short: adapting and running the teachers alone takes"
            f" {format_duration(supplied_seconds)}; lower --adapt-steps or --distill-beam",
        )
        self._seconds = available_seconds - supplied_seconds
        # The target tokens that the trained teachers decode.
        self.teacher_tokens = plan.sentence_tokens * sum(n for key, n in translations if key in spec.trained_teachers)

        scored_count = 1 + config.baseline if spec.has_student else 0
        self._student_test_tokens = plan.test_sentence_count * plan.sentence_tokens * scored_count
        has_prior_model = spec.has_student and config.prior in ("sdd", "both")
        self._student_count = scored_count * len(config.get_dropouts("student")) + has_prior_model
        # The steps of all teachers, in units of the forward teacher's.
        pretraining_ratio = 1 / 3 if spec.has_bit else 0
        ratio = sum(spec.get_step_ratio(teacher_id) - pretraining_ratio for teacher_id in spec.trained_teachers)
        ratio += pretraining_ratio * len({teacher_id.number for teacher_id in spec.trained_teachers})
        self._teacher_step_ratio = ratio * len(config.get_dropouts("teacher"))

    def get_teacher_steps(self, teacher: ModelPlan) -> float:
        """Students count at the teacher's speed and their default length, so `--steps` cannot change a teacher."""
        decoded_tokens = self.teacher_tokens + _STUDENT_DECODING_COST * self._student_test_tokens
        step_ratio = self._teacher_step_ratio + self._student_count * defaults.WARM_START_TOKEN_RATIO
        return (self._seconds - teacher.token_seconds * decoded_tokens) / estimate_training_seconds(teacher, step_ratio)

    def get_student_steps(self, teacher: ModelPlan | None, student: ModelPlan) -> float:
        """The students get the time that `teacher` leaves."""
        seconds = self._seconds - student.token_seconds * self._student_test_tokens
        if teacher:
            seconds -= teacher.token_seconds * self.teacher_tokens
            seconds -= estimate_training_seconds(teacher, teacher.steps * self._teacher_step_ratio)
        return seconds / estimate_training_seconds(student, self._student_count)
