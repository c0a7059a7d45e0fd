"""A study's file: the keys of a run, and the systems that differ from them."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import product
from pathlib import Path
from typing import Any

from longtail.errors import InputError, require, require_known, require_range
from longtail.pipeline.config import RunConfig, read_toml
from longtail.pipeline.spec import FORWARD, REVERSE, RunSpec
from longtail.progress import suppress_logging
from longtail.settings import select_settings, validate_settings

MAX_MODELS = 1000
ROLES = "student", "baseline", FORWARD.role, REVERSE.role
_SHARED_KEYS = "src", "tgt", "train", "valid", "test", "encoding", "columns", "out", "device", "dry_run"

Values = dict[str, Any]


@dataclass(frozen=True)
class _SystemOptions:
    """What a system may set beside the keys of a run. The top of the file sets them for all."""

    model: str = "student"
    seeds: list[int] = field(default_factory=lambda: [1])
    against: str | None = None


@dataclass(frozen=True)
class StudyOptions:
    """The top-level keys that a run does not have."""

    systems: dict[str, Any] = field(default_factory=dict)
    grid: dict[str, Any] = field(default_factory=dict)
    tuning: bool = False  # whether the test sets are left alone
    jobs: int | None = None
    tokenizer: str | None = None
    lowercase: bool = False
    links: bool = False
    gold: str | Path | None = None
    gold_corpus: str | Path | None = None

    def __post_init__(self) -> None:
        require_range("jobs", self.jobs, 1, 64)
        require(bool(self.gold) == bool(self.gold_corpus), "gold and gold_corpus go together")


@dataclass(frozen=True)
class Trial:
    """One model: the one in `role` of the run that `spec` describes."""

    role: str
    spec: RunSpec

    @classmethod
    def create(cls, config: RunConfig, role: str) -> Trial:
        """Return the trial for `role`, one of `ROLES`, under `config`."""
        teacher_id = {FORWARD.role: FORWARD, REVERSE.role: REVERSE}.get(role)
        with suppress_logging():  # a setting that only other systems use is not worth a message
            if teacher_id:
                return cls(role, RunSpec(config.for_single_model(), has_student=False, single_teacher=teacher_id))
            return cls(role, RunSpec(config, has_student=True))


@dataclass(frozen=True)
class System:
    """A row of the results: its trials, and the name of the system that it is compared against."""

    trials: dict[int, Trial]  # by seed
    against: str

    @property
    def is_reverse(self) -> bool:
        return self.group_key[0]

    @property
    def group_key(self) -> tuple[bool, int | None]:
        """Only systems with the same direction and the same training pairs can be compared."""
        trial = next(iter(self.trials.values()))
        return trial.role == REVERSE.role, trial.spec.config.max_pairs


@dataclass(frozen=True)
class StudyConfig:
    """The content of a study's file."""

    name: str
    shared: RunConfig  # the settings that all systems have
    systems: dict[str, System]
    options: StudyOptions

    def list_groups(self) -> list[list[str]]:
        """Return the names of the systems that can be compared with each other, one list per table."""
        group_keys = dict.fromkeys(system.group_key for system in self.systems.values())
        return [
            [name for name, system in self.systems.items() if system.group_key == group_key] for group_key in group_keys
        ]

    @classmethod
    def load(cls, path: Path, overrides: Values) -> StudyConfig:
        """Return the study in the TOML file `path`, whose top-level keys `overrides` replace."""
        values = validate_settings(read_toml(path) | overrides, RunConfig, StudyOptions, _SystemOptions)
        keys = StudyOptions(**select_settings(values, StudyOptions))
        shared = select_settings(values, RunConfig) | select_settings(values, _SystemOptions)
        changes = dict(_expand_grid(keys))
        require(bool(changes), f"{path} has neither [systems.NAME] nor [grid]")
        systems, first_names = dict[str, System](), dict[object, str]()
        for name, (table, point) in changes.items():
            try:
                system = _create_system(shared, table, point, list(changes))
                first = first_names.setdefault(system.group_key, name)
                systems[name] = replace(system, against=system.against or first)
            except InputError as error:
                raise InputError(f"{path}, system {name!r}: {error}") from error
        for name, system in systems.items():
            require(
                systems[system.against].group_key == system.group_key,
                f"{path}: {name!r} cannot be set against {system.against!r}, which has another direction or max_pairs",
            )
        return cls(path.stem, RunConfig.load(None, **select_settings(values, RunConfig)), systems, keys)


def _expand_grid(keys: StudyOptions) -> Iterator[tuple[str, tuple[Values, str]]]:
    """Yield each named system at each point of the grid: its name, its overrides and the point's name."""
    axes, size = dict(_list_axes(keys.grid, ())), max(1, len(keys.systems))
    for values in axes.values():
        size *= len(values)
        require(size <= MAX_MODELS, f"the grid has over {MAX_MODELS:,} points")
    for name, table in (keys.systems or ({"": {}} if axes else {})).items():
        require(isinstance(table, dict), f"systems.{name} must be a table")
        for point in product(*axes.values()):
            changes, labels = {key.replace("-", "_"): value for key, value in table.items()}, [name] * bool(name)
            for path, value in zip(axes, point, strict=True):
                changes = _merge_tables(changes, {path[0]: {path[1]: value} if path[1:] else value})
                labels.append(value if isinstance(value, str) else f"{path[-1]}={str(value).lower()}")
            yield ", ".join(labels), (changes, ", ".join(labels[bool(name) :]))


def _list_axes(grid: Values, parent_path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], list[Any]]]:
    for key, values in grid.items():
        path = *parent_path, key.replace("-", "_")
        if isinstance(values, dict) and not parent_path:
            yield from _list_axes(values, path)
        else:
            require(isinstance(values, list) and bool(values), f"grid.{'.'.join(path)} must be a list of values")
            yield path, values


def _merge_tables(values: Values, changes: Values) -> Values:
    tables = (key for key, table in changes.items() if isinstance(table, dict) and isinstance(values.get(key), dict))
    return values | changes | {key: values[key] | changes[key] for key in tables}


def _create_system(shared: Values, changes: Values, point: str, names: list[str]) -> System:
    for key, other in (("baseline", 'model = "baseline"'), ("student_seed", "seeds")):
        require(key not in shared | changes, f"a study has no key {key}; use {other}")
    for key in _SHARED_KEYS:
        require(key not in changes, f"{key} is the same for all systems; set it at the top")
    values = validate_settings(_merge_tables(shared, changes), RunConfig, _SystemOptions)
    keys, config = (
        _SystemOptions(**select_settings(values, _SystemOptions)),
        RunConfig.load(None, **select_settings(values, RunConfig)),
    )
    role = keys.model.replace("-", "_")
    require_known("model", role, ROLES)
    require(role != REVERSE.role or not config.init, "init is for models from src to tgt")
    at_point = f"{keys.against}, {point}"
    against = at_point if at_point in names else keys.against or ""
    require_known("system", against or names[0], names)
    are_seeds_valid = all(type(seed) is int for seed in keys.seeds) and 0 < len(keys.seeds) * len(names) <= MAX_MODELS
    require(are_seeds_valid, f"seeds must be a list of whole numbers, for at most {MAX_MODELS:,} models in all")
    config = replace(config, baseline=keys.model == "baseline")
    if role in (FORWARD.role, REVERSE.role):
        require("seed" not in changes, "a teacher takes its seeds from seeds")
        trials = {
            seed: Trial.create(replace(config, seed=seed, steps=changes.get("steps")), role) for seed in keys.seeds
        }
    else:
        trials = {seed: Trial.create(replace(config, student_seed=seed), role) for seed in keys.seeds}
    return System(trials, against)
