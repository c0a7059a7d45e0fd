"""`torchrun` with two gloo ranks on loopback."""

import json
import os
import socket
import subprocess
import sys

import pytest
from safetensors.torch import load_file
from toy import build_quick_config, build_run_flags

import longtail

TORCHRUN = [sys.executable, "-m", "torch.distributed.run", "--master-addr=127.0.0.1"]
# Odd numbers of micro-batches, of which some hold a single pair.
SETTINGS = {"teacher_training": {"accumulate": 3, "batch_tokens": 16}, "student_training": {"batch_tokens": 200}}
FAILING = """
from longtail.cli.main import main
from longtail.training.trainer import Trainer

real = Trainer.train_step
def train_step(self, batches, learning_rate):
    assert not (self.distributed.rank == 1 and self.state.step == 3), "rank 1 fails"
    return real(self, batches, learning_rate)
Trainer.train_step = train_step
main()
"""
NAMING_THREADS = """
import glob, runpy, sys

try:
    runpy.run_module("longtail", run_name="__main__")  # as -m does
finally:
    print("threads:", [open(name).read() for name in glob.glob("/proc/self/task/*/comm")], file=sys.stderr)
"""
SHORT_OF_MEMORY = """
import os, torch
from longtail.cli.main import main
from longtail.models.transformer import Transformer

real = Transformer.encode
def encode(self, source):
    if os.environ["RANK"] == "1" and self.training and len(source) > 5:
        raise torch.OutOfMemoryError
    return real(self, source)
Transformer.encode = encode
main()
"""


@pytest.fixture(scope="module")
def flags(corpus, tmp_path_factory):
    config = tmp_path_factory.mktemp("config") / "run.toml"
    tables = (
        f"[{name}]\n" + "".join(f"{key} = {value}\n" for key, value in own.items()) for name, own in SETTINGS.items()
    )
    config.write_text("".join(tables))
    more = ["--steps=7", "--teacher-steps=6", "--precision=fp32", "--distill-beam=1", f"--config={config}"]
    return lambda out: ["run", *build_run_flags(corpus, out), *more]


@pytest.fixture(scope="module")
def alone(corpus, tmp_path_factory):
    out = tmp_path_factory.mktemp("alone") / "run"
    return out, longtail.run(build_quick_config(corpus, out, distill_beam=1, **SETTINGS))


def launch(nodes, *command):
    """Each node's exit status, stdout and stderr."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    layout = [f"--nnodes={nodes}", f"--nproc-per-node={2 // nodes}", f"--master-port={port}"]
    pipes = {
        "stdout": subprocess.PIPE,
        "stderr": subprocess.PIPE,
        "env": os.environ | {"GLOO_SOCKET_IFNAME": socket.if_nameindex()[0][1]},
    }
    started = [
        subprocess.Popen([*TORCHRUN, *layout, f"--node-rank={node}", *map(str, command)], text=True, **pipes)
        for node in range(nodes)
    ]
    try:
        outputs = [process.communicate(timeout=240) for process in started]
    finally:
        for process in started:
            process.terminate()
    return [(process.returncode, *output) for process, output in zip(started, outputs, strict=True)]


def assert_same(out, alone):
    report, (other, expected) = json.loads((out / "report.json").read_text()), alone
    assert report["models"] == expected["models"]
    for folder in report["models"].values():
        mine, theirs = (load_file(root / folder / "model.safetensors") for root in (out, other))
        # A step moves a weight by 1e-2. Adam takes a full step on a gradient that is only rounding noise, in whichever
        # direction the processor rounds it, so single elements may differ. A wrong gradient changes whole rows.
        assert mine.keys() == theirs.keys()
        assert sum(int(((mine[name] - theirs[name]).abs() > 2e-3).sum()) for name in mine) <= 8
    for corpus in report["distilled"].values():
        for name in ("train.xa", "train.xb"):
            assert (out / corpus["folder"] / name).read_text() == (other / corpus["folder"] / name).read_text()
    assert report["export"]["engine"] == "onnxruntime"


def test_two_ranks_on_one_node_match_one_process(flags, alone, tmp_path):
    (tmp_path / "naming.py").write_text(NAMING_THREADS)
    ((status, stdout, stderr),) = launch(1, tmp_path / "naming.py", *flags(tmp_path / "run"))
    assert status == 0, stderr
    assert_same(tmp_path / "run", alone)
    assert stderr.count("threads:") == 2
    assert "gloo_runloop" not in stderr  # a thread that outlives Python aborts its rank
    assert (stdout.count("BLEU: nrefs"), stderr.count("Plan (")) == (1, 1)
    assert f"1 of 2 ranks: {alone[1]['corpus']['kept'] // 2}/" in stderr


def test_a_failing_rank_stops_both_nodes_and_they_go_on_to_the_same_result(flags, alone, tmp_path):
    (tmp_path / "failing.py").write_text(FAILING)
    leader, other = launch(2, tmp_path / "failing.py", *flags(tmp_path / "run"))
    assert leader[0] and "longtail: rank 0 stopped because another rank failed" in leader[2]
    assert other[0] and "rank 1 fails" in other[2]

    (tmp_path / "short.py").write_text(SHORT_OF_MEMORY)  # out of memory on one rank only
    leader, other = launch(2, tmp_path / "short.py", *flags(tmp_path / "run"))
    assert (leader[0], other[0], other[1]) == (0, 0, ""), leader[2] + other[2]
    assert_same(tmp_path / "run", alone)
