"""The `Teacher` protocol, its kinds, and `resolve_teacher`, which alone decides what kind a name stands for."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Protocol, Self

from msgspec import Struct

from longtail.corpus.files import Corpus
from longtail.corpus.units import Pairs
from longtail.decoding.families import TEACHER_FAMILY, DecodingOptions, parse_decoding_options
from longtail.errors import InputError, require
from longtail.inference.model_directory import (
    ModelInfo,
    copy_model,
    find_model_for_direction,
    find_pretrained_teacher,
    has_weights,
    is_model_or_run_directory,
    load_processor,
    read_model_info,
    read_run_report,
    require_weights,
)
from longtail.inference.text import TextTranslator, Translation
from longtail.progress import logger
from longtail.storage.hashing import compute_fingerprint
from longtail.storage.paths import expand_user_path
from longtail.storage.schema import from_dict
from longtail.teachers.conversion import convert_to_ctranslate2
from longtail.teachers.distill import Translate
from longtail.teachers.imported import TranslationFiles, import_translations
from longtail.teachers.model_ref import PretrainedModelRef, is_hub_name
from longtail.teachers.pretrained import PretrainedTranslator
from longtail.teachers.prompts import TeacherOptions
from longtail.text.vocabulary import Vocabulary
from longtail.translator import Translator

GetOrCreatePlan = Callable[[str, Callable[[], Struct]], dict[str, Any]]


class NativeModel(NamedTuple):
    """A longtail model or export on disk."""

    directory: Path
    info: ModelInfo


class ScoredTranslator(Protocol):
    """The part of `Translator`'s interface that scoring uses."""

    @property
    def languages(self) -> tuple[str, str]: ...

    @property
    def options(self) -> DecodingOptions: ...

    def translate_scored(self, lines: Sequence[str]) -> list[Translation]: ...


class Teacher(Protocol):
    """A source of translations that the user supplies. A run installs it into an artifact, and then needs only that."""

    @property
    def label(self) -> str:
        """The name for messages and reports. It contains no local path and no secret."""

    @property
    def install_task(self) -> str | None:
        """The key in `TASK_VERSIONS` that versions `install`, or None if that only copies."""

    def compute_install_key(self) -> str:
        """Return a hash of everything that decides what `install` writes."""

    def install(self, directory: Path) -> None:
        """Write a self-contained copy of the teacher into `directory`. Raises InputError if it is unusable."""


class TranslatingTeacher(Teacher, Protocol):
    """A teacher that translates any text. It must be picklable, because a distillation can run in a worker."""

    @property
    def languages(self) -> tuple[str, str]:
        """The source and the target language."""

    @property
    def native_model(self) -> NativeModel | None:
        """The longtail model that it is, or None."""

    def pin(self, get_or_create_plan: GetOrCreatePlan) -> Self:
        """Return the teacher with any mutable reference, such as a Hub name, fixed by `get_or_create_plan(key, f)`."""

    def parse_options(self, options: Mapping[str, Any]) -> DecodingOptions:
        """Return its default decoding options, overridden by `options`. Raises InputError for an invalid one."""

    def compute_output_key(self, use_fp32: bool) -> str:
        """Return a hash of what decides its translations, apart from the decoding options."""

    def open_for_scoring(self, directory: Path, device: str, options: Mapping[str, Any]) -> ScoredTranslator:
        """Load the teacher installed in `directory` on `device`, with decoding `options`."""

    def open_for_distillation(
        self, directory: Path, device: str, precision: str, options: Mapping[str, Any]
    ) -> Translate:
        """As `open_for_scoring`, but on the fastest engine that `precision` allows."""


@dataclass(frozen=True)
class NativeTeacher:
    """A longtail model or export. The static methods also open the models that a run trains."""

    native_model: NativeModel
    install_task = None

    @property
    def label(self) -> str:
        return self.native_model.directory.resolve().name

    @property
    def languages(self) -> tuple[str, str]:
        return self.native_model.info.languages

    def compute_install_key(self) -> str:
        return compute_fingerprint(self.native_model.info)

    def install(self, directory: Path) -> None:
        copy_model(self.native_model.directory, directory)

    def pin(self, get_or_create_plan: GetOrCreatePlan) -> Self:
        return self

    def parse_options(self, options: Mapping[str, Any]) -> DecodingOptions:
        info = self.native_model.info
        return parse_decoding_options(info.family, info.decoding | dict(options))

    def compute_output_key(self, use_fp32: bool) -> str:
        info = self.native_model.info
        return compute_fingerprint(info.sha256, use_fp32 and not info.export)

    @staticmethod
    def open_for_scoring(directory: Path, device: str, options: Mapping[str, Any]) -> Translator:
        """A model runs in fp32, and an export on the CPU in its stored precision."""
        return Translator(directory, device=device if has_weights(directory) else "auto", **options)

    @staticmethod
    def open_for_distillation(directory: Path, device: str, precision: str, options: Mapping[str, Any]) -> Translate:
        if not has_weights(directory):
            return NativeTeacher.open_for_scoring(directory, device, options).translate_corpus_lines

        from longtail.export.fastest import create_fastest_engine
        from longtail.models.engine import load_model
        from longtail.models.hardware import Hardware

        hardware = Hardware.choose(device, precision)
        info, vocabulary = read_model_info(directory), Vocabulary.load(directory)
        model = load_model(directory, info, len(vocabulary), hardware)
        decoding = parse_decoding_options(info.family, info.decoding | dict(options))
        engine = create_fastest_engine(model, info.family, vocabulary, decoding, hardware, precision == "fp32")
        translator = TextTranslator(engine, vocabulary, info.length_ratio, load_processor(directory, info))
        return translator.translate_corpus_lines


@dataclass(frozen=True)
class PretrainedTeacher:
    """A Hugging Face or CTranslate2 model. It runs on CTranslate2, in the precision that it was installed in."""

    name: str | Path
    languages: tuple[str, str]
    options: TeacherOptions = field(default_factory=TeacherOptions)
    use_fp32: bool = False
    is_fine_tuned: bool = False
    pinned_ref: PretrainedModelRef | None = None
    install_task = "teacher_conversion"
    native_model = None

    @cached_property
    def model_ref(self) -> PretrainedModelRef:
        """Its directory or Hub commit. Unless it is pinned, a Hub name is looked up on first use."""
        return self.pinned_ref or PretrainedModelRef.resolve(self.name)

    @property
    def label(self) -> str:
        return self.model_ref.label

    def compute_install_key(self) -> str:
        weights_key = self.model_ref.compute_fingerprint()
        return compute_fingerprint(weights_key, self.languages, self.options, self.use_fp32, self.is_fine_tuned)

    def install(self, directory: Path) -> None:
        require(
            not (self.is_fine_tuned and self.model_ref.is_converted()),
            f"{self.name} is a CTranslate2 model, which cannot be trained; adapt its original",
        )
        logger.info(f"Loading {self.label}")
        convert_to_ctranslate2(
            self.model_ref, self.languages, self.options, self.use_fp32, directory, self.is_fine_tuned
        )

    def pin(self, get_or_create_plan: GetOrCreatePlan) -> Self:
        """A Hub name keeps the commit that it had at the first start, so that a run resumes without a network."""
        if not is_hub_name(self.name):
            return self
        stored_ref = get_or_create_plan(f"hub-{self.name}", lambda: self.model_ref)
        return replace(self, pinned_ref=from_dict(PretrainedModelRef, stored_ref))

    def parse_options(self, options: Mapping[str, Any]) -> DecodingOptions:
        return parse_decoding_options(TEACHER_FAMILY, options)

    def compute_output_key(self, use_fp32: bool) -> str:
        return compute_fingerprint(self.model_ref.compute_fingerprint(), self.languages, use_fp32)

    def open_for_scoring(self, directory: Path, device: str, options: Mapping[str, Any]) -> PretrainedTranslator:
        return PretrainedTranslator(directory, device, **options)

    def open_for_distillation(
        self, directory: Path, device: str, precision: str, options: Mapping[str, Any]
    ) -> Translate:
        return self.open_for_scoring(directory, device, options).translate_corpus_lines


@dataclass(frozen=True)
class TextTeacher:
    """Translations that another system made of one text. Its installed copy is the distilled corpus itself.

    `files` have a line for each line of `original`, or of `cleaned`, whose content `cleaned_key` identifies.
    """

    files: TranslationFiles
    languages: tuple[str, str]
    original: Pairs
    cleaned: Pairs
    cleaned_key: str
    install_task = "translation_import"

    @property
    def label(self) -> str:
        return self.files.hypothesis_path.name

    def compute_install_key(self) -> str:
        return compute_fingerprint(self.cleaned_key, self.original.digests(), self.files.compute_digests())

    def install(self, directory: Path) -> None:
        import_translations(self.files, self.original, self.cleaned, Corpus.at(directory / "train", self.languages))


def resolve_teacher(
    name: str | Path,
    source_language: str | None,
    target_language: str | None,
    options: TeacherOptions | None = None,
    use_fp32: bool = False,
    is_fine_tuned: bool = False,
) -> TranslatingTeacher:
    """Return the teacher that `name` stands for, without loading or downloading it.

    Args:
        name: a longtail model, export or run directory, or a pretrained model's directory or Hub name.
        source_language: with `target_language`, selects among a run's teachers, by default the forward one.
            A pretrained model requires both.
        target_language: see `source_language`.
        options: a pretrained model's tokenizer and prompt.
        use_fp32: whether a pretrained model is installed without quantization.
        is_fine_tuned: whether it will be fine-tuned on the corpus, which requires trainable weights.
    """
    if run_teacher := find_pretrained_teacher(name, source_language, target_language):
        name, (source_language, target_language) = run_teacher
    elif is_model_or_run_directory(expand_user_path(name)):
        if not source_language and not target_language:
            source_language = read_run_report(name).get("source_language")
        roles = "teacher", "reverse_teacher", "student"
        model = NativeModel(*find_model_for_direction(name, roles, source_language, target_language))
        if is_fine_tuned:
            require_weights(*model)
        return NativeTeacher(model)
    if not source_language or not target_language:
        require(is_hub_name(name) or expand_user_path(name).exists(), f"cannot find the model {name}")
        raise InputError(f"{name} is not a longtail model or run directory; a pretrained model needs --src and --tgt")
    languages = source_language, target_language
    return PretrainedTeacher(name, languages, options or TeacherOptions(), use_fp32, is_fine_tuned)
