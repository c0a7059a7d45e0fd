"""Hashes of files and of settings, from which cache keys are built."""

import hashlib
import json
from pathlib import Path
from typing import Any

from longtail.storage.paths import wrap_read_errors
from longtail.storage.schema import to_dict


def compute_fingerprint(*parts: Any) -> str:
    """Return a 12-digit hash of `parts`, which are JSON values and stored types. Fields that are None are omitted."""

    def encode_fields(part: object) -> dict[str, Any]:
        return {key: value for key, value in to_dict(part).items() if value is not None}

    serialized = json.dumps(parts, sort_keys=True, default=encode_fields)
    return hashlib.sha256(serialized.encode()).hexdigest()[:12]


def hash_file(path: Path) -> str:
    """Return the SHA-256 of the file at `path`, in hexadecimal. Raises InputError if it cannot be read."""
    with wrap_read_errors(path), open(path, "rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
