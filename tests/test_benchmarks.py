import json
import runpy
import subprocess
import sys

import pytest
import torch
from toy import ROOT

BENCHMARKS = ROOT / "benchmarks"


def test_every_benchmark_script_imports():
    modules = [*(path.stem for path in BENCHMARKS.glob("*.py")), "workers.run_preparation"]
    command = [sys.executable, "-c", f"import {', '.join(modules)}"]
    result = subprocess.run(command, cwd=BENCHMARKS, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


def test_the_device_check_records_failures_and_timeouts_and_continues(tmp_path, monkeypatch):
    main = runpy.run_path(str(BENCHMARKS / "gpu.py"))["main"]
    run_directory, output_directory = tmp_path / "run", tmp_path / "results"
    run_directory.mkdir()
    for name in ("report.json", "report.html"):
        (run_directory / name).write_text(name)
    commands = {"tests": ["sh", "-c", "echo failed; exit 3"], "training": ["sleep", "60"], "run": ["true"]}
    monkeypatch.setitem(main.__globals__, "build_commands", lambda args: commands)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda: "mock")
    arguments = [str(tmp_path), str(output_directory), f"--runs={run_directory}", "--timeout=1"]
    monkeypatch.setattr(sys, "argv", ["gpu.py", *arguments])
    with pytest.raises(SystemExit, match="1"):
        main()
    parts = json.loads((output_directory / "summary.json").read_text())["parts"]
    assert [(part["exit_status"], part["timed_out"]) for part in parts.values()] == [
        (3, False),
        (-15, True),
        (0, False),
    ]
    assert (output_directory / "tests.log").read_text() == "failed\n"
    assert (output_directory / "report.json").read_text() == "report.json"
