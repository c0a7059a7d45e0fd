"""Access to the run directory that the first release wrote; see `fixtures/release-1/write_fixture.py`."""

import json
import tarfile
from pathlib import Path

import longtail

FIXTURE_DIRECTORY = Path(__file__).parent / "fixtures" / "release-1"
EXPECTED = json.loads((FIXTURE_DIRECTORY / "expected.json").read_text())


def extract_release(directory):
    """Extract `data/`, `run/` and `export-int8/` into `directory`, and return `directory`."""
    with tarfile.open(FIXTURE_DIRECTORY / "run.tar.xz") as archive:
        archive.extractall(directory)
    return directory


def build_release_config(directory, **overrides):
    """Return the `RunConfig` of the fixture that was extracted into `directory`, with `overrides` applied."""
    paths = {key: directory / EXPECTED["config"][key] for key in ("train", "valid", "test", "out")}
    return longtail.RunConfig(**EXPECTED["config"] | paths | overrides)
