"""Conversion between stored types and the JSON objects in manifests, cache keys and config files.

A stored type is a `msgspec.Struct` whose fields each declare their key, as in `width: int = field(name="width")`.
Only that key reaches the disk or a hash, so a Python attribute can be renamed freely. A field added later must default
to None, which `compute_fingerprint` omits: existing cache keys then stay valid.
"""

from collections.abc import Mapping
from typing import Any

import msgspec

from longtail.errors import InputError, require_known


def to_dict(value: object) -> dict[str, Any]:
    """Return the fields of the stored type `value` by key. Nested values are not converted.

    Raises TypeError for any other object, so this also serves as the `default` of `json.dumps`.
    """
    if not isinstance(value, msgspec.Struct):
        raise TypeError(f"{type(value).__name__} declares no stored keys; make it a msgspec.Struct")
    return dict(zip(value.__struct_encode_fields__, msgspec.structs.astuple(value), strict=True))


def from_dict[T: msgspec.Struct](schema: type[T], values: Mapping[str, Any]) -> T:
    """Return an instance of `schema` from `values` by key. Raises InputError for an unknown key or an invalid value."""
    for key in values:
        require_known("key", key, schema.__struct_encode_fields__)
    try:
        return msgspec.convert(values, schema)
    except msgspec.ValidationError as error:
        raise InputError(str(error)) from error


def override_fields[T: msgspec.Struct](value: T, overrides: Mapping[str, Any]) -> T:
    """Return a validated copy of `value` with the fields that `overrides` names by key replaced."""
    return from_dict(type(value), to_dict(value) | dict(overrides))
