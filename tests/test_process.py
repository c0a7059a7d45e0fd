"""As a library, longtail leaves the global state of its host process unchanged."""

import logging
import os
import platform
import subprocess
import sys

import matplotlib
import pytest
from release import EXPECTED, extract_release

from longtail.progress import ProgressBar, logger, suppress_logging

HOST_PROGRAM = """
import codecs, csv, ctypes, gc, logging, os, random, signal, sys, threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import matplotlib, numpy as np, torch

def is_large_block_mapped():
    "By default glibc maps a block of this size on its own, and such a chunk has bit 1 set in its size field."
    block = np.empty(1 << 26, np.uint8)
    return bool(ctypes.c_size_t.from_address(block.ctypes.data - 8).value & 2)

def get_state():
    with ThreadPoolExecutor(1) as pool:
        new_thread_count = pool.submit(torch.get_num_threads).result()
    return {
        "environment": dict(os.environ),
        "allocator": is_large_block_mapped(),
        "torch threads": (torch.get_num_threads(), new_thread_count),
        "torch flags": (torch.backends.cuda.cudnn_sdp_enabled(), torch.is_grad_enabled(), torch.get_default_dtype()),
        "generators": (torch.get_rng_state().tolist(), np.random.get_state()[1].tolist(), random.getstate()),
        "signals": [signal.getsignal(number) for number in signal.valid_signals()],
        "gc": (gc.isenabled(), gc.get_threshold(), gc.get_freeze_count()),
        "csv": csv.field_size_limit(),
        "codec error handlers": list(error_handlers),
        "matplotlib": repr(matplotlib.rcParams),
        "logging": [(list(log.handlers), log.level) for log in (logging.root, logging.getLogger("longtail"))],
        "streams": (sys.stdout, sys.stderr, sys.excepthook, threading.excepthook),
    }

def print_changes(action):
    print(f"{action}:", *(key for key, value in get_state().items() if value != initial_state[key]))

error_handlers = []
register_error = codecs.register_error
codecs.register_error = lambda name, handler: error_handlers.append(name) or register_error(name, handler)
torch.set_num_threads(3)  # above OMP_NUM_THREADS, to which longtail keeps while it computes
initial_state = get_state()

import longtail

Path("terms.csv").write_text("xa,xb\\npinu,cukes\\n")
for path in sys.argv[1:]:
    longtail.Translator(path, glossary="terms.csv").translate(["a line"])
print_changes("translate")
corpora = {part: f"data/{part}" for part in ("train", "valid", "test")}
longtail.train(longtail.RunConfig(src="xa", tgt="xb", **corpora, out="new", preset="tiny", steps=2, bit=False))
print_changes("train")
longtail.configure_process()
longtail.Translator(sys.argv[1])
print_changes("configure_process")
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="inspects glibc's allocator")
def test_only_configure_process_changes_the_host_process(tmp_path):
    models, home_directory = EXPECTED["students"], tmp_path / "home"
    paths = models["ctc"]["model"], models["ctc"]["exports"][0], models["autoregressive"]["exports"][0]
    environment = os.environ | {
        "HOME": str(home_directory),
        "OMP_NUM_THREADS": "1",
        "MPLCONFIGDIR": matplotlib.get_cachedir(),
    }
    environment.pop("ORT_DISABLE_TELEMETRY", None)
    home_directory.mkdir()
    command = [sys.executable, "-c", HOST_PROGRAM, *paths]
    result = subprocess.run(command, cwd=extract_release(tmp_path), env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert result.stdout.splitlines() == [
        "translate:",
        "train:",
        "configure_process: allocator torch threads torch flags logging",
    ]
    assert "Plan" not in result.stderr
    assert not list(home_directory.iterdir())  # where ONNX Runtime's telemetry would store its identifier


def test_progress_is_logged_unless_it_is_suppressed(caplog):
    def report_progress(label):
        with ProgressBar(label, 0, 2) as bar:
            bar.update(1, "skipped by the rate limit")
            bar.update(2, "loss 1.0")

    with suppress_logging():
        report_progress("suppressed")
        logger.warning("suppressed")
    report_progress("training")
    assert caplog.record_tuples == [("longtail", logging.INFO, "training: 2/2  loss 1.0  0 s left")]
