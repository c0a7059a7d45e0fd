"""Which teachers, corpora and students a run needs, before any size is known. Nothing here reads the corpus."""

from dataclasses import dataclass
from pathlib import Path

from longtail.decoding.families import get_family, list_families
from longtail.errors import InputError, require
from longtail.inference.model_directory import find_model_for_direction, read_run_report, require_weights
from longtail.models.presets import PRESETS
from longtail.pipeline.config import RunConfig
from longtail.pipeline.defaults import REVERSE_TEACHER_STEP_RATIO
from longtail.progress import logger
from longtail.protection.profile import TextProfile
from longtail.storage.paths import expand_user_path
from longtail.storage.schema import from_dict
from longtail.teachers.prompts import TeacherOptions
from longtail.teachers.teacher import NativeModel, NativeTeacher, TranslatingTeacher, resolve_teacher
from longtail.training import recipes

DEFAULT_FAMILY, PAPER_FAMILY = "ctc", "mask-predict"
DIRECTIONS = ("forward", "reverse")


@dataclass(frozen=True)
class TeacherId:
    """Identifies one of a run's teachers. Data diversification has several in each direction, numbered from 1."""

    is_reverse: bool
    number: int = 1

    @property
    def suffix(self) -> str:
        """Distinguishes the names of further teachers, as in "teacher_2"."""
        return f"_{self.number}" if self.number > 1 else ""

    @property
    def role(self) -> str:
        """Its key in the report's `models`."""
        return ("reverse_teacher" if self.is_reverse else "teacher") + self.suffix

    @property
    def direction(self) -> str:
        """One of `DIRECTIONS`."""
        return DIRECTIONS[self.is_reverse]

    @property
    def corpus_name(self) -> str:
        """The name of its translation of the parallel corpus."""
        return self.direction + self.suffix

    @property
    def monolingual_corpus_name(self) -> str:
        """The name of its translation of the monolingual text."""
        return f"mono-{self.direction}"

    def get_languages(self, config: RunConfig) -> tuple[str, str]:
        """Return the source and the target language of this teacher in the run of `config`."""
        return (config.tgt, config.src) if self.is_reverse else config.languages


FORWARD, REVERSE = TeacherId(False), TeacherId(True)


@dataclass(frozen=True)
class ExternalTeacherSpec:
    """A teacher that the user supplies, and whether the run fine-tunes it on the corpus."""

    teacher: TranslatingTeacher
    is_fine_tuned: bool

    @property
    def trainable_model(self) -> NativeModel | None:
        """The longtail model that it is, unless that is an export."""
        model = self.teacher.native_model
        return model if model and not model.info.export else None


class RunSpec:
    """The structure of the run that `config` asks for. Raises InputError for settings that contradict each other.

    Without a student, the run trains one model, `single_teacher`, or fine-tunes `config.init`.

    Attributes:
        initial_model: the model of `--init`.
        recipe: the student's recipe.
        corpus_names: the corpora that the student and the baseline train on.
        imported: the files of `--forward-data` and `--reverse-data`.
        imported_monolingual: the files of `--mono-forward-data` and `--mono-reverse-data`.
        distillations: the teacher that writes each distilled corpus, by the corpus's name.
        external_teachers: the supplied teachers that the run needs.
        trained_teachers: those that it trains from random weights.
    """

    def __init__(self, config: RunConfig, has_student: bool, single_teacher: TeacherId = FORWARD) -> None:
        self.config, self.has_student = config, has_student
        self.initial_model = self._find_initial_model(("student", "teacher"), FORWARD) if config.init else None
        # In a run BiT is our addition to LFR. For one model it is the published method itself.
        self.has_bit = not (config.paper and has_student) if config.bit is None else config.bit
        self.has_warm_start = not config.paper if config.warm_start is None else config.warm_start
        self.family = config.student or (PAPER_FAMILY if config.paper else DEFAULT_FAMILY)
        if self.initial_model:
            self.family = self.initial_model.info.family
            self._check_initial_model(self.initial_model)
        if config.prior and has_student and not get_family(self.family).supports_prior:
            families = ", ".join(name for name in list_families() if get_family(name).supports_prior)
            raise InputError(f"--prior is not defined for {self.family}; it is for {families}")

        self.recipe: recipes.Recipe = []
        self.corpus_names: list[str] = []
        self.imported: dict[TeacherId, str | Path] = {}
        self.imported_monolingual: dict[TeacherId, str | Path] = {}
        self.distillations: dict[str, TeacherId] = {}
        self.external_teachers: dict[TeacherId, ExternalTeacherSpec] = {}
        self.trained_teachers: list[TeacherId] = []
        if has_student:
            self._select_corpora_and_teachers()
        elif self.initial_model:
            self.external_teachers[FORWARD] = ExternalTeacherSpec(NativeTeacher(self.initial_model), is_fine_tuned=True)
        else:
            self.trained_teachers = [single_teacher]
        self._log_unused_settings()

    @property
    def vocabulary_model(self) -> NativeModel | None:
        """The model whose vocabulary the run reuses, so that the student can start from its weights."""
        external = self.external_teachers.get(FORWARD)
        can_warm_start = self.has_warm_start and self.config.vocab_size is None
        return self.initial_model or (external.trainable_model if external and can_warm_start else None)

    @property
    def monolingual_paths(self) -> dict[TeacherId, str | Path]:
        """The monolingual text, by the teacher that translates it."""
        paths = {FORWARD: self.config.mono_src, REVERSE: self.config.mono_tgt}
        return {teacher_id: path for teacher_id, path in paths.items() if path is not None and self.has_student}

    @property
    def diversification_teachers(self) -> list[TeacherId]:
        """The teachers whose translations the corpus "diverse" merges."""
        numbers = range(1, self.config.teachers + 1)
        return [TeacherId(is_reverse, number) for number in numbers for is_reverse in (False, True)]

    def get_step_ratio(self, teacher_id: TeacherId) -> float:
        """Return a teacher's steps relative to the forward teacher's. A reverse one only writes a student's sources."""
        is_shortened = teacher_id.is_reverse and self.has_student and not self.config.paper
        return REVERSE_TEACHER_STEP_RATIO if is_shortened else 1.0

    def _check_initial_model(self, model: NativeModel) -> None:
        config = self.config
        require_weights(*model)
        require(
            config.has_hints or TextProfile.load(model.directory).hints is None,
            f"{config.init} reads hints and must keep them; leave out --no-hints, --paper and --prior",
        )
        require(config.student in (None, self.family), f"--init is a {self.family} model, so the student is too")

    def _select_corpora_and_teachers(self) -> None:
        config = self.config
        available = {
            teacher_id: external
            for teacher_id in (FORWARD, REVERSE)
            if (external := self._resolve_external_teacher(teacher_id))
        }
        translation_paths = {FORWARD: config.forward_data, REVERSE: config.reverse_data}
        default_recipe = "lfr-match" if get_family(self.family).supports_matching and not config.paper else "lfr"
        if self.initial_model:  # teachers trained on a little new data would only harm a finished model
            if FORWARD not in available and translation_paths[FORWARD] is None:
                default_recipe = "raw"
            elif REVERSE not in available and translation_paths[REVERSE] is None:
                default_recipe = "raw-pretrain"
        self._select_recipe(config.recipe or default_recipe)

        teacher_ids = [teacher_id for teacher_id in (FORWARD, REVERSE) if teacher_id.corpus_name in self.corpus_names]
        for teacher_id in self.diversification_teachers if "diverse" in self.corpus_names else teacher_ids:
            if (path := translation_paths.get(teacher_id)) is not None:
                self.imported[teacher_id] = path
            else:
                self.distillations[teacher_id.corpus_name] = teacher_id
        for teacher_id in self.monolingual_paths:
            self._select_monolingual_teacher(teacher_id, has_imported_corpus=translation_paths[teacher_id] is not None)

        required = list(dict.fromkeys(self.distillations.values()))
        is_imported = FORWARD in self.imported or FORWARD in self.imported_monolingual
        if FORWARD not in required and not is_imported and self._can_warm_start(available.get(FORWARD)):
            required.insert(0, FORWARD)  # only to initialize the student
        self.external_teachers = {key: available[key] for key in required if key in available}
        self.trained_teachers = [teacher_id for teacher_id in required if teacher_id not in available]

    def _select_monolingual_teacher(self, teacher_id: TeacherId, has_imported_corpus: bool) -> None:
        """Select what translates the monolingual text in the direction of `teacher_id`.

        Imported translations imply a stronger teacher than the run could train, so the run does not substitute its own.
        """
        config, is_reverse, direction = self.config, teacher_id.is_reverse, teacher_id.direction
        if (path := config.mono_reverse_data if is_reverse else config.mono_forward_data) is not None:
            self.imported_monolingual[teacher_id] = path
            return
        teacher = config.reverse_teacher if is_reverse else config.teacher
        text_flag, teacher_flag = ("--mono-tgt", "--reverse-teacher") if is_reverse else ("--mono-src", "--teacher")
        require(
            teacher is not None or not has_imported_corpus,
            f"--{direction}-data does not cover the text of {text_flag}; give its translations with"
            f" --mono-{direction}-data, or a model that translates it with {teacher_flag}",
        )
        self.distillations[teacher_id.monolingual_corpus_name] = teacher_id

    def _can_warm_start(self, external: ExternalTeacherSpec | None) -> bool:
        """Return whether the student could start from the forward teacher, as far as that is known before planning."""
        config = self.config
        if not self.has_warm_start or self.initial_model:
            return False
        if external:
            return bool(external.trainable_model) and config.vocab_size is None
        teacher_shape = config.override_shape("teacher", PRESETS["mini"])
        student_shape = config.override_shape("student", PRESETS["mini"])
        return config.teacher_preset in (None, config.preset) and teacher_shape.shares_layers_with(student_shape)

    def _log_unused_settings(self) -> None:
        """One config file may serve several commands and recipes, so an unused setting is not an error."""
        has_fine_tuning = any(external.is_fine_tuned for external in self.external_teachers.values())
        student_keys = "student", "recipe", "mono_src", "mono_tgt", "prior", "reference_bleu"
        is_used = dict.fromkeys(student_keys, self.has_student) | {
            "teacher": FORWARD in self.external_teachers and self.has_student,
            "reverse_teacher": REVERSE in self.external_teachers,
            "forward_data": FORWARD in self.imported,
            "reverse_data": REVERSE in self.imported,
            "mono_forward_data": FORWARD in self.imported_monolingual,
            "mono_reverse_data": REVERSE in self.imported_monolingual,
            "adapt_steps": has_fine_tuning and self.has_student,
            "teacher_steps": bool(self.trained_teachers) or not self.has_student,
        }
        for key in is_used:
            if getattr(self.config, key) is not None and not is_used[key]:
                logger.warning(f"--{key.replace('_', '-')} is not used: nothing here needs it.")

    def _select_recipe(self, text: str) -> None:
        config, recipe = self.config, recipes.parse_recipe(text)
        for teacher_id, flag in ((FORWARD, "--mono-src"), (REVERSE, "--mono-tgt")):
            corpus_name, has_text = teacher_id.monolingual_corpus_name, teacher_id in self.monolingual_paths
            if has_text:
                recipe = recipes.add_monolingual_corpora(recipe, teacher_id.direction)
            is_used = corpus_name in recipes.list_corpora(recipe)
            require(
                is_used or not has_text, f"{flag} has no place in the recipe {text!r}; add {corpus_name} to a stage"
            )
            require(has_text or not is_used, f"the recipe {text!r} needs {flag}")
        self.recipe = recipes.add_bit_stage(recipe) if config.student_bit else recipe
        baseline_recipe = recipes.parse_recipe(recipes.BASELINE_RECIPE) if config.baseline else []
        self.corpus_names = recipes.list_corpora(self.recipe + baseline_recipe)
        require(
            get_family(self.family).supports_matching or not any(stage.matching for stage in recipe),
            f"the recipe {text!r} has a match stage, which only a ctc student takes",
        )
        require(
            bool(self.initial_model) or not self.recipe[0].matching,
            "a match stage cannot come first, except with --init",
        )
        require(
            recipes.find_raw_pretraining_stage(self.recipe) is not None or not config.reference_bleu,
            "--reference-bleu needs a recipe with a raw stage before its last",
        )
        if config.steps:
            recipes.build_stages(self.recipe, config.steps)  # refuses fewer steps than stages

    def _resolve_external_teacher(self, teacher_id: TeacherId) -> ExternalTeacherSpec | None:
        config = self.config
        name = config.reverse_teacher if teacher_id.is_reverse else config.teacher
        if name is not None:
            option_values = config.reverse_teacher_options if teacher_id.is_reverse else config.teacher_options
            options, use_fp32 = from_dict(TeacherOptions, option_values), config.precision == "fp32"
            teacher = resolve_teacher(name, *teacher_id.get_languages(config), options, use_fp32, config.adapt_teacher)
            if teacher.native_model:
                self._require_outside_run(name)
            return ExternalTeacherSpec(teacher, config.adapt_teacher)
        initial_models = read_run_report(config.init).get("models", {}) if config.init else {}
        if "student" in initial_models and teacher_id.role in initial_models:  # a run is adapted with its teachers
            model = self._find_initial_model((teacher_id.role,), teacher_id)
            return ExternalTeacherSpec(NativeTeacher(model), is_fine_tuned=not model.info.export)
        return None

    def _find_initial_model(self, roles: tuple[str, ...], teacher_id: TeacherId) -> NativeModel:
        assert self.config.init
        self._require_outside_run(self.config.init)
        return NativeModel(*find_model_for_direction(self.config.init, roles, *teacher_id.get_languages(self.config)))

    def _require_outside_run(self, path: str | Path) -> None:
        require(
            expand_user_path(path).resolve() != expand_user_path(self.config.out).resolve(),
            f"{path} is also --out, so the model that it names would change; choose another --out",
        )
