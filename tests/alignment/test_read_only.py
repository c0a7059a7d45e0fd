"""A read-only install without a writable home directory.

A regular file stands where each cache directory would be, since permission bits do not stop root.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import longtail

KERNEL_CALL = """
import numpy as np
from longtail.alignment import kernels

slots = np.full((4, 2), -1)
kernels.fill_table(slots, np.array([7]))
print(kernels.__file__, slots.max(), len(kernels.fill_table.signatures))
"""


@pytest.fixture
def unwritable_home(tmp_path, monkeypatch):
    (tmp_path / "home").touch()
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    for name in ("XDG_CACHE_HOME", "NUMBA_CACHE_DIR", "LONGTAIL_CACHE"):
        monkeypatch.delenv(name, raising=False)
    return tmp_path / "home"


def test_kernels_compile_without_a_cache_directory(unwritable_home, tmp_path):
    package = tmp_path / "site" / "longtail"
    shutil.copytree(Path(longtail.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
    (package / "alignment" / "__pycache__").touch()
    environment = os.environ | {"PYTHONPATH": str(package.parent)}
    result = subprocess.run([sys.executable, "-c", KERNEL_CALL], capture_output=True, text=True, env=environment)
    assert result.stdout == f"{package / 'alignment' / 'kernels.py'} 7 1\n", result.stderr


def test_word_measures_are_the_same_without_a_cache_directory(unwritable_home, corpus, tmp_path, monkeypatch):
    files = {"ref": corpus / "test.xb", "source": corpus / "test.xa", "train": corpus / "train"}
    arguments = {"src": "xa", "tgt": "xb", "hyp": corpus / "valid.xb"} | files
    uncached_result = longtail.score(**arguments)
    monkeypatch.setenv("LONGTAIL_CACHE", str(tmp_path / "cache"))
    assert longtail.score(**arguments) == uncached_result
    monkeypatch.setenv("LONGTAIL_CACHE", str(unwritable_home / "cache"))
    with pytest.raises(longtail.InputError, match="cannot write to LONGTAIL_CACHE="):
        longtail.score(**arguments)
