"""Valid device names and the number of usable CPU cores. Neither needs torch."""

import os
import re
from functools import cache
from pathlib import Path

from longtail.errors import require, require_known

CGROUP_ROOT, PROCESS_CGROUP_FILE = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def check_hardware(device: str, precision: str) -> None:
    """Raise InputError if `device` or `precision` is not a valid name. The device need not exist on this machine."""
    is_known_device = re.fullmatch(r"auto|cpu|cuda(:(0|[1-9]\d?))?", device) is not None
    require(is_known_device, f"unknown device {device!r}; choose from auto, cpu, cuda and cuda:N")
    require_known("precision", precision, ("auto", "fp32", "bf16"))


def get_cpu_thread_count() -> int:
    """Return OMP_NUM_THREADS if it is set, or else the cores in this process's affinity mask and cgroup quota."""
    requested_count = os.environ.get("OMP_NUM_THREADS", "")
    if requested_count.isdecimal() and int(requested_count) > 0:
        return int(requested_count)
    core_count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min([core_count, *_read_cpu_quotas(CGROUP_ROOT, PROCESS_CGROUP_FILE)])


@cache
def _read_cpu_quotas(cgroup_root: Path, process_cgroup_file: Path) -> list[int]:
    """Return the CPU quota, in cores, of this process's cgroup and of each ancestor that has one.

    A container sees all cores of its host, and threads beyond its quota block each other while it is throttled.
    """
    directories = {cgroup_root}
    for entry in _read_fields(process_cgroup_file):
        if entry.startswith("0::"):  # cgroup v2
            group = Path(entry.removeprefix("0::").lstrip("/"))
            directories.update(cgroup_root / path for path in (group, *group.parents))
    limits = [_read_fields(directory / "cpu.max") for directory in directories]
    v1_directory = cgroup_root / "cpu"
    limits.append(_read_fields(v1_directory / "cpu.cfs_quota_us") + _read_fields(v1_directory / "cpu.cfs_period_us"))
    # Each limit is [quota, period], where a quota of "max" or -1 means unlimited.
    return [max(1, int(limit[0]) // int(limit[1])) for limit in limits if len(limit) == 2 and limit[0].isdecimal()]


def _read_fields(path: Path) -> list[str]:
    return path.read_text().split() if path.is_file() else []
