import json
import resource
import shutil
import signal
import subprocess
import time
from functools import partial

import pytest
from toy import LONGTAIL, build_quick_config, build_run_flags, read_weights, snapshot_files

import longtail
from longtail import InputError, Translator
from longtail.training.checkpoints import load_checkpoint


def test_a_signal_or_a_full_disk_loses_no_step(corpus, tmp_path):
    output_directory = tmp_path / "cut"
    command = [
        *LONGTAIL,
        "train",
        *build_run_flags(corpus, output_directory),
        "--steps=60",
        "--no-bit",
        "--precision=fp32",
    ]

    def read_saved_step():
        return load_checkpoint(next(output_directory.glob("models/*/.scratch/checkpoint.safetensors")))[1].step

    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        while process.poll() is None and not any(
            path.stat().st_size for path in output_directory.glob("models/*/curves.jsonl")
        ):
            time.sleep(0.005)
        process.send_signal(signal.SIGTERM)
        *_, stopping, advice = process.stderr.read().splitlines()
    assert process.returncode == 143
    assert "rerun the same command to resume" in advice
    assert stopping == f"Stopping at step {(step := read_saved_step())}"

    limit_file_size = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (100_000, 100_000))
    result = subprocess.run(command, stderr=subprocess.PIPE, text=True, preexec_fn=limit_file_size)
    assert (result.returncode, read_saved_step()) == (1, step)
    assert "free disk space" in result.stderr.splitlines()[-1]
    assert "Traceback" not in result.stderr

    reports = [
        longtail.train(build_quick_config(corpus, directory, steps=60, bit=False))
        for directory in (output_directory, tmp_path / "whole")
    ]
    assert read_weights(output_directory, reports[0]) == read_weights(tmp_path / "whole", reports[1])


def test_a_truncated_file_is_named_or_was_not_needed(finished, corpus, tmp_path):
    output_directory, report = shutil.copytree(finished[0], tmp_path / "run"), finished[1]
    config = build_quick_config(corpus, output_directory, baseline=True, steps=210, teacher_steps=300)
    models = [output_directory / report["models"]["student"], output_directory / report["export"]["folder"]]
    lines = (corpus / "test.xa").read_text().splitlines()[:3]
    outputs, reported_names = {model: Translator(model).translate(lines) for model in models}, set()
    other_files = [path for path in output_directory.glob("[cvtd]*/*/*") if path.is_file()]
    for path in [*(path for model in models for path in model.iterdir()), *other_files]:
        content = path.read_bytes()
        for size in (0, len(content) // 2)[: 1 + (path.parent in models)]:
            path.write_bytes(content[:size])
            try:
                if path.parent in models:
                    assert Translator(path.parent).translate(lines) == outputs[path.parent]
                else:
                    assert longtail.run(config) == report
            except InputError as error:
                assert str(path) in str(error)
                reported_names.add(path.name)
        path.write_bytes(content)
    assert reported_names >= {"model.json", "model.safetensors", "known.npz", "weights.bin", "source.ids", "train.xb"}


@pytest.mark.parametrize("name", ["notes.txt", "models/mine.bin", "report.json", "run.json"])
def test_foreign_files_in_the_output_directory_are_kept(corpus, tmp_path, name):
    path = tmp_path / name
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps({"mine": 1}))
    before = snapshot_files(tmp_path)
    with pytest.raises(InputError):
        longtail.run(build_quick_config(corpus, tmp_path, train=corpus / "missing"))
    assert snapshot_files(tmp_path).items() >= before.items()
