import subprocess
import sys
from importlib.util import find_spec

import pytest


@pytest.mark.skipif(not find_spec("triton"), reason="torch installs Triton only on Linux")
def test_a_command_that_imported_triton_exits_silently():
    """Transformers imports Triton, whose nanobind module reports the objects that are alive at exit."""
    script = "import triton; from longtail.cli.main import main; main()"
    process = subprocess.run([sys.executable, "-c", script, "--help"], capture_output=True, text=True, timeout=120)
    assert (process.returncode, process.stderr) == (0, "")
