"""Time systems in alternating rounds, and print their speeds side by side."""

import subprocess
import sys
import time
from collections.abc import Callable
from statistics import median
from typing import NamedTuple

from longtail.report.table import format_table

LONGTAIL = [sys.executable, "-m", "longtail"]
Measure = Callable[[], tuple[float, dict[str, str]]]  # returns a speed, and further table cells by column name


class CommandResult(NamedTuple):
    seconds: float
    peak_megabytes: float
    stdout: bytes


def print_table(rows: list[list[str]]) -> None:
    """Print `rows`, of which the first is the header, after a blank line."""
    print(f"\n{format_table(rows)}", flush=True)


def format_range(values: list[float]) -> str:
    """Return the median of `values`, with their minimum and maximum."""
    return f"{median(values):.2f} ({min(values):.2f}-{max(values):.2f})"


def compare_speeds(title: str, systems: dict[str, Measure], baselines: dict[str, list[str]], repeats: int) -> None:
    """Measure each of `systems` once in each of `repeats` rounds, and print a table called `title`.

    Each entry of `baselines` adds a column of ratios to the fastest of the named systems in the same round.
    """
    speeds = {name: [] for name in systems}
    extra_cells = {}
    for _ in range(repeats):
        for name, measure in systems.items():
            speed, extra_cells[name] = measure()
            speeds[name].append(speed)
    extra_columns = list(dict.fromkeys(column for cells in extra_cells.values() for column in cells))
    rows = [[title, "median", *extra_columns, *(f"to {label}" for label in baselines)]]
    for name in systems:
        speed = median(speeds[name])
        row = [name, f"{speed:,.1f}" if speed < 100 else f"{speed:,.0f}"]
        row += [extra_cells[name].get(column, "") for column in extra_columns]
        for peers in baselines.values():
            ratios = [speeds[name][index] / max(speeds[peer][index] for peer in peers) for index in range(repeats)]
            row.append(format_range(ratios))
        rows.append(row)
    print_table(rows)


def time_command(command: list) -> CommandResult:
    """Run `command`, and exit if it fails. GNU time measures the peak memory: a direct child would inherit ours."""
    start_time = time.perf_counter()
    result = subprocess.run(["time", "-f", "%M", *map(str, command)], capture_output=True)
    seconds = time.perf_counter() - start_time
    if result.returncode:
        raise SystemExit(result.stderr.decode()[-3000:])
    peak_kilobytes = int(result.stderr.split()[-1])
    return CommandResult(seconds, peak_kilobytes / 1024, result.stdout)
