"""Closed or failing standard streams, and the help pages."""

import os
import subprocess
import sys

import pytest
from toy import LONGTAIL
from typer.main import get_command

import longtail
from longtail.cli.commands import app

COMMAND_NAMES = list(get_command(app).commands)
REQUIRED_ARGUMENTS = {
    "prepare": "--src=xa --tgt=xb --train=missing --out=missing",
    "study": "missing",
    "distill": "missing --train=missing --out=missing",
    "translate": "missing",
    "export": "missing --out=missing",
    "score": "--src=xa --tgt=xb --ref=missing",
    "align": "--src=xa --tgt=xb",
}


def run_with_redirection(redirection, *arguments, stdout=subprocess.PIPE):
    command = ["sh", "-c", f'exec "$@" {redirection}', "sh", *LONGTAIL, *map(str, arguments)]
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONUNBUFFERED"}
    return subprocess.run(command, stdout=stdout, stderr=subprocess.PIPE, text=True, timeout=120, env=environment)


@pytest.fixture
def prepare_arguments(corpus, tmp_path):
    return ["prepare", "--src=xa", "--tgt=xb", "--train", corpus / "test", "--out", tmp_path / "out", "--json"]


@pytest.mark.parametrize("name", [*COMMAND_NAMES, "--help", "--version"])
def test_a_closed_stdout_is_refused_before_any_work(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "stdout", None)
    with pytest.raises(longtail.InputError, match="standard output is closed"):
        app([name, *REQUIRED_ARGUMENTS.get(name, "").split()], standalone_mode=False)


@pytest.mark.parametrize(
    ("redirection", "flags", "stream"),
    [("<&-", [], "input"), ("<&-", ["-i", "/dev/stdin"], "input"), (">&-", ["-o", "/dev/stdout"], "output")],
)
def test_a_closed_stream_is_one_line_and_status_2(redirection, flags, stream):
    result = run_with_redirection(redirection, "translate", "missing", *flags)
    (message,) = result.stderr.splitlines()
    assert result.returncode == 2
    assert message.startswith(f"longtail: standard {stream} is closed")


def test_translating_files_needs_no_standard_stream(finished, corpus, tmp_path):
    run_directory, report = finished
    flags = ["-i", corpus / "test.xa", "-o", tmp_path / "output"]
    result = run_with_redirection("<&- >&- 2>&-", "translate", run_directory / report["export"]["folder"], *flags)
    assert result.returncode == 0
    assert (tmp_path / "output").read_text() == (run_directory / report["tests"][0]["export"]["output"]).read_text()


def test_a_closed_stderr_sends_nothing_to_stdout():
    result = run_with_redirection("2>&-", "translate", "missing", "-i", "missing")
    assert (result.returncode, result.stdout) == (2, "")


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_a_full_stdout_is_one_line_and_status_1(prepare_arguments):
    result = run_with_redirection(">/dev/full", *prepare_arguments)
    assert result.returncode == 1
    assert result.stderr.splitlines()[-1].startswith("longtail: [Errno 28] No space left on device")


def test_a_pipe_without_a_reader_ends_the_command_quietly(prepare_arguments):
    read_descriptor, write_descriptor = os.pipe()
    os.close(read_descriptor)
    result = run_with_redirection("", *prepare_arguments, stdout=write_descriptor)
    os.close(write_descriptor)
    assert result.returncode == 1
    assert "Broken pipe" not in result.stderr


@pytest.mark.parametrize("command", [[], *([name] for name in COMMAND_NAMES)], ids=str)
def test_help_shows_switches_without_a_value(command, capsys):
    app([*command, "--help"], standalone_mode=False)
    help_page = capsys.readouterr().out
    assert "--help" in help_page
    assert "bool" not in help_page.lower()
