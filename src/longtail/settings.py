"""Validate user-provided keys and values against the fields of a dataclass or a `msgspec.Struct`."""

import operator
from collections.abc import Mapping, Set
from functools import cache, reduce
from pathlib import Path
from types import UnionType
from typing import Any, get_args, get_origin, get_type_hints

import msgspec

from longtail.errors import InputError, require, require_known

_TYPE_NAMES = {int: "a whole number", float: "a number", bool: "true or false", str: "text", dict: "a table"}


def validate_settings(values: Mapping[str, Any], *schemas: type) -> dict[str, Any]:
    """Return `values`, converted to the types of the fields of `schemas`: an int becomes a float where one is expected.

    Raises InputError for a value of another type, and for an unknown key, with the nearest known key as a hint. The
    items of a list or a table are not validated.
    """
    field_types = {key: field_type for schema in schemas for key, field_type in _get_field_types(schema).items()}
    settings = {}
    for key, value in values.items():
        require_known("setting", key, field_types)
        settings[key] = _convert_value(key, value, field_types[key])
    return settings


def select_settings(values: Mapping[str, Any], schema: type) -> dict[str, Any]:
    """Return the items of `values` whose keys are fields of `schema`."""
    return {key: value for key, value in values.items() if key in _get_field_types(schema)}


def _convert_value(key: str, value: Any, field_type: Any) -> Any:
    members = get_args(field_type) if isinstance(field_type, UnionType) else (field_type,)
    if Path in members and isinstance(value, Path):  # msgspec allows no custom type in a union
        return value
    builtin_types = [get_origin(member) or member for member in members if member is not Path]
    require(not isinstance(value, Set), f"{key} cannot be a set, which has no order; use a list")
    plain_value = float(value) if isinstance(value, float) else value  # msgspec rejects subclasses, such as NumPy's
    try:
        return msgspec.convert(plain_value, reduce(operator.or_, builtin_types))
    except msgspec.ValidationError:
        raise InputError(f"{key} must be {_TYPE_NAMES.get(builtin_types[0], 'a list')}, not {value!r}") from None


@cache
def _get_field_types(schema: type) -> dict[str, Any]:
    if issubclass(schema, msgspec.Struct):
        return {field.encode_name: field.type for field in msgspec.structs.fields(schema)}
    return get_type_hints(schema)
