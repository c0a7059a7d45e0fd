import gzip
import json
import os
import pty
import random
import signal
import subprocess
import time
from functools import partial

import pytest
from toy import LONGTAIL, build_run_flags, read_weights, run_cli, snapshot_files

import longtail


def assert_refused(result, *words):
    lines = result.stderr.decode().splitlines()
    assert (result.returncode, result.stdout, len(lines)) == (2, b"", 1), lines
    assert all(word in lines[0] for word in words), lines


def read_sources(corpus):
    return (corpus / "test.xa").read_text().splitlines()


def read_report(output_directory):
    return json.loads((output_directory / "report.json").read_text())


def test_killed_at_any_moment_a_run_ends_with_the_same_weights(corpus, tmp_path):
    def build_command(output_directory):
        return [
            "run",
            *build_run_flags(corpus, output_directory),
            "--baseline",
            "--steps=21",
            "--teacher-steps=30",
            "--distill-beam=1",
        ]

    uninterrupted, interrupted = tmp_path / "whole", tmp_path / "cut"
    result = run_cli(*build_command(uninterrupted), PYTHONPROFILEIMPORTTIME="1")
    assert b" torch.nn" in result.stderr
    assert b" torch._dynamo" not in result.stderr  # it takes seconds, and a CPU does without
    assert [line.split()[0] for line in result.stdout.decode().splitlines()[1:4]] == ["teacher", "baseline", "student"]
    assert b"\x1b" not in result.stderr
    assert all(word in result.stderr for word in (b"Estimated time", b"loss", b"tok/s", b"left"))

    rng, kill_count = random.Random(0), 0
    for glob_pattern in (
        "vocabularies/*",
        "models/pre*",
        "models/tea*",
        "distilled/*",
        "models/stu*/.scratch/step*",
        "scores",
    ):
        process = subprocess.Popen(
            [*LONGTAIL, *build_command(interrupted)], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )
        while process.poll() is None and not any(interrupted.glob(glob_pattern)):
            time.sleep(0.005)
        time.sleep(rng.uniform(0, 0.2))
        process.kill()
        kill_count += process.wait() == -signal.SIGKILL
    assert kill_count >= 4
    assert run_cli(*build_command(interrupted)).returncode == 0
    assert read_weights(interrupted, read_report(interrupted)) == read_weights(
        uninterrupted, read_report(uninterrupted)
    )

    before, repeat = snapshot_files(uninterrupted), run_cli(*build_command(uninterrupted), PYTHONPROFILEIMPORTTIME="1")
    assert repeat.stdout == result.stdout
    assert snapshot_files(uninterrupted) == before
    assert b"longtail.pipeline" in repeat.stderr
    assert b" torch" not in repeat.stderr


def test_a_terminal_gets_a_live_bar_and_ctrl_c_one_line(corpus, tmp_path):
    screen, terminal = pty.openpty()
    command = [*LONGTAIL, "train", *build_run_flags(corpus, tmp_path), "--steps=100000", "--no-bit"]
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "120"}
    restore_sigint = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # a shell's background job inherits SIG_IGN
    with subprocess.Popen(command, stderr=terminal, env=environment, preexec_fn=restore_sigint) as process:
        os.close(terminal)
        screen_output = b""
        while b"tok/s" not in screen_output:
            screen_output += os.read(screen, 4096)
        assert_refused(run_cli("train", *build_run_flags(corpus, tmp_path)), "another longtail command")
        process.send_signal(signal.SIGINT)
        while b"interrupted" not in screen_output:
            screen_output += os.read(screen, 4096)
        assert process.wait() == 130
    os.close(screen)
    assert b"\x1b[" in screen_output
    assert b"Traceback" not in screen_output


def test_translate_gives_one_line_for_each_line(finished, corpus, tmp_path):
    first, second = read_sources(corpus)[:2]
    lines = [f"{first} {second}", "", "a\rb\u2028c", "▾ 7", second]
    expected = "".join(line + "\n" for line in longtail.Translator(finished[0]).translate(lines)).encode()
    text = "\n".join(lines).encode()
    assert run_cli("translate", finished[0], stdin=text, PYTHONIOENCODING="ascii").stdout == expected
    assert expected.count(b"\n") == 5

    (tmp_path / "in put.gz").write_bytes(gzip.compress(text))
    result = run_cli("translate", finished[0], "-i", tmp_path / "in put.gz", "-o", tmp_path / "a,b", "--batch-size", 2)
    assert (result.returncode, result.stdout, (tmp_path / "a,b").read_bytes()) == (0, b"", expected)


def test_scores_follow_each_line_after_a_tab(finished, corpus):
    (expected,) = longtail.Translator(finished[0]).translate_scored(read_sources(corpus)[:1])
    result = run_cli("translate", finished[0], "--scores", stdin=f"{read_sources(corpus)[0]}\n7\n".encode())
    assert result.stdout.decode() == f"{expected.text}\t{expected.confidence:.4f}\n7\t1.0000\n"


@pytest.mark.parametrize("exported", [False, True])
def test_a_line_on_an_open_pipe_is_answered_and_a_closed_one_is_quiet(finished, corpus, exported):
    model = finished[0] / finished[1]["export"]["folder"] if exported else finished[0]
    lines, pipes = read_sources(corpus), dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([*LONGTAIL, "translate", model], bufsize=0, **pipes) as process:
        for line, expected in zip(lines, longtail.Translator(model).translate(lines), strict=True):
            process.stdin.write(f"{line}\n".encode())
            assert process.stdout.readline().decode() == f"{expected}\n"
        process.stdout.close()
        process.stdin.write(b"43\n")
        assert process.stderr.read() == b""


def test_the_input_and_an_earlier_output_are_never_destroyed(finished, tmp_path):
    text, link = tmp_path / "text", tmp_path / "link"
    text.write_text("keep me\n")
    link.symlink_to(text)
    for output in (text, link):
        assert_refused(run_cli("translate", finished[0], "-i", text, "-o", output), "is an input file")
    assert_refused(run_cli("translate", finished[0], "-o", text, stdin=b"ok\n\xff\n"), "standard input, line 2")
    assert text.read_text() == "keep me\n"
    assert sorted(tmp_path.iterdir()) == [link, text]


def test_distill_writes_plain_text_and_keeps_existing_files(finished, corpus, tmp_path):
    output_directory, report = finished
    command = ["distill", output_directory, "--train", corpus / "test", "--out", tmp_path, "--precision=fp32"]
    assert run_cli(*command).stdout.startswith(b"30 pairs")
    assert (tmp_path / "train.xa").read_text().splitlines() == read_sources(corpus)
    assert (tmp_path / "train.xb").read_text() == (
        output_directory / report["tests"][0]["systems"]["teacher"]["output"]
    ).read_text()

    before = snapshot_files(tmp_path)
    assert run_cli(*command).returncode == 0
    assert_refused(run_cli(*command, "--src=xb", "--tgt=xa"), "another teacher")
    assert snapshot_files(tmp_path) == before
    assert_refused(
        run_cli("distill", output_directory, "--train", corpus / "test", "--out", corpus), "train.xa is in the way"
    )


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--stepz=3"], ["--stepz"]),
        (["--steps=many"], ["--steps"]),
        (["--steps=2"], ["at least 4 steps"]),
        (["--device=banana"], ["banana"]),
        (["--train=~nobody-at-all/train"], ["cannot find"]),
        (["--tgt=fr"], ["train.fr"]),
        (["--recipe=lrf"], ["'lfr'"]),
        (["--config=missing.toml"], ["missing.toml"]),
    ],
)
def test_a_usage_error_is_one_line_and_status_2(corpus, tmp_path, flags, words):
    assert_refused(run_cli("run", *build_run_flags(corpus, tmp_path / "run"), *flags), *words)
    assert not (tmp_path / "run").exists()


def test_bad_bytes_are_refused_before_any_training(corpus, tmp_path):
    (tmp_path / "bad.xa").write_bytes(b"ok\n\xff\xfe\n")
    (tmp_path / "bad.xb").write_bytes(b"ok\nok\n")
    assert_refused(
        run_cli("run", *build_run_flags(corpus, tmp_path / "run"), "--test", tmp_path / "bad"), "bad.xa, line 2"
    )
    assert not (tmp_path / "run").exists()
