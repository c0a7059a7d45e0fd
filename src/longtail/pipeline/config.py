"""`RunConfig`: the settings of a run, validated before any work."""

import re
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from longtail.corpus.prepared import MIN_PAIRS
from longtail.corpus.reading import open_corpus
from longtail.corpus.units import Pairs
from longtail.decoding.families import TEACHER_FAMILY, get_family, parse_decoding_options
from longtail.errors import InputError, require, require_known, require_range
from longtail.machine import check_hardware
from longtail.models.presets import PRESETS, TransformerConfig
from longtail.settings import select_settings, validate_settings
from longtail.storage.paths import to_path_list
from longtail.storage.schema import from_dict, override_fields
from longtail.teachers.prompts import TeacherOptions
from longtail.text import vocabulary
from longtail.text.languages import check_languages
from longtail.text.lines import read_lines
from longtail.training.recipes import parse_recipe
from longtail.training.settings import PRIORS, TrainingSettings

MAX_TEACHERS = 16
_UNIT_SECONDS = {"d": 86_400, "h": 3600, "m": 60, "s": 1}
_DURATION_PATTERN = r"(\d+(?:\.\d+)?)\s*(d|days?|h|hours?|m|min|minutes?|s|sec|seconds?)\s*"


@dataclass(frozen=True, kw_only=True)
class RunConfig:
    """The flags of `longtail run`, which are also the keys of its `--config` file. None selects a default."""

    src: str
    tgt: str
    train: str | Path | Sequence[str | Path]
    out: str | Path
    valid: str | Path | None = None
    test: str | Path | Sequence[str | Path] = ()
    encoding: str | None = None
    columns: str | None = None
    max_pairs: int | None = None
    mono_src: str | Path | None = None
    mono_tgt: str | Path | None = None
    student: str | None = None
    init: str | Path | None = None
    recipe: str | None = None
    student_bit: bool = False
    reference_bleu: float | None = None
    prior: str | None = None
    baseline: bool = False
    paper: bool = False
    bit: bool | None = None
    warm_start: bool | None = None
    slots: bool | None = None
    hints: bool | None = None
    teacher: str | Path | None = None
    reverse_teacher: str | Path | None = None
    forward_data: str | Path | None = None
    reverse_data: str | Path | None = None
    mono_forward_data: str | Path | None = None
    mono_reverse_data: str | Path | None = None
    adapt_teacher: bool = False
    adapt_steps: int | None = None
    adapt_rate: float | None = None
    teachers: int = 3  # in each direction, for data diversification
    preset: str | None = None
    teacher_preset: str | None = None
    steps: int | None = None
    teacher_steps: int | None = None
    vocab_size: int | None = None
    distill_beam: int | None = None
    time: str | None = None
    dry_run: bool = False
    seed: int = 1
    student_seed: int | None = None
    device: str = "auto"
    precision: str = "auto"
    # Fields of TrainingSettings and TransformerConfig: for all models, the teachers, and the student with its baseline.
    training: dict[str, Any] = field(default_factory=dict)
    teacher_training: dict[str, Any] = field(default_factory=dict)
    student_training: dict[str, Any] = field(default_factory=dict)
    # Fields of TeacherOptions.
    teacher_options: dict[str, Any] = field(default_factory=dict)
    reverse_teacher_options: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        validate_settings(vars(self), RunConfig)
        for name in ("train", "test"):
            paths = to_path_list(vars(self)[name])
            require(all(isinstance(path, str | Path) and path for path in paths), f"{name} must be a list of paths")
        check_languages(*self.languages)
        for name, value in vars(self).items():
            require(value != "", f"{name} is empty")
        if self.student is not None:
            get_family(self.student)
        if self.prior is not None:
            require_known("prior", self.prior, PRIORS)
        require(not (self.prior and self.hints), "--prior and --hints cannot be combined")
        if self.recipe is not None:
            parse_recipe(self.recipe)
        minimums = {"steps": 1, "teacher_steps": 1, "adapt_steps": 1, "vocab_size": vocabulary.MIN_VOCABULARY_SIZE}
        minimums |= {"seed": 0, "student_seed": 0, "max_pairs": MIN_PAIRS}
        for name, minimum in minimums.items():
            require_range(name, vars(self)[name], minimum, 2**31 - 1)
        for name, maximum in (("teachers", MAX_TEACHERS), ("reference_bleu", 100), ("adapt_rate", 1)):
            value = vars(self)[name]
            require(value is None or 0 < value <= maximum, f"{name} must be above 0 and at most {maximum}, not {value}")
        self._check_models()
        if self.distill_beam is not None:
            parse_decoding_options(TEACHER_FAMILY, {"beam": self.distill_beam})
        check_hardware(self.device, self.precision)
        require(self.time_budget_seconds != 0, "time must be above 0")

    def _check_models(self) -> None:
        for role, preset in (("student", self.preset), ("teacher", self.teacher_preset or self.preset)):
            require_known("preset", preset or "mini", PRESETS)
            self.override_shape(role, PRESETS[preset or "mini"])
            from_dict(TrainingSettings, select_settings(self.get_overrides(role), TrainingSettings))
            require(bool(self.get_dropouts(role)), "the list of dropouts is empty")
        size_settings = (
            self.preset or self.vocab_size or select_settings(self.get_overrides("student"), TransformerConfig)
        )
        require(
            not (self.init and size_settings), "--init keeps its model's size and vocabulary; leave those settings out"
        )
        supplied_teacher = self.teacher or self.reverse_teacher
        require(
            bool(supplied_teacher) or not self.adapt_teacher, "--adapt-teacher needs --teacher or --reverse-teacher"
        )
        validate_settings(self.teacher_options, TeacherOptions)
        validate_settings(self.reverse_teacher_options, TeacherOptions)

    @classmethod
    def load(cls, path: str | Path | None, **overrides: Any) -> RunConfig:
        """Return the config in the TOML file `path`, if any, with `overrides` on top."""
        values = validate_settings((read_toml(Path(path)) if path else {}) | overrides, cls)
        for name in ("src", "tgt", "train", "out"):
            require(name in values, f"--{name} is required")
        return cls(**values)

    @property
    def languages(self) -> tuple[str, str]:
        """The source and the target language."""
        return self.src, self.tgt

    @property
    def has_slots(self) -> bool:
        """Whether models learn to copy the placeholders of protected spans."""
        return not self.paper if self.slots is None else self.slots

    @property
    def has_hints(self) -> bool:
        """Whether the student reads hints. The prior is an alternative to them, and is learnt without them."""
        return not (self.paper or self.prior) if self.hints is None else self.hints

    @property
    def test_paths(self) -> list[str | Path]:
        """`test` as a list."""
        return to_path_list(self.test)

    @property
    def time_budget_seconds(self) -> float | None:
        """`time` in seconds, or None if it is not set."""
        if self.time is None:
            return None
        text = self.time.strip().lower()
        require(
            bool(re.fullmatch(f"(?:{_DURATION_PATTERN})+", text)),
            f"time must look like 2h, 45m or 1h30m, not {self.time!r}",
        )
        return sum(float(number) * _UNIT_SECONDS[unit[0]] for number, unit in re.findall(_DURATION_PATTERN, text))

    def open_corpus(self, paths: str | Path | Sequence[str | Path]) -> Pairs:
        """Return the corpus at `paths`, read with this config's languages, encoding and columns."""
        return open_corpus(paths, self.languages, self.encoding, self.columns)

    def get_overrides(self, role: str) -> dict[str, Any]:
        """Return the user's settings for the `role` "teacher" or "student", without a list of dropouts."""
        table = self._merge_tables(role)
        if isinstance(table.get("dropout"), list):
            del table["dropout"]
        return validate_settings(table, TrainingSettings, TransformerConfig)

    def override_shape(self, role: str, preset: TransformerConfig) -> TransformerConfig:
        """Return `preset` with the sizes that the user set for `role`."""
        return override_fields(preset, select_settings(self.get_overrides(role), TransformerConfig))

    def get_dropouts(self, role: str) -> list[float | None]:
        """Return the dropout rates among which validation selects for `role`, or [None] if they are not a list."""
        rates = self._merge_tables(role).get("dropout")
        if not isinstance(rates, list):
            return [None]
        tables = (validate_settings({"dropout": rate}, TrainingSettings) for rate in rates)
        return list(dict.fromkeys(from_dict(TrainingSettings, table).dropout for table in tables))

    def for_single_model(self) -> RunConfig:
        """Return the config of `longtail train`, role model is a run's forward teacher and takes `steps`.

        It distils nothing, so a file that it shares with a run may set a beam whatever the model's family.
        """
        return replace(self, teacher_steps=self.steps or self.teacher_steps, steps=None, distill_beam=None)

    def _merge_tables(self, role: str) -> dict[str, Any]:
        return self.training | {"teacher": self.teacher_training, "student": self.student_training}[role]


def read_toml(path: Path) -> dict[str, Any]:
    """Return the TOML file `path`, with "_" for each "-" in its top-level keys."""
    try:
        values = tomllib.loads("\n".join(read_lines(path)))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}") from error
    return {key.replace("-", "_"): value for key, value in values.items()}
