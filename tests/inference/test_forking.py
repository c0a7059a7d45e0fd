import os
import subprocess
import sys

import pytest
from release import EXPECTED, extract_release

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork()")

# The first child exits without translating, which runs the destructors of what it inherited.
FORK_AFTER_LOADING = """
import os, signal, sys
from longtail import InputError, Translator
from longtail.inference import onnx

onnx._MIN_MULTITHREADED_WIDTH = 1  # gives even a narrow model a thread pool
model_directory, scenario, *lines = sys.argv[1:]
translator = Translator(model_directory)
expected = translator.translate(lines, batch_size=len(lines))
if scenario == "modified":
    os.utime(os.path.join(model_directory, "model.bin"), (1, 1))
os.chdir("/")
for should_translate in (False, True):
    if (pid := os.fork()) == 0:
        signal.alarm(30)
        try:
            is_correct = not should_translate or translator.translate(lines, batch_size=len(lines)) == expected
        except InputError as error:
            sys.exit(str(error))
        del translator
        sys.exit(0 if is_correct else 3)
    print(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]), flush=True)
print(translator.translate(lines, batch_size=len(lines)) == expected)
"""


def run_forking_script(family, scenario, directory):
    student = EXPECTED["students"][family]
    command = [sys.executable, "-c", FORK_AFTER_LOADING, student["exports"][0], scenario, *student["translations"]]
    environment = os.environ | {"OMP_NUM_THREADS": "2"}
    return subprocess.run(
        command, cwd=extract_release(directory), env=environment, capture_output=True, text=True, timeout=120
    )


@pytest.mark.parametrize("family", ["autoregressive", "ctc"])
def test_an_export_translates_and_exits_in_a_forked_child(family, tmp_path):
    process = run_forking_script(family, "unmodified", tmp_path)
    assert process.stdout.split() == ["0", "0", "True"], process.stderr


def test_a_child_does_not_load_weights_that_changed_after_opening(tmp_path):
    process = run_forking_script("autoregressive", "modified", tmp_path)
    assert process.stdout.split() == ["0", "1", "True"]
    assert "changed after it was opened" in process.stderr
