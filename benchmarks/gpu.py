"""Check longtail on a GPU: the GPU tests, the training benchmark, and a whole run within a time budget.

    python benchmarks/gpu.py data/iwslt14-de-en results [PART]...

The data directory contains the corpora train, valid and test. The output directory gets a log for each part, the run's
report and summary.json. No network is needed. The exit status is 1 if a part fails or times out.
"""

import argparse
import json
import os
import platform
import shutil
import subprocess
import sys
import time
from pathlib import Path

import torch

ROOT = Path(__file__).resolve().parents[1]
PARTS = "tests", "training", "run"
REPORT_FILES = "report.json", "report.html"
TERMINATION_TIMEOUT_SECONDS = 20  # from SIGTERM, on which a training saves its checkpoint, to SIGKILL
LOG_TAIL_LINES = 15


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data_directory", type=Path)
    parser.add_argument("output_directory", type=Path)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"{', '.join(PARTS)}; by default all")
    parser.add_argument("--src", default="de")
    parser.add_argument("--tgt", default="en")
    parser.add_argument("--time", default="5m", help="the run's time budget; default: %(default)s")
    parser.add_argument("--timeout", type=float, default=540, help="seconds for each part; default: %(default)s")
    parser.add_argument("--runs", type=Path, default=Path("runs/gpu"), help="the run directory; default: %(default)s")
    args = parser.parse_args()
    if unknown_parts := set(args.parts) - set(PARTS):
        parser.error(f"unknown part {unknown_parts.pop()}")
    if not args.data_directory.is_dir():
        parser.error(f"data_directory {args.data_directory} is not a directory")
    if not torch.cuda.is_available():
        parser.error(f"torch {torch.__version__} finds no CUDA device")
    return args


def build_commands(args: argparse.Namespace) -> dict[str, list[str]]:
    """Return the command of each part."""
    # Collecting only these files spares the dependencies of the other tests.
    test_files = sorted(path for path in ROOT.glob("tests/**/test_*.py") if b"cuda.is_available" in path.read_bytes())
    language_flags = [f"--src={args.src}", f"--tgt={args.tgt}"]
    corpus_flags = [f"--{split}={args.data_directory / split}" for split in ("train", "valid", "test")]
    run_flags = [f"--out={args.runs}", f"--time={args.time}", "--device=cuda"]
    arguments = {
        "tests": ["-m", "pytest", "-v", "--tb=short", "--durations=10", "-k", "cuda or gpu", *test_files],
        "training": [ROOT / "benchmarks" / "run.py", args.data_directory, "utilisation", *language_flags],
        "run": ["-m", "longtail", "run", *language_flags, *corpus_flags, *run_flags],
    }
    return {part: [sys.executable, "-u", *map(str, arguments[part])] for part in PARTS}


def run_command(command: list[str], log_path: Path, timeout: float) -> dict:
    """Run `command` on this checkout's source, with its output in `log_path`, and return its status and time.

    It is terminated after `timeout` seconds.
    """
    python_path = os.pathsep.join(filter(None, [str(ROOT / "src"), os.environ.get("PYTHONPATH")]))
    environment = os.environ | {"PYTHONPATH": python_path}
    start_time = time.monotonic()
    is_timed_out = False
    with open(log_path, "wb") as log, subprocess.Popen(command, stdout=log, stderr=log, env=environment) as process:
        try:
            process.wait(timeout)
        except subprocess.TimeoutExpired:
            is_timed_out = True
            process.terminate()
            try:
                process.wait(TERMINATION_TIMEOUT_SECONDS)
            except subprocess.TimeoutExpired:
                process.kill()
    seconds = round(time.monotonic() - start_time, 1)
    return {"command": command, "exit_status": process.returncode, "timed_out": is_timed_out, "seconds": seconds}


def main() -> None:
    args = parse_arguments()
    output_directory = args.output_directory
    output_directory.mkdir(parents=True, exist_ok=True)
    commands = build_commands(args)
    results = {}
    summary = {"device": torch.cuda.get_device_name(), "python": platform.python_version(), "torch": torch.__version__}
    for part in args.parts or PARTS:
        log_path = output_directory / f"{part}.log"
        result = results[part] = run_command(commands[part], log_path, args.timeout)
        if part == "run" and result["exit_status"] == 0:
            for name in REPORT_FILES:
                shutil.copyfile(args.runs / name, output_directory / name)
        (output_directory / "summary.json").write_text(json.dumps(summary | {"parts": results}, indent=2) + "\n")
        status = "timed out" if result["timed_out"] else f"exit status {result['exit_status']}"
        log_tail = log_path.read_text(encoding="utf-8", errors="replace").splitlines()[-LOG_TAIL_LINES:]
        print(f"== {part}: {status} after {result['seconds']:.0f} s", *log_tail, sep="\n", flush=True)
    sys.exit(1 if any(result["timed_out"] or result["exit_status"] for result in results.values()) else 0)


if __name__ == "__main__":
    main()
