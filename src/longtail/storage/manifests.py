"""Manifests: the JSON files that describe a stored directory, with their format version."""

import json
from pathlib import Path
from typing import Any

from longtail.errors import require
from longtail.storage.atomic import write_bytes_atomically
from longtail.storage.paths import wrap_read_errors
from longtail.storage.schema import to_dict

FORMAT_VERSION = 2


def read_manifest(path: Path) -> dict[str, Any]:
    """Return the manifest at `path`, without its format version. Raises InputError if it is invalid or too new."""
    with wrap_read_errors(path):
        manifest = json.loads(path.read_bytes())
    has_version = isinstance(manifest, dict) and isinstance(manifest.get("format"), int)
    require(has_version, f"{path} is not a longtail manifest: it has no format version")
    version = manifest["format"]
    require(version <= FORMAT_VERSION, f"{path} has format {version}; upgrade longtail to read it")
    return {key: value for key, value in manifest.items() if key != "format"}


def write_manifest(path: Path, content: dict[str, Any]) -> None:
    """Write `content` and the format version to `path` atomically, unless the file already has that content."""
    text = json.dumps({"format": FORMAT_VERSION, **content}, indent=2, ensure_ascii=False, default=to_dict)
    data = (text + "\n").encode()
    if not path.exists() or path.read_bytes() != data:
        write_bytes_atomically(path, data)
