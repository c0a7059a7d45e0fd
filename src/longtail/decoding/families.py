"""The `ModelFamily` record and its registry. Neither imports torch."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from importlib import import_module
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, Literal, Protocol

from msgspec import Struct

from longtail.errors import InputError, require, require_known
from longtail.plugins import load_plugins
from longtail.settings import validate_settings
from longtail.storage.schema import from_dict, to_dict

if TYPE_CHECKING:
    from longtail.decoding.arrays import Hypothesis, Ids

BUILTIN_FAMILIES = ("autoregressive", "ctc", "levenshtein", "mask-predict")  # each is `FAMILY` in `decoding/<name>.py`
TEACHER_FAMILY = "autoregressive"
PRIOR_FAMILY = "mask-predict"  # its predictions are the self-distilled (sdd) prior


class DecodingOptions(Protocol):
    """A family's decoding options: a frozen `msgspec.Struct` with a default for every field."""

    @property
    def rows_per_sentence(self) -> int:
        """Decoder rows (beams or length candidates) per sentence. Engines divide their batch size by it."""


@dataclass(frozen=True, kw_only=True)
class ModelFamily:
    """Everything that differs between model families.

    Attributes:
        name: the value of `--student`, stored in `model.json`.
        model_class: a subclass of `models.base.TranslationModel`, as "module:Class" so that torch loads on first use.
        search: called as `search(network, source, max_lengths, options)`. Returns one hypothesis per source row.
        default_options: the decoding options that a user's options override.
        validation_options: fast decoding options for validation during training. Default: `default_options`.
        paper_options: the decoding options under `--paper`. Default: `default_options`.
        tuning_grid: options among which validation selects after training, from the weakest length correction to the
            strongest. If empty, the model is stored with `default_options`.
        export_engine: the package that runs an export, or None if the family cannot be exported.
        onnx_graphs: for "onnxruntime", a dict of `export.onnx.GraphBuilder` by graph name, as "module:NAME".
        supports_prior: whether each prediction belongs to a known target position, which `--prior` requires.
        supports_matching: whether the model implements the n-gram matching loss of a recipe's `match` stage.
        dropout_scale: multiplies the default dropout rate.
    """

    name: str
    model_class: str
    search: Callable[[Any, Ids, Ids, Any], list[Hypothesis]]
    default_options: DecodingOptions
    validation_options: DecodingOptions | None = None
    paper_options: DecodingOptions | None = None
    tuning_grid: Sequence[DecodingOptions] = ()
    export_engine: Literal["onnxruntime", "ctranslate2"] | None = None
    onnx_graphs: str | None = None
    supports_prior: bool = False
    supports_matching: bool = False
    dropout_scale: float = 1.0

    def __post_init__(self) -> None:
        is_valid_name = isinstance(self.name, str) and re.fullmatch(r"[a-z][a-z0-9_-]*", self.name) is not None
        require(is_valid_name, f"a family's name must be lower-case letters, digits, - and _, not {self.name!r}")
        is_reference = isinstance(self.model_class, str) and ":" in self.model_class
        require(is_reference, f'model_class must be a string such as "package.module:Class", not {self.model_class!r}')
        require(
            isinstance(self.default_options, Struct) and hasattr(self.default_options, "rows_per_sentence"),
            f"default_options must be a msgspec.Struct with rows_per_sentence, not {self.default_options!r}",
        )
        require_known("export_engine", self.export_engine or "onnxruntime", ("onnxruntime", "ctranslate2"))
        require(
            (self.export_engine == "onnxruntime") == (self.onnx_graphs is not None),
            f'the family {self.name!r} must set both export_engine="onnxruntime" and onnx_graphs, or neither',
        )

    def get_validation_options(self) -> DecodingOptions:
        """Return `validation_options`, or `default_options` if they are not set."""
        return self.validation_options or self.default_options

    def get_paper_options(self) -> DecodingOptions:
        """Return `paper_options`, or `default_options` if they are not set."""
        return self.paper_options or self.default_options

    def load_model_class(self) -> Any:
        """Import and return the class that `model_class` names. Raises InputError if that fails."""
        try:
            return resolve_name(self.model_class)
        except (ImportError, AttributeError) as error:
            raise InputError(f"cannot import {self.model_class}, the model_class of {self.name!r}: {error}") from error


_registered_families: dict[str, ModelFamily] = {}


def register_family(family: ModelFamily) -> None:
    """Make `family` available by its name in this process, replacing a registered family of the same name.

    Raises InputError if the name is that of a built-in family.
    """
    require(isinstance(family, ModelFamily), f"family must be a longtail.ModelFamily, not {family!r}")
    require(family.name not in BUILTIN_FAMILIES, f"{family.name!r} is the name of a built-in model family")
    _registered_families[family.name] = family


def list_families() -> list[str]:
    """Return the names of all families: the built-in ones, then those of plugins and of `register_family`."""
    load_plugins()
    return [*BUILTIN_FAMILIES, *_registered_families]


def get_family(name: str) -> ModelFamily:
    """Return the family called `name`. Plugins are loaded only for an unknown name; InputError if it stays unknown."""
    if name in BUILTIN_FAMILIES:
        family: ModelFamily = import_module(f"longtail.decoding.{name.replace('-', '_')}").FAMILY
        return family
    if name not in _registered_families:
        require_known("model family", name, list_families())
    return _registered_families[name]


def parse_decoding_options(family: str, values: Mapping[str, Any]) -> DecodingOptions:
    """Return the default options of `family`, overridden by `values`. Raises InputError for an invalid key or value."""
    default_options: Any = get_family(family).default_options
    defaults, options_type = to_dict(default_options), type(default_options)
    known_keys = ", ".join(defaults) or "none"
    for key in values:
        require(key in defaults, f"{family} models have no option {key!r}; they take {known_keys}")
    options: DecodingOptions = from_dict(options_type, defaults | validate_settings(values, options_type))
    return options
